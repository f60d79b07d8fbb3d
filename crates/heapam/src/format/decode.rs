//! The walk along a tuple's values.

use crate::{Column, Damage, Tid, Value, Width};

/// The values of a heap or index tuple, in order. An error is the last item.
#[derive(Clone, Debug)]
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

/// Reads a tuple that stores the first `stored` of `columns` in `data`. A clear bit in `bitmap`
/// marks a null; it is empty if there is none. Errors name `tid`.
#[inline]
pub fn decode_values<'a, 's>(
    columns: &'s [Column],
    stored: usize,
    bitmap: &'a [u8],
    data: &'a [u8],
    tid: Tid,
) -> Values<'a, 's> {
    Values { columns, next: 0, stored, bitmap, data, offset: 0, tid, problem: None }
}

impl<'a, 's> Values<'a, 's> {
    pub(crate) fn damaged(columns: &'s [Column], tid: Tid, problem: &'static str) -> Self {
        Values { problem: Some(problem), ..decode_values(columns, 0, &[], &[], tid) }
    }

    /// The next value, for a caller that knows its column. Given a constant, this is compiled for
    /// that kind of column alone.
    #[inline(always)]
    pub fn next_as(&mut self, column: Column) -> Result<Value<'a>, Damage> {
        self.next += 1;
        self.read(self.next - 1, column).ok_or_else(|| {
            self.columns = &[];
            let problem = self.problem.unwrap_or("a value is malformed or overruns its tuple");
            Damage::at(self.tid, problem)
        })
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
        Some(self.next_as(*self.columns.get(self.next)?))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (0, Some(self.columns.len().saturating_sub(self.next)))
    }
}
