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

use std::{collections::BTreeSet, hash::BuildHasher};

use rustc_hash::FxBuildHasher;

use super::{heat::Heat, translation::Translation};
use crate::{
    frame::{FrameId, Frames, Run, Spare, State, Touch},
    id::PageKey,
};

/// Reads of fewer pages are not worth moving hot pages for.
const SHORTEST_PACKED_RUN: usize = 4;
/// How far one move looks for room among the hot pages, in reads of full length.
const PACKING_READS: usize = 8;
/// After the pool was found full, look-ahead gets no frames until this many have come free.
const LOOK_AHEAD_PAUSE: u64 = 16;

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

/// What eviction remembers between reads.
#[derive(Default)]
pub(super) struct Clock {
    /// Frames from this one on have never been used.
    pub(super) untouched: u32,
    pub(super) free: BTreeSet<FrameId>,
    pub(super) evictions: u64,
    hand: u32,
    ring_hand: u32,
    ageing_hand: u32,
    packing_hand: u32,
    /// Fingerprints of evicted pages; a later one overwrites an earlier. Empty until needed.
    evicted: Vec<u16>,
    /// The count of releases when a page that was needed last found every frame held.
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

/// One search for frames, under the directory lock.
pub(super) struct Eviction<'a> {
    pub(super) frames: &'a Frames,
    pub(super) translation: &'a Translation,
    pub(super) heat: &'a Heat,
    pub(super) clock: &'a mut Clock,
    /// How many of the next victims write-back keeps clean (rule 5).
    pub(super) kept_clean: usize,
}

/// The sweep goes round up to three times, and spares less each time.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Lap {
    /// Ends the grace of expected pages.
    First,
    /// Takes them.
    Second,
    /// Takes hot pages too.
    Last,
}

