//! A client's pins, and the path of a hit.

use std::panic::Location;

use super::{
    owner::{Owner, Slot},
    refcounts::{Place, RefCounts},
};
use crate::{
    file::PageKey,
    frames::{FrameId, state::VALID},
    pool::Core,
};

/// Where, and on whose behalf, a pin is taken.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub(crate) scope: u64,
    pub(crate) call: &'static Location<'static>,
}

/// The client holds one shared pin on each frame that `counts` has.
#[derive(Default)]
pub(crate) struct Ledger {
    counts: RefCounts,
    pub(super) owner: Owner<(FrameId, Place)>,
    /// Pins that were a page's first use since it was read.
    pub(super) first_uses: u64,
}

impl Ledger {
    /// Pins `key` if `frame` has it ready.
    #[inline(always)]
    pub(crate) fn hit(
        &mut self,
        core: &Core,
        key: PageKey,
        frame: FrameId,
        origin: Origin,
    ) -> Option<Slot> {
        let descriptor = core.frames.get(frame);
        let (place, first) = self.counts.acquire(frame.0);
        let state = if first {
            descriptor.pin_if(VALID)
        } else {
            Some(descriptor.state()).filter(|state| state & VALID != 0)
        };
        // Only a pin holds the key still, so it is compared afterwards.
        let Some(state) = state.filter(|_| descriptor.key() == key) else {
            self.undo(core, frame, place, state.is_some());
            return None;
        };
        self.first_uses += u64::from(core.frames.note_use(frame, state));
        Some(self.owner.remember((frame, place), origin.scope, origin.call))
    }

    #[cold]
    fn undo(&mut self, core: &Core, frame: FrameId, place: Place, pinned: bool) {
        if self.counts.release(frame.0, place) && pinned {
            core.unpin(frame);
        }
    }

    /// Takes over a shared pin on a ready page.
    pub(crate) fn adopt(&mut self, core: &Core, frame: FrameId, origin: Origin) -> Slot {
        let (place, first) = self.counts.acquire(frame.0);
        self.first_uses += u64::from(core.frames.note_use(frame, core.frames.get(frame).state()));
        let slot = self.owner.remember((frame, place), origin.scope, origin.call);
        if !first {
            core.unpin(frame);
        }
        slot
    }

    /// Forgets a pin, and gives its frame if the caller must now drop the shared one.
    #[inline(always)]
    #[must_use]
    pub(crate) fn forget(&mut self, slot: Slot) -> Option<FrameId> {
        let (frame, place) = self.owner.forget(slot);
        self.release(frame, place).then_some(frame)
    }

    #[inline(always)]
    #[must_use]
    pub(super) fn release(&mut self, frame: FrameId, place: Place) -> bool {
        self.counts.release(frame.0, place)
    }
}
