//! What the pool knows of one frame, and every transition of its state.
//!
//! A transition gives the state before it, so that the caller can tell whether to notify. One that
//! can be refused says so by its result. One that cannot asserts, in debug builds, that it is legal.

use std::{
    cell::Cell,
    sync::{OnceLock, atomic::Ordering::SeqCst},
};

use pageio::Process;

use super::state::*;
use crate::{
    cpu,
    id::PageKey,
    sync::{
        AcqRel, Acquire, AtomicU32, AtomicU64, Relaxed, Release, StateWord, advice, per_thread,
    },
};

/// The process that made the first pool. In its forked children every header reads as zeroes.
pub(super) static FIRST_PROCESS: OnceLock<Process> = OnceLock::new();

/// Asserts that the transition which was just made from `$before` is legal.
macro_rules! legal {
    ($before:ident if $condition:expr) => {
        debug_assert!(
            $condition || FIRST_PROCESS.get().is_some_and(|process| process.is_forked()),
            "an illegal transition from a frame with {:?}",
            $before
        )
    };
}

/// A frame's header. Two share a cache line.
#[derive(Default)]
#[repr(align(32))]
pub(crate) struct Header {
    state: StateWord,
    file: AtomicU64,
    block: AtomicU64,
    /// The next frame whose page has the same slot in the translation array.
    pub(crate) next: AtomicU32,
    /// The pool's count of first uses when this page had its own, or was last seen in use if it is hot.
    pub(crate) first_use: advice::AtomicU32,
}

/// How a page comes into a vacant frame.
#[derive(Clone, Copy)]
pub(crate) enum Arrival {
    /// It is being read, and nobody has it pinned.
    ReadAhead,
    /// It is being read for the caller, who has it pinned.
    ReadNow,
    /// The caller, who has it pinned, is about to overwrite it.
    Blank,
    /// It is being copied from a frame where it had this state.
    Moving(State),
}

/// What a frame must be like to be pinned.
#[derive(Clone, Copy)]
pub(crate) enum Readiness {
    Mapped,
    Valid,
}

/// The pages that an eviction spares, besides those that are held.
#[derive(Clone, Copy)]
pub(crate) enum Spare {
    /// Not even those that only their changes hold, since the page is to be moved.
    NotEvenDirty,
    Nothing,
    Hot,
    HotAndExpected,
}

/// What stops a page from being dropped, besides a write in flight.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Veto {
    Nothing,
    Pins,
    PinsAndChanges,
}

/// What the caller of [`Header::unmap`] has finished with.
#[derive(Clone, Copy)]
pub(crate) enum Finished {
    Nothing,
    Read,
    Check,
}

/// Whether a latch may be taken while the frame is waited on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Turn {
    AfterWaiters,
    /// The frame's queue has agreed, or the caller has the shared latch already.
    Now,
}

impl Spare {
    /// Whether a frame in `state` is held or to be spared.
    pub(super) fn covers(self, state: State) -> bool {
        state.has_any(match self {
            // Whoever waits on the frame is found by the mark in its state.
            Self::NotEvenDirty => HELD & !DIRTY | WAITERS,
            Self::Nothing => HELD,
            Self::Hot => HELD | HOT,
            Self::HotAndExpected => HELD | HOT | EXPECTED,
        })
    }
}

impl Latch {
    /// What taking it adds to the state.
    #[inline(always)]
    fn unit(self) -> u64 {
        match self {
            Self::Shared => ONE_SHARER,
            Self::Exclusive => EXCLUSIVE,
            Self::Upgrade => EXCLUSIVE - ONE_SHARER,
        }
    }
}

/// True for one call in 32, at random. With [`DELAY`], a page opens about a hundred pins after its
/// last change. Closing it again costs about as much as those pins would have saved.
#[inline(always)]
fn is_delay_shortened() -> bool {
    per_thread! {
        static RANDOM: Cell<u32> = Cell::new(1);
    }
    let step = |random: &Cell<u32>| random.replace(random.get().wrapping_mul(0x915f_77f5));
    cfg!(loom) || RANDOM.with(step) > u32::MAX - u32::MAX / 32
}

impl Header {
    /// Acquire: whoever sees a valid page also sees its bytes and its key.
    #[inline(always)]
    pub(crate) fn state(&self) -> State {
        State(self.state.load(Acquire))
    }

