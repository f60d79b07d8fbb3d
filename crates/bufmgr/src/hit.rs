//! Shared pins: the steps of a hit that clients, cursors and owned pages have in common.

use crate::{
    file::PageKey,
    frames::{Descriptor, Frame, FrameId, state::*},
    pool::Core,
};

impl Core {
    /// Takes a shared pin on a frame that was just seen to hold `key`, if it has all of `flags`,
    /// and gives its state before. It takes no lock, but if it fails it may have called a waker.
    #[inline(always)]
    pub(crate) fn pin_seen(&self, frame: Frame<'_>, key: PageKey, flags: u64) -> Option<u64> {
        let state = frame.descriptor.pin_if(flags)?;
        // Only a pin holds the key still, so it is compared again.
        if frame.descriptor.key() != key {
            self.unpin(frame.id);
            return None;
        }
        Some(state)
    }

    /// Pins a ready page for use, and says whether that is its first since it was read.
    #[inline(always)]
    pub(crate) fn hit(&self, frame: Frame<'_>, key: PageKey) -> Option<bool> {
        let state = self.pin_seen(frame, key, VALID)?;
        Some(self.frames.note_use(frame.descriptor, state))
    }

    /// Uses again a frame that the caller has pinned, if that still is `key` and is ready.
    #[inline(always)]
    pub(crate) fn hit_again(&self, frame: Frame<'_>, key: PageKey) -> bool {
        let state = frame.descriptor.state();
        let is_ready = state & VALID != 0 && frame.descriptor.key() == key;
        if is_ready {
            self.frames.note_use(frame.descriptor, state);
        }
        is_ready
    }

    /// Counts a use of a page that a fetch has pinned, and says whether it is its first.
    pub(crate) fn use_fetched(&self, frame: FrameId) -> bool {
        let descriptor = self.frames.get(frame);
        self.frames.note_use(descriptor, descriptor.state())
    }

    /// Drops one of the frame's pins.
    #[inline(always)]
    pub(crate) fn unpin_at(&self, frame: &Descriptor) {
        if frame.unpin() {
            self.unpinned_wanted(frame);
        }
    }

    /// As `unpin_at`, off the path of a hit.
    #[cold]
    pub(crate) fn unpin(&self, frame: FrameId) {
        self.unpin_at(self.frames.get(frame));
    }

    #[cold]
    fn unpinned_wanted(&self, frame: &Descriptor) {
        frame.change(WANTED, 0);
        self.notify_progress();
    }
}
