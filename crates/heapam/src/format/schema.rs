//! Columns, and finding their values in a tuple.

use std::sync::Arc;

use super::tuple::{MIN_TUPLE_SIZE, Tuple};
use super::value::Value;
use crate::{Damage, Tid};

/// How long a column's values are: PostgreSQL's `attlen`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    /// This many bytes.
    Fixed(u16),
    /// As long as a header says (`attlen` -1).
    Variable,
    /// Up to a zero byte (`attlen` -2).
    CString,
}

/// What a column's values are aligned to: PostgreSQL's `attalign`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Align {
    /// One byte.
    Byte = 1,
    /// Two bytes.
    Short = 2,
    /// Four bytes.
    Int = 4,
    /// Eight bytes.
    Double = 8,
}

impl Align {
    #[inline(always)]
    pub(crate) const fn round_up(self, offset: usize) -> usize {
        let mask = self as usize - 1;
        (offset + mask) & !mask
    }
}

/// How a column is stored, which is all that a heap needs to know of its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Column {
    /// How long its values are.
    pub width: Width,
    /// What they are aligned to.
    pub align: Align,
}

impl Column {
    /// `bool` and `"char"`.
    pub const BOOL: Column = Column { width: Width::Fixed(1), align: Align::Byte };
    /// `int2`.
    pub const INT2: Column = Column { width: Width::Fixed(2), align: Align::Short };
    /// `int4`, `oid`, `date` and `float4`.
    pub const INT4: Column = Column { width: Width::Fixed(4), align: Align::Int };
    /// `int8`, `timestamp` and `float8`.
    pub const INT8: Column = Column { width: Width::Fixed(8), align: Align::Double };
    /// `text`, `varchar`, `char(n)`, `bytea` and `numeric`.
    pub const TEXT: Column = Column { width: Width::Variable, align: Align::Int };
    /// `name`.
    pub const NAME: Column = Column { width: Width::Fixed(64), align: Align::Byte };
}

/// A table's columns in order, dropped ones included. Cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schema(Arc<[Column]>);

impl Schema {
    /// The schema with these columns.
    pub fn new(columns: impl IntoIterator<Item = Column>) -> Schema {
        Schema(columns.into_iter().collect())
    }

    /// The columns.
    #[inline]
    pub fn columns(&self) -> &[Column] {
        &self.0
    }

    /// A reader of column `index`, counted from 0. Make it once, outside the loop over rows.
    ///
    /// # Panics
    /// If the schema has no such column.
    pub fn field(&self, index: usize) -> Field {
        let column = self.0[index];
        let before =
            self.0[..index].iter().try_fold(MIN_TUPLE_SIZE, |at, column| match column.width {
                Width::Fixed(width) => Some(column.align.round_up(at) + usize::from(width)),
                _ => None,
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
        if let Some(bytes) = self.direct(tuple) {
            return Ok(Fixed::Bytes(bytes));
        }
        rarely();
        Ok(match self.walk(tuple.bytes(), tuple.tid())? {
            Value::Bytes(bytes) => Fixed::Bytes(bytes.try_into().expect("the width was checked")),
            Value::Missing => Fixed::Missing,
            _ => Fixed::Null,
        })
    }

    /// The short cut of [`fixed`](Self::fixed) alone, for a loop that is to hold no call. `None`
    /// says only that this row needs `fixed`.
    ///
    /// # Panics
    /// If the column is not `N` bytes wide.
    #[inline(always)]
    pub fn direct<const N: usize>(&self, tuple: Tuple<'_>) -> Option<[u8; N]> {
        assert!(usize::from(self.width) == N && N > 0, "the column has another width");
        self.at_known_offset(tuple, N)?.first_chunk().copied()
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

/// Tells the compiler to lay out the calling path apart from the hot one.
#[cold]
#[inline]
fn rarely() {}

/// The values of a heap or index tuple, in order. An error is the last item.
#[derive(Clone)]
pub struct Values<'a, 's> {
    columns: &'s [Column],
    next: usize,
    stored: usize,
    bitmap: &'a [u8],
    data: &'a [u8],
    offset: usize,
    tid: Tid,
    problem: Option<&'static str>,
}

impl<'a, 's> Values<'a, 's> {
    /// Reads a tuple that stores the first `stored` of `columns` in `data`. A clear bit in
    /// `bitmap` marks a null; it is empty if there is none. Errors name `tid`.
    #[inline]
    pub fn new(
        columns: &'s [Column],
        stored: usize,
        bitmap: &'a [u8],
        data: &'a [u8],
        tid: Tid,
    ) -> Self {
        Values { columns, next: 0, stored, bitmap, data, offset: 0, tid, problem: None }
    }

    pub(crate) fn damaged(columns: &'s [Column], tid: Tid, problem: &'static str) -> Self {
        Values { problem: Some(problem), ..Values::new(columns, 0, &[], &[], tid) }
    }

    #[inline(always)]
    fn read(&mut self, index: usize, column: Column) -> Option<Value<'a>> {
        if index >= self.stored {
            return self.problem.is_none().then_some(Value::Missing);
        }
        if self.bitmap.get(index / 8).is_some_and(|bits| bits >> (index % 8) & 1 == 0) {
            return Some(Value::Null);
        }
        // Padding is zeros, and a one-byte header, which is not aligned, never is.
        if column.width != Width::Variable || *self.data.get(self.offset)? == 0 {
            self.offset = column.align.round_up(self.offset);
        }
        let rest = self.data.get(self.offset..)?;
        let (value, size) = match column.width {
            Width::Fixed(width) => (Value::Bytes(rest.get(..width.into())?), width.into()),
            Width::Variable => Value::parse_variable(rest)?,
            Width::CString => {
                let end = rest.iter().position(|&byte| byte == 0)?;
                (Value::Bytes(&rest[..end]), end + 1)
            }
        };
        self.offset += size;
        Some(value)
    }
}

impl<'a> Iterator for Values<'a, '_> {
    type Item = Result<Value<'a>, Damage>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let column = *self.columns.get(self.next)?;
        self.next += 1;
        Some(self.read(self.next - 1, column).ok_or_else(|| {
            self.columns = &[];
            Damage::at(
                self.tid,
                self.problem.unwrap_or("a value is malformed or overruns its tuple"),
            )
        }))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (0, Some(self.columns.len().saturating_sub(self.next)))
    }
}
