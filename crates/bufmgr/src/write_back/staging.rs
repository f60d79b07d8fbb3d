//! Room for the images that are being written.
#![allow(unsafe_code)]

use std::ops::Range;

use pageio::Buffer;

use crate::{
    error::Result,
    frame::{FrameId, FrameMemory, Frames},
    sync::{Mutex, Relaxed, advice::AtomicUsize, lock},
};

/// Enough to keep a local device busy with writes of full length.
const USUAL_BYTES: usize = 8 << 20;
/// With small pages, more would only make the search for adjacent slots longer.
const USUAL_SLOTS: usize = 2048;
/// A distant store needs this many times more in flight: 64 MiB is 1,000 MB/s for 60 ms.
const MOST_TIMES_USUAL: usize = 8;

struct Slots {
    /// It may be longer than the area, while slots from before a shrinking are in use.
    taken: Vec<bool>,
    in_use: usize,
    /// Where the next search starts: writes finish roughly in order.
    hand: usize,
}

/// The staging area has one *slot* for each image. It is an eighth of the pool's size, up to a limit,
/// and its memory is not touched until it is needed.
pub(super) struct Staging {
    memory: FrameMemory,
    /// These two change under the lock, and are hints without it.
    len: AtomicUsize,
    usual: AtomicUsize,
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

    pub(super) fn new(frames: &Frames) -> Result<Self> {
        let page_size = frames.page_size();
        let len = Self::len_for(frames.len(), page_size);
        let slots = Mutex::new(Slots { taken: vec![false; len], in_use: 0, hand: 0 });
        Ok(Self {
            memory: FrameMemory::new(len, Self::len_for(frames.capacity(), page_size), page_size)?,
            len: len.into(),
            usual: Self::usual_for(frames.len(), page_size).into(),
            slots,
        })
    }

    /// Gets the memory for a pool of `frames`.
    pub(super) fn make_room(&self, frames: usize) -> Result<()> {
        self.memory.resize(Self::len_for(frames, self.memory.page_size()))
    }

    /// Suits it to a pool of `frames`, for which room has been made.
    pub(super) fn set_frames(&self, frames: usize) {
        let (len, mut slots) = (Self::len_for(frames, self.memory.page_size()), lock(&self.slots));
        self.len.store(len, Relaxed);
        self.usual.store(Self::usual_for(frames, self.memory.page_size()), Relaxed);
        let longer = slots.taken.len().max(len);
        slots.taken.resize(longer, false);
        slots.hand = 0;
        self.trim(&mut slots);
    }

    /// Gives back the memory past the area's end, once none of it is in use.
    fn trim(&self, slots: &mut Slots) {
        let outside = self.len.load(Relaxed)..slots.taken.len();
        if !outside.is_empty() && !slots.taken[outside.clone()].contains(&true) {
            slots.taken.truncate(outside.start);
            // SAFETY: no buffer is over these slots, and none can be taken without the lock.
            unsafe { self.memory.discard(outside) };
        }
    }

    /// The part that is used unless a device asks for more.
    pub(super) fn usual(&self) -> usize {
        self.usual.load(Relaxed)
    }

    /// The pages of one round: few enough that the store writes one while the next is copied.
    pub(super) fn round_pages(&self) -> usize {
        self.usual() / 4
    }

    pub(super) fn in_use(&self) -> usize {
        lock(&self.slots).in_use
    }

    pub(super) fn vacant(&self) -> usize {
        self.len.load(Relaxed).saturating_sub(self.in_use())
    }

    /// Takes `pages` adjacent slots.
    pub(super) fn take(&self, pages: usize) -> Option<Range<usize>> {
        let mut slots = lock(&self.slots);
        let len = self.len.load(Relaxed);
        if slots.in_use + pages > len {
            return None;
        }
        let is_free = |&start: &usize| {
            slots.taken[..len].get(start..start + pages).is_some_and(|run| !run.contains(&true))
        };
        let start = (slots.hand..len).chain(0..slots.hand).find(is_free)?;
        slots.taken[start..start + pages].fill(true);
        slots.in_use += pages;
        // The search starts again from slot 0 early, so that later slots take memory only under load.
        let has_gone_far = start + pages >= self.usual().max(2 * slots.in_use);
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
            self.trim(&mut slots);
        }
    }
}
