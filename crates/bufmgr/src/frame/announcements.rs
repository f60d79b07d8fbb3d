//! Pins and shared latches that write nothing shared.
//!
//! A count in a frame's header makes every reader write one cache line, and cores then take turns.
//! So a page that is read often and changed seldom is *opened*: a reader announces it in a row of
//! its own thread's, and only reads the header. Whoever needs the frame *closes* it, and searches
//! the rows.
//!
//! ```text
//!              a counted pin,                close                the last to leave
//!   closed ── if it is quiet ──► open ──────────────────► draining ────────────────► closed
//!                                  ▲    a counted pin        │
//!                                  └─────────────────────────┘
//! ```
//!
//! 1. A reader announces, fences, and then checks that the frame is open. A closer marks the frame,
//!    fences, and then searches. So one of the two sees the other.
//! 2. From the close on, the frame's state has one pin and one shared latch that stand for all who
//!    have announced it, until a search finds none of that kind. The rest of the pool sees just a
//!    frame that is pinned or latched.
//! 3. Latching an announced page, and letting go of either, store and then check the state with
//!    only the light half of a [`barrier`]. A closer that finds anybody runs the heavy half and
//!    searches again. Whoever it still finds will see the mark on leaving, and search in turn.
//! 4. A close, and each search whose result goes into the state, hold the frame's lock here. So no
//!    search from one close ends the next.
//! 5. A slot is claimed, and latched, only by its row's thread. It is given up by whoever has the
//!    guard.
//! 6. An announced pin takes a counted latch only while its frame drains, and that frame does not
//!    open while it is latched. So a latch on a frame that looks unpinned is still a forgotten one.
#![allow(unsafe_code)]

use std::{ptr, sync::atomic::Ordering::SeqCst};

use super::{
    Frame,
    header::Header,
    memory::{FrameId, LazyArray, Zeroable},
    state::{Announced, State},
};
use crate::{
    error::Result,
    sync::{Acquire, AtomicU32, Mutex, MutexGuard, Relaxed, Release, barrier, lock, thread_number},
};

/// The pins that one thread can have announced: a cache line of them. Any more are counted.
const LANES: usize = if cfg!(loom) { 2 } else { 16 };
/// Enough that closes of different frames seldom meet on a lock.
const LOCKS: usize = if cfg!(loom) { 1 } else { 64 };

const VACANT: u32 = 0;
const LATCHED: u32 = 1 << 31;

/// A set of places in a row, as bits.
#[derive(Clone, Copy)]
pub(crate) struct Lanes(u32);

impl Lanes {
    pub(crate) const ALL: Self = Self((1 << LANES) - 1);
    /// For pins that may be kept for long. They leave the lower half to their thread's clients.
    pub(crate) const UPPER_HALF: Self = Self(Self::ALL.0 >> (LANES / 2) << (LANES / 2));

    #[inline(always)]
    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline(always)]
    pub(crate) fn with(self, announcement: Announcement<'_>) -> Self {
        Self(self.0 | 1 << announcement.lane)
    }

    #[inline(always)]
    pub(crate) fn without(self, announcement: Announcement<'_>) -> Self {
        Self(self.0 & !(1 << announcement.lane))
    }
}

impl Iterator for Lanes {
    type Item = u32;

    #[inline(always)]
    fn next(&mut self) -> Option<u32> {
        let lane = std::num::NonZero::new(self.0)?.trailing_zeros() % LANES as u32;
        self.0 &= self.0 - 1;
        Some(lane)
    }
}

/// Two lines apart, since processors fetch lines in pairs.
#[derive(Default)]
#[repr(align(128))]
struct Row([AtomicU32; LANES]);

// SAFETY: it is an array of atomic integers.
unsafe impl Zeroable for Row {}

/// What a slot holds for a pin of `frame`.
#[inline(always)]
fn entry_for(frame: FrameId) -> u32 {
    frame.0 + 1
}

fn frame_in(entry: u32) -> FrameId {
    FrameId((entry & !LATCHED).wrapping_sub(1))
}

/// One announced pin.
#[derive(Clone, Copy)]
pub(crate) struct Announcement<'a> {
    slot: &'a AtomicU32,
    row: u32,
    lane: u32,
}

impl Announcement<'_> {
    #[inline(always)]
    fn is_on_this_thread(self) -> bool {
        self.row == thread_number::current()
    }

    /// Announces a shared latch, unless it has one or is another thread's (rule 5). The latch holds
    /// only if the state that this gives is open; if not, [`unlatch`](Self::unlatch).
    #[inline(always)]
    pub(crate) fn latch(self, header: &Header) -> Option<State> {
        // Acquire: the last guard may have been dropped on another thread.
        let entry = self.slot.load(Acquire);
        (self.is_on_this_thread() && entry & LATCHED == 0)
            .then(|| self.replace(entry | LATCHED, header))
    }

    /// Ends its latch, and says whether to [`settle`](Announcements::settle).
    #[inline(always)]
    #[must_use]
    pub(crate) fn unlatch(self, header: &Header) -> bool {
        self.replace(self.slot.load(Relaxed) & !LATCHED, header).has_announced_latches()
    }

    /// Ends the pin, with any latch that was forgotten, and says whether to `settle`.
    #[inline(always)]
    #[must_use]
    pub(crate) fn withdraw(self, header: &Header) -> bool {
        self.replace(VACANT, header).has_announced_pins()
    }

    /// Rule 3. Release: the holder's reads come before whatever a search then lets happen.
    #[inline(always)]
    fn replace(self, entry: u32, header: &Header) -> State {
        self.slot.store(entry, Release);
        barrier::light();
        header.state()
    }
}