    /// SeqCst: it is not read before the announcement can be seen.
    #[inline(always)]
    pub(super) fn state_after_announcing(&self) -> State {
        State(self.state.load(SeqCst))
    }

    /// Exact under a pin or the directory lock; otherwise a hint. Relaxed: the state orders it.
    #[inline(always)]
    pub(crate) fn key(&self) -> PageKey {
        PageKey { file: self.file.load(Relaxed), block: self.block.load(Relaxed) }
    }

    /// Applies `change` atomically, and gives the state that it was applied to or declined.
    ///
    /// AcqRel: every change hands the frame's bytes from one holder to the next.
    #[inline(always)]
    fn update(&self, mut change: impl FnMut(State) -> Option<u64>) -> Result<State, State> {
        self.state.fetch_update(AcqRel, Acquire, |it| change(State(it))).map(State).map_err(State)
    }

    #[inline(always)]
    fn change(&self, clear: u64, set: u64) -> State {
        let (Ok(before) | Err(before)) = self.update(|state| Some(state.0 & !clear | set));
        before
    }

    // The directory's transitions, under its lock.

    /// Gives a vacant frame a new page.
    pub(crate) fn assign(
        &self,
        key: PageKey,
        arrival: Arrival,
        is_stealable: bool,
        is_returning: bool,
    ) {
        let arrival = match arrival {
            Arrival::ReadAhead => READING | EXPECTED,
            Arrival::ReadNow => READING | EXPECTED | 1,
            // Busy from the start, so that nobody takes the stale bytes for the page.
            Arrival::Blank => BUSY | 1,
            Arrival::Moving(from) => {
                READING | from.0 & (USES | STEALABLE | EXPECTED | RETURNING | HOT | REFERENCED)
            }
        };
        let flag = |is_set, bit| if is_set { bit } else { 0 };
        self.publish(key, arrival | flag(is_stealable, STEALABLE) | flag(is_returning, RETURNING));
    }

    /// Gives a vacant frame a page whose bytes were copied from a frame that had `state`.
    pub(crate) fn assign_moved(&self, key: PageKey, state: State) {
        self.publish(key, state.without_forgotten_latches().0);
    }

    /// Release: whoever pins the frame sees its key.
    fn publish(&self, key: PageKey, state: u64) {
        if cfg!(all(debug_assertions, not(loom))) {
            let before = self.state();
            legal!(before if !before.has_any(MAPPED | HELD | OPEN));
        }
        self.file.store(key.file, Relaxed);
        self.block.store(key.block, Relaxed);
        self.state.store(state | MAPPED, Release);
    }

    /// See [`Frames::vacate`](super::Frames::vacate). It refuses an open frame.
    pub(super) fn vacate(&self, spare: Spare) -> Result<State, State> {
        self.update(|state| (!spare.covers(state) && !state.is_open()).then_some(0))
    }

    /// See [`Frames::unmap`](super::Frames::unmap). A frame that is open stays so, and is not vacant.
    pub(super) fn unmap(&self, finished: Finished) -> (State, bool) {
        let finished = match finished {
            Finished::Nothing => 0,
            Finished::Read => READING,
            Finished::Check => BUSY,
        };
        let kept =
            (PINS | LATCHES | OPEN | UNDER_IO | BUSY | POISONED | WANTED | WAITERS) & !finished;
        let before = self.change(!kept, 0);
        legal!(before if before.has_all(finished));
        (before, !before.has_any(kept & (HELD | OPEN)))
    }

    /// See [`Frames::freeze`](super::Frames::freeze). It refuses an open frame.
    pub(super) fn freeze(&self, veto: Veto) -> Result<State, State> {
        let obstacles = match veto {
            Veto::Nothing => WRITING,
            Veto::Pins => WRITING | PINS,
            Veto::PinsAndChanges => WRITING | PINS | DIRTY,
        };
        self.update(|state| (!state.has_any(obstacles | OPEN)).then_some(state.0 | FROZEN))
    }

    pub(crate) fn thaw(&self) {
        let before = self.change(FROZEN, 0);
        legal!(before if before.has_all(FROZEN | MAPPED));
    }

    // Loading.

    /// Ends a read whose bytes have arrived. It fails if the page was dropped meanwhile.
    pub(crate) fn finish_read(&self, needs_check: bool) -> Option<State> {
        let next = if needs_check { UNVERIFIED } else { VALID };
        let before = self.update(|it| it.is_mapped().then_some(it.0 & !READING | next)).ok()?;
        legal!(before if before.is_reading() && !before.has_any(VALID | UNVERIFIED | BUSY));
        Some(before)
    }

