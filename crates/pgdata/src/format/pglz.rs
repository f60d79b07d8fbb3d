//! PostgreSQL's own LZ format.
//!
//! A control byte describes the next eight items, lowest bit first. A clear bit is one literal
//! byte. A set bit is a match of two bytes, `dddd llll  dddd dddd`: copy `l + 3` bytes from `d`
//! bytes back. When `l` is 15, a third byte adds to the length.

use super::Malformed;

const DAMAGED: Malformed = Malformed("a value's pglz data is damaged");

/// Fills `output` exactly from the whole of `input`.
pub(super) fn decompress(mut input: &[u8], output: &mut [u8]) -> Result<(), Malformed> {
    let mut filled = 0;
    while let Some(&control) = input.split_off_first() {
        for item in 0..8 {
            let Some(&first) = input.split_off_first() else { break };
            if control >> item & 1 == 0 {
                *output.get_mut(filled).ok_or(DAMAGED)? = first;
                filled += 1;
                continue;
            }
            let mut next = || input.split_off_first().map(|&byte| usize::from(byte)).ok_or(DAMAGED);
            let distance = usize::from(first >> 4) << 8 | next()?;
            let mut len = usize::from(first & 15) + 3;
            if first & 15 == 15 {
                len += next()?;
            }
            let end = filled + len;
            if distance == 0 || distance > filled || end > output.len() {
                return Err(DAMAGED);
            }
            let source = filled - distance;
            if len <= 16 && len <= distance && filled + 16 <= output.len() {
                // A copy of constant size needs no call. Later items overwrite the excess.
                output.copy_within(source..source + 16, filled);
                filled = end;
            }
            // A match that overlaps its source repeats it, so each copy doubles what can be copied.
            while filled < end {
                let step = (end - filled).min(filled - source);
                output.copy_within(source..source + step, filled);
                filled += step;
            }
        }
    }
    if filled == output.len() { Ok(()) } else { Err(DAMAGED) }
}
