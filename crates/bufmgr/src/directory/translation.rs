//! From a page to its frame, by indexing one array.
//!
//! Each file has a base in the array, and its blocks follow in order. While the open files
//! together have fewer pages than the array has slots, about twice the pool, a slot has one page
//! and a look-up is one load. Larger files fold over the array, and pages that then share a slot
//! are chained through their headers. So the cost is a few bytes a frame, however large or
//! sparse the files are, and no part of the array is ever freed under a reader.
//!
//! The array grows with the pool, and all pages are then entered anew. It never shrinks.
//!
//! Changes are made under the directory lock, where look-ups are exact. Without it a look-up is a
//! hint: a hit is confirmed by pinning, a miss by taking the lock. Hence all accesses are Relaxed.

use std::f64::consts::GOLDEN_RATIO;

use crate::{
    error::Result,
    frame::{FrameId, Frames, LazyArray},
    id::PageKey,
    sync::{AtomicU32, Relaxed},
};

pub(super) struct Translation {
    slots: LazyArray<AtomicU32>,
}

/// Links count from one, so that untouched memory links to a frame that is out of range.
fn link_to(frame: FrameId) -> u32 {
    frame.0 + 1
}

#[inline(always)]
fn follow(link: &AtomicU32) -> FrameId {
    FrameId(link.load(Relaxed).wrapping_sub(1))
}

fn slots_for(frames: usize) -> usize {
    (2 * frames).next_power_of_two()
}

/// The base of the file that follows one of `pages` at `base`. Where that passes the array's end it
/// skips ahead by the golden section, or files whose sizes are powers of two would all start at the
/// same few slots.
pub(crate) fn next_base(base: u32, pages: u64, frames: usize) -> u32 {
    let slots = slots_for(frames) as u64;
    let end = (u64::from(base) % slots).saturating_add(pages);
    let skip = if end < slots { 0 } else { (slots as f64 / GOLDEN_RATIO) as u32 | 1 };
    // Not folded, so that the files are still apart in a longer array.
    base.wrapping_add(pages as u32).wrapping_add(skip)
}

impl Translation {
    pub(super) fn new(frames: usize, most_frames: usize) -> Result<Self> {
        Ok(Self { slots: LazyArray::new(slots_for(frames), slots_for(most_frames))? })
    }

    /// Gets the memory for [`spread`](Self::spread).
    pub(super) fn make_room(&self, len: usize) -> Result<()> {
        self.slots.make_room(slots_for(len))
    }

    /// Lengthens the array to suit a pool of `len` frames, whose first `used` may have pages.
    pub(super) fn spread(&self, frames: &Frames, len: usize, used: usize) {
        if slots_for(len) <= self.slots.len() {
            return;
        }
        let ids = (0..used as u32).map(FrameId);
        let mapped = ids.filter(|&frame| frames.header(frame).state().is_mapped());
        let key_of = |frame| frames.header(frame).key();
        mapped.clone().for_each(|frame| self.slot(key_of(frame)).store(0, Relaxed));
        self.slots.grow(slots_for(len));
        mapped.for_each(|frame| self.insert(frames, key_of(frame), frame));
    }

    #[inline(always)]
    pub(super) fn slot(&self, key: PageKey) -> &AtomicU32 {
        // Each fold lands somewhere else, so that a stride of the array's length does not pile up.
        let slots = &*self.slots;
        let mask = slots.len() as u64 - 1;
        let fold = (key.block | mask).wrapping_mul(0x61c8_8647) >> 32;
        &slots[(key.file.wrapping_add(key.block).wrapping_add(fold) & mask) as usize]
    }

    /// A chain that is being rearranged could lead a reader in circles, so its steps are counted.
    pub(super) fn find(&self, frames: &Frames, key: PageKey) -> Option<FrameId> {
        let mut link = self.slot(key);
        for _ in 0..frames.reach() {
            let frame = frames.try_get(follow(link))?;
            if frame.header.key() == key {
                return Some(frame.id);
            }
            link = &frame.header.next;
        }
        None
    }

    #[inline(always)]
    pub(super) fn first_in_chain(&self, key: PageKey) -> FrameId {
        follow(self.slot(key))
    }

    #[cold]
    pub(super) fn hint(&self, frames: &Frames, key: PageKey) -> Option<FrameId> {
        self.find(frames, key)
    }

    pub(super) fn insert(&self, frames: &Frames, key: PageKey, frame: FrameId) {
        let slot = self.slot(key);
        frames.header(frame).next.store(slot.load(Relaxed), Relaxed);
        slot.store(link_to(frame), Relaxed);
    }

    pub(super) fn remove(&self, frames: &Frames, frame: FrameId) {
        let header = frames.header(frame);
        let mut link = self.slot(header.key());
        loop {
            match follow(link) {
                next if next == frame => return link.store(header.next.load(Relaxed), Relaxed),
                next => link = &frames.header(next).next,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_lie_side_by_side_until_the_array_is_full_and_then_start_apart() {
        const FRAMES: usize = 1 << 15;
        assert_eq!(next_base(100, 1000, FRAMES), 1100);
        for pages in [1 << 10, 1 << 13, 1 << 16, 1 << 17, 1 << 40] {
            let bases = std::iter::successors(Some(0), |&it| Some(next_base(it, pages, FRAMES)));
            let distinct: std::collections::HashSet<_> =
                bases.take(1000).map(|it| it as usize % slots_for(FRAMES)).collect();
            assert_eq!(distinct.len(), 1000, "{pages}");
        }
    }
}
