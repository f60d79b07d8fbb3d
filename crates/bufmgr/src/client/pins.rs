//! A client's pins, and the path of a hit.

use super::refcounts::{Place, RefCounts};
use crate::{
    file::PageKey,
    frames::{FrameId, state::VALID},
    pool::Core,
};

/// One pin that [`Pins`] has counted.
#[derive(Clone, Copy)]
pub(crate) struct Pin {
    pub(crate) frame: FrameId,
    pub(crate) place: Place,
}

/// Holds one shared pin on each frame that `counts` has.
#[derive(Default)]
pub(crate) struct Pins {
    counts: RefCounts,
    /// Pins that were a page's first use since it was read.
    pub(crate) first_uses: u64,
}

impl Pins {
    /// Pins `key`, which `frame` was just seen to have, if it is ready there.
    #[inline(always)]
    pub(crate) fn hit(&mut self, core: &Core, key: PageKey, frame: FrameId) -> Option<Pin> {
        let descriptor = core.frames.get(frame);
        let (place, first) = self.counts.acquire(frame.0);
        let pin = Pin { frame, place };
        let state = if first { descriptor.pin_if(VALID) } else { Some(descriptor.state()) };
        // Only a pin holds the key still, so it is compared again.
        let Some(state) = state.filter(|state| state & VALID != 0 && descriptor.key() == key)
        else {
            self.undo(core, pin, state.is_some());
            return None;
        };
        if core.frames.note_use(descriptor, state) {
            self.first_uses += 1;
        }
        Some(pin)
    }

    #[cold]
    fn undo(&mut self, core: &Core, pin: Pin, pinned: bool) {
        if self.release(pin) && pinned {
            core.unpin(pin.frame);
        }
    }

    /// Takes over a shared pin on a ready page.
    pub(crate) fn adopt(&mut self, core: &Core, frame: FrameId) -> Pin {
        let descriptor = core.frames.get(frame);
        let (place, first) = self.counts.acquire(frame.0);
        self.first_uses += u64::from(core.frames.note_use(descriptor, descriptor.state()));
        if !first {
            core.unpin(frame);
        }
        Pin { frame, place }
    }

    /// Uncounts a pin, and says whether the caller must now drop the shared one.
    #[inline(always)]
    #[must_use]
    pub(crate) fn release(&mut self, pin: Pin) -> bool {
        self.counts.release(pin.frame.0, pin.place)
    }
}