    /// Takes an unverified page's bytes for the caller, who has it pinned. False if it is not one.
    pub(crate) fn begin_check(&self) -> bool {
        self.update(|it| it.has_any(UNVERIFIED).then_some(it.0 & !UNVERIFIED | BUSY)).is_ok()
    }

    /// Declares the bytes to be the page, and gives the caller `latch` on it.
    pub(crate) fn accept(&self, latch: Option<Latch>) -> State {
        let before = self.change(BUSY, VALID | latch.map_or(0, Latch::unit));
        legal!(before if before.is_unproven() && before.is_pinned());
        before
    }

    // Pins and latches.

    /// Pins the frame if it is ready enough.
    #[inline(always)]
    pub(crate) fn pin(&self, readiness: Readiness) -> Option<State> {
        let flags = match readiness {
            Readiness::Mapped => MAPPED,
            Readiness::Valid => VALID,
        };
        let pin = |state: State| {
            if state.0 & (flags | FROZEN | PINS_FULL | LATCHES) == flags {
                return Some(state.0 + 1);
            }
            cpu::seldom();
            (state.0 & (flags | FROZEN | PINS_FULL) == flags)
                .then(|| state.without_forgotten_latches().0 + 1)
        };
        self.update(pin).ok()
    }

    /// Adds a counted pin to one of either kind that the caller has.
    ///
    /// # Panics
    /// At a million pins, which only forgetting them in a loop gets to.
    pub(crate) fn pin_again(&self) {
        let add = |state: State| state.without_forgotten_latches().0 + 1;
        let pinned = self.update(|state| (!state.has_all(COUNTED_PINS)).then(|| add(state)));
        let before = pinned.expect("a page has too many pins");
        legal!(before if before.has_any(PINS | OPEN));
    }

    /// Drops a pin, and says whether somebody may have been waiting for just that. Announced pins do
    /// not count: a close that is under way may find none, and tells nobody.
    ///
    /// Release: the holder's reads come before the frame's reuse.
    #[inline(always)]
    pub(crate) fn unpin(&self) -> bool {
        let before = State(self.state.fetch_sub(1, Release));
        legal!(before if before.is_pinned());
        before.has_any(WANTED) && {
            cpu::seldom();
            before.0 & COUNTED_PINS == 1
        }
    }

    /// Takes a latch on a page that the caller has pinned, unless something stands in the way.
    #[inline(always)]
    pub(crate) fn try_latch(&self, request: Request, turn: Turn) -> Result<State, State> {
        let Request { latch, needs_closed_frame } = request;
        let flag = |is_set, bits| if is_set { bits } else { 0 };
        let bars = flag(needs_closed_frame, OPEN) | flag(turn == Turn::AfterWaiters, WAITERS);
        let delay = flag(latch != Latch::Shared, DELAY);
        let before = self.update(|it| {
            (!it.has_any(bars) && !it.conflicts_with(latch)).then(|| (it.0 + latch.unit()) | delay)
        })?;
        legal!(before if before.is_pinned());
        Ok(before)
    }

    /// Gives up a latch, and says whether to notify: one reader that is left may want to upgrade.
    ///
    /// Release: the holder's accesses come before the next holder's.
    #[inline(always)]
    pub(crate) fn unlatch(&self, latch: Latch) -> bool {
        let before = State(self.state.fetch_sub(latch.unit(), Release));
        legal!(before if before.has_any(if latch == Latch::Shared { SHARERS } else { EXCLUSIVE }));
        before.has_waiters() && (before.0 & SHARERS <= 2 * ONE_SHARER || before.has_all(SHARERS))
    }

    /// Exchanges the exclusive latch for a shared one.
    pub(crate) fn downgrade(&self) -> State {
        let before = self.change(EXCLUSIVE, ONE_SHARER);
        legal!(before if before.0 & LATCHES == EXCLUSIVE);
        before
    }

    /// Marks the page as half changed. The caller has its exclusive latch.
    pub(crate) fn poison(&self) {
        let before = self.change(VALID, POISONED);
        legal!(before if before.has_any(EXCLUSIVE));
    }

    // Announcements.

