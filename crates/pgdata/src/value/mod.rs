//! The types whose values we can print and compare.

pub(crate) mod digits;
pub(crate) mod float;
mod interval;
pub(crate) mod numeric;
mod time;

use std::cmp::Ordering;

use heapam::Width;
pub(crate) use interval::Interval;
use numeric::Numeric;
use time::Zone;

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

    /// Appends PostgreSQL's text for a value, given its bytes without header or compression.
    #[inline(always)]
    pub fn print(self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Malformed> {
        match self {
            // Each arm names its type, so that the match in `rank` is compiled away.
            Self::Int2 => digits::push_integer(out, Self::Int2.rank(bytes)?),
            Self::Int4 => digits::push_integer(out, Self::Int4.rank(bytes)?),
            Self::Int8 => digits::push_integer(out, Self::Int8.rank(bytes)?),
            Self::Oid => digits::push_integer(out, Self::Oid.rank(bytes)?),
            Self::Bool => out.push(if Self::Bool.rank(bytes)? == 0 { b'f' } else { b't' }),
            Self::Float4 => float::push(out, f32::from_le_bytes(bytes_at(bytes, 0)?)),
            Self::Float8 => float::push(out, f64::from_le_bytes(bytes_at(bytes, 0)?)),
            Self::Numeric => Numeric::parse(bytes)?.push(out),
            Self::Text | Self::PaddedText => out.extend_from_slice(bytes),
            Self::Name => out.extend_from_slice(until_nul(bytes)),
            Self::Char => match bytes_at(bytes, 0)? {
                [0] => {}
                [byte @ ..128] => out.push(byte),
                [byte] => out.extend_from_slice(format!("\\{byte:03o}").as_bytes()),
            },
            Self::Bytea => {
                out.extend_from_slice(b"\\x");
                push_hex(out, bytes);
            }
            Self::Date => time::push_date(out, i32::from_le_bytes(bytes_at(bytes, 0)?)),
            Self::Timestamp => time::push_timestamp(out, Self::Int8.rank(bytes)?, Zone::None),
            Self::TimestampTz => time::push_timestamp(out, Self::Int8.rank(bytes)?, Zone::Utc),
            Self::Uuid => push_uuid(out, bytes_at(bytes, 0)?),
        }
        Ok(())
    }

    pub(crate) fn width(self) -> Width {
        match self {
            Self::Bool | Self::Char => Width::Fixed(1),
            Self::Int2 => Width::Fixed(2),
            Self::Int4 | Self::Oid | Self::Float4 | Self::Date => Width::Fixed(4),
            Self::Int8 | Self::Float8 | Self::Timestamp | Self::TimestampTz => Width::Fixed(8),
            Self::Uuid => Width::Fixed(16),
            Self::Name => Width::Fixed(NAME_SIZE),
            Self::Numeric | Self::Text | Self::PaddedText | Self::Bytea => Width::Variable,
        }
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

#[inline]
fn push_hex(out: &mut Vec<u8>, bytes: &[u8]) {
    let start = out.len();
    out.resize(start + 2 * bytes.len(), 0);
    const_hex::encode_to_slice(bytes, &mut out[start..]).expect("there is room for every byte");
}

fn push_uuid(out: &mut Vec<u8>, bytes: [u8; 16]) {
    let mut buffer = const_hex::Buffer::<16, false>::new();
    let hex = buffer.format(&bytes).as_bytes();
    let mut text = [b'-'; 36];
    for (dashes, group) in [0..8, 8..12, 12..16, 16..20, 20..32].into_iter().enumerate() {
        text[group.start + dashes..group.end + dashes].copy_from_slice(&hex[group]);
    }
    out.extend_from_slice(&text);
}