impl Eviction<'_> {
    fn has_free_frames(&self) -> bool {
        (self.clock.untouched as usize) < self.frames.len() || !self.clock.free.is_empty()
    }

    /// From one to `pages` vacant frames. `releases` is the count of times that a frame may have
    /// come free, read under the lock.
    pub(super) fn allocate(
        &mut self,
        pages: usize,
        need: Need,
        releases: u64,
    ) -> Result<Run, Shortage> {
        let since_full = self.clock.full_at.map(|then| releases.saturating_sub(then));
        let is_vain = match (need, since_full) {
            (Need::LastResort, _) | (_, None) => false,
            // That sweep marked every frame as wanted, so none has come free without being counted.
            (Need::Now, Some(releases)) => releases == 0,
            // Whatever look-ahead got would be taken from it before its turn, and read twice.
            (Need::Ahead | Need::Passing(_), Some(releases)) => releases < LOOK_AHEAD_PAUSE,
        };
        if is_vain && !self.has_free_frames() {
            return Err(Shortage::Held);
        }
        let mut run = Run::new();
        while run.len() < pages && self.has_free_frames() {
            let Clock { free, untouched, .. } = self.clock;
            run.push(free.pop_first().unwrap_or_else(|| tick(untouched, usize::MAX)));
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
        let shortage = self.sweep(&mut run, pages, need);
        if !run.is_empty() {
            return Ok(run);
        }
        if need == Need::Now && shortage == Shortage::Held {
            self.clock.full_at = Some(releases);
        }
        Err(shortage)
    }

    /// Rule 3.
    fn age(&mut self) {
        let Self { frames, heat, .. } = *self;
        for _ in 0..2 * frames.len() {
            if !heat.is_over_limit() {
                return;
            }
            let header = frames.header(tick(&mut self.clock.ageing_hand, frames.len()));
            match header.state() {
                state if state.is_referenced() => header.clear_reference(),
                state if state.is_hot() => heat.cool(header),
                _ => {}
            }
        }
    }

    /// Adds to `run` victims from the last `ring` frames, sparing every expected page.
    fn sweep_ring(&mut self, run: &mut Run, pages: usize, ring: usize) {
        let (len, protected) = (self.frames.len(), self.heat.protected());
        let first = len.saturating_sub(ring).max(protected);
        let mut packing = true;
        for _ in first..len {
            let frame = tick_from(&mut self.clock.ring_hand, first, len);
            let taken = match self.frames.header(frame).state() {
                state if !state.is_mapped() && run.contains(&frame) => false,
                state if state.is_hot() && !state.is_held() => {
                    packing = packing && self.move_down(frame, protected, run);
                    packing
                }
                _ => self.evict(frame, Spare::HotAndExpected),
            };
            run.extend(taken.then_some(frame));
            if run.len() == pages {
                return;
            }
        }
    }

    /// Adds victims to `run` until it has `pages`, and says what stood in the way otherwise.
    fn sweep(&mut self, run: &mut Run, pages: usize, need: Need) -> Shortage {
        let Self { frames, heat, .. } = *self;
        let mut packing = pages >= SHORTEST_PACKED_RUN;
        let first = if packing { heat.protected() } else { 0 };
        let mut hand = self.clock.hand;
        let (mut dirty, mut arriving) = (0, false);
        let laps =
            if need.is_ahead() { &[Lap::First][..] } else { &[Lap::First, Lap::Second, Lap::Last] };
        for &lap in laps {
            if lap == Lap::Last && (dirty > 0 || arriving) && need == Need::Now {
                return Shortage::Dirty;
            }
            for _ in first..frames.len() {
                let frame = tick_from(&mut hand, first, frames.len());
                let header = frames.header(frame);
                if lap == Lap::Last {
                    heat.cool(header);
                }
                if lap != Lap::First {
                    // The caller may go on to wait, and a pin can still come and take the frame from
                    // this sweep or from cleaning.
                    header.mark_wanted();
                }
                let state = header.state();
                arriving |= state.is_reading() && !state.is_pinned();
                let taken = if state.awaits_cleaning() {
                    dirty += 1;
                    if dirty > self.kept_clean && need != Need::LastResort {
                        return Shortage::Dirty;
                    }
                    false
                } else if state.is_held() || (!state.is_mapped() && run.contains(&frame)) {
                    false
                } else if lap == Lap::Last {
                    self.evict(frame, Spare::Nothing)
                } else if state.is_hot() {
                    packing = packing && self.move_down(frame, first, run);
                    packing
                } else if state.is_expected() {
                    header.stop_expecting();
                    false
                } else {
                    self.evict(frame, Spare::Hot)
                };
                if taken {
                    // The hand rests after a victim, so that a vain sweep skips nothing.
                    self.clock.hand = hand;
                    run.push(frame);
                    if run.len() == pages {
                        return Shortage::Held;
                    }
                }
            }
        }
        if dirty > 0 { Shortage::Dirty } else { Shortage::Held }
    }

    /// Empties `frame` unless it is held or to be spared, and gives the state that it had.
    fn vacate(&self, frame: FrameId, spare: Spare) -> Option<State> {
        let state = self.frames.vacate(frame, spare)?;
        if state.is_mapped() {
            self.translation.remove(self.frames, frame);
            self.heat.note_unmapped(state);
        }
        Some(state)
    }

    fn evict(&mut self, frame: FrameId, spare: Spare) -> bool {
        let Some(state) = self.vacate(frame, spare) else { return false };
        let clock = &mut *self.clock;
        clock.evictions += u64::from(state.is_mapped());
        if state.was_used() {
            if clock.evicted.is_empty() {
                clock.evicted = vec![0; self.frames.len()];
            }
            let (index, print) = clock.fingerprint(self.frames.header(frame).key());
            clock.evicted[index] = print;
        }
        true
    }

    /// Empties `frame` by moving its page over a cold one below `end`.
    fn move_down(&mut self, frame: FrameId, end: usize, run: &Run) -> bool {
        let frames = self.frames;
        for _ in 0..(PACKING_READS * frames.longest_request()).min(end) {
            let target = tick(&mut self.clock.packing_hand, end);
            if run.contains(&target) || !self.evict(target, Spare::HotAndExpected) {
                continue;
            }
            // Should the page be pinned by now, the emptied target waits for the next move.
            let Some(state) = self.vacate(frame, Spare::Nothing) else { return false };
            let (from, to) = (frames.memory.bytes(frame), frames.memory.bytes(target));
            frames.memory.witness(frame, Touch::Read);
            frames.memory.witness(target, Touch::Write);
            // SAFETY: the two frames are on either side of `end`. Both are unpinned, unmapped and
            // free of I/O, and only the holder of the directory lock can change that.
            unsafe { to.cast::<u8>().copy_from_nonoverlapping(from.cast(), from.len()) };
            let key = frames.header(frame).key();
            frames.header(target).assign_moved(key, state);
            self.translation.insert(frames, key, target);
            self.heat.note_moved(state);
            return true;
        }
        false
    }

    /// The pages to clean among the next victims. There are none while a frame is free.
    pub(super) fn next_to_clean(&self) -> Vec<PageKey> {
        let (mut hand, len) = (self.clock.hand, self.frames.len());
        let is_victim = |state: State| !(state.is_held() || state.is_hot() || state.is_expected());
        (0..if self.has_free_frames() { 0 } else { len })
            .map(|_| self.frames.header(tick(&mut hand, len)))
            .map(|header| (header, header.state()))
            .filter(|&(_, state)| state.awaits_cleaning() || is_victim(state))
            .take(self.kept_clean)
            .filter(|&(_, state)| state.awaits_cleaning() && !state.is_under_io())
            .map(|(header, _)| header.key())
            .collect()
    }
}
