//! The plan of a compaction, eight line pointers at a time. No compiler finds a running sum, or the
//! squeezing out of empty slots, in a plain loop.
#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::mem::transmute;

use super::plan::{LANES, Move, Moves, NewPointers, Totals};
use crate::format::PAGE_SIZE;
use crate::format::page::HeapPage;
use crate::format::slotted::{HEADER_SIZE, Header, LinePointer, POINTER_SIZE, State};
use crate::format::tuple::MIN_TUPLE_SIZE;

type Pointers = [[u8; POINTER_SIZE]; LANES];

/// For each set of lanes, their numbers in order, a byte each.
static SQUEEZE: [i64; 1 << LANES] = {
    let (mut table, mut set) = ([0; 1 << LANES], 1usize);
    while set < table.len() {
        table[set] = table[set & (set - 1)] << 8 | set.trailing_zeros() as i64;
        set += 1;
    }
    table
};

/// Makes the plan, if this CPU can.
#[inline(always)]
pub(super) fn try_plan(
    page: HeapPage<'_>,
    pointers: &mut NewPointers,
    moves: &mut Moves,
) -> Option<Totals> {
    let is_able = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt");
    // SAFETY: the CPU has just reported both features that the function needs.
    is_able.then(|| unsafe { plan(page, pointers, moves) })
}

#[target_feature(enable = "avx2,popcnt")]
fn plan(page: HeapPage<'_>, pointers: &mut NewPointers, moves: &mut Moves) -> Totals {
    let all = |value| _mm256_set1_epi32(value);
    let (add, sub) = (|a, b| _mm256_add_epi32(a, b), |a, b| _mm256_sub_epi32(a, b));
    let (and, or) = (|a, b| _mm256_and_si256(a, b), |a, b| _mm256_or_si256(a, b));
    let signs = |lanes| _mm256_movemask_ps(_mm256_castsi256_ps(lanes)) as usize & 0xFF;
    let pointer = |state, offset| all(LinePointer::new(state, offset, 0).0.cast_signed());

    let slots = usize::from(page.slot_count());
    let items_start = all(Header::of(page.0.bytes()).upper.get().into());
    let groups =
        &page.0.bytes()[HEADER_SIZE..].as_chunks().0.as_chunks().0[..slots.div_ceil(LANES)];
    let mut index = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    let (mut faults, mut largest, mut upper) = (all(0), all(0), all(PAGE_SIZE as i32));
    let (mut count, mut unused) = (0, 0);
    for (&group, new) in groups.iter().zip(pointers.as_chunks_mut().0) {
        // SAFETY: both types are 32 bytes, of which any values are valid.
        let old = unsafe { transmute::<Pointers, __m256i>(group) };
        // Lanes past the last slot become unused pointers.
        let old = and(old, _mm256_cmpgt_epi32(all(slots as i32), index));
        index = add(index, all(LANES as i32));
        let offset = and(old, all(LinePointer::OFFSET_MASK.cast_signed()));
        let length = _mm256_srli_epi32::<17>(old);
        let size = and(add(length, all(7)), all(!7));
        let end = add(offset, size);

        // A sign bit says that the lane is not a tuple's pointer, as in `ItemSpace::fault`.
        let wrong_bits =
            _mm256_xor_si256(and(old, pointer(State::Dead, 7)), pointer(State::Normal, 0));
        let outside = or(sub(offset, items_start), sub(all(PAGE_SIZE as i32), end));
        let fault =
            or(outside, or(sub(length, all(MIN_TUPLE_SIZE as i32)), sub(all(0), wrong_bits)));
        let is_unused = _mm256_cmpeq_epi32(old, all(0));
        let is_redirect = and(
            _mm256_cmpgt_epi32(old, pointer(State::Redirect, 0)),
            _mm256_cmpgt_epi32(pointer(State::Redirect, slots + 1), old),
        );
        let is_empty =
            or(or(is_unused, is_redirect), _mm256_cmpeq_epi32(old, pointer(State::Dead, 0)));
        faults = or(faults, _mm256_andnot_si256(is_empty, fault));
        largest = _mm256_max_epi32(largest, size);
        unused += signs(is_unused).count_ones() as usize;

        // The running sum: within each half, then from the low half to the high.
        let sum = add(size, _mm256_slli_si256::<4>(size));
        let sum = add(sum, _mm256_slli_si256::<8>(sum));
        let halves = _mm256_shuffle_epi32::<0xFF>(sum);
        let sum = add(sum, _mm256_permute2x128_si256::<0x08>(halves, halves));
        let start = sub(upper, sum);
        upper = sub(upper, _mm256_permutevar8x32_epi32(sum, all(7)));

        let moved = add(old, _mm256_andnot_si256(is_empty, sub(start, offset)));
        // SAFETY: as above.
        *new = unsafe { transmute::<__m256i, Pointers>(moved) };
        let tuples = signs(is_empty) ^ 0xFF;
        let order = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(SQUEEZE[tuples]));
        let ends = or(end, _mm256_slli_epi32::<16>(add(start, size)));
        let ends = _mm256_permutevar8x32_epi32(ends, order);
        // SAFETY: as above; a `Move` is two `u16`, the first of them a lane's low half.
        let ends = unsafe { transmute::<__m256i, [Move; LANES]>(ends) };
        moves[count..count + LANES].copy_from_slice(&ends);
        count += tuples.count_ones() as usize;
    }
    // SAFETY: as above.
    let largest = unsafe { transmute::<__m256i, [u32; LANES]>(largest) };
    Totals {
        count,
        upper: _mm256_cvtsi256_si32(upper),
        largest: largest.into_iter().fold(0, u32::max),
        unused_slots: unused - (groups.len() * LANES - slots),
        is_sound: signs(faults) == 0,
    }
}
