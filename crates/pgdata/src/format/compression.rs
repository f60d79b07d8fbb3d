//! Compressed values, in a row or out of line.

use std::borrow::Cow;

use heapam::{Compression, ToastPointer, Value};

use super::{Malformed, pglz, u32_at};

/// No byte of pglz or lz4 data stands for more bytes than this.
const MAX_EXPANSION: usize = 255;

/// Replaces `output` with the `raw_size` bytes that `data` must hold.
pub fn decompress(
    method: Compression,
    raw_size: u32,
    data: &[u8],
    output: &mut Vec<u8>,
) -> Result<(), Malformed> {
    let raw_size = raw_size as usize;
    if raw_size / MAX_EXPANSION > data.len() {
        return Err(Malformed("a compressed value claims an impossible size"));
    }
    output.resize(raw_size, 0);
    match method {
        Compression::Pglz => pglz::decompress(data, output),
        Compression::Lz4 => match lz4_flex::block::decompress_into(data, output) {
            Ok(filled) if filled == raw_size => Ok(()),
            _ => Err(Malformed("a value's lz4 data is damaged")),
        },
    }
}

/// The value that `pointer` stands for, given its joined chunks. `output` is used if need be.
pub fn decompress_chunks<'a>(
    pointer: &ToastPointer,
    chunks: &'a [u8],
    output: &'a mut Vec<u8>,
) -> Result<&'a [u8], Malformed> {
    if chunks.len() != pointer.stored_size as usize {
        return Err(Malformed("an out-of-line value's chunks are missing or of the wrong size"));
    }
    let Some(method) = pointer.compression else { return Ok(chunks) };
    // The chunks begin with the size again, under two bits that give the method.
    if u32_at(chunks, 0)? & (u32::MAX >> 2) != pointer.raw_size {
        return Err(Malformed("an out-of-line value disagrees with its pointer"));
    }
    decompress(method, pointer.raw_size, &chunks[4..], output)?;
    Ok(output)
}

/// The bytes of a value that must be present, and cannot be out of line.
pub(crate) fn inline_bytes(value: Value<'_>) -> Result<Cow<'_, [u8]>, Malformed> {
    match value {
        Value::Bytes(bytes) => Ok(bytes.into()),
        Value::Compressed { method, raw_size, data } => {
            let mut output = Vec::new();
            decompress(method, raw_size, data, &mut output)?;
            Ok(output.into())
        }
        Value::Null | Value::Missing => Err(Malformed("a required value is null")),
        Value::External(_) => Err(Malformed("a value is out of line where none can be")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pglz(size: u32, data: &[u8]) -> Option<Vec<u8>> {
        let mut output = Vec::new();
        decompress(Compression::Pglz, size, data, &mut output).ok().map(|()| output)
    }

    #[test]
    fn a_pglz_match_may_overlap_its_source() {
        assert_eq!(pglz(7, &[0b100, b'a', b'b', 0x02, 2]).unwrap(), b"abababa");
        assert_eq!(pglz(274, &[0b10, b'z', 0x0F, 1, 255]).unwrap(), [b'z'; 274]);
    }

    #[test]
    fn pglz_data_must_fill_its_size_exactly_from_within_itself() {
        for (size, data) in [
            (6, &[0b100, b'a', b'b', 0x02, 2][..]),
            (8, &[0b100, b'a', b'b', 0x02, 2]),
            (7, &[0b100, b'a', b'b', 0x02, 3]),
            (7, &[0b100, b'a', b'b', 0x02, 0]),
            (7, &[0b100, b'a', b'b', 0x02]),
            (1, &[0, b'a', b'b']),
        ] {
            assert_eq!(pglz(size, data), None, "{data:?}");
        }
    }

    #[test]
    fn a_size_that_the_data_could_not_hold_allocates_nothing() {
        for method in [Compression::Pglz, Compression::Lz4] {
            let mut output = Vec::new();
            assert!(decompress(method, 1 << 29, &[0; 100], &mut output).is_err());
            assert_eq!(output.capacity(), 0);
        }
    }
}
