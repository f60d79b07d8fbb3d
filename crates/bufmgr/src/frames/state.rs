//! A frame's state: one word, so that every rule is one compare-and-swap.
//!
//! ```text
//!  free ──► READING ──► UNVERIFIED ──► BUSY ──► VALID ──► DIRTY ──► WRITING ──► VALID
//!   ▲          │ error                   │ refused  │ evicted
//!   └──────────┴─────────────────────────┴──────────┘
//! ```
//!
//! 1. A frame's key changes only under the directory lock, while it is neither `MAPPED`, pinned
//!    nor under I/O. Only a `MAPPED` frame can gain its first pin. So a pin holds the key still.
//! 2. A `READING` frame's bytes belong to its request. A `BUSY` frame that is not `VALID` belongs
//!    to the thread that made it `BUSY`. Nobody is handed a page before it is `VALID`.
//! 3. A read-only file's `VALID` page does not change. A writable file's is read under a shared
//!    latch, or under `BUSY` by write-back, and changed under the exclusive latch alone.
//! 4. A latch is held through a pin. One that is left on an unpinned frame was forgotten, and
//!    counts for nothing.
//! 5. Whoever waits sets `WAITERS` or `WANTED` in the step that sees the obstacle; whoever removes
//!    the obstacle clears the flag and then notifies.

use crate::{
    cpu,
    file::PageKey,
    sync::{AcqRel, Acquire, AtomicU32, AtomicU64, Relaxed, Release, StateWord, advice},
};

/// The count of shared pins: one for each client that holds the frame, and for each owned page.
pub(crate) const PINS: u64 = (1 << 22) - 1;
/// Set in [`PINS`] when no more may be added.
const PINS_FULL: u64 = 1 << 21;
pub(crate) const ONE_SHARER: u64 = 1 << 22;
/// The count of shared latches.
pub(crate) const SHARERS: u64 = 0xffff * ONE_SHARER;
pub(crate) const ONE_USE: u64 = 1 << 38;
/// The count of uses since the page was loaded, until it is [`HOT`].
pub(crate) const USES: u64 = 0xff * ONE_USE;

/// The translation array leads here.
pub(crate) const MAPPED: u64 = 1 << 46;
pub(crate) const READING: u64 = 1 << 47;
/// Read, and not yet shown to the verify hook.
pub(crate) const UNVERIFIED: u64 = 1 << 48;
/// A thread of the pool's is verifying, zeroing or copying the bytes.
pub(crate) const BUSY: u64 = 1 << 49;
pub(crate) const VALID: u64 = 1 << 50;
pub(crate) const EXCLUSIVE: u64 = 1 << 51;
pub(crate) const DIRTY: u64 = 1 << 52;
/// An image of the page is on its way to the disk.
pub(crate) const WRITING: u64 = 1 << 53;
/// Eviction may write the page.
pub(crate) const STEALABLE: u64 = 1 << 54;
/// Half changed by a thread that panicked.
pub(crate) const POISONED: u64 = 1 << 55;
/// Refuses pins while the directory decides whether a whole range can be dropped.
pub(crate) const FROZEN: u64 = 1 << 56;
/// Someone waits for a flag or a latch to clear.
pub(crate) const WAITERS: u64 = 1 << 57;
/// Someone waits for the last pin to go.
pub(crate) const WANTED: u64 = 1 << 58;
/// A stream expects to want the page soon.
pub(crate) const AHEAD: u64 = 1 << 59;
/// Evicted a short while ago, so its first use is really its second.
pub(crate) const RETURNING: u64 = 1 << 60;
pub(crate) const HOT: u64 = 1 << 61;
/// [`HOT`], and used since the ageing hand last passed.
pub(crate) const REFERENCED: u64 = 1 << 62;

pub(crate) const LATCHES: u64 = SHARERS | EXCLUSIVE;
pub(crate) const UNDER_IO: u64 = READING | WRITING;

/// `state` without latches that no pin stands behind (rule 4).
#[inline]
pub(crate) fn without_forgotten_latches(state: u64) -> u64 {
    if state & PINS == 0 { state & !LATCHES } else { state }
}

/// What the pool knows of one frame. Two share a cache line.
#[derive(Default)]
#[repr(align(32))]
pub(crate) struct Descriptor {
    state: StateWord,
    file: AtomicU64,
    block: AtomicU64,
    /// The next frame whose page has the same slot in the translation array.
    pub(super) next: AtomicU32,
    /// The pool's count of first uses when this page had its own.
    pub(super) first_use: advice::AtomicU32,
}

impl Descriptor {
    /// Acquire: whoever sees `VALID` also sees the bytes and the key.
    #[inline(always)]
    pub(crate) fn state(&self) -> u64 {
        self.state.load(Acquire)
    }

    /// Applies `change` atomically, and gives the state that it was applied to or declined.
    ///
    /// AcqRel: every change hands the frame's bytes from one holder to the next.
    #[inline(always)]
    pub(crate) fn update(&self, change: impl FnMut(u64) -> Option<u64>) -> Result<u64, u64> {
        self.state.fetch_update(AcqRel, Acquire, change)
    }

    /// Clears and sets flags atomically, and gives the state before.
    #[inline(always)]
    pub(crate) fn change(&self, clear: u64, set: u64) -> u64 {
        let (Ok(before) | Err(before)) = self.update(|state| Some(state & !clear | set));
        before
    }

    /// Exact under a pin or the directory lock; otherwise a hint. Relaxed: `state` orders it.
    #[inline(always)]
    pub(crate) fn key(&self) -> PageKey {
        PageKey { file: self.file.load(Relaxed), block: self.block.load(Relaxed) }
    }

    /// Gives a vacant frame its page. Release: publishes the key to whoever pins the frame.
    pub(super) fn assign(&self, key: PageKey, state: u64) {
        self.file.store(key.file, Relaxed);
        self.block.store(key.block, Relaxed);
        self.state.store(state, Release);
    }

    /// Pins the frame if it has all of `flags`, and gives its state before.
    #[inline(always)]
    pub(crate) fn pin_if(&self, flags: u64) -> Option<u64> {
        self.update(|state| {
            if state & (flags | FROZEN | PINS_FULL | LATCHES) == flags {
                return Some(state + 1);
            }
            cpu::seldom();
            (state & (flags | FROZEN | PINS_FULL) == flags)
                .then(|| without_forgotten_latches(state) + 1)
        })
        .ok()
    }

    /// Adds a pin to one that the caller has.
    ///
    /// # Panics
    /// At four million pins, which only forgetting them in a loop gets to.
    pub(crate) fn pin_again(&self) {
        let pinned = self.update(|state| (state & PINS != PINS).then_some(state + 1));
        assert!(pinned.is_ok(), "a page has too many pins");
    }

    /// Drops a pin, and says whether someone is waiting for the frame to come free.
    ///
    /// Release: the holder's reads come before the frame's reuse.
    #[inline(always)]
    pub(crate) fn unpin(&self) -> bool {
        let before = self.state.fetch_sub(1, Release);
        before & WANTED != 0 && {
            cpu::seldom();
            before & PINS == 1
        }
    }

    /// Gives up a latch (`ONE_SHARER` or `EXCLUSIVE`), and says whether to notify.
    ///
    /// Release: the holder's accesses come before the next holder's.
    #[inline(always)]
    pub(crate) fn unlatch(&self, latch: u64) -> bool {
        (self.state.fetch_sub(latch, Release) - latch) & (LATCHES | WAITERS) == WAITERS
    }
}
