//! Page checksums: 32 interleaved FNV-like sums, which run side by side in vector registers.

use super::PAGE_SIZE;
use super::slotted::{Header, is_new, require_zeros};
use crate::HookError;
use crate::simd::vectorised;

const LANES: usize = 32;
const ROW_BYTES: usize = LANES * 4;
const PRIME: u32 = 16_777_619;

/// Where the checksum is in the page header.
const STORED_AT: std::ops::Range<usize> = 8..10;

/// Each lane's first value, fixed by the format.
const SEEDS: [u32; LANES] = [
    0x5B1F36E9, 0xB8525960, 0x02AB50AA, 0x1DE66D2A, 0x79FF467A, 0x9BB9F8A3, 0x217E7CD2, 0x83E13D2C,
    0xF8D4474F, 0xE39EB970, 0x42C6AE16, 0x993216FA, 0x7B093B5D, 0x98DAFF3C, 0xF718902A, 0x0B1C9CDB,
    0xE58F764B, 0x187636BC, 0x5D7B3BB1, 0xE73DE7DE, 0x92BEC979, 0xCCA6C0B2, 0x304A0979, 0x85AA43D4,
    0x783125BB, 0x6CA8EAA2, 0xE407EAC6, 0x4B5CFC3E, 0x9FBF8C76, 0x15CA20BE, 0xF2CA9FD3, 0x959BD756,
];

/// The checksum that the page should carry at `block` of its relation. Never 0.
fn page_checksum(bytes: &[u8; PAGE_SIZE], block: u32) -> u16 {
    let (rows, _) = bytes.as_chunks::<ROW_BYTES>();
    let mut first = rows[0];
    first[STORED_AT].fill(0);
    let folded = vectorised(
        #[inline(always)]
        || {
            let mut sums = SEEDS;
            for part in [&[first][..], &rows[1..], &[[0; ROW_BYTES]; 2]] {
                mix(&mut sums, part);
            }
            sums.into_iter().fold(block, |folded, sum| folded ^ sum)
        },
    );
    (folded % 65_535 + 1) as u16
}

#[inline(always)]
fn mix(sums: &mut [u32; LANES], rows: &[[u8; ROW_BYTES]]) {
    for row in rows {
        for (sum, word) in sums.iter_mut().zip(row.as_chunks::<4>().0) {
            let mixed = *sum ^ u32::from_le_bytes(*word);
            *sum = mixed.wrapping_mul(PRIME) ^ (mixed >> 17);
        }
    }
}

/// Stores a page's checksum in its header. A page that was never initialised stays all zeros.
pub fn seal_page(bytes: &mut [u8; PAGE_SIZE], block: u32) {
    if !is_new(bytes) {
        let checksum = page_checksum(bytes, block);
        bytes[STORED_AT].copy_from_slice(&checksum.to_le_bytes());
    }
}

/// Checks that a page carries its checksum, or is all zeros.
pub(crate) fn verify_page(bytes: &[u8; PAGE_SIZE], block: u32) -> Result<(), HookError> {
    if is_new(bytes) {
        return Ok(require_zeros(bytes, block).map_err(|damage| damage.problem)?);
    }
    let (stored, computed) = (Header::of(bytes).checksum.get(), page_checksum(bytes, block));
    if stored != computed {
        return Err(format!("its checksum is {stored}, but its bytes give {computed}").into());
    }
    Ok(())
}
