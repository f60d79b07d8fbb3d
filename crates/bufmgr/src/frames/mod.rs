//! The frames: their memory, their states, and which page each holds.

mod directory;
mod eviction;
mod memory;
pub(crate) mod state;
mod translation;

use crossbeam_utils::CachePadded;

use self::{directory::Books, memory::LazyArray, state::*, translation::Translation};
pub(crate) use self::{
    directory::Directory,
    eviction::{Need, Run, Shortage},
    memory::{FrameMemory, Touch},
    state::Descriptor,
};
use crate::{
    Result, cpu,
    file::PageKey,
    sync::{
        Mutex, Relaxed,
        advice::{AtomicU32, AtomicUsize},
        lock,
    },
};

/// Devices gain little from longer requests, and a page waits longer in one.
const LONGEST_REQUEST_BYTES: usize = 256 << 10;

/// The number of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FrameId(pub(crate) u32);

impl FrameId {
    #[inline(always)]
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }

    /// Links count from one, so that untouched memory links to a frame that is out of range.
    fn link(self) -> u32 {
        self.0 + 1
    }

    #[inline(always)]
    fn from_link(link: u32) -> Self {
        Self(link.wrapping_sub(1))
    }
}

/// A frame that a look-up has found.
#[derive(Clone, Copy)]
pub(crate) struct Frame<'a> {
    pub(crate) id: FrameId,
    pub(crate) descriptor: &'a Descriptor,
    /// Where its bytes start.
    pub(crate) start: *mut u8,
}

pub(crate) struct Frames {
    pub(crate) memory: FrameMemory,
    descriptors: LazyArray<Descriptor>,
    translation: Translation,
    /// Uses of a page with at most this many first uses between them count as one.
    burst: u32,
    /// Only steer eviction, so Relaxed.
    first_uses: CachePadded<AtomicU32>,
    hot: CachePadded<AtomicUsize>,
    books: CachePadded<Mutex<Books>>,
}

impl Frames {
    pub(crate) fn new(frames: usize, page_size: usize) -> Result<Self> {
        Ok(Self {
            memory: FrameMemory::new(frames, page_size)?,
            descriptors: LazyArray::new(frames)?,
            translation: Translation::new(frames)?,
            burst: (frames / 128).min(1024) as u32,
            first_uses: CachePadded::default(),
            hot: CachePadded::default(),
            books: CachePadded::new(Mutex::new(Books::default())),
        })
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.descriptors.len()
    }

    #[inline(always)]
    pub(crate) fn get(&self, frame: FrameId) -> &Descriptor {
        &self.descriptors[frame.index()]
    }

    #[inline(always)]
    pub(crate) fn frame(&self, id: FrameId) -> Frame<'_> {
        self.try_frame(id).expect("it is this pool's")
    }

    /// The frame that one of this pool's descriptors is for.
    #[inline]
    pub(crate) fn id_of(&self, descriptor: &Descriptor) -> FrameId {
        FrameId(self.descriptors.element_offset(descriptor).expect("it is this pool's") as u32)
    }

    /// The most pages in one read or write.
    #[inline]
    pub(crate) fn longest_request(&self) -> usize {
        LONGEST_REQUEST_BYTES >> self.memory.page_size().trailing_zeros()
    }

    pub(crate) fn directory(&self) -> Directory<'_> {
        Directory { frames: self, books: lock(&self.books) }
    }

    /// The frame that probably holds `key`. Takes no lock.
    #[inline(always)]
    pub(crate) fn hint(&self, key: PageKey) -> Option<Frame<'_>> {
        let first = self.first_in_line(key)?;
        if first.descriptor.key() == key { Some(first) } else { self.try_frame(self.search(key)?) }
    }

    /// The frame that `key`'s entry in the translation array leads to, whatever page it holds.
    #[inline(always)]
    pub(crate) fn first_in_line(&self, key: PageKey) -> Option<Frame<'_>> {
        self.try_frame(self.translation.first_in_line(key))
    }

    /// As `hint`, trying `guess` first.
    #[inline(always)]
    pub(crate) fn confirm(&self, key: PageKey, guess: FrameId) -> Option<Frame<'_>> {
        self.try_frame(guess)
            .filter(|guess| guess.descriptor.key() == key)
            .or_else(|| self.hint(key))
    }

    #[inline(always)]
    fn try_frame(&self, id: FrameId) -> Option<Frame<'_>> {
        Some(Frame {
            id,
            descriptor: self.descriptors.get(id.index())?,
            start: self.memory.address_of(id),
        })
    }

    #[cold]
    fn search(&self, key: PageKey) -> Option<FrameId> {
        self.translation.hint(&self.descriptors, key)
    }

    #[inline(always)]
    pub(crate) fn prefetch_slot(&self, key: PageKey) {
        cpu::prefetch(self.translation.slot(key));
    }

    /// The frame first in line for `key`, with its descriptor prefetched rather than read.
    #[inline(always)]
    pub(crate) fn guess(&self, key: PageKey) -> Option<Frame<'_>> {
        self.first_in_line(key).inspect(|it| cpu::prefetch_to_write(it.descriptor))
    }

    /// How many frames hot pages hold and may keep.
    pub(crate) fn protected(&self) -> usize {
        self.hot().min(self.hot_limit())
    }

    /// Whether hot pages are near enough to their limit for some to be cooled before long.
    #[inline]
    pub(crate) fn may_cool(&self) -> bool {
        self.hot() >= self.hot_limit() / 2
    }

    #[inline]
    fn hot(&self) -> usize {
        // A demotion can be counted just before the promotion that it undoes.
        self.hot.load(Relaxed).cast_signed().max(0).cast_unsigned()
    }

    #[inline]
    fn hot_limit(&self) -> usize {
        // A tiny pool needs more than a quarter to read ahead in.
        let cold = self.len().div_ceil(4).max((self.len() / 2).min(64));
        self.len() - cold
    }

    /// Counts a use of a pinned page that was in `state`, and says whether it was its first.
    #[inline(always)]
    pub(crate) fn note_use(&self, descriptor: &Descriptor, state: u64) -> bool {
        state & REFERENCED == 0 && self.note_early_use(descriptor, state)
    }

    #[inline(never)]
    fn note_early_use(&self, descriptor: &Descriptor, state: u64) -> bool {
        let first = state & USES == 0;
        let proven = if first {
            let now = self.first_uses.fetch_add(1, Relaxed).wrapping_add(1);
            descriptor.first_use.store(now, Relaxed);
            state & RETURNING != 0
        } else {
            let age =
                self.first_uses.load(Relaxed).wrapping_sub(descriptor.first_use.load(Relaxed));
            state & HOT != 0 || state & USES == USES || age > self.burst
        };
        let before = descriptor.update(|state| {
            let counted = if state & USES == USES { state } else { state + ONE_USE };
            let heat = if proven { HOT | REFERENCED } else { 0 };
            (state & MAPPED != 0).then_some(counted & !AHEAD | heat)
        });
        if proven && before.is_ok_and(|state| state & HOT == 0) {
            self.hot.fetch_add(1, Relaxed);
        }
        first
    }
}