/// A row for each thread.
pub(crate) struct Announcements {
    rows: LazyArray<Row>,
    /// Without it, all pins are counted.
    has_barrier: bool,
    locks: [Mutex<()>; LOCKS],
}

impl Announcements {
    pub(super) fn new(calls: barrier::Calls) -> Result<Self> {
        let locks = std::array::from_fn(|_| Mutex::default());
        Ok(Self {
            rows: LazyArray::new(thread_number::COUNT, thread_number::COUNT)?,
            has_barrier: barrier::prepare(calls),
            locks,
        })
    }

    /// Announces `frame` in one of `lanes` of the calling thread's row. The pin holds only if the
    /// state that this gives is open; if not, [`withdraw`](Announcement::withdraw).
    #[inline(always)]
    pub(crate) fn announce(
        &self,
        frame: Frame<'_>,
        lanes: Lanes,
    ) -> Option<(Announcement<'_>, State)> {
        let number = thread_number::current();
        let Some(Row(row)) = self.rows.get(number as usize).filter(|_| self.has_barrier) else {
            thread_number::ask();
            return None;
        };
        for lane in lanes {
            let slot = &row[lane as usize];
            if slot.load(Relaxed) == VACANT {
                // Rule 1. The exchange is the fence, but loom takes it for less.
                slot.swap(entry_for(frame.id), SeqCst);
                if cfg!(loom) {
                    barrier::full();
                }
                let announcement = Announcement { slot, row: number, lane };
                return Some((announcement, frame.header.state_after_announcing()));
            }
        }
        None
    }

    /// The lock of rule 4.
    pub(super) fn lock(&self, frame: FrameId) -> MutexGuard<'_, ()> {
        lock(&self.locks[frame.index() % LOCKS])
    }

    fn slots(&self) -> impl Iterator<Item = &AtomicU32> {
        self.rows.iter().take(thread_number::ever_used()).flat_map(|row| &row.0)
    }

    /// Acquire pairs with [`Announcement::replace`].
    fn search(&self, frame: FrameId, except: Option<&AtomicU32>) -> Announced {
        let mut found = Announced::Nothing;
        self.slots().for_each(|slot| {
            let entry = slot.load(Acquire);
            if frame_in(entry) != frame {
                return;
            }
            if entry & LATCHED != 0 {
                found = Announced::Latches;
            } else if except.is_none_or(|own| !ptr::eq(own, slot)) {
                found = found.max(Announced::Pins);
            }
        });
        found
    }

    /// Stops announcements of `frame`, and puts those that there are into its state (rule 2). If
    /// another thread is doing so, it waits for that. `own` is the caller's pin, if that is one.
    #[cold]
    pub(crate) fn close(&self, frame: Frame<'_>, own: Option<Announcement<'_>>) {
        let _closing = self.lock(frame.id);
        if !frame.header.close() {
            return;
        }
        barrier::full();
        // The caller's own pin cannot be latched or withdrawn meanwhile, so it needs no barrier.
        let own = own.filter(|it| it.is_on_this_thread()).map(|it| it.slot);
        let found = match self.search(frame.id, own) {
            Announced::Nothing if own.is_some() => Announced::Pins,
            Announced::Nothing => Announced::Nothing,
            Announced::Pins | Announced::Latches => {
                frame.header.put_off_opening();
                barrier::heavy();
                self.search(frame.id, None)
            }
        };
        frame.header.drain_to(found);
    }

    /// Brings the state of a frame that is draining up to date, for one who has just left it. It
    /// gives the state before. The caller notifies.
    pub(crate) fn settle(&self, frame: Frame<'_>) -> State {
        let _settling = self.lock(frame.id);
        frame.header.drain_to(self.search(frame.id, None))
    }

    /// Whether the calling thread has announced a latch on `frame`.
    pub(crate) fn is_latched_by_this_thread(&self, frame: FrameId) -> bool {
        let row = self.rows.get(thread_number::current() as usize);
        row.is_some_and(|row| row.0.iter().any(|it| it.load(Relaxed) == entry_for(frame) | LATCHED))
    }

    /// The frames that are announced, at a moment that is already past.
    pub(super) fn frames(&self) -> impl Iterator<Item = FrameId> {
        self.slots().map(|slot| slot.load(Relaxed)).filter(|&it| it != VACANT).map(frame_in)
    }
}
