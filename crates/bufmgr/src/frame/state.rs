//! A frame's state: one word, so that every transition is one compare-and-swap.
//!
//! ```text
//!  vacant ──► reading ──► unverified ──► busy ──► valid ──► dirty ──► writing ──► valid
//!    ▲           │ error                   │ refused  │ evicted
//!    └───────────┴─────────────────────────┴──────────┘
//! ```
//!
//! 1. A frame's key changes only under the directory lock, while the frame is neither mapped,
//!    pinned nor under I/O. Only a mapped frame can gain its first pin. So a pin holds the key still.
//! 2. A reading frame's bytes belong to its transfer. A busy frame that is not valid belongs to the
//!    thread that made it busy. Nobody is handed a page before it is valid.
//! 3. A read-only file's valid page does not change. A writable file's is read under a shared
//!    latch, or by write-back while it is busy, and changed under the exclusive latch alone.
//! 4. A latch is held through a pin. One that is left on an unpinned frame was forgotten, and
//!    counts for nothing.
//! 5. Whoever waits marks the frame in the same step that sees the obstacle. Whoever removes the
//!    obstacle sees the mark in that step, and notifies.
//! 6. An open frame may have pins and shared latches that its state does not show. It is closed
//!    before it is latched exclusively or loses its page: see [`announcements`](super::announcements).
//!
//! The bits are known to this file and to [`Header`](super::Header), which has the transitions.

/// The count of shared pins: one for each client that holds the frame, and for each owned page.
pub(super) const COUNTED_PINS: u64 = (1 << 20) - 1;
/// Set in [`COUNTED_PINS`] when no more may be added.
pub(super) const PINS_FULL: u64 = 1 << 19;
/// Stands for the pins that were announced before the frame was closed.
pub(super) const ANNOUNCED_PINS: u64 = 1 << 20;
/// Stands for their shared latches.
pub(super) const ANNOUNCED_LATCHES: u64 = 1 << 21;
pub(super) const ONE_SHARER: u64 = 1 << 22;
/// The count of shared latches.
pub(super) const SHARERS: u64 = 0x3fff * ONE_SHARER;
/// Beside [`EXCLUSIVE`], which leaves the count unused: only the latch has made the page dirty.
pub(super) const DIRTY_BY_LATCH: u64 = ONE_SHARER;
pub(super) const ONE_DELAY: u64 = 1 << 36;
/// Counts down to the frame's opening. Each exclusive latch fills it again.
pub(super) const DELAY: u64 = 3 * ONE_DELAY;
pub(super) const ONE_USE: u64 = 1 << 38;
/// The count of uses since the page was loaded, until it is [`HOT`].
pub(super) const USES: u64 = 0xff * ONE_USE;

/// The translation array leads here.
pub(super) const MAPPED: u64 = 1 << 46;
pub(super) const READING: u64 = 1 << 47;
/// Read, and not yet shown to the verify hook.
pub(super) const UNVERIFIED: u64 = 1 << 48;
/// The pool is verifying, zeroing or copying the bytes.
pub(super) const BUSY: u64 = 1 << 49;
pub(super) const VALID: u64 = 1 << 50;
pub(super) const EXCLUSIVE: u64 = 1 << 51;
pub(super) const DIRTY: u64 = 1 << 52;
/// An image of the page is on its way to the store.
pub(super) const WRITING: u64 = 1 << 53;
/// Eviction may write the page.
pub(super) const STEALABLE: u64 = 1 << 54;
/// Half changed by a thread that panicked.
pub(super) const POISONED: u64 = 1 << 55;
/// Refuses pins while the directory decides whether a whole range can be dropped.
pub(super) const FROZEN: u64 = 1 << 56;
/// One of the frame's wait queues may have somebody in it.
pub(super) const WAITERS: u64 = 1 << 57;
/// Somebody waits for the last pin to go.
pub(super) const WANTED: u64 = 1 << 58;
/// A stream expects to want the page soon.
pub(super) const EXPECTED: u64 = 1 << 59;
/// Not a new page: it was evicted a short while ago, so its first use is really its second, or it
/// has been hot.
pub(super) const RETURNING: u64 = 1 << 60;
pub(super) const HOT: u64 = 1 << 61;
/// [`HOT`], and used since the ageing hand last passed.
pub(super) const REFERENCED: u64 = 1 << 62;
/// Readers may announce the frame in place of being counted.
pub(super) const OPEN: u64 = 1 << 63;

pub(super) const PINS: u64 = COUNTED_PINS | ANNOUNCED_PINS;
pub(super) const LATCHES: u64 = SHARERS | ANNOUNCED_LATCHES | EXCLUSIVE;
pub(super) const UNDER_IO: u64 = READING | WRITING;
/// Any of these keeps a page in its frame.
pub(super) const HELD: u64 = PINS | UNDER_IO | BUSY | DIRTY;

/// A frame's state at one moment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct State(pub(super) u64);

/// The ways to latch a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Latch {
    Shared,
    Exclusive,
    /// The exclusive latch, in exchange for a counted shared one.
    Upgrade,
}

/// A wish for a latch that is counted in the state.
#[derive(Clone, Copy)]
pub(crate) struct Request {
    pub(crate) latch: Latch,
    pub(crate) needs_closed_frame: bool,
}

