//! Text as a field of CSV, copied and searched a vector at a time.

use wide::u8x16;

use crate::value::{Text, Unwritten, reserve};

const QUOTE: u8 = b'"';
const SPECIAL: &[u8; 4] = b",\"\n\r";
/// The bytes in a vector.
const PIECE: usize = 16;
/// Quotes are doubled in blocks of this many bytes.
const BLOCK: usize = 2 * PIECE;

/// Writes `text` at the start of `room`, in quotes if it needs them, and returns the length.
#[inline(never)]
pub(super) fn write_text(text: &[u8], room: &mut [u8]) -> Result<usize, Unwritten> {
    if copy_if_plain(text, reserve(room, text.len())?) {
        Ok(text.len())
    } else {
        write_quoted(text, room)
    }
}

/// As [`write_text`], for text that has room after it, which spares its end a copy.
#[inline(always)]
pub(super) fn write_roomy_text(text: &mut Text, room: &mut [u8]) -> Result<usize, Unwritten> {
    if copy_if_plain(text.as_bytes(), reserve(room, text.len)?) {
        return Ok(text.len);
    }
    text.make_room(2 * BLOCK);
    write_start_quoted(&text.buffer, text.len, room)
}

/// A bit for each byte of `piece` that is one of `wanted`.
#[inline(always)]
fn find<const N: usize>(wanted: &[u8; N], piece: &[u8; PIECE]) -> u32 {
    let equal = wanted.map(|byte| u8x16::from_array(*piece).simd_eq(u8x16::splat(byte)));
    equal.into_iter().fold(u8x16::ZERO, |found, more| found | more).to_bitmask()
}

/// Copies `text` to `out`, which is as long, or else finds that it needs quotes. Empty text does,
/// to tell it from null.
#[inline(always)]
fn copy_if_plain(text: &[u8], out: &mut [u8]) -> bool {
    let len = text.len();
    if let Some(last) = text.last_chunk() {
        for (piece, copy) in text.as_chunks().0.iter().zip(out.as_chunks_mut().0) {
            if find(SPECIAL, piece) != 0 {
                return false;
            }
            *copy = *piece;
        }
        out[len - PIECE..].copy_from_slice(last);
        find(SPECIAL, last) == 0
    } else if let Some((first, last)) = text.first_chunk::<8>().zip(text.last_chunk::<8>()) {
        out[..8].copy_from_slice(first);
        out[len - 8..].copy_from_slice(last);
        find(SPECIAL, [*first, *last].as_flattened().as_array().expect("two halves")) == 0
    } else {
        for (&byte, copy) in text.iter().zip(out) {
            if matches!(byte, b',' | QUOTE | b'\n' | b'\r') {
                return false;
            }
            *copy = byte;
        }
        len > 0
    }
}

/// Writes `text` between quotes, with those within it doubled.
pub(super) fn write_quoted(text: &[u8], room: &mut [u8]) -> Result<usize, Unwritten> {
    write_start_quoted(text, text.len(), room)
}

/// The same for the first `left` bytes of `bytes`. It may read the others.
#[inline(never)]
fn write_start_quoted(
    mut bytes: &[u8],
    mut left: usize,
    room: &mut [u8],
) -> Result<usize, Unwritten> {
    let room_for = |quotes: usize| 1 + left + quotes + 3 * BLOCK;
    if room.len() < room_for(left) {
        reserve(room, room_for(memchr::memchr_iter(QUOTE, &bytes[..left]).count()))?;
    }
    room[0] = QUOTE;
    let mut len = 1;
    while left >= BLOCK
        && let Some(window) = bytes.first_chunk()
    {
        len += BLOCK + double_quotes(window, BLOCK, &mut room[len..]);
        (bytes, left) = (&bytes[BLOCK..], left - BLOCK);
    }
    while left > 0 {
        let (mut padded, block) = ([0; 2 * BLOCK], left.min(BLOCK));
        let window = bytes.first_chunk().unwrap_or_else(|| {
            padded[..block].copy_from_slice(&bytes[..block]);
            &padded
        });
        len += block + double_quotes(window, block, &mut room[len..]);
        (bytes, left) = (&bytes[block..], left - block);
    }
    room[len] = QUOTE;
    Ok(len + 1)
}

/// Copies `len` bytes, from 1 to a block, and returns how many quotes it added. From each quote on,
/// the text is copied again, one place further. Every copy has one size, so none is a call.
#[inline(always)]
fn double_quotes(window: &[u8; 2 * BLOCK], len: usize, room: &mut [u8]) -> usize {
    let room: &mut [u8; 3 * BLOCK] = room.first_chunk_mut().expect("the room was checked");
    room[..BLOCK].copy_from_slice(&window[..BLOCK]);
    let pieces = window.as_chunks().0;
    let mut quotes = find(&[QUOTE], &pieces[0]) | find(&[QUOTE], &pieces[1]) << PIECE;
    quotes &= u32::MAX >> (BLOCK - len);
    let mut added = 0;
    while quotes != 0 {
        let at = quotes.trailing_zeros() as usize;
        added += 1;
        room[(at + added) % (2 * BLOCK)..][..BLOCK].copy_from_slice(&window[at..][..BLOCK]);
        quotes &= quotes - 1;
    }
    added
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_special_byte_is_found_at_every_place_in_text_of_every_length() {
        for len in 0..140 {
            let marked = |special| (0..len).map(move |at| (at, special));
            let texts = [",", "\"", "\n", "\r", "b"].into_iter().flat_map(marked);
            let texts = texts.map(|(at, byte)| "a".repeat(at) + byte + &"c".repeat(len - at - 1));
            for text in texts.chain(["\"".repeat(len)]) {
                let expected = match text.is_empty() || text.contains([',', '"', '\n', '\r']) {
                    true => format!("\"{}\"", text.replace('"', "\"\"")),
                    false => text.clone(),
                };
                let mut field = Text::default();
                field.append(|room| write_text(text.as_bytes(), room)).unwrap();
                assert_eq!(field.as_bytes(), expected.as_bytes());
            }
        }
    }
}
