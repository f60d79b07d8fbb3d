//! The types whose values we can print and compare.

mod array;
mod bounds;
mod calendar;
mod digits;
mod float;
mod interval;
mod jsonb;
mod network;
pub(crate) mod numeric;
mod pen;
mod print;
mod resolved;
mod time;
mod time_literal;

use std::cmp::Ordering;

pub(crate) use bounds::Bounds;
use heapam::{Align, Column, Width};
use numeric::Numeric;
pub(crate) use pen::{Text, Unwritten, reserve};
pub(crate) use resolved::Labels;
pub use resolved::ResolvedType;

use crate::format::{Malformed, bytes_at};

/// Bytes in a `name`, its closing zero included.
pub(crate) const NAME_SIZE: u16 = 64;

/// A type whose values can be printed. A domain has the type that it is built on.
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
    /// `json`
    Json,
    /// `jsonb`
    Jsonb,
    /// `inet`
    Inet,
    /// `cidr`
    Cidr,
    /// `interval`
    Interval,
    /// `time`
    Time,
    /// `timetz`
    TimeTz,
    /// `xid`
    Xid,
    /// `regproc`, which prints only as a [`ResolvedType`]
    RegProc,
    /// Any enum, likewise
    Enum,
    /// An array of any of these, likewise
    Array,
}

impl Type {
    /// The type with this oid in `pg_type`, if it is one of ours and no enum or array.
    pub fn from_oid(oid: u32) -> Option<Self> {
        Some(match oid {
            16 => Self::Bool,
            17 => Self::Bytea,
            18 => Self::Char,
            19 => Self::Name,
            20 => Self::Int8,
            21 => Self::Int2,
            23 => Self::Int4,
            24 => Self::RegProc,
            25 | 1043 => Self::Text,
            26 => Self::Oid,
            28 => Self::Xid,
            114 => Self::Json,
            650 => Self::Cidr,
            700 => Self::Float4,
            701 => Self::Float8,
            869 => Self::Inet,
            1042 => Self::PaddedText,
            1082 => Self::Date,
            1083 => Self::Time,
            1114 => Self::Timestamp,
            1184 => Self::TimestampTz,
            1186 => Self::Interval,
            1266 => Self::TimeTz,
            1700 => Self::Numeric,
            2950 => Self::Uuid,
            3802 => Self::Jsonb,
            _ => return None,
        })
    }

    /// How a table stores values of this type. Some arrays are aligned more strictly.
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
            Self::Json | Self::Jsonb | Self::Inet | Self::Cidr | Self::Array => Column::TEXT,
            Self::Xid | Self::RegProc | Self::Enum => Column::INT4,
            Self::Time => Column::INT8,
            Self::TimeTz => Column { width: Width::Fixed(12), align: Align::Double },
            Self::Interval => Column { width: Width::Fixed(16), align: Align::Double },
        }
    }

    pub(crate) fn width(self) -> Width {
        self.storage().width
    }

    /// Whether values are stored as signed integers, and sort as those do.
    pub(crate) fn is_signed(self) -> bool {
        matches!(
            self,
            Self::Int2
                | Self::Int4
                | Self::Int8
                | Self::Date
                | Self::Timestamp
                | Self::TimestampTz
                | Self::Time
        )
    }

    /// Whether we can tell if two values are equal.
    pub(crate) fn has_equality(self) -> bool {
        self == Self::Xid || self.operator_families().is_some()
    }

    /// If we can order values: the oid of the built-in operator family that orders them so, and of
    /// its `_pattern_ops` twin, which ignores the collation.
    pub(crate) fn operator_families(self) -> Option<(u32, Option<u32>)> {
        Some(match self {
            Self::Bool => (424, None),
            Self::PaddedText => (426, Some(2097)),
            Self::Bytea => (428, None),
            Self::Char => (429, None),
            Self::Date | Self::Timestamp | Self::TimestampTz => (434, None),
            Self::Float4 | Self::Float8 => (1970, None),
            Self::Inet | Self::Cidr => (1974, None),
            Self::Int2 | Self::Int4 | Self::Int8 => (1976, None),
            Self::Numeric => (1988, None),
            Self::Oid => (1989, None),
            Self::Text | Self::Name => (1994, Some(2095)),
            Self::Time => (1996, None),
            Self::Uuid => (2968, None),
            Self::Enum => (3522, None),
            Self::Json | Self::Jsonb | Self::Array | Self::Interval | Self::TimeTz => return None,
            Self::Xid | Self::RegProc => return None,
        })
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
            Self::Oid | Self::Xid | Self::RegProc => u32::from_le_bytes(bytes_at(bytes, 0)?).into(),
            Self::Int8 | Self::Timestamp | Self::TimestampTz | Self::Time => {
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
            Self::Inet | Self::Cidr => network::sort_key(left)?.cmp(&network::sort_key(right)?),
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
