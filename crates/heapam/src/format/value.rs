//! Single values, as heap and index tuples store them.
//!
//! The low bits of its first byte say how a variable-width value is stored:
//!
//! | First byte | Header | Holds |
//! |---|---|---|
//! | `xxxxxx00` | 4 bytes, aligned | the bytes |
//! | `xxxxxx10` | 8 bytes, aligned | the bytes, compressed |
//! | `xxxxxxx1` | 1 byte | up to 126 bytes |
//! | `00000001` | 2 bytes | a pointer into a TOAST table |

use super::schema::{Align, Column, Width};
use crate::Error;

const EXTERNAL: u8 = 0x01;
const ON_DISK_TAG: u8 = 18;
const EXTERNAL_SIZE: usize = 18;
const MAX_SHORT_SIZE: usize = 127;
const SIZE_MASK: u32 = (1 << 30) - 1;

/// How a value was compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// PostgreSQL's own LZ variant.
    Pglz = 0,
    /// An LZ4 block.
    Lz4 = 1,
}

impl Compression {
    /// Splits a word that holds a method in its top two bits and a size in the rest.
    fn unpack(word: u32) -> Option<(Compression, u32)> {
        let method = [Compression::Pglz, Compression::Lz4].get((word >> 30) as usize)?;
        Some((*method, word & SIZE_MASK))
    }

    fn pack(self, size: u32) -> u32 {
        (self as u32) << 30 | size & SIZE_MASK
    }
}

/// Where a value that is stored out of line is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ToastPointer {
    /// The value's size, uncompressed and without a header.
    pub raw_size: u32,
    /// The total size of its chunks. If compressed, they begin with a word of method and size.
    pub stored_size: u32,
    /// How the chunks are compressed, if they are.
    pub compression: Option<Compression>,
    /// The `chunk_id` of its chunks.
    pub value_id: u32,
    /// The oid of the TOAST table.
    pub toast_relation: u32,
}

/// One column of one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    /// SQL's NULL.
    Null,
    /// The column was added after the row was written, so its value is the column's default.
    Missing,
    /// The value, without any header or terminator. Numbers are little-endian.
    Bytes(&'a [u8]),
    /// A value that is compressed in line.
    Compressed {
        /// How it was compressed.
        method: Compression,
        /// Its size once decompressed.
        raw_size: u32,
        /// The compressed bytes.
        data: &'a [u8],
    },
    /// A value that is stored out of line.
    External(ToastPointer),
}

impl<'a> Value<'a> {
    /// Reads the variable-width value at the start of `bytes`, and says how many bytes it takes.
    /// `None` if it is malformed or cut short.
    #[inline(always)]
    pub fn parse_variable(bytes: &'a [u8]) -> Option<(Value<'a>, usize)> {
        let first = *bytes.first()?;
        if first == EXTERNAL {
            return Some((Value::External(parse_pointer(bytes)?), EXTERNAL_SIZE));
        }
        if first & 1 == 1 {
            let size = usize::from(first >> 1);
            return Some((Value::Bytes(bytes.get(1..size)?), size));
        }
        let size = (word_at(bytes, 0)? >> 2) as usize;
        if first & 2 == 0 {
            return Some((Value::Bytes(bytes.get(4..size)?), size));
        }
        let (method, raw_size) = Compression::unpack(word_at(bytes, 4)?)?;
        Some((Value::Compressed { method, raw_size, data: bytes.get(8..size)? }, size))
    }
}

