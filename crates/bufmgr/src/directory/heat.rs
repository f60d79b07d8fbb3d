//! Which pages are hot: those that have proved to be used again.
//!
//! The counts here only steer eviction, so they are Relaxed.

use crossbeam_utils::CachePadded;

use crate::{
    frame::{Header, State},
    sync::{
        Relaxed,
        advice::{AtomicU32, AtomicUsize},
    },
};

pub(crate) struct Heat {
    /// The most frames that hot pages may keep.
    limit: usize,
    /// Uses of a page with at most this many first uses of others between them count as one.
    burst: u32,
    first_uses: CachePadded<AtomicU32>,
    hot: CachePadded<AtomicUsize>,
}

impl Heat {
    pub(super) fn new(frames: usize) -> Self {
        // A tiny pool needs more than a quarter to read ahead in.
        let cold = frames.div_ceil(4).max((frames / 2).min(64));
        Self {
            limit: frames - cold,
            burst: (frames / 128).min(1024) as u32,
            first_uses: CachePadded::default(),
            hot: CachePadded::default(),
        }
    }

    #[inline]
    fn hot(&self) -> usize {
        // A demotion can be counted just before the promotion that it undoes.
        self.hot.load(Relaxed).cast_signed().max(0).cast_unsigned()
    }

    /// How many frames hot pages hold and may keep.
    pub(crate) fn protected(&self) -> usize {
        self.hot().min(self.limit)
    }

    pub(super) fn is_over_limit(&self) -> bool {
        self.hot() > self.limit
    }

    /// Whether hot pages are near enough to their limit for some to be cooled before long.
    #[inline]
    pub(crate) fn may_cool(&self) -> bool {
        self.hot() >= self.limit / 2
    }

    pub(super) fn cool(&self, header: &Header) {
        self.note_unmapped(header.cool());
    }

    /// A page that was in `state` has left its frame.
    pub(super) fn note_unmapped(&self, state: State) {
        if state.is_hot() {
            self.hot.fetch_sub(1, Relaxed);
        }
    }

    /// A page that left its frame in `state` has come into another.
    pub(super) fn note_moved(&self, state: State) {
        self.hot.fetch_add(usize::from(state.is_hot()), Relaxed);
    }

    /// Counts a use of a pinned page that was in `state`, and says whether it was its first.
    #[inline(always)]
    pub(crate) fn note_use(&self, header: &Header, state: State) -> bool {
        !state.is_referenced() && self.note_early_use(header, state)
    }

    #[inline(never)]
    fn note_early_use(&self, header: &Header, state: State) -> bool {
        let is_first = !state.was_used();
        let turns_hot = if is_first {
            let now = self.first_uses.fetch_add(1, Relaxed).wrapping_add(1);
            header.first_use.store(now, Relaxed);
            state.is_returning()
        } else {
            let age = self.first_uses.load(Relaxed).wrapping_sub(header.first_use.load(Relaxed));
            state.is_hot() || state.was_used_often() || age > self.burst
        };
        if header.count_use(turns_hot).is_some_and(|before| turns_hot && !before.is_hot()) {
            self.hot.fetch_add(1, Relaxed);
        }
        is_first
    }
}
