//! Key columns and their order.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use heapam::{Column, Error, HookError, Schema, Value, Width};

use crate::MAX_COLUMNS;

/// Compares a stored value, which is not null but may be compressed, with a key's bytes.
pub type CompareFn = dyn Fn(Value<'_>, &[u8]) -> Result<Ordering, HookError> + Send + Sync;

/// How the values of a key column are ordered.
#[derive(Clone)]
pub enum Compare {
    /// As signed integers of 1, 2, 4 or 8 bytes; also dates and timestamps.
    Signed,
    /// As unsigned integers of those widths: `oid`, `bool` and `"char"`.
    Unsigned,
    /// Byte by byte: text in the C collation, `bytea` and `uuid`. A compressed value is an error.
    Bytes,
    /// By a function, which must be a total order.
    Custom(Arc<CompareFn>),
}

impl fmt::Debug for Compare {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Compare::Signed => "Signed",
            Compare::Unsigned => "Unsigned",
            Compare::Bytes => "Bytes",
            Compare::Custom(_) => "Custom",
        })
    }
}

/// Which values come first in the index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// The smallest.
    #[default]
    Ascending,
    /// The largest.
    Descending,
}

/// Where nulls are in the index, whatever its [`Order`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Nulls {
    /// Before all values.
    First,
    /// After all values.
    #[default]
    Last,
}

/// One column of an index's key.
#[derive(Clone, Debug)]
pub struct KeyColumn {
    /// How the index stores it.
    pub column: Column,
    /// How its values compare.
    pub compare: Compare,
    /// Which come first.
    pub order: Order,
    /// Where nulls go.
    pub nulls: Nulls,
}

/// A value to look for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Key {
    /// SQL's NULL, which as an equality means `IS NULL`.
    Null,
    /// For [`Compare::Signed`] and [`Compare::Unsigned`]. It need not fit the column's width.
    Int(i64),
    /// For [`Compare::Bytes`] and [`Compare::Custom`].
    Bytes(Vec<u8>),
}

impl From<i32> for Key {
    fn from(value: i32) -> Key {
        Key::Int(value.into())
    }
}

impl From<u32> for Key {
    fn from(value: u32) -> Key {
        Key::Int(value.into())
    }
}

impl From<i64> for Key {
    fn from(value: i64) -> Key {
        Key::Int(value)
    }
}

impl From<&[u8]> for Key {
    fn from(bytes: &[u8]) -> Key {
        Key::Bytes(bytes.to_vec())
    }
}

impl From<&str> for Key {
    fn from(text: &str) -> Key {
        text.as_bytes().into()
    }
}

/// The right side of a comparison.
#[derive(Clone, Copy)]
pub(crate) enum Probe<'a> {
    Null,
    Int(i128),
    Bytes(&'a [u8]),
}

impl Key {
    #[inline]
    pub(crate) fn probe(&self) -> Probe<'_> {
        match self {
            Key::Null => Probe::Null,
            Key::Int(value) => Probe::Int((*value).into()),
            Key::Bytes(bytes) => Probe::Bytes(bytes),
        }
    }
}

impl KeyColumn {
    /// An ascending column with nulls last.
    pub fn new(column: Column, compare: Compare) -> KeyColumn {
        KeyColumn { column, compare, order: Order::Ascending, nulls: Nulls::Last }
    }

    #[inline]
    pub(crate) fn is_integer(&self) -> bool {
        matches!(self.compare, Compare::Signed | Compare::Unsigned)
    }

    /// The number that `bytes`, a value of an integer column, stand for.
    #[inline(always)]
    pub(crate) fn integer(&self, bytes: &[u8]) -> i128 {
        let signed: i64 = match *bytes {
            [a, b, c, d] => i32::from_le_bytes([a, b, c, d]).into(),
            [a, b] => i16::from_le_bytes([a, b]).into(),
            [a] => a.cast_signed().into(),
            _ => i64::from_le_bytes(bytes.try_into().expect("the width was checked")),
        };
        match self.compare {
            Compare::Unsigned => {
                (signed.cast_unsigned() & u64::MAX >> (64 - 8 * bytes.len())).into()
            }
            _ => signed.into(),
        }
    }

    /// `value`, which is null or plain bytes, as the right side of a comparison.
    #[inline]
    pub(crate) fn probe<'a>(&self, value: Value<'a>) -> Probe<'a> {
        match value {
            Value::Bytes(bytes) if self.is_integer() => Probe::Int(self.integer(bytes)),
            Value::Bytes(bytes) => Probe::Bytes(bytes),
            _ => Probe::Null,
        }
    }

    /// Whether `stored` is before or after `probe` in the index. What a pivot dropped is before all.
    #[inline(always)]
    pub(crate) fn locate(
        &self,
        stored: Value<'_>,
        probe: Probe<'_>,
    ) -> Result<Ordering, HookError> {
        let null_side = if self.nulls == Nulls::First { Ordering::Less } else { Ordering::Greater };
        let by_value = match (stored, probe, &self.compare) {
            (Value::Bytes(bytes), Probe::Int(key), _) => self.integer(bytes).cmp(&key),
            (Value::Missing, ..) => return Ok(Ordering::Less),
            (Value::Null, Probe::Null, _) => return Ok(Ordering::Equal),
            (Value::Null, ..) => return Ok(null_side),
            (_, Probe::Null, _) => return Ok(null_side.reverse()),
            (_, Probe::Bytes(key), Compare::Custom(compare)) => compare(stored, key)?,
            (Value::Bytes(bytes), Probe::Bytes(key), _) => bytes.cmp(key),
            _ => return Err("a compressed key can be compared only by Compare::Custom".into()),
        };
        Ok(if self.order == Order::Descending { by_value.reverse() } else { by_value })
    }

    /// A number that orders values as the index does, but may be equal for unequal ones.
    #[inline]
    pub(crate) fn abbreviate(&self, value: Value<'_>) -> u64 {
        let rank = match (self.probe(value), &self.compare) {
            (Probe::Null, _) => return if self.nulls == Nulls::First { 0 } else { u64::MAX },
            (Probe::Int(number), _) => u64::try_from(number + (1 << 63)).unwrap_or(u64::MAX),
            (Probe::Bytes(_), Compare::Custom(_)) => 1 << 63,
            (Probe::Bytes(bytes), _) => {
                u64::from_be_bytes(std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0)))
            }
        };
        if self.order == Order::Descending { !rank } else { rank }
    }

    /// Whether values with equal [abbreviations](Self::abbreviate) are equal.
    pub(crate) fn abbreviates_exactly(&self) -> bool {
        self.is_integer() && matches!(self.column.width, Width::Fixed(..8))
    }
}

/// Checks that an index can have these keys, and returns how it stores them.
pub(crate) fn key_schema(keys: &[KeyColumn]) -> Result<Schema, Error> {
    if !(1..=MAX_COLUMNS).contains(&keys.len()) {
        let count = keys.len();
        return Err(Error::Invalid(format!("an index has 1 to {MAX_COLUMNS} keys, not {count}")));
    }
    let too_wide = |key: &KeyColumn| {
        key.is_integer() && !matches!(key.column.width, Width::Fixed(1 | 2 | 4 | 8))
    };
    if let Some(index) = keys.iter().position(too_wide) {
        return Err(Error::Invalid(format!(
            "key {index} is compared as an integer, but is not 1, 2, 4 or 8 bytes wide"
        )));
    }
    Ok(Schema::new(keys.iter().map(|key| key.column)))
}
