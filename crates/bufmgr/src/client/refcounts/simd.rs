//! Comparing eight ids at once, without a branch.
#![allow(unsafe_code)]

pub(super) const LANES: usize = 8;
/// The bit of a lane's status that takes it out of every search.
pub(super) const VACANT: u8 = 0x80;

/// Bit `n` is set where `ids[n] == id` and `statuses[n]` is not [`VACANT`].
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(super) fn matches(ids: &[u32; LANES], statuses: &[u8; LANES], id: u32) -> u8 {
    use std::arch::x86_64::*;
    // SAFETY: SSE2 is part of x86-64, and the loads cover exactly `ids` and `statuses`.
    unsafe {
        let halves = ids.as_ptr().cast::<__m128i>();
        let wanted = _mm_set1_epi32(id.cast_signed());
        let low = _mm_cmpeq_epi32(_mm_loadu_si128(halves), wanted);
        let high = _mm_cmpeq_epi32(_mm_loadu_si128(halves.add(1)), wanted);
        let words = _mm_packs_epi32(low, high);
        let statuses = _mm_loadl_epi64(statuses.as_ptr().cast());
        _mm_movemask_epi8(_mm_andnot_si128(statuses, _mm_packs_epi16(words, words))) as u8
    }
}

/// Bit `n` is set where `ids[n] == id` and `statuses[n]` is not [`VACANT`].
#[cfg(target_arch = "aarch64")]
#[inline(always)]
pub(super) fn matches(ids: &[u32; LANES], statuses: &[u8; LANES], id: u32) -> u8 {
    use std::arch::aarch64::*;
    const BITS: [u8; LANES] = [1, 2, 4, 8, 16, 32, 64, 128];
    // SAFETY: NEON is part of AArch64, and the loads cover exactly `ids`, `statuses` and `BITS`.
    unsafe {
        let wanted = vdupq_n_u32(id);
        let low = vmovn_u32(vceqq_u32(vld1q_u32(ids.as_ptr()), wanted));
        let high = vmovn_u32(vceqq_u32(vld1q_u32(ids.as_ptr().add(4)), wanted));
        let vacant = vtst_u8(vld1_u8(statuses.as_ptr()), vdup_n_u8(VACANT));
        let found = vbic_u8(vmovn_u16(vcombine_u16(low, high)), vacant);
        vaddv_u8(vand_u8(found, vld1_u8(BITS.as_ptr())))
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(super) use scalar_matches as matches;

/// Bit `n` is set where `ids[n] == id` and `statuses[n]` is not [`VACANT`].
#[cfg(any(test, not(any(target_arch = "x86_64", target_arch = "aarch64"))))]
pub(super) fn scalar_matches(ids: &[u32; LANES], statuses: &[u8; LANES], id: u32) -> u8 {
    (0..LANES).map(|lane| u8::from(ids[lane] == id && statuses[lane] & VACANT == 0) << lane).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pattern_of_matches_agrees_with_the_scalar_search() {
        let bit = |bits: u8, lane: usize| bits >> lane & 1;
        for id in [0, 1, 0x8000, 0x1_0000, 0x8000_0000, u32::MAX] {
            for flipped in 0..32 {
                for (equal, vacant) in (0..=255).flat_map(|it| [0, 0x0f, 0xaa].map(|v| (it, v))) {
                    let ids = std::array::from_fn(|n| id ^ u32::from(bit(!equal, n)) << flipped);
                    let statuses = std::array::from_fn(|n| (bit(vacant, n) * VACANT) | n as u8);
                    assert_eq!(matches(&ids, &statuses, id), equal & !vacant);
                    assert_eq!(scalar_matches(&ids, &statuses, id), equal & !vacant);
                }
            }
        }
    }
}