impl Request {
    /// A writer must see every reader. A latch must be seen to have a pin, by rule 4.
    #[inline(always)]
    pub(crate) fn new(latch: Latch, is_pin_announced: bool) -> Self {
        Self { latch, needs_closed_frame: latch != Latch::Shared || is_pin_announced }
    }
}

/// The most that anybody has announced of a frame.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Announced {
    Nothing,
    Pins,
    Latches,
}

/// What somebody needs a frame to have finished with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Awaited {
    /// Its read, unless the page is dropped first.
    Read,
    /// Another thread's verifying or zeroing of it.
    Check,
    /// The write that is in flight.
    Write,
    /// Whatever keeps write-back from taking an image of it: a writer, or an earlier write.
    Change,
}

macro_rules! predicates {
    ($($(#[$doc:meta])* $name:ident: $bits:expr;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub(crate) fn $name(self) -> bool {
            self.has_any($bits)
        }
    )*};
}

impl State {
    predicates! {
        is_mapped: MAPPED;
        is_reading: READING;
        is_valid: VALID;
        is_pinned: PINS;
        is_dirty: DIRTY;
        is_writing: WRITING;
        is_under_io: UNDER_IO;
        is_stealable: STEALABLE;
        is_poisoned: POISONED;
        is_expected: EXPECTED;
        is_returning: RETURNING;
        is_hot: HOT;
        is_referenced: REFERENCED;
        has_waiters: WAITERS;
        is_wanted: WANTED;
        is_open: OPEN;
        has_announced_pins: ANNOUNCED_PINS;
        has_announced_latches: ANNOUNCED_LATCHES;
        /// Whether it is open, or still draining.
        may_be_announced: OPEN | ANNOUNCED_PINS;
        /// Whether the page has been used since it was loaded.
        was_used: USES;
        /// Whether anything keeps the page in its frame.
        is_held: HELD;
    }

    #[inline(always)]
    pub(super) fn has_any(self, bits: u64) -> bool {
        self.0 & bits != 0
    }

    #[inline(always)]
    pub(super) fn has_all(self, bits: u64) -> bool {
        self.0 & bits == bits
    }

    /// Rule 4.
    #[inline]
    pub(super) fn without_forgotten_latches(self) -> Self {
        if self.is_pinned() { self } else { Self(self.0 & !LATCHES) }
    }

    pub(crate) fn was_used_often(self) -> bool {
        self.has_all(USES)
    }

    /// Whether the bytes are not yet a page, and belong to the thread that made the frame busy.
    pub(crate) fn is_unproven(self) -> bool {
        self.0 & (VALID | BUSY | WRITING) == BUSY
    }

    /// Whether a change to the page needs no more than its latch.
    #[inline(always)]
    pub(crate) fn is_valid_and_dirty(self) -> bool {
        self.has_all(VALID | DIRTY)
    }

    /// Whether only a write, begun or not, stands between the frame and eviction.
    pub(crate) fn awaits_cleaning(self) -> bool {
        !self.has_any(PINS | HOT | POISONED)
            && (self.has_all(DIRTY | STEALABLE) || self.0 & (DIRTY | WRITING) == WRITING)
    }

    /// Whether eviction can do nothing to get the frame: it is pinned, or may not be written.
    pub(crate) fn is_stuck(self) -> bool {
        self.is_pinned() || (self.is_dirty() && (!self.is_stealable() || self.is_poisoned()))
    }

    /// Whether the page could go to another frame, with its changes.
    pub(crate) fn is_movable(self) -> bool {
        self.is_mapped() && !self.has_any(HELD & !DIRTY)
    }

    /// Whether somebody who waits for `awaited` must go on waiting.
    #[inline(always)]
    pub(crate) fn blocks(self, awaited: Awaited) -> bool {
        match awaited {
            Awaited::Read => self.has_all(READING | MAPPED),
            Awaited::Check => self.has_any(BUSY),
            Awaited::Write => self.is_writing(),
            Awaited::Change => self.without_forgotten_latches().has_any(EXCLUSIVE | BUSY | WRITING),
        }
    }

    /// Whether another holder, or write-back's copy, stands in the way of `latch`.
    #[inline(always)]
    pub(crate) fn conflicts_with(self, latch: Latch) -> bool {
        match latch {
            Latch::Shared => self.has_any(EXCLUSIVE) || self.has_all(SHARERS),
            Latch::Exclusive => self.has_any(LATCHES | BUSY),
            Latch::Upgrade => self.0 & (LATCHES | BUSY) != ONE_SHARER,
        }
    }

    /// Whether a pin may be announced: the frame is open, and the use need not be counted.
    #[inline(always)]
    pub(crate) fn invites_announcements(self) -> bool {
        self.0 & (OPEN | VALID | REFERENCED | FROZEN) == OPEN | VALID | REFERENCED
    }
}

impl std::fmt::Debug for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let flags = "mapped reading unverified busy valid exclusive dirty writing stealable \
                     poisoned frozen waiters wanted expected returning hot referenced open";
        write!(f, "{} pins, {} sharers", self.0 & COUNTED_PINS, (self.0 & SHARERS) / ONE_SHARER)?;
        if self.has_announced_pins() {
            write!(f, ", draining")?;
        }
        let set = flags.split(' ').enumerate().filter(|(bit, _)| self.has_any(MAPPED << bit));
        set.into_iter().try_for_each(|(_, name)| write!(f, ", {name}"))
    }
}
