//! Every pin that a client holds: how many on each frame, in which scope, and where it was taken.
//!
//! A frame's first pin, outside any scope, is noted in the frame's own way of the counts. Every
//! other pin has a slot in the resource owner. Either way its guard knows the place. Order is kept
//! by a serial number, and costs a sort only when a scope ends with pins left in it.

mod generations;
mod owner;
mod refcounts;
mod simd;

use std::{
    cell::{Cell, RefCell},
    panic::Location,
};

pub use self::{
    owner::Owner,
    refcounts::{RefCounts, Sole},
};
use self::{owner::Slot, refcounts::Way};
use crate::frame::FrameId;

/// The scope that ends with the client.
pub(super) const ROOT_SCOPE: u32 = 0;

/// Where, and on whose behalf, a pin is taken.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub(super) scope: u32,
    pub(super) call: &'static Location<'static>,
}

impl Origin {
    #[inline(always)]
    #[track_caller]
    pub(super) fn caller(scope: u32) -> Self {
        Self { scope, call: Location::caller() }
    }
}

/// When and where a pin was taken.
#[derive(Clone, Copy)]
pub(super) struct Note {
    serial: u64,
    pub(super) taken_at: &'static Location<'static>,
}

/// Where the ledger has a pin.
#[derive(Clone, Copy)]
pub(crate) enum Receipt<'a> {
    Way(Sole<'a>),
    Slot(Slot),
}

#[derive(Default)]
pub(super) struct Ledger {
    counts: RefCounts<Note>,
    owner: RefCell<Owner<(FrameId, Note)>>,
    /// How many pins it has ever had.
    serial: Cell<u64>,
}

impl Ledger {
    pub(super) fn total(&self) -> u64 {
        self.serial.get()
    }

    #[inline(always)]
    fn note(&self, origin: Origin) -> Note {
        Note { serial: self.serial.replace(self.serial.get() + 1), taken_at: origin.call }
    }

    /// A way for a pin of `frame`, if that would be its first and is outside any scope.
    #[inline(always)]
    pub(super) fn vacancy(&self, frame: FrameId, origin: Origin) -> Option<Way<'_, Note>> {
        if origin.scope == ROOT_SCOPE { self.counts.vacancy(frame.0) } else { None }
    }

    /// Enters a pin in the [`vacancy`](Self::vacancy) that was just found for it.
    #[inline(always)]
    pub(super) fn occupy<'a>(
        &self,
        way: Way<'a, Note>,
        frame: FrameId,
        origin: Origin,
    ) -> Receipt<'a> {
        Receipt::Way(way.occupy(frame.0, self.note(origin)))
    }

    #[inline(always)]
    pub(super) fn holds(&self, frame: FrameId) -> bool {
        self.counts.holds(frame.0)
    }

    /// Enters any pin, and says whether it is its frame's first.
    #[inline(always)]
    pub(super) fn enter(&self, frame: FrameId, origin: Origin) -> (Receipt<'_>, bool) {
        if let Some(way) = self.vacancy(frame, origin) {
            return (self.occupy(way, frame, origin), true);
        }
        self.enter_in_slot(frame, origin)
    }

    /// As [`enter`](Self::enter), without looking for a way.
    #[inline(always)]
    pub(super) fn enter_in_slot(&self, frame: FrameId, origin: Origin) -> (Receipt<'_>, bool) {
        let slot = self.owner.borrow_mut().remember((frame, self.note(origin)), origin.scope);
        (Receipt::Slot(slot), self.counts.acquire(frame.0))
    }

    /// Strikes out a pin, and says whether it was its frame's last.
    #[inline(always)]
    pub(super) fn strike(&self, frame: FrameId, receipt: Receipt<'_>) -> bool {
        match receipt {
            Receipt::Way(_) => drop(self.counts.take_note(frame.0)),
            Receipt::Slot(slot) => drop(self.owner.borrow_mut().forget(slot)),
        }
        self.counts.release(frame.0)
    }

    pub(super) fn begin_scope(&self) -> u32 {
        self.owner.borrow_mut().begin_scope()
    }

    /// Strikes out the pins left in `scope`, newest first, as they are taken from the iterator.
    /// Each comes with whether it was its frame's last.
    pub(super) fn end_scope(&self, scope: u32) -> impl Iterator<Item = (FrameId, Note, bool)> {
        let mut left = self.owner.borrow_mut().end_scope(scope);
        if scope == ROOT_SCOPE {
            left.extend(self.counts.take_notes().map(|(frame, note)| (FrameId(frame), note)));
        }
        left.sort_unstable_by_key(|(_, note)| std::cmp::Reverse(note.serial));
        left.into_iter().map(|(frame, note)| (frame, note, self.counts.release(frame.0)))
    }
}
