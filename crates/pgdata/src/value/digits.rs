//! Decimal digits, found eight at a time in a register.

use super::pen::{Pen, Slot};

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

/// Writes `value`, which is below 10,000, without leading zeros.
#[inline(always)]
pub(super) fn put_tiny(pen: &mut Pen<'_>, value: u32) {
    let zeros = usize::from(value < 10) + usize::from(value < 100) + usize::from(value < 1000);
    pen.put_first(4 - zeros, &(u32::from_le_bytes(four(value)) >> (8 * zeros)).to_le_bytes());
}

/// Writes `value`, which is below 10^8, without leading zeros.
#[inline(always)]
pub(super) fn put_small(pen: &mut Pen<'_>, value: u32) {
    // Counted apart from the digits, so that the next value's place is known before they are.
    let len = (value | 1).ilog10() + 1;
    pen.put_first(len as usize, &((spread(value.into()) | ZEROS) >> (64 - 8 * len)).to_le_bytes());
}

#[inline(always)]
pub(super) fn write_integer(slot: &mut Slot, value: i64) -> usize {
    if value.cast_unsigned() >= EIGHT_DIGITS {
        return write_any(slot, value);
    }
    let mut pen = Pen::new(slot);
    put_small(&mut pen, value as u32);
    pen.len()
}

fn write_any(slot: &mut Slot, value: i64) -> usize {
    let mut pen = Pen::new(slot);
    pen.put_first((value < 0).into(), b"-");
    let value = value.unsigned_abs();
    let (high, low) = (value / EIGHT_DIGITS, (value % EIGHT_DIGITS) as u32);
    if high == 0 {
        put_small(&mut pen, low);
        return pen.len();
    }
    if high < EIGHT_DIGITS {
        put_small(&mut pen, high as u32);
    } else {
        put_small(&mut pen, (high / EIGHT_DIGITS) as u32);
        pen.put(&eight((high % EIGHT_DIGITS) as u32));
    }
    pen.put(&eight(low)).len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_print_as_the_standard_library_prints_them() {
        let around_powers = (0..19).flat_map(|power| [-1, 0, 1].map(|by| 10_i64.pow(power) + by));
        let every_lane = (0..10_000).map(|lane| lane * 10_001);
        for value in around_powers.chain(every_lane).flat_map(|v| [v, -v]).chain([i64::MIN]) {
            let mut slot = [0; size_of::<Slot>()];
            let len = write_integer(&mut slot, value);
            assert_eq!(&slot[..len], value.to_string().as_bytes());
        }
    }
}
