//! From a page to its frame, by indexing one array.
//!
//! Each file has a base in the array, and its blocks follow in order. While the open files
//! together have fewer pages than the array has slots, about twice the pool, a slot has one page
//! and a look-up is one load. Larger files fold over the array, and pages that then share a slot
//! are chained through their headers. So the cost is a few bytes a frame, however large or
//! sparse the files are, and no part of the array is ever freed under a reader.
//!
//! Changes are made under the directory lock, where look-ups are exact. Without it a look-up is a
//! hint: a hit is confirmed by pinning, a miss by taking the lock. Hence all accesses are Relaxed.

use crate::{
    error::Result,
    frame::{FrameId, Frames, LazyArray},
    id::PageKey,
    sync::{AtomicU32, Relaxed},
};

/// A chain that is being rearranged could lead a reader in circles; it gives up after this many.
const HINT_STEPS: usize = 8;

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

impl Translation {
    pub(super) fn new(frames: usize) -> Result<Self> {
        let slots = (2 * frames).next_power_of_two();
        Ok(Self { slots: LazyArray::new(slots)? })
    }

    #[inline(always)]
    pub(super) fn slot(&self, key: PageKey) -> &AtomicU32 {
        // Each fold lands somewhere else, so that a stride of the array's length does not pile up.
        let mask = self.slots.len() as u64 - 1;
        let fold = (key.block | mask).wrapping_mul(0x61c8_8647) >> 32;
        &self.slots[(key.file.wrapping_add(key.block).wrapping_add(fold) & mask) as usize]
    }

    fn search(&self, frames: &Frames, key: PageKey, steps: usize) -> Option<FrameId> {
        let mut link = self.slot(key);
        for _ in 0..steps {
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
        self.search(frames, key, HINT_STEPS)
    }

    pub(super) fn find(&self, frames: &Frames, key: PageKey) -> Option<FrameId> {
        self.search(frames, key, frames.len())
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
