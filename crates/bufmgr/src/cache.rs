//! The pages in memory, and those who wait for them: the steps that every pin has in common.
//!
//! A transfer's completion needs this and nothing above it. So it holds no file and no hook, and
//! can run on any thread, even after the pool has gone.

use crossbeam_utils::CachePadded;

use crate::{
    directory::Directory,
    frame::{Frame, FrameId, Frames, Header, Readiness, State},
    id::PageKey,
    stats::Counters,
    waiting::{Obstacle, Waiting},
};

pub(crate) struct Cache {
    pub(crate) directory: Directory,
    pub(crate) waiting: Waiting,
    pub(crate) counters: CachePadded<Counters>,
}

/// A page that was found and pinned.
pub(crate) struct Hit {
    /// Nobody has used it since it was read.
    pub(crate) is_first_use: bool,
}

impl Cache {
    #[inline(always)]
    pub(crate) fn frames(&self) -> &Frames {
        &self.directory.frames
    }

    /// Takes a shared pin on a frame that was just seen to hold `key`, and gives its state before.
    /// It takes no lock, but if it fails it may have called a waker.
    #[inline(always)]
    pub(crate) fn pin_seen(
        &self,
        frame: Frame<'_>,
        key: PageKey,
        readiness: Readiness,
    ) -> Option<State> {
        let state = frame.header.pin(readiness)?;
        // Only a pin holds the key still, so it is compared again.
        if frame.header.key() != key {
            self.unpin_frame(frame.id);
            return None;
        }
        Some(state)
    }

    /// Pins a valid page for use.
    #[inline(always)]
    pub(crate) fn hit(&self, frame: Frame<'_>, key: PageKey) -> Option<Hit> {
        let state = self.pin_seen(frame, key, Readiness::Valid)?;
        Some(Hit { is_first_use: self.directory.heat.note_use(frame.header, state) })
    }

    /// Uses again a frame that the caller has pinned, if that still is `key` and is valid.
    #[inline(always)]
    pub(crate) fn hit_again(&self, frame: Frame<'_>, key: PageKey) -> bool {
        let state = frame.header.state();
        let is_ready = state.is_valid() && frame.header.key() == key;
        if is_ready {
            self.directory.heat.note_use(frame.header, state);
        }
        is_ready
    }

    /// Counts a use of a page that a fetch has pinned, and says whether it is its first.
    pub(crate) fn use_fetched(&self, frame: FrameId) -> bool {
        let header = self.frames().header(frame);
        self.directory.heat.note_use(header, header.state())
    }

    /// Drops one of the frame's pins.
    #[inline(always)]
    pub(crate) fn unpin(&self, header: &Header) {
        if header.unpin() {
            self.note_last_pin_gone(header);
        }
    }

    /// As `unpin`, off the path of a hit.
    #[cold]
    pub(crate) fn unpin_frame(&self, frame: FrameId) {
        self.unpin(self.frames().header(frame));
    }

    #[cold]
    fn note_last_pin_gone(&self, header: &Header) {
        self.notify(self.frames().id_of(header), header.clear_wanted());
        self.waiting.note_release();
    }

    /// Wakes those who wait on a frame that has just left the state `before`.
    #[inline]
    pub(crate) fn notify(&self, frame: FrameId, before: State) {
        if before.has_waiters() {
            self.waiting.notify(frame, self.frames().header(frame));
        }
    }

    /// Blocks the calling thread until it is worth looking again.
    pub(crate) fn block(&self, obstacle: Obstacle) {
        self.waiting.block(&self.directory, obstacle);
    }
}