    /// Brings the frame nearer to being open, for a counted pin that found it in `state`.
    #[inline(always)]
    pub(crate) fn note_counted_pin(&self, state: State) {
        if state.0 & (OPEN | REFERENCED) == REFERENCED
            && (!state.has_any(DELAY) || is_delay_shortened())
        {
            self.open_or_count_down();
        }
    }

    /// The caller's pin lasts through this, so its release tells whoever wants the frame.
    #[cold]
    fn open_or_count_down(&self) {
        let _ = self.update(|state| {
            let latches = if state.has_announced_pins() { LATCHES } else { EXCLUSIVE };
            if state.has_any(DELAY) {
                Some(state.0 - ONE_DELAY)
            } else {
                let may_open = state.0 & (VALID | OPEN | FROZEN | WAITERS | latches) == VALID;
                may_open.then_some(state.0 & !ANNOUNCED_PINS | OPEN)
            }
        });
    }

    /// Has an open frame drain, as if it were announced and latched. False if it is not open.
    pub(super) fn close(&self) -> bool {
        let drain = ANNOUNCED_PINS | ANNOUNCED_LATCHES;
        self.update(|it| it.is_open().then(|| it.without_forgotten_latches().0 & !OPEN | drain))
            .is_ok()
    }

    pub(super) fn put_off_opening(&self) {
        self.change(0, DELAY);
    }

    /// Keeps of a draining frame's announced pins and latches only what a search has `found`.
    pub(super) fn drain_to(&self, found: Announced) -> State {
        let gone = match found {
            Announced::Nothing => ANNOUNCED_PINS | ANNOUNCED_LATCHES,
            Announced::Pins => ANNOUNCED_LATCHES,
            Announced::Latches => 0,
        };
        let (Ok(before) | Err(before)) = self.update(|it| it.has_any(gone).then_some(it.0 & !gone));
        before
    }

    // Write-back.

    /// Makes the page dirty, unless it is poisoned or was dropped. The caller has its bytes.
    pub(crate) fn mark_dirty(&self) -> Result<State, State> {
        let before = self.update(|it| {
            let by_latch = if it.0 & (EXCLUSIVE | DIRTY) == EXCLUSIVE { DIRTY_BY_LATCH } else { 0 };
            (it.0 & (MAPPED | POISONED) == MAPPED).then_some(it.0 | DIRTY | by_latch)
        })?;
        legal!(before if before.has_any(EXCLUSIVE) || before.is_unproven());
        Ok(before)
    }

    /// The holder of the exclusive latch leaves the page dirty.
    pub(crate) fn keep_dirty(&self) {
        let before = self.change(DIRTY_BY_LATCH, 0);
        legal!(before if before.has_any(EXCLUSIVE));
    }

    /// Makes the page clean if only the caller's exclusive latch has made it dirty, and then gives
    /// the state before.
    pub(crate) fn unmark_dirty(&self) -> Option<State> {
        let (marks, latched) = (DIRTY | DIRTY_BY_LATCH, EXCLUSIVE | DIRTY_BY_LATCH);
        self.update(|it| it.has_all(latched).then_some(it.0 & !marks)).ok()
    }

    /// Takes a dirty page for copying, unless it is being changed or written.
    pub(crate) fn begin_write(&self) -> Result<State, State> {
        self.update(|state| {
            let flags = state.without_forgotten_latches().0 & (VALID | DIRTY | EXCLUSIVE | WRITING);
            (flags == VALID | DIRTY).then_some(state.0 & !DIRTY | WRITING | BUSY)
        })
    }

    /// The image has been taken, so the page may change again.
    pub(crate) fn end_copy(&self) -> State {
        let before = self.change(BUSY, 0);
        legal!(before if before.has_all(WRITING | BUSY));
        before
    }

    /// The image has reached the store.
    pub(crate) fn finish_write(&self) -> State {
        let before = self.change(WRITING, 0);
        legal!(before if before.has_all(WRITING | MAPPED));
        before
    }

    /// The image has not reached the store, so the page is dirty again.
    pub(crate) fn undo_write(&self) -> State {
        let (Ok(before) | Err(before)) = self.update(|it| {
            let by_latch = if it.has_any(EXCLUSIVE) { DIRTY_BY_LATCH } else { 0 };
            Some(it.0 & !(WRITING | by_latch) | DIRTY)
        });
        legal!(before if before.has_all(WRITING | MAPPED));
        before
    }