#[inline]
fn word_at(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn parse_pointer(bytes: &[u8]) -> Option<ToastPointer> {
    let raw_size = word_at(bytes, 2)?.checked_sub(4)?;
    let (method, stored_size) = Compression::unpack(word_at(bytes, 6)?)?;
    let pointer = ToastPointer {
        raw_size,
        stored_size,
        compression: (stored_size < raw_size).then_some(method),
        value_id: word_at(bytes, 10)?,
        toast_relation: word_at(bytes, 14)?,
    };
    (bytes[1] == ON_DISK_TAG && stored_size <= raw_size && raw_size <= SIZE_MASK).then_some(pointer)
}

/// What [`encode_values`] wrote, which a tuple's header must say.
#[derive(Clone, Copy, Debug, Default)]
pub struct Contents {
    /// Some value has no fixed width.
    pub variable: bool,
    /// Some value is stored out of line.
    pub external: bool,
}

/// If any of `values` is null, appends a bitmap with a bit set for each that is not, and says so.
#[inline]
pub fn encode_nulls(values: &[Value<'_>], out: &mut Vec<u8>) -> bool {
    let present = |value: &Value<'_>| !matches!(value, Value::Null);
    if values.iter().all(present) {
        return false;
    }
    out.extend(
        (values.chunks(8))
            .map(|eight| eight.iter().rfold(0, |bits, value| bits << 1 | u8::from(present(value)))),
    );
    true
}

/// Appends those of `values` that are not null to a tuple's header in `out`, which may grow to
/// `limit` bytes.
#[inline]
pub fn encode_values(
    columns: &[Column],
    values: &[Value<'_>],
    limit: usize,
    out: &mut Vec<u8>,
) -> Result<Contents, Error> {
    if values.len() != columns.len() {
        let (given, wanted) = (values.len(), columns.len());
        return Err(Error::invalid(format!("{given} values were given for {wanted} columns")));
    }
    let mut contents = Contents::default();
    for (index, (column, value)) in columns.iter().zip(values).enumerate() {
        let pad = |out: &mut Vec<u8>| pad(out, column.align);
        match (column.width, *value) {
            (_, Value::Null) => continue,
            (_, Value::Bytes(data) | Value::Compressed { data, .. }) if data.len() > limit => {
                return Err(Error::TooLarge { size: out.len() + data.len(), limit });
            }
            (Width::Fixed(width), Value::Bytes(bytes)) if bytes.len() == usize::from(width) => {
                pad(out);
                // A copy of a known size is one move, where any other is a call.
                match *bytes {
                    [a, b, c, d] => out.extend_from_slice(&[a, b, c, d]),
                    _ if bytes.len() == 8 => out.extend_from_slice(&bytes[..8]),
                    _ => out.extend_from_slice(bytes),
                }
                continue;
            }
            (Width::CString, Value::Bytes(bytes)) if !bytes.contains(&0) => {
                pad(out);
                out.extend_from_slice(bytes);
                out.push(0);
            }
            (Width::Variable, Value::Bytes(bytes)) if bytes.len() < MAX_SHORT_SIZE => {
                out.push((bytes.len() as u8 + 1) << 1 | 1);
                out.extend_from_slice(bytes);
            }
            (Width::Variable, Value::Bytes(bytes)) => {
                pad(out);
                out.extend(((bytes.len() as u32 + 4) << 2).to_le_bytes());
                out.extend_from_slice(bytes);
            }
            (Width::Variable, Value::Compressed { method, raw_size, data })
                if raw_size <= SIZE_MASK =>
            {
                pad(out);
                out.extend(((data.len() as u32 + 8) << 2 | 2).to_le_bytes());
                out.extend(method.pack(raw_size).to_le_bytes());
                out.extend_from_slice(data);
            }
            (Width::Variable, Value::External(pointer)) if encode_pointer(pointer, out) => {
                contents.external = true;
            }
            _ => return Err(misfit(index, column, value)),
        }
        contents.variable = true;
    }
    if out.len() > limit {
        return Err(Error::TooLarge { size: out.len(), limit });
    }
    Ok(contents)
}

/// Appends zeros up to a multiple of `align`.
#[inline(always)]
pub(crate) fn pad(out: &mut Vec<u8>, align: Align) {
    while out.len() != align.round_up(out.len()) {
        out.push(0);
    }
}

/// Appends `pointer`, and says whether it reads back as it was given.
fn encode_pointer(pointer: ToastPointer, out: &mut Vec<u8>) -> bool {
    let start = out.len();
    let stored = pointer.compression.unwrap_or(Compression::Pglz).pack(pointer.stored_size);
    out.extend([EXTERNAL, ON_DISK_TAG]);
    for word in [pointer.raw_size.wrapping_add(4), stored, pointer.value_id, pointer.toast_relation]
    {
        out.extend(word.to_le_bytes());
    }
    parse_pointer(&out[start..]) == Some(pointer)
}

#[cold]
fn misfit(index: usize, column: &Column, value: &Value<'_>) -> Error {
    let wanted = match column.width {
        Width::Fixed(width) => format!("{width} bytes"),
        Width::Variable => "bytes, or a well-formed compressed or out-of-line value".to_owned(),
        Width::CString => "bytes other than zero".to_owned(),
    };
    let given = match value {
        Value::Bytes(bytes) => format!("these {} bytes", bytes.len()),
        Value::Compressed { .. } => "this compressed value".to_owned(),
        other => format!("{other:?}"),
    };
    Error::invalid(format!("column {index} takes {wanted}, not {given}"))
}
