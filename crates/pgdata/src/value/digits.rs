//! Writes decimal digits, eight at a time in a register.
//!
//! A copy of variable length is a call, and costs more than finding the digits. So these append a
//! constant number of bytes and then cut off the excess.

const ZEROS: u64 = u64::from_le_bytes(*b"00000000");
const EIGHT_DIGITS: u64 = 100_000_000;

/// The eight digits of `value`, below 10^8, as the numbers 0 to 9; the first is the lowest byte.
#[inline(always)]
fn spread(value: u64) -> u64 {
    let fours = (value / 10_000) | ((value % 10_000) << 32);
    // These multiplications divide each lane by 100 and by 10, exactly within the lanes' ranges.
    let hundreds = ((fours * 10_486) >> 20) & 0x0000_007F_0000_007F;
    let twos = hundreds | ((fours - hundreds * 100) << 16);
    let tens = ((twos * 103) >> 10) & 0x000F_000F_000F_000F;
    tens | ((twos - tens * 10) << 8)
}

/// The two characters of `value`, which is below 100.
#[inline(always)]
pub(super) fn two(value: u32) -> [u8; 2] {
    // The table's size spares a bounds check.
    static PAIRS: [[u8; 2]; 128] = {
        let (mut pairs, mut value) = ([[0; 2]; 128], 0);
        while value < 100 {
            pairs[value as usize] = [b'0' + value / 10, b'0' + value % 10];
            value += 1;
        }
        pairs
    };
    PAIRS[value as usize % 128]
}

/// The four characters of `value`, which is below 10,000.
#[inline(always)]
pub(super) fn four(value: u32) -> [u8; 4] {
    let ([a, b], [c, d]) = (two(value / 100), two(value % 100));
    [a, b, c, d]
}

/// The eight characters of `value`, which is below 10^8, with leading zeros.
#[inline]
pub(super) fn eight(value: u32) -> [u8; 8] {
    (spread(value.into()) | ZEROS).to_le_bytes()
}

/// Appends `value`, which is below 10^8, without leading zeros.
#[inline(always)]
pub(super) fn push_small(out: &mut Vec<u8>, value: u32) {
    let digits = spread(value.into());
    let skipped = (digits | 1 << 56).trailing_zeros() / 8;
    let len = out.len() + 8 - skipped as usize;
    out.extend_from_slice(&((digits | ZEROS) >> (8 * skipped)).to_le_bytes());
    out.truncate(len);
}

#[inline(always)]
pub(crate) fn push_integer(out: &mut Vec<u8>, value: i64) {
    if value.cast_unsigned() < EIGHT_DIGITS {
        push_small(out, value as u32);
    } else {
        push_any(out, value);
    }
}

fn push_any(out: &mut Vec<u8>, value: i64) {
    if value < 0 {
        out.push(b'-');
    }
    let value = value.unsigned_abs();
    if value < EIGHT_DIGITS {
        return push_small(out, value as u32);
    }
    let high = value / EIGHT_DIGITS;
    if high < EIGHT_DIGITS {
        push_small(out, high as u32);
    } else {
        push_small(out, (high / EIGHT_DIGITS) as u32);
        out.extend_from_slice(&eight((high % EIGHT_DIGITS) as u32));
    }
    out.extend_from_slice(&eight((value % EIGHT_DIGITS) as u32));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_print_as_the_standard_library_prints_them() {
        let around_powers = (0..19).flat_map(|power| [-1, 0, 1].map(|by| 10_i64.pow(power) + by));
        let every_lane = (0..10_000).map(|lane| lane * 10_001);
        for value in around_powers.chain(every_lane).flat_map(|v| [v, -v]).chain([i64::MIN]) {
            let mut out = Vec::new();
            push_integer(&mut out, value);
            assert_eq!(out, value.to_string().as_bytes());
        }
    }
}
