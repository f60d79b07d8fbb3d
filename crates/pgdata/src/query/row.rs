//! Finds a column's value in a row of a table or an entry of an index.

use btree::IndexTuple;
use heapam::{Damage, Field, Schema, Tid, Tuple, Value, Values};

use crate::error::Fault;
use crate::toast::Unpacker;

/// A column that a query uses.
#[derive(Clone)]
pub(super) struct Reader {
    /// Its place in the schema of the rows that are scanned.
    pub(super) position: usize,
    pub(super) field: Field,
    /// Its value in rows that are too old to have it, unless that is null.
    pub(super) missing: Option<Vec<u8>>,
}

impl Reader {
    /// The column's bytes in the first of `rows`, or `None` for null. The others say what to read
    /// ahead.
    #[inline(always)]
    pub(super) fn read<'v, 'r: 'v>(
        &'v self,
        rows: &[impl Row<'r>],
        schema: &Schema,
        unpacker: &'v mut Unpacker<'_>,
    ) -> Result<Option<&'v [u8]>, Fault> {
        let upcoming = || {
            rows.iter().filter_map(|row| match row.value(self, schema) {
                Ok(Value::External(pointer)) => Some(pointer),
                _ => None,
            })
        };
        unpacker.unpack(rows[0].value(self, schema)?, self.missing.as_deref(), upcoming)
    }

    /// Whether the column is null in `row`. Nothing is unpacked to tell.
    #[inline]
    pub(super) fn is_null<'r>(&self, row: impl Row<'r>, schema: &Schema) -> Result<bool, Fault> {
        Ok(match row.value(self, schema)? {
            Value::Null => true,
            Value::Missing => self.missing.is_none(),
            _ => false,
        })
    }
}

/// The value at `position` of an index's entry.
#[inline]
pub(super) fn value_at<'a>(
    entry: IndexTuple<'a>,
    schema: &Schema,
    position: usize,
) -> Result<Value<'a>, Damage> {
    entry.values(schema).take(position + 1).try_fold(Value::Null, |_, value| value)
}

pub(super) trait Row<'a>: Copy {
    /// Where it is, for errors.
    fn place(self) -> Tid;
    fn values<'s>(self, schema: &'s Schema) -> Values<'a, 's>;
    fn value(self, reader: &Reader, schema: &Schema) -> Result<Value<'a>, Damage>;
}

impl<'a> Row<'a> for Tuple<'a> {
    #[inline(always)]
    fn place(self) -> Tid {
        self.tid()
    }

    #[inline(always)]
    fn values<'s>(self, schema: &'s Schema) -> Values<'a, 's> {
        Tuple::values(&self, schema)
    }

    #[inline(always)]
    fn value(self, reader: &Reader, _: &Schema) -> Result<Value<'a>, Damage> {
        reader.field.get(self)
    }
}

impl<'a> Row<'a> for IndexTuple<'a> {
    fn place(self) -> Tid {
        IndexTuple::place(&self)
    }

    #[inline]
    fn values<'s>(self, schema: &'s Schema) -> Values<'a, 's> {
        IndexTuple::values(&self, schema)
    }

    #[inline]
    fn value(self, reader: &Reader, schema: &Schema) -> Result<Value<'a>, Damage> {
        value_at(self, schema, reader.position)
    }
}
