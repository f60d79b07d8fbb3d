//! Room for the images that are being written.
#![allow(unsafe_code)]

use std::ops::Range;

use pageio::Buffer;

use crate::{
    error::Result,
    frame::{FrameId, FrameMemory},
    sync::{Mutex, lock},
};

/// Enough to keep a local device busy with writes of full length.
const USUAL_BYTES: usize = 8 << 20;
/// With small pages, more would only make the search for adjacent slots longer.
const USUAL_SLOTS: usize = 2048;
/// A distant store needs this many times more in flight: 64 MiB is 1,000 MB/s for 60 ms.
const MOST_TIMES_USUAL: usize = 8;

struct Slots {
    taken: Vec<bool>,
    in_use: usize,
    /// Where the next search starts: writes finish roughly in order.
    hand: usize,
}

/// An eighth of the pool's size, up to a limit, and untouched until it is needed.
pub(super) struct Staging {
    memory: FrameMemory,
    len: usize,
    usual: usize,
    slots: Mutex<Slots>,
}

impl Staging {
    /// How many pages it holds in a pool of `frames`.
    pub(super) fn len_for(frames: usize, page_size: usize) -> usize {
        (frames / 8).clamp(4, MOST_TIMES_USUAL * USUAL_SLOTS.min(USUAL_BYTES / page_size))
    }

    /// How many of them are enough for a local device.
    pub(super) fn usual_for(frames: usize, page_size: usize) -> usize {
        Self::len_for(frames, page_size).min(USUAL_SLOTS).min(USUAL_BYTES / page_size)
    }

    pub(super) fn new(frames: usize, page_size: usize) -> Result<Self> {
        let len = Self::len_for(frames, page_size);
        let slots = Mutex::new(Slots { taken: vec![false; len], in_use: 0, hand: 0 });
        Ok(Self {
            memory: FrameMemory::new(len, page_size)?,
            len,
            usual: Self::usual_for(frames, page_size),
            slots,
        })
    }

    /// The part that is used unless a device asks for more. Rounds are sized by it.
    pub(super) fn usual(&self) -> usize {
        self.usual
    }

    pub(super) fn in_use(&self) -> usize {
        lock(&self.slots).in_use
    }

    pub(super) fn vacant(&self) -> usize {
        self.len - self.in_use()
    }

    /// Takes `pages` adjacent slots.
    pub(super) fn take(&self, pages: usize) -> Option<Range<usize>> {
        let mut slots = lock(&self.slots);
        if self.len - slots.in_use < pages {
            return None;
        }
        let is_free = |&start: &usize| {
            slots.taken.get(start..start + pages).is_some_and(|run| !run.contains(&true))
        };
        let start = (slots.hand..self.len).chain(0..slots.hand).find(is_free)?;
        slots.taken[start..start + pages].fill(true);
        slots.in_use += pages;
        // Going round no further than is needed leaves the rest untouched.
        let has_gone_far = start + pages >= self.usual.max(2 * slots.in_use);
        slots.hand = if has_gone_far { 0 } else { start + pages };
        Some(start..start + pages)
    }

    /// # Safety
    /// The caller took these slots, makes one buffer of each, and drops it before giving them back.
    pub(super) unsafe fn buffer(&self, slots: Range<usize>) -> Buffer {
        // SAFETY: passed on to the caller.
        unsafe { self.memory.buffer(slots.map(|slot| FrameId(slot as u32))) }
    }

    pub(super) fn give_back(&self, run: Range<usize>) {
        if !run.is_empty() {
            let mut slots = lock(&self.slots);
            slots.in_use -= run.len();
            slots.taken[run].fill(false);
        }
    }
}
