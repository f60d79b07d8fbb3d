//! Closing the gaps that pruning leaves between a page's tuples, without a sort.
//!
//! 1. If each tuple lies below the one in the slot before it, as on a page that only took inserts,
//!    one pass over the line pointers finds the *runs* of neighbours, and each slides up in place.
//! 2. Otherwise a move could overwrite a tuple that has yet to go, so all are copied from a scratch
//!    copy of the page.
//!
//! Which slots are empty is nothing that a CPU can predict, so neither pass branches on it.

use std::hint::select_unpredictable as select;

use super::PAGE_SIZE;
use super::page::{HeapPage, MAX_SLOTS};
use super::slotted::{HAS_UNUSED, HEADER_SIZE, Header, LinePointer, POINTER_SIZE};
use crate::Damage;
use crate::simd::vectorised;

type Pointer = [u8; POINTER_SIZE];

/// What the line pointers add up to.
struct Survey {
    used_bytes: usize,
    unused_slots: usize,
    largest: u32,
}

/// Where a run ends now, and where it will. It will start where the next one will end.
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
    let Survey { used_bytes, unused_slots, largest } = survey(page)?;
    let old = page.0.pointers();
    let trailing = old.iter().rev().take_while(|&&pointer| pointer == [0; POINTER_SIZE]).count();
    let lower = HEADER_SIZE + (old.len() - trailing) * POINTER_SIZE;
    let mut new = [[0; POINTER_SIZE]; MAX_SLOTS];
    let new = &mut new[..old.len() - trailing];

    if !slide(bytes, new) {
        match largest {
            ..=32 => gather::<32>(bytes, new),
            33..=64 => gather::<64>(bytes, new),
            65..=96 => gather::<96>(bytes, new),
            97..=128 => gather::<128>(bytes, new),
            _ => gather::<256>(bytes, new),
        }
    }
    bytes[HEADER_SIZE..lower].copy_from_slice(new.as_flattened());
    let header = Header::of_mut(bytes);
    header.lower.set(lower as u16);
    header.upper.set((PAGE_SIZE - used_bytes) as u16);
    header.set_flag(HAS_UNUSED, unused_slots > trailing);
    Ok(())
}

/// The bytes that a line pointer's tuple takes, padding included; 0 if it has none.
#[inline(always)]
fn stored_size(pointer: LinePointer) -> u32 {
    (pointer.size() as u32 + 7) & !7
}

#[inline(always)]
fn moved(pointer: LinePointer, offset: u32) -> Pointer {
    let moved = pointer.0 & !LinePointer::OFFSET_MASK | offset;
    select(stored_size(pointer) != 0, moved, pointer.0).to_le_bytes()
}

/// Checks every line pointer.
#[inline(always)]
fn survey(page: HeapPage<'_>) -> Result<Survey, Damage> {
    let (mut used, mut unused, mut largest, mut sound) = (0u32, 0u32, 0u32, 0u32);
    for &pointer in page.0.pointers() {
        let pointer = LinePointer::from_bytes(pointer);
        used += stored_size(pointer);
        unused += u32::from(pointer.0 == 0);
        largest = largest.max(stored_size(pointer));
        sound += u32::from(page.is_tuple(pointer)) + u32::from(page.is_placeholder(pointer));
    }
    if sound != page.slots().into() {
        page.check_pointers()?;
    }
    if used as usize > PAGE_SIZE - usize::from(Header::of(page.0.bytes()).upper.get()) {
        return Err(Damage::page(page.block(), "the page's tuples overlap"));
    }
    Ok(Survey { used_bytes: used as usize, unused_slots: unused as usize, largest })
}

/// Moves the tuples and fills in their `new` line pointers, if they are in order.
#[inline(always)]
fn slide(bytes: &mut [u8; PAGE_SIZE], new: &mut [Pointer]) -> bool {
    let mut runs = [Run { from_end: 0, to_end: 0 }; MAX_SLOTS + 1];
    // A run starts below each gap, so tuples above the first gap are in none, and stay.
    let (mut count, mut upper, mut above) = (0, PAGE_SIZE as u32, PAGE_SIZE as u32);
    for (old, new) in bytes[HEADER_SIZE..].as_chunks().0.iter().zip(new) {
        let pointer = LinePointer::from_bytes(*old);
        let size = stored_size(pointer);
        let end = select(size != 0, pointer.offset() as u32 + size, above);
        if end > above {
            return false;
        }
        runs[count] = Run { from_end: end as u16, to_end: upper as u16 };
        count += usize::from(end < above);
        (above, upper) = (end - size, upper - size);
        *new = moved(pointer, upper);
    }
    runs[count].to_end = upper as u16;
    for (run, next) in runs.iter().zip(&runs[1..=count]) {
        let (from_end, to) = (usize::from(run.from_end), usize::from(next.to_end));
        bytes.copy_within(from_end - (usize::from(run.to_end) - to)..from_end, to);
    }
    true
}

/// Moves tuples that lie in any order, and fills in their `new` line pointers.
///
/// A call to `memcpy` would cost more than the copy, so each slot gets a copy of `N` bytes that
/// ends where its tuple does. What spills below is overwritten by the next tuple, or is free space,
/// or is the header and line pointers, which are put back.
#[inline(always)]
fn gather<const N: usize>(bytes: &mut [u8; PAGE_SIZE], new: &mut [Pointer]) {
    let scratch = *bytes;
    let mut upper = PAGE_SIZE;
    for (old, new) in scratch[HEADER_SIZE..].as_chunks().0.iter().zip(new) {
        let pointer = LinePointer::from_bytes(*old);
        let size = stored_size(pointer) as usize;
        let from = &scratch[..select(size != 0, pointer.offset() + size, PAGE_SIZE)];
        let to = &mut bytes[..upper];
        upper -= size;
        match (to.last_chunk_mut::<N>(), from.last_chunk::<N>()) {
            (Some(to), Some(from)) if size <= N => *to = *from,
            _ => to[upper..].copy_from_slice(&from[from.len() - size..]),
        }
        *new = moved(pointer, upper as u32);
    }
    bytes[..HEADER_SIZE].copy_from_slice(&scratch[..HEADER_SIZE]);
}
