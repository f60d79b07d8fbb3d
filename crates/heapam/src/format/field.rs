//! Reading one column of a heap tuple.

use super::tuple::{MIN_TUPLE_SIZE, Tuple};
use crate::simd::rarely;
use crate::{Damage, Schema, Tid, Value, Width};

impl Schema {
    /// A reader of column `index`, counted from 0. Make it once, outside the loop over rows.
    ///
    /// # Panics
    /// If the schema has no such column.
    pub fn field(&self, index: usize) -> Field {
        let column = self.columns()[index];
        let before = self.columns()[..index].iter().try_fold(MIN_TUPLE_SIZE, |at, column| {
            match column.width {
                Width::Fixed(width) => Some(column.align.round_up(at) + usize::from(width)),
                _ => None,
            }
        });
        let (width, offset) = match (column.width, before) {
            (Width::Fixed(width), Some(at)) => (width, column.align.round_up(at)),
            (Width::Fixed(width), None) => (width, Field::NO_OFFSET),
            _ => (0, Field::NO_OFFSET),
        };
        let offset = offset.min(Field::NO_OFFSET) as u16;
        Field { schema: self.clone(), index, width, offset }
    }
}

/// The value of a column that is `N` bytes wide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fixed<const N: usize> {
    /// The value; numbers are little-endian.
    Bytes([u8; N]),
    /// SQL's NULL.
    Null,
    /// As [`Value::Missing`].
    Missing,
}

/// Reads one column. A fixed-width column that follows only others like it is found without a
/// walk in every row that has no null up to it.
#[derive(Clone, Debug)]
pub struct Field {
    schema: Schema,
    index: usize,
    /// 0 unless the column is of fixed width.
    width: u16,
    /// Where the value is in a tuple without nulls, if that is the same for all.
    offset: u16,
}

impl Field {
    /// Past the end of every tuple, so that the bounds check sends these columns to the walk.
    const NO_OFFSET: usize = u16::MAX as usize;

    /// The column's value in `tuple`.
    #[inline(always)]
    pub fn get<'a>(&self, tuple: Tuple<'a>) -> Result<Value<'a>, Damage> {
        match self.at_known_offset(tuple, self.width.into()) {
            Some(bytes) => Ok(Value::Bytes(bytes)),
            None => self.walk(tuple.bytes(), tuple.tid()),
        }
    }

    /// As [`get`](Self::get), but faster, for a column that is `N` bytes wide.
    ///
    /// # Panics
    /// If the column is not.
    #[inline(always)]
    pub fn fixed<const N: usize>(&self, tuple: Tuple<'_>) -> Result<Fixed<N>, Damage> {
        self.require_width(N);
        if let Some(&bytes) = self.at_known_offset(tuple, N).and_then(<[u8]>::first_chunk) {
            return Ok(Fixed::Bytes(bytes));
        }
        rarely();
        Ok(match self.walk(tuple.bytes(), tuple.tid())? {
            Value::Bytes(bytes) => Fixed::Bytes(bytes.try_into().expect("the width was checked")),
            Value::Missing => Fixed::Missing,
            _ => Fixed::Null,
        })
    }

    /// Where the value is in `tuple` and in every other with the same layout bits, if those say.
    #[inline(always)]
    pub(crate) fn shared_offset<const N: usize>(&self, tuple: Tuple<'_>) -> Option<usize> {
        self.require_width(N);
        tuple.is_plain_through(self.index).then_some(self.offset.into())
    }

    #[inline(always)]
    fn require_width(&self, width: usize) {
        assert!(usize::from(self.width) == width && width > 0, "the column has another width");
    }

    #[inline(always)]
    fn at_known_offset<'a>(&self, tuple: Tuple<'a>, width: usize) -> Option<&'a [u8]> {
        let mut offset = usize::from(self.offset);
        if !tuple.is_plain_through(self.index) {
            rarely();
            offset += tuple.bitmap_overhang(self.index)?;
        }
        tuple.bytes().get(offset..offset + width)
    }

    /// Takes the tuple in pieces, which travel in registers; a whole one would be stored to the
    /// stack for each row of the caller's loop.
    #[inline(never)]
    fn walk<'a>(&self, bytes: &'a [u8], tid: Tid) -> Result<Value<'a>, Damage> {
        let mut values = Tuple::new(bytes, tid).values(&self.schema);
        for _ in 0..self.index {
            values.next().transpose()?;
        }
        values.next().expect("the schema has the column")
    }
}