    /// Says whether eviction may write the page, which is being written.
    pub(crate) fn set_stealable(&self, is_stealable: bool) {
        if self.state().is_stealable() != is_stealable {
            let before = self.change(STEALABLE, if is_stealable { STEALABLE } else { 0 });
            legal!(before if before.has_all(WRITING | MAPPED));
        }
    }

    // Waiting.

    /// Marks the frame as waited on, if it blocks `awaited`; false if it does not.
    pub(crate) fn mark_waiting(&self, awaited: Awaited) -> bool {
        // A forgotten latch ends with the last pin, which a flush does not hold.
        let marks = if awaited == Awaited::Change { WAITERS | WANTED } else { WAITERS };
        self.update(|state| state.blocks(awaited).then_some(state.0 | marks)).is_ok()
    }

    /// Marks the frame as waited on, for a caller who has its queues locked. Gives the state before.
    pub(crate) fn mark_queueing(&self) -> State {
        let (Ok(before) | Err(before)) =
            self.update(|state| (!state.has_waiters()).then_some(state.0 | WAITERS));
        before
    }

    /// The frame's wait queues are empty, and the caller has them locked.
    pub(crate) fn clear_waiting(&self) {
        let _ = self.update(|state| state.has_waiters().then_some(state.0 & !WAITERS));
    }

    /// Asks to hear when the last pin goes. Only a flush frees a dirty no-steal page, so for an
    /// unpinned one there is no point. Gives the state before.
    pub(crate) fn mark_wanted(&self) -> State {
        let may_come_free = |state: State| state.0 & (PINS | DIRTY | STEALABLE) != DIRTY;
        let (Ok(before) | Err(before)) =
            self.update(|state| may_come_free(state).then_some(state.0 | WANTED));
        before
    }

    pub(crate) fn clear_wanted(&self) -> State {
        self.change(WANTED, 0)
    }

    // What eviction goes by.

    /// Counts a use of a pinned page, which `turns_hot` or stays as it is.
    pub(crate) fn count_use(&self, turns_hot: bool) -> Option<State> {
        let count = |state: State| {
            let counted = if state.was_used_often() { state.0 } else { state.0 + ONE_USE };
            let heat = if turns_hot { HOT | REFERENCED } else { 0 };
            state.is_mapped().then_some(counted & !EXPECTED | heat)
        };
        self.update(count).ok()
    }

    /// Notes that a stream will want the page, unless one has already. A hot page may cool before
    /// its turn, so it is marked too; it loses its reference, so that its use clears the mark.
    pub(crate) fn expect(&self) -> Option<State> {
        let mark = |it: State| {
            (it.0 & (MAPPED | EXPECTED) == MAPPED).then_some(it.0 & !REFERENCED | EXPECTED)
        };
        self.update(mark).ok()
    }

    pub(crate) fn stop_expecting(&self) {
        self.change(EXPECTED, 0);
    }

    pub(crate) fn clear_reference(&self) {
        self.change(REFERENCED, 0);
    }

    pub(crate) fn cool(&self) -> State {
        self.change(HOT | REFERENCED, RETURNING)
    }
}

#[cfg(all(test, debug_assertions, not(loom)))]
mod tests {
    use super::*;

    fn reading() -> Header {
        let header = Header::default();
        header.assign(PageKey { file: 1, block: 2 }, Arrival::ReadNow, true, false);
        header
    }

    #[test]
    fn a_page_goes_from_its_read_through_a_write_to_its_eviction() {
        let header = reading();
        assert!(header.pin(Readiness::Valid).is_none());
        assert!(
            header.finish_read(true).is_some() && header.begin_check() && !header.begin_check()
        );
        header.accept(Some(Latch::Exclusive));
        assert!(header.mark_dirty().is_ok() && header.begin_write().is_err());
        assert!(!header.unlatch(Latch::Exclusive) && !header.unpin());
        assert!(header.state().awaits_cleaning() && header.begin_write().is_ok());
        header.end_copy();
        assert!(header.vacate(Spare::Nothing).is_err());
        header.finish_write();
        assert!(header.vacate(Spare::Nothing).is_ok());
    }

    #[test]
    #[should_panic(
        expected = "an illegal transition from a frame with 1 pins, 0 sharers, mapped, reading"
    )]
    fn an_illegal_transition_names_the_state() {
        reading().finish_write();
    }
}
