//! Comparing eight ids at once, without a branch.
#![allow(unsafe_code)]

pub(super) const LANES: usize = 8;

/// Bit `n` is set where `ids[n] == id`.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(super) fn matches(ids: &[u32; LANES], id: u32) -> u32 {
    use std::arch::x86_64::*;
    // SAFETY: SSE2 is part of x86-64, and the two loads cover exactly `ids`.
    unsafe {
        let halves = ids.as_ptr().cast::<__m128i>();
        let wanted = _mm_set1_epi32(id.cast_signed());
        let low = _mm_cmpeq_epi32(_mm_loadu_si128(halves), wanted);
        let high = _mm_cmpeq_epi32(_mm_loadu_si128(halves.add(1)), wanted);
        let bytes = _mm_packs_epi16(_mm_packs_epi32(low, high), _mm_setzero_si128());
        _mm_movemask_epi8(bytes).cast_unsigned()
    }
}

/// Bit `n` is set where `ids[n] == id`.
#[cfg(target_arch = "aarch64")]
#[inline(always)]
pub(super) fn matches(ids: &[u32; LANES], id: u32) -> u32 {
    use std::arch::aarch64::*;
    const BITS: [u16; LANES] = [1, 2, 4, 8, 16, 32, 64, 128];
    // SAFETY: NEON is part of AArch64, and the loads cover exactly `ids` and `BITS`.
    unsafe {
        let wanted = vdupq_n_u32(id);
        let low = vmovn_u32(vceqq_u32(vld1q_u32(ids.as_ptr()), wanted));
        let high = vmovn_u32(vceqq_u32(vld1q_u32(ids.as_ptr().add(4)), wanted));
        u32::from(vaddvq_u16(vandq_u16(vcombine_u16(low, high), vld1q_u16(BITS.as_ptr()))))
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(super) use scalar_matches as matches;

/// Bit `n` is set where `ids[n] == id`.
#[cfg(any(test, not(any(target_arch = "x86_64", target_arch = "aarch64"))))]
pub(super) fn scalar_matches(ids: &[u32; LANES], id: u32) -> u32 {
    (0..LANES).map(|lane| u32::from(ids[lane] == id) << lane).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pattern_of_matches_agrees_with_the_scalar_search() {
        for id in [0, 1, 0x8000, 0x1_0000, 0x8000_0000, u32::MAX] {
            for flipped in 0..32 {
                for pattern in 0..1 << LANES {
                    let ids = std::array::from_fn(|lane| id ^ ((!pattern >> lane & 1) << flipped));
                    assert_eq!(matches(&ids, id), pattern);
                    assert_eq!(scalar_matches(&ids, id), pattern);
                }
            }
        }
    }
}
