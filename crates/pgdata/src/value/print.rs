//! PostgreSQL's text for a value of each type.

use super::calendar::Zone;
use super::numeric::Numeric;
use super::pen::{Pen, Slot, Text, Unwritten, reserve};
use super::{Type, digits, float, interval, jsonb, network, time, until_nul};
use crate::format::{Malformed, bytes_at};

impl Type {
    /// Appends PostgreSQL's text for a value, given its bytes without header or compression. An
    /// enum, an array and a `regproc` need the catalogs, and are errors here: use
    /// [`ResolvedType::print`](crate::ResolvedType::print).
    pub fn print(self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Malformed> {
        print_with(out, |room| self.write(bytes, room))
    }

    /// Writes that text at the start of `room`, and returns its length. Where `self` is a
    /// constant, the code for the other types is compiled away.
    #[inline(always)]
    pub(crate) fn write(self, bytes: &[u8], room: &mut [u8]) -> Result<usize, Unwritten> {
        let copy = |text: &[u8], room| Ok(Pen::new(reserve(room, text.len())?).put(text).len());
        Ok(match self {
            Self::Int2 | Self::Int4 | Self::Int8 | Self::Oid | Self::Xid => {
                digits::write_integer(slot(room)?, self.rank(bytes)?)
            }
            Self::Bool => Pen::new(slot(room)?).put(&[b"ft"[self.rank(bytes)? as usize]]).len(),
            Self::Char => write_char(slot(room)?, self.rank(bytes)? as u8),
            Self::Date => time::write_date(slot(room)?, self.rank(bytes)? as i32),
            Self::Timestamp => time::write_timestamp(slot(room)?, self.rank(bytes)?, Zone::None),
            Self::TimestampTz => time::write_timestamp(slot(room)?, self.rank(bytes)?, Zone::Utc),
            Self::Float4 => float::write(slot(room)?, f32::from_le_bytes(bytes_at(bytes, 0)?)),
            Self::Float8 => float::write(slot(room)?, f64::from_le_bytes(bytes_at(bytes, 0)?)),
            Self::Numeric => return write_numeric(room, bytes),
            Self::Text | Self::PaddedText | Self::Json => return copy(bytes, room),
            Self::Name => return copy(until_nul(bytes), room),
            Self::Bytea => write_bytea(reserve(room, 2 + 2 * bytes.len())?, bytes),
            Self::Uuid => write_uuid(slot(room)?, bytes_at(bytes, 0)?),
            Self::Jsonb => return jsonb::write(bytes, room),
            Self::Inet | Self::Cidr => network::write(slot(room)?, bytes, self)?,
            Self::Interval => return interval::write(bytes, room),
            Self::Time => time::write_time(slot(room)?, self.rank(bytes)?, None)?,
            Self::TimeTz => {
                let (micros, west) = (bytes_at(bytes, 0)?, bytes_at(bytes, 8)?);
                let west = Some(i32::from_le_bytes(west));
                time::write_time(slot(room)?, i64::from_le_bytes(micros), west)?
            }
            Self::Enum | Self::RegProc | Self::Array => {
                return Err(Malformed("values of this type print only as a ResolvedType").into());
            }
        })
    }
}

/// Appends to `out` whatever `write` writes.
pub(super) fn print_with(
    out: &mut Vec<u8>,
    write: impl Fn(&mut [u8]) -> Result<usize, Unwritten>,
) -> Result<(), Malformed> {
    let mut text = Text { len: out.len(), buffer: std::mem::take(out) };
    let printed = text.append(write);
    *out = text.into_bytes();
    printed
}

#[inline(always)]
fn slot(room: &mut [u8]) -> Result<&mut Slot, Unwritten> {
    room.first_chunk_mut().ok_or(Unwritten::NeedsRoom(size_of::<Slot>()))
}

#[inline(never)]
fn write_numeric(room: &mut [u8], bytes: &[u8]) -> Result<usize, Unwritten> {
    let value = Numeric::parse(bytes)?;
    Ok(value.write(reserve(room, value.room())?))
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
