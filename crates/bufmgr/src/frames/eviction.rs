//! Which frames a read gets.
//!
//! Two aims pull against each other. Pages that are used again must survive a scan, and a combined
//! read needs adjacent frames, which hot pages strewn over the pool would never leave it.
//!
//! ```text
//!  0                     protected                                    len
//!  │ hot pages gather here   │ ──► hand: evicts cold pages in order ──► │
//!       ▲ packing hand ◄───────────────┘ moves hot ones out of a run's way
//! ```
//!
//! 1. Nothing is evicted while a frame is free.
//! 2. The hand takes cold pages in the order of their frames, so victims are adjacent and the
//!    oldest. A page is cold until it is used a second time; being read ahead is not a use.
//! 3. Hot pages may hold three quarters of the pool. Past that, an ageing hand cools those that
//!    were not used since it last came by.
//! 4. A page that a stream expects is passed over once.
//! 5. The hand passes only so many dirty pages before it stops for them to be cleaned.
//! 6. A short memory of evicted pages lets a new working set displace an old one.
//! 7. A scan that has outgrown the pool goes round a few frames at its end. That spares the other
//!    cold pages, and the frames are still in the CPU's cache when they are filled again.
#![allow(unsafe_code)]

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::{Directory, FrameId, Touch, state::*};
use crate::{file::PageKey, sync::Relaxed};

/// The frames of one read.
pub(crate) type Run = SmallVec<[FrameId; 4]>;

/// Reads of fewer pages are not worth moving hot pages for.
const SHORTEST_PACKED_RUN: usize = 4;
/// How far one move looks for room among the hot pages, in reads of full length.
const PACKING_READS: usize = 8;
/// For this many steps of progress after the pool was found full, look-ahead gets no frames.
const LOOK_AHEAD_PAUSE: u64 = 16;
/// Any of these keeps a frame where it is.
const HELD: u64 = PINS | UNDER_IO | BUSY | DIRTY;

/// How hard to try for a frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    /// For look-ahead: only what nobody will miss.
    Ahead,
    /// As `Ahead`, for a scan that is larger than the pool: the last so many frames come first.
    Passing(usize),
    /// For a page that is wanted now: anything, but waiting for I/O comes before evicting hot pages.
    Now,
    /// As `Now`, when cleaning gets nowhere.
    LastResort,
}

impl Need {
    pub(crate) fn is_ahead(self) -> bool {
        matches!(self, Self::Ahead | Self::Passing(_))
    }
}

/// Why there is no frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shortage {
    /// Cleaning, or the end of a read that nobody waits for, would give one.
    Dirty,
    /// All are in use.
    Held,
}

#[derive(Default)]
pub(super) struct Clock {
    hand: u32,
    ring_hand: u32,
    ageing_hand: u32,
    packing_hand: u32,
    /// Fingerprints of evicted pages; a later one overwrites an earlier. Empty until needed.
    evicted: Vec<u16>,
    evictions: u64,
    /// The pool's progress when a page that was needed last found every frame held.
    full_at: Option<u64>,
}

impl Clock {
    fn fingerprint(&self, key: PageKey) -> (usize, u16) {
        // Without the random half of the file's id, so that a simulated run repeats.
        let base = u64::from(key.file as u32);
        // Neighbours are remembered and forgotten together. Were a random few to turn hot, they
        // would cut up the next scan's reads.
        let index = base.wrapping_add(key.block) % self.evicted.len().max(1) as u64;
        (index as usize, FxBuildHasher.hash_one((base, key.block)) as u16 | 1)
    }

    pub(super) fn recalls(&self, key: PageKey) -> bool {
        let (index, print) = self.fingerprint(key);
        self.evicted.get(index) == Some(&print)
    }
}

/// Moves `hand` on by one frame, round `start..end`, and gives the frame that it was at.
fn tick_from(hand: &mut u32, start: usize, end: usize) -> FrameId {
    let frame = if (start..end).contains(&(*hand as usize)) { *hand } else { start as u32 };
    *hand = frame + 1;
    FrameId(frame)
}

fn tick(hand: &mut u32, end: usize) -> FrameId {
    tick_from(hand, 0, end)
}

