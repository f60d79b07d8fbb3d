//! The types whose values we can print and compare.

mod calendar;
mod digits;
mod float;
mod interval;
pub(crate) mod numeric;
mod pen;
mod print;
mod time;
mod time_literal;

use std::cmp::Ordering;

use heapam::{Align, Column, Width};
pub(crate) use interval::Interval;
use numeric::Numeric;
pub(crate) use pen::{Slot, Text, Unwritten, reserve};

use crate::format::{Malformed, bytes_at};

/// Bytes in a `name`, its closing zero included.
pub(crate) const NAME_SIZE: u16 = 64;

/// A type whose values can be printed and compared. A domain has the type that it is built on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Type {
    /// `boolean`
    Bool,
    /// `smallint`
    Int2,
    /// `integer`
    Int4,
    /// `bigint`
    Int8,
    /// `oid`
    Oid,
    /// `real`
    Float4,
    /// `double precision`
    Float8,
    /// `numeric`
    Numeric,
    /// `text` and `varchar`
    Text,
    /// `char(n)`, whose trailing spaces print but do not compare
    PaddedText,
    /// `name`
    Name,
    /// `"char"`, a single byte
    Char,
    /// `bytea`
    Bytea,
    /// `date`
    Date,
    /// `timestamp`
    Timestamp,
    /// `timestamptz`
    TimestampTz,
    /// `uuid`
    Uuid,
}

impl Type {
    /// The type with this oid in `pg_type`, if it is one of ours.
    pub fn from_oid(oid: u32) -> Option<Self> {
        Some(match oid {
            16 => Self::Bool,
            17 => Self::Bytea,
            18 => Self::Char,
            19 => Self::Name,
            20 => Self::Int8,
            21 => Self::Int2,
            23 => Self::Int4,
            25 | 1043 => Self::Text,
            26 => Self::Oid,
            700 => Self::Float4,
            701 => Self::Float8,
            1042 => Self::PaddedText,
            1082 => Self::Date,
            1114 => Self::Timestamp,
            1184 => Self::TimestampTz,
            1700 => Self::Numeric,
            2950 => Self::Uuid,
            _ => return None,
        })
    }

    /// How a table stores values of this type.
    #[inline(always)]
    pub(crate) const fn storage(self) -> Column {
        match self {
            Self::Bool | Self::Char => Column::BOOL,
            Self::Int2 => Column::INT2,
            Self::Int4 | Self::Oid | Self::Float4 | Self::Date => Column::INT4,
            Self::Int8 | Self::Float8 | Self::Timestamp | Self::TimestampTz => Column::INT8,
            Self::Uuid => Column { width: Width::Fixed(16), align: Align::Byte },
            Self::Name => Column::NAME,
            Self::Numeric | Self::Text | Self::PaddedText | Self::Bytea => Column::TEXT,
        }
    }

    pub(crate) fn width(self) -> Width {
        self.storage().width
    }

    /// Whether values are stored as signed integers, and sort as those do.
    pub(crate) fn is_signed(self) -> bool {
        matches!(
            self,
            Self::Int2 | Self::Int4 | Self::Int8 | Self::Date | Self::Timestamp | Self::TimestampTz
        )
    }

    /// Whether a collation decides how values compare.
    pub(crate) fn is_collated(self) -> bool {
        matches!(self, Self::Text | Self::PaddedText | Self::Name)
    }

    /// An integer that sorts as the value does. Only types of up to eight bytes have one.
    #[inline(always)]
    pub(crate) fn rank(self, bytes: &[u8]) -> Result<i64, Malformed> {
        Ok(match self {
            Self::Bool => (bytes_at(bytes, 0)? != [0]).into(),
            Self::Char => u8::from_le_bytes(bytes_at(bytes, 0)?).into(),
            Self::Int2 => i16::from_le_bytes(bytes_at(bytes, 0)?).into(),
            Self::Int4 | Self::Date => i32::from_le_bytes(bytes_at(bytes, 0)?).into(),
            Self::Oid => u32::from_le_bytes(bytes_at(bytes, 0)?).into(),
            Self::Int8 | Self::Timestamp | Self::TimestampTz => {
                i64::from_le_bytes(bytes_at(bytes, 0)?)
            }
            Self::Float4 => float::rank(f32::from_le_bytes(bytes_at(bytes, 0)?).into()),
            Self::Float8 => float::rank(f64::from_le_bytes(bytes_at(bytes, 0)?)),
            _ => unreachable!("{self:?} has no rank"),
        })
    }

    /// Orders two values of a type that has no rank. Text is ordered by its bytes.
    pub(crate) fn compare(self, left: &[u8], right: &[u8]) -> Result<Ordering, Malformed> {
        Ok(match self {
            Self::Numeric => Numeric::parse(left)?.compare(&Numeric::parse(right)?),
            Self::PaddedText => without_padding(left).cmp(without_padding(right)),
            Self::Name => until_nul(left).cmp(until_nul(right)),
            _ => left.cmp(right),
        })
    }
}

pub(crate) fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len())]
}

fn without_padding(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1)]
}
