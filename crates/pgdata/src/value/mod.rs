//! The types whose values we can print and compare.

mod digits;
mod float;
mod interval;
pub(crate) mod numeric;
mod text;
mod time;

use std::cmp::Ordering;

use heapam::Width;
pub(crate) use interval::Interval;
use numeric::Numeric;
pub(crate) use text::Text;
use text::{Pen, Slot};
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
    pub fn print(self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Malformed> {
        Text::append_to(out, |text| self.write(bytes, text))
    }

    #[inline(always)]
    pub(crate) fn write(self, bytes: &[u8], text: &mut Text<'_>) -> Result<(), Malformed> {
        /// Each use names its type, so that the match in `rank` is compiled away.
        macro_rules! ranked {
            ($ty:ident, |$slot:ident, $rank:ident| $write:expr) => {{
                let $rank = Self::$ty.rank(bytes)?;
                text.append_slot(
                    #[inline(always)]
                    |$slot| $write,
                );
            }};
        }
        match self {
            Self::Int2 => ranked!(Int2, |slot, rank| digits::write_integer(slot, rank)),
            Self::Int4 => ranked!(Int4, |slot, rank| digits::write_integer(slot, rank)),
            Self::Int8 => ranked!(Int8, |slot, rank| digits::write_integer(slot, rank)),
            Self::Oid => ranked!(Oid, |slot, rank| digits::write_integer(slot, rank)),
            Self::Char => ranked!(Char, |slot, rank| write_char(slot, rank as u8)),
            Self::Date => ranked!(Date, |slot, rank| time::write_date(slot, rank as i32)),
            Self::Timestamp | Self::TimestampTz => {
                let zone = if self == Self::Timestamp { Zone::None } else { Zone::Utc };
                ranked!(Timestamp, |slot, rank| time::write_timestamp(slot, rank, zone));
            }
            Self::Bool => text.push(&[b"ft"[Self::Bool.rank(bytes)? as usize]]),
            Self::Float4 => {
                let value = f32::from_le_bytes(bytes_at(bytes, 0)?);
                text.append_slot(|slot| float::write(slot, value));
            }
            Self::Float8 => {
                let value = f64::from_le_bytes(bytes_at(bytes, 0)?);
                text.append_slot(|slot| float::write(slot, value));
            }
            Self::Numeric => {
                let value = Numeric::parse(bytes)?;
                text.append(value.room(), |room| value.write(room));
            }
            Self::Text | Self::PaddedText => text.push(bytes),
            Self::Name => text.push(until_nul(bytes)),
            Self::Bytea => text.append(2 + 2 * bytes.len(), |room| write_bytea(room, bytes)),
            Self::Uuid => {
                let value = bytes_at(bytes, 0)?;
                text.append_slot(|slot| write_uuid(slot, value));
            }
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

fn write_char(slot: &mut Slot, byte: u8) -> usize {
    let mut pen = Pen::new(slot);
    match byte {
        0 => 0,
        1..128 => pen.put(&[byte]).len(),
        _ => pen.put(b"\\").put(&[6, 3, 0].map(|shift| b'0' + (byte >> shift & 7))).len(),
    }
}

fn write_bytea(room: &mut [u8], bytes: &[u8]) -> usize {
    room[..2].copy_from_slice(b"\\x");
    const_hex::encode_to_slice(bytes, &mut room[2..]).expect("there is room for every byte");
    room.len()
}

fn write_uuid(slot: &mut Slot, bytes: [u8; 16]) -> usize {
    let mut buffer = const_hex::Buffer::<16, false>::new();
    let (hex, mut pen) = (buffer.format(&bytes).as_bytes(), Pen::new(slot));
    pen.put(&hex[..8]).put(b"-").put(&hex[8..12]).put(b"-").put(&hex[12..16]).put(b"-");
    pen.put(&hex[16..20]).put(b"-").put(&hex[20..32]).len()
}
