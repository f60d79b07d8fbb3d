//! Closing the gaps that pruning leaves between a page's tuples, without a sort.
//!
//! One pass over the line pointers, with no branch per tuple, gives every tuple its new place and
//! finds the *runs*: tuples that are neighbours now and stay neighbours.
//!
//! 1. If each run lies below the one before it, as on a page that only took inserts, the runs
//!    slide up in place, one move each.
//! 2. Otherwise a move could overwrite a run that has yet to go, so they are copied from a scratch
//!    copy of the page.

use std::hint::select_unpredictable as select;

use super::PAGE_SIZE;
use super::page::{HeapPage, MAX_SLOTS};
use super::slotted::{HAS_UNUSED, HEADER_SIZE, Header, LinePointer, POINTER_SIZE};
use crate::Damage;
use crate::simd::vectorised;

/// The unit of copying from the scratch page: one vector register.
const CHUNK: usize = 32;

/// Where a run ends now, and where it will. It starts where the next one will end.
#[derive(Clone, Copy)]
struct Run {
    from_end: u16,
    to_end: u16,
}

/// Moves the tuples of heap page `block` together at its end, in the order of their slots, and
/// drops unused line pointers from the end of the array. A damaged page is left as it was.
pub fn compact(bytes: &mut [u8; PAGE_SIZE], block: u32) -> Result<(), Damage> {
    vectorised(
        #[inline(always)]
        || compact_page(bytes, block),
    )
}

#[inline(always)]
fn compact_page(bytes: &mut [u8; PAGE_SIZE], block: u32) -> Result<(), Damage> {
    let page = HeapPage::parse(bytes, block)?;
    if page.0.is_new() {
        return Ok(());
    }
    let old = page.0.pointers();
    let (used, unused) = survey(page)?;
    let trailing = old.iter().rev().take_while(|&&pointer| pointer == [0; POINTER_SIZE]).count();
    let old = &old[..old.len() - trailing];
    let mut pointers = [[0; POINTER_SIZE]; MAX_SLOTS];
    let mut runs = [Run { from_end: 0, to_end: 0 }; MAX_SLOTS + 1];
    let runs = plan(old, &mut pointers, &mut runs);
    let pointers = pointers[..old.len()].as_flattened();
    let lower = HEADER_SIZE + pointers.len();

    if are_apart(runs) {
        slide(bytes, runs);
    } else {
        gather(bytes, runs, lower);
    }
    bytes[HEADER_SIZE..lower].copy_from_slice(pointers);
    let header = Header::of_mut(bytes);
    header.lower.set(lower as u16);
    header.upper.set((PAGE_SIZE - used) as u16);
    header.set_flag(HAS_UNUSED, unused > trailing);
    Ok(())
}

/// Checks every line pointer. Returns the bytes that tuples take, and the count of unused slots.
#[inline(always)]
fn survey(page: HeapPage<'_>) -> Result<(usize, usize), Damage> {
    let (mut used, mut unused, mut bad) = (0u32, 0u32, 0u32);
    for &pointer in page.0.pointers() {
        let pointer = LinePointer::from_bytes(pointer);
        used += (pointer.size() as u32 + 7) & !7;
        unused += u32::from(pointer.0 == 0);
        bad |= u32::from(!(page.is_tuple(pointer) | page.is_placeholder(pointer)));
    }
    if bad != 0 {
        page.check_pointers()?;
    }
    if used as usize > PAGE_SIZE - usize::from(Header::of(page.0.bytes()).upper.get()) {
        return Err(Damage::page(page.block(), "the page's tuples overlap"));
    }
    Ok((used as usize, unused as usize))
}

/// Fills in the new line pointers. Returns the runs, then an empty one where the last starts.
#[inline(always)]
fn plan<'r>(
    old: &[[u8; POINTER_SIZE]],
    new: &mut [[u8; POINTER_SIZE]; MAX_SLOTS],
    runs: &'r mut [Run; MAX_SLOTS + 1],
) -> &'r [Run] {
    let (mut count, mut upper, mut above) = (0, PAGE_SIZE as u32, 0);
    for (old, new) in old.iter().zip(new) {
        let pointer = LinePointer::from_bytes(*old);
        let (offset, size) = (pointer.offset() as u32, (pointer.size() as u32 + 7) & !7);
        let live = size != 0;
        runs[count] = Run { from_end: (offset + size) as u16, to_end: upper as u16 };
        count += usize::from(live & (offset + size != above));
        upper -= size;
        above = select(live, offset, above);
        *new = select(live, pointer.0 - offset + upper, pointer.0).to_le_bytes();
    }
    runs[count] = Run { from_end: 0, to_end: upper as u16 };
    &runs[..=count]
}

/// Each run's start now, its start afterwards, and its size.
#[inline(always)]
fn moves(runs: &[Run]) -> impl Iterator<Item = (usize, usize, usize)> {
    runs.iter().zip(&runs[1..]).map(|(run, next)| {
        let size = usize::from(run.to_end - next.to_end);
        (usize::from(run.from_end) - size, usize::from(next.to_end), size)
    })
}

/// Whether each run ends at or below the start of the one before it.
#[inline(always)]
fn are_apart(runs: &[Run]) -> bool {
    moves(runs).zip(&runs[1..]).all(|((from, ..), next)| usize::from(next.from_end) <= from)
}

#[inline(always)]
fn slide(bytes: &mut [u8; PAGE_SIZE], runs: &[Run]) {
    for (from, to, size) in moves(runs) {
        if from != to {
            bytes.copy_within(from..from + size, to);
        }
    }
}

/// Runs are short here, and a call to `memcpy` costs more than the copy. So each is copied in
/// whole chunks, from its end. What spills below it is overwritten by the next run, or is free.
#[inline(always)]
fn gather(bytes: &mut [u8; PAGE_SIZE], runs: &[Run], lower: usize) {
    let scratch = *bytes;
    for (from, to, size) in moves(runs) {
        let spill = size.wrapping_neg() % CHUNK;
        if from.min(to) < lower + spill {
            bytes[to..to + size].copy_from_slice(&scratch[from..from + size]);
            continue;
        }
        let mut left = size + spill;
        while left > 0 {
            left -= CHUNK;
            let (from, to) = (from - spill + left, to - spill + left);
            bytes[to..to + CHUNK].copy_from_slice(&scratch[from..from + CHUNK]);
        }
    }
}