impl Directory<'_> {
    /// From one to `pages` vacant frames, all of which the caller must map.
    ///
    /// The hand passes at most `dirty_reach` pages that wait to be cleaned. `progress` is the pool's
    /// count of it, read under this lock.
    pub(crate) fn allocate(
        &mut self,
        pages: usize,
        need: Need,
        dirty_reach: usize,
        progress: u64,
    ) -> Result<Run, Shortage> {
        let since_full = self.books.clock.full_at.map(|then| progress.saturating_sub(then));
        let is_vain = match (need, since_full) {
            (Need::LastResort, _) | (_, None) => false,
            // That sweep marked every frame as wanted, so none has come free without progress.
            (Need::Now, Some(steps)) => steps == 0,
            // Whatever look-ahead got would be taken from it before its turn, and read twice.
            (Need::Ahead | Need::Passing(_), Some(steps)) => steps < LOOK_AHEAD_PAUSE,
        };
        if is_vain && !self.has_free_frames() {
            return Err(Shortage::Held);
        }
        let mut run = Run::new();
        while run.len() < pages && self.has_free_frames() {
            run.push(self.books.free.pop_first().unwrap_or_else(|| {
                let untouched = tick(&mut self.books.untouched, usize::MAX);
                self.frames.memory.note_first_touch(untouched);
                untouched
            }));
        }
        if run.len() < pages {
            self.age();
            if let Need::Passing(ring) = need {
                self.sweep_ring(&mut run, pages, ring);
            }
        }
        if run.len() == pages {
            return Ok(run);
        }
        let shortage = self.sweep(&mut run, pages, need, dirty_reach);
        if !run.is_empty() {
            return Ok(run);
        }
        if need == Need::Now && shortage == Shortage::Held {
            self.books.clock.full_at = Some(progress);
        }
        Err(shortage)
    }

    pub(crate) fn evictions(&self) -> u64 {
        self.books.clock.evictions
    }

    fn age(&mut self) {
        let frames = self.frames;
        for _ in 0..2 * frames.len() {
            if frames.hot() <= frames.hot_limit() {
                return;
            }
            let frame = tick(&mut self.books.clock.ageing_hand, frames.len());
            match frames.get(frame).state() & (HOT | REFERENCED) {
                0 => {}
                HOT => self.cool(frame),
                _ => drop(frames.get(frame).change(REFERENCED, 0)),
            }
        }
    }

    fn cool(&self, frame: FrameId) {
        if self.frames.get(frame).change(HOT | REFERENCED, 0) & HOT != 0 {
            self.frames.hot.fetch_sub(1, Relaxed);
        }
    }

    /// Adds to `run` victims from the last `ring` frames, sparing every expected page.
    fn sweep_ring(&mut self, run: &mut Run, pages: usize, ring: usize) {
        let (len, protected) = (self.frames.len(), self.frames.protected());
        let first = len.saturating_sub(ring).max(protected);
        let mut packing = true;
        for _ in first..len {
            let frame = tick_from(&mut self.books.clock.ring_hand, first, len);
            let taken = match self.frames.get(frame).state() {
                state if state & MAPPED == 0 && run.contains(&frame) => false,
                state if state & (HELD | HOT) == HOT => {
                    packing = packing && self.move_down(frame, protected, run);
                    packing
                }
                _ => self.evict(frame, HELD | HOT | AHEAD),
            };
            run.extend(taken.then_some(frame));
            if run.len() == pages {
                return;
            }
        }
    }

    /// Adds victims to `run` until it has `pages`, and says what stood in the way otherwise.
    fn sweep(&mut self, run: &mut Run, pages: usize, need: Need, dirty_reach: usize) -> Shortage {
        let len = self.frames.len();
        let mut packing = pages >= SHORTEST_PACKED_RUN;
        let first = if packing { self.frames.protected() } else { 0 };
        let mut hand = self.books.clock.hand;
        let (mut dirty, mut arriving) = (0, false);
        // The first lap ends the grace of expected pages, the second takes them, and the last
        // takes hot ones too.
        for lap in 0..if need.is_ahead() { 1 } else { 3 } {
            let last_lap = lap == 2;
            if last_lap && (dirty > 0 || arriving) && need == Need::Now {
                return Shortage::Dirty;
            }
            for _ in first..len {
                let frame = tick_from(&mut hand, first, len);
                if last_lap {
                    self.cool(frame);
                }
                if lap > 0 {
                    // The caller may go on to wait, and a pin can still come and take the frame from
                    // this sweep or from cleaning. Only a flush frees a dirty no-steal page.
                    let may_come_free = |state| state & (PINS | DIRTY | STEALABLE) != DIRTY;
                    let wanted = |state| may_come_free(state).then_some(state | WANTED);
                    let _ = self.frames.get(frame).update(wanted);
                }
                let state = self.frames.get(frame).state();
                arriving |= state & (READING | PINS) == READING;
                let taken = if awaits_cleaning(state) {
                    dirty += 1;
                    if dirty > dirty_reach && need != Need::LastResort {
                        return Shortage::Dirty;
                    }
                    false
                } else if state & HELD != 0 || (state & MAPPED == 0 && run.contains(&frame)) {
                    false
                } else if last_lap {
                    self.evict(frame, HELD)
                } else if state & HOT != 0 {
                    packing = packing && self.move_down(frame, first, run);
                    packing
                } else if state & AHEAD != 0 {
                    self.frames.get(frame).change(AHEAD, 0);
                    false
                } else {
                    self.evict(frame, HELD | HOT)
                };
                if taken {
                    // The hand rests after a victim, so that a vain sweep skips nothing.
                    self.books.clock.hand = hand;
                    run.push(frame);
                    if run.len() == pages {
                        return Shortage::Held;
                    }
                }
            }
        }
        if dirty > 0 { Shortage::Dirty } else { Shortage::Held }
    }

    /// Empties `frame` unless it has any of the `obstacles`, and gives the state that it had.
    fn vacate(&mut self, frame: FrameId, obstacles: u64) -> Option<u64> {
        let vacate = |state| (state & obstacles == 0).then_some(0);
        let state = self.frames.get(frame).update(vacate).ok()?;
        if state & MAPPED != 0 {
            self.unlink(frame, state);
        }
        Some(state)
    }

    fn evict(&mut self, frame: FrameId, obstacles: u64) -> bool {
        let Some(state) = self.vacate(frame, obstacles) else { return false };
        let clock = &mut self.books.clock;
        clock.evictions += u64::from(state & MAPPED != 0);
        if state & USES != 0 {
            if clock.evicted.is_empty() {
                clock.evicted = vec![0; self.frames.len()];
            }
            let (index, print) = clock.fingerprint(self.frames.get(frame).key());
            clock.evicted[index] = print;
        }
        true
    }

    /// Empties `frame` by moving its page over a cold one below `end`.
    fn move_down(&mut self, frame: FrameId, end: usize, run: &Run) -> bool {
        let frames = self.frames;
        for _ in 0..(PACKING_READS * frames.longest_request()).min(end) {
            let target = tick(&mut self.books.clock.packing_hand, end);
            if run.contains(&target) || !self.evict(target, HELD | HOT | AHEAD) {
                continue;
            }
            // Should the page be pinned by now, the emptied target waits for the next move.
            let Some(state) = self.vacate(frame, HELD) else { return false };
            let (from, to) = (frames.memory.bytes(frame), frames.memory.bytes(target));
            frames.memory.witness(frame, Touch::Read);
            frames.memory.witness(target, Touch::Write);
            // SAFETY: the two frames are on either side of `end`. Both are unpinned, unmapped and
            // free of I/O, and only the holder of the directory lock can change that.
            unsafe { to.cast::<u8>().copy_from_nonoverlapping(from.cast(), from.len()) };
            self.map(target, frames.get(frame).key(), without_forgotten_latches(state));
            frames.hot.fetch_add(usize::from(state & HOT != 0), Relaxed);
            return true;
        }
        false
    }

    /// The pages to clean among the next `reach` that the hand would evict.
    pub(crate) fn next_to_clean(&self, reach: usize) -> Vec<PageKey> {
        let mut hand = self.books.clock.hand;
        let len = self.frames.len();
        (0..len)
            .map(|_| self.frames.get(tick(&mut hand, len)))
            .map(|descriptor| (descriptor, descriptor.state()))
            .filter(|&(_, state)| awaits_cleaning(state) || state & (HELD | HOT | AHEAD) == 0)
            .take(reach)
            .filter(|&(_, state)| state & UNDER_IO == 0 && awaits_cleaning(state))
            .map(|(descriptor, _)| descriptor.key())
            .collect()
    }
}

/// Whether only a write, begun or not, stands between the frame and eviction.
fn awaits_cleaning(state: u64) -> bool {
    state & (PINS | HOT | POISONED) == 0
        && (state & (DIRTY | STEALABLE) == DIRTY | STEALABLE
            || state & (DIRTY | WRITING) == WRITING)
}
