//! The pages in memory, and those who wait for them: the steps that every pin has in common.
//!
//! A transfer's completion needs this and nothing above it. So it holds no file and no hook, and
//! can run on any thread, even after the pool has gone.

use crossbeam_utils::CachePadded;

use crate::{
    cpu,
    directory::{Directory, LockedDirectory},
    frame::{Announcement, Frame, FrameId, Frames, Header, Lanes, Readiness, State},
    id::PageKey,
    observe::Observer,
    stats::Counters,
    sync::Arc,
    waiting::{Obstacle, Waiting},
};

pub(crate) struct Cache {
    pub(crate) directory: Directory,
    pub(crate) waiting: Waiting,
    pub(crate) counters: CachePadded<Counters>,
    pub(crate) observer: Arc<Observer>,
}

/// A page that was found and pinned.
pub(crate) struct Hit<'a> {
    /// `None` if the pin is counted.
    pub(crate) announcement: Option<Announcement<'a>>,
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

    /// Announces a pin in one of `lanes`, if the frame is open and holds `key`. If it fails it may
    /// have called a waker.
    #[inline(always)]
    pub(crate) fn announce(
        &self,
        frame: Frame<'_>,
        key: PageKey,
        lanes: Lanes,
    ) -> Option<Announcement<'_>> {
        if lanes.is_empty() || !frame.header.state().invites_announcements() {
            return None;
        }
        let (announcement, state) = self.frames().announcements.announce(frame, lanes)?;
        if state.invites_announcements() && frame.header.key() == key {
            return Some(announcement);
        }
        cpu::seldom();
        self.withdraw(frame.header, announcement);
        None
    }

    /// Takes a counted pin on a valid page, and says whether that is its first use.
    #[inline(always)]
    pub(crate) fn hit_counted(&self, frame: Frame<'_>, key: PageKey) -> Option<bool> {
        let state = self.pin_seen(frame, key, Readiness::Valid)?;
        Some(self.use_counted(frame.header, state))
    }

    /// Counts the use of a counted pin that found its frame in `state`, and says whether it is the
    /// page's first.
    #[inline(always)]
    pub(crate) fn use_counted(&self, header: &Header, state: State) -> bool {
        header.note_counted_pin(state);
        self.directory.heat.note_use(header, state)
    }

    /// Pins a valid page for use, for a holder that is no client.
    #[inline(always)]
    pub(crate) fn hit(&self, frame: Frame<'_>, key: PageKey) -> Option<Hit<'_>> {
        match self.announce(frame, key, Lanes::UPPER_HALF) {
            announcement @ Some(_) => Some(Hit { announcement, is_first_use: false }),
            None => Some(Hit { announcement: None, is_first_use: self.hit_counted(frame, key)? }),
        }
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

    /// Drops an announced pin.
    #[inline(always)]
    pub(crate) fn withdraw(&self, header: &Header, announcement: Announcement<'_>) {
        if announcement.withdraw(header) {
            self.settle(header);
        }
    }

    /// An announced pin or latch has gone from a frame that is draining.
    #[cold]
    pub(crate) fn settle(&self, header: &Header) {
        // A child's headers mean nothing, and it may find any lock held.
        if self.waiting.io.is_forked() {
            return;
        }
        let frame = self.frames().get(self.frames().id_of(header));
        let before = self.frames().announcements.settle(frame);
        if before.is_wanted() && !header.state().is_pinned() {
            self.note_last_pin_gone(header);
        } else {
            self.notify(frame.id, before);
        }
    }

    /// Drops one of the frame's counted pins.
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

    /// Runs `attempt` under the directory lock, where it may allocate frames once. It is run again
    /// if that called for a sweep, so it must change nothing before.
    #[inline]
    pub(crate) fn with_frames<T>(&self, attempt: impl FnMut(&mut LockedDirectory<'_>) -> T) -> T {
        self.directory.with_frames(attempt, |frame, before| {
            self.notify(frame, before);
            self.waiting.note_release();
        })
    }

    /// Blocks the calling thread until it is worth looking again.
    pub(crate) fn block(&self, obstacle: Obstacle) {
        self.waiting.block(&self.directory, obstacle);
    }
}
