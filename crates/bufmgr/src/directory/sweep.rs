//! Looking for frames to evict. This takes no lock, so what it finds are only candidates.
//!
//! Two aims pull against each other. Pages that are used again must survive a scan, and a combined
//! read needs adjacent frames, which hot pages strewn over the pool would never leave it.
//!
//! ```text
//!  0                     protected                                    len
//!  │ hot pages gather here   │ ──► hand: takes cold pages in order ───► │
//!       ▲ packing hand ◄───────────────┘ moves hot ones out of a run's way
//! ```
//!
//! 1. The hand takes cold pages in the order of their frames, so victims are adjacent and the
//!    oldest. [`Heat`](super::heat) says which are cold.
//! 2. A page that a stream expects is passed over once.
//! 3. The hand passes only so many dirty pages before it stops for them to be cleaned.
//! 4. A scan that has outgrown the pool goes round a few frames at its end. That spares the other
//!    cold pages, and the frames are still in the CPU's cache when they are filled again.
//! 5. A sweep moves a hand only when it has finished, past its last candidate. If another has moved
//!    the hand meanwhile, it starts again. So no two get the same frames, and a vain one skips nothing.
//! 6. Before a miss is told that there is no frame, every frame is marked as wanted and looked at
//!    again. So the release of any pin that was in the way is announced.

use std::ops::Range;

use smallvec::SmallVec;

use super::Directory;
use crate::{
    frame::{FrameId, Spare, State},
    id::PageKey,
    sync::{
        Relaxed,
        advice::{AtomicU32, AtomicUsize},
    },
};

/// Reads of fewer pages are not worth moving hot pages for.
const SHORTEST_PACKED_RUN: usize = 4;
/// How many frames one move looks at for room among the hot pages.
const PACKING_REACH: usize = 1024;
/// The most candidates that a single miss finds for those that follow it.
const LARGEST_BATCH: usize = 32;
/// A miss that has its own candidate looks no further than this many frames for the others'.
const BATCH_REACH: usize = 1024;
/// How often the hand is tried, if other threads keep getting to its candidates first.
const TRIES_WITH_THE_HAND: u8 = 3;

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
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Shortage {
    /// All are in use.
    Held,
    /// All are in use, and some are being read for pins that have yet to use them.
    Loading,
    /// Cleaning, or the end of a read that nobody waits for, would give one.
    Dirty,
}

impl Shortage {
    /// What a frame in `state` stands for, if it cannot be had.
    pub(super) fn of(state: State) -> Self {
        match state {
            _ if state.awaits_cleaning() => Self::Dirty,
            _ if state.is_reading() && state.is_pinned() => Self::Loading,
            _ if state.is_reading() => Self::Dirty,
            _ => Self::Held,
        }
    }
}

/// A frame that could be had when a sweep came by.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub(super) frame: FrameId,
    /// The page that it had. One that has come since is too young to go.
    pub(super) key: PageKey,
    pub(super) way: Way,
}

/// How a candidate is to be emptied.
#[derive(Clone, Copy)]
pub(super) enum Way {
    Evict(Spare),
    /// Its page is hot, and moves over the cold one in this frame.
    MoveTo(FrameId),
}

/// Where the sweeps of a pool have got to.
#[derive(Default)]
pub(super) struct Hands {
    main: AtomicU32,
    /// The frame that the main hand last started its laps from.
    lap_start: AtomicUsize,
    ring: AtomicU32,
    packing: AtomicU32,
}

/// One caller's search for frames. It goes on from where it stopped if its candidates are lost.
pub(super) struct Search {
    pub(super) need: Need,
    /// The count of releases before it looked at any frame.
    pub(super) releases: u64,
    pub(super) candidates: SmallVec<[Candidate; 2]>,
    pub(super) shortage: Shortage,
    stage: Stage,
    /// Where its thorough laps start, and whether the first of them passed over a hot page.
    first_looked_at: u32,
    pub(super) has_seen_hot: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// With the shared hands, which have been tried this often.
    Hand(u8),
    /// Every cold page, expected or not. So many frames have been looked at.
    Cold(usize),
    /// Hot pages too.
    Hot(usize),
    Over,
}

/// What one lap of a hand is after.
struct Lap {
    frames: Range<usize>,
    /// It stops when the search has this many candidates.
    wanted: usize,
    /// The same, once it has gone far or met dirty pages.
    enough: usize,
    /// Hot pages may be moved to frames below this one.
    pack_below: usize,
    ends_grace: bool,
    /// Some frames are on the free list, and the caller takes those in any case.
    skips_vacant: bool,
}

impl Search {
    pub(super) fn new(need: Need, releases: u64) -> Self {
        let (candidates, shortage) = (SmallVec::new(), Shortage::Held);
        Self {
            need,
            releases,
            candidates,
            shortage,
            stage: Stage::Hand(0),
            first_looked_at: 0,
            has_seen_hot: false,
        }
    }

    pub(super) fn is_over(&self) -> bool {
        self.stage == Stage::Over
    }

    /// Whether it has marked the frames that it has looked at as wanted (rule 6).
    pub(super) fn is_thorough(&self) -> bool {
        !matches!(self.stage, Stage::Hand(_)) && !self.need.is_ahead()
    }
}

/// The frames of `range` once each, from `hand` if that is among them.
fn lap_from(hand: u32, range: Range<usize>) -> impl Iterator<Item = FrameId> {
    let start = if range.contains(&(hand as usize)) { hand as usize } else { range.start };
    (start..range.end).chain(range.start..start).map(|frame| FrameId(frame as u32))
}

fn is_victim(state: State) -> bool {
    !(state.is_held() || state.is_hot() || state.is_expected())
}

impl Directory {
    /// Takes `search` on until it has candidates for `missing` of a read's `pages`, or some, or is over.
    pub(super) fn sweep(&self, search: &mut Search, pages: usize, missing: usize) {
        while search.candidates.is_empty() {
            search.stage = match search.stage {
                Stage::Hand(tries) => self.sweep_with_hands(search, pages, missing, tries),
                Stage::Cold(_) | Stage::Hot(_) => self.sweep_thoroughly(search),
                Stage::Over => return,
            };
        }
        for candidate in &search.candidates {
            self.frames.close(candidate.frame);
            if let Way::MoveTo(target) = candidate.way {
                self.frames.close(target);
            }
        }
    }

    fn sweep_with_hands(
        &self,
        search: &mut Search,
        pages: usize,
        missing: usize,
        tries: u8,
    ) -> Stage {
        let (Self { frames, heat, hands, .. }, need) = (self, search.need);
        let is_batch = pages == 1 && !matches!(need, Need::Passing(_));
        let wanted = if is_batch { (heat.cold() / 8).clamp(1, LARGEST_BATCH) } else { missing };
        if need.is_ahead() {
            heat.make_room_ahead(frames, wanted);
        } else {
            heat.age(frames, wanted);
        }

        let len = frames.len();
        let protected = heat.protected().min(len - 1);
        let first = if pages >= SHORTEST_PACKED_RUN { protected } else { 0 };
        let mut lap = Lap {
            frames: first..len,
            wanted,
            enough: missing,
            pack_below: first,
            ends_grace: true,
            skips_vacant: missing < pages,
        };
        if let Need::Passing(ring) = need {
            let ring = len.saturating_sub(ring).max(protected)..len;
            let round =
                Lap { frames: ring.clone(), pack_below: protected, ends_grace: false, ..lap };
            self.go_round(&hands.ring, &round, search);
            if !search.candidates.is_empty() {
                lap.frames.end = ring.start;
            }
        }
        let mut stuck = 0;
        let mut is_stopped = false;
        if search.candidates.len() < wanted {
            hands.lap_start.store(first, Relaxed);
            (stuck, is_stopped) = self.go_round(&hands.main, &lap, search);
        }
        if search.candidates.is_empty() && !is_stopped {
            self.go_round(&hands.packing, &Lap { frames: 0..first, pack_below: 0, ..lap }, search);
        }
        let is_vain = search.candidates.is_empty();
        if !cfg!(loom) && (heat.is_surprised_by(stuck) || (is_vain && !is_stopped)) {
            let protected_before = heat.protected();
            heat.take_census(frames);
            if is_vain && heat.protected() < protected_before && tries < TRIES_WITH_THE_HAND {
                return Stage::Hand(tries + 1);
            }
        }
        match () {
            () if !is_vain && tries < TRIES_WITH_THE_HAND => Stage::Hand(tries + 1),
            () if need.is_ahead() || (is_vain && is_stopped) => Stage::Over,
            () => {
                search.shortage = Shortage::Held;
                Stage::Cold(0)
            }
        }
    }

    /// Rule 5. It gives how many stuck frames it passed, and whether dirty pages stopped it.
    fn go_round(&self, hand: &AtomicU32, lap: &Lap, search: &mut Search) -> (usize, bool) {
        let found_before = search.candidates.len();
        let mut expected = Vec::new();
        loop {
            let start = hand.load(Relaxed);
            let (mut rest, mut pack_below) = (start, lap.pack_below);
            let (mut dirty, mut stuck, mut is_stopped) = (0, 0, false);
            let mut expected_passed = usize::MAX;
            for (passed, frame) in lap_from(start, lap.frames.clone()).enumerate() {
                let header = self.frames.header(frame);
                let state = header.state();
                let way = if state.is_held() {
                    dirty += usize::from(state.awaits_cleaning());
                    stuck += usize::from(state.is_stuck());
                    None
                } else if state.is_hot() {
                    let target = self.find_room_below(pack_below);
                    pack_below = if target.is_some() { pack_below } else { 0 };
                    target.map(Way::MoveTo)
                } else if state.is_expected() {
                    expected.extend(lap.ends_grace.then_some(frame));
                    None
                } else {
                    (state.is_mapped() || !lap.skips_vacant)
                        .then_some(Way::Evict(Spare::HotAndExpected))
                };
                if let Some(way) = way {
                    search.candidates.push(Candidate { frame, key: header.key(), way });
                    (rest, expected_passed) = (frame.0 + 1, expected.len());
                }
                is_stopped = dirty > self.kept_clean() && search.need != Need::LastResort;
                let found = search.candidates.len();
                let is_far = passed >= BATCH_REACH || dirty >= lap.wanted;
                if is_stopped || found >= lap.wanted || (found >= lap.enough && is_far) {
                    break;
                }
            }
            if rest == start || hand.compare_exchange(start, rest, Relaxed, Relaxed).is_ok() {
                // Those past where the hand rests have their turn still to come.
                expected.truncate(expected_passed);
                expected.into_iter().for_each(|frame| self.frames.header(frame).stop_expecting());
                if dirty > 0 {
                    search.shortage = Shortage::Dirty;
                }
                return (stuck, is_stopped);
            }
            search.candidates.truncate(found_before);
            expected.clear();
        }
    }

    /// A frame below `end` whose page a hot one may replace.
    #[inline]
    fn find_room_below(&self, end: usize) -> Option<FrameId> {
        if end == 0 {
            return None;
        }
        let hand = &self.hands.packing;
        let mut near = lap_from(hand.load(Relaxed), 0..end).take(PACKING_REACH);
        near.find(|&frame| {
            hand.store(frame.0 + 1, Relaxed);
            is_victim(self.frames.header(frame).state())
        })
    }

    /// Rule 6. It stops at each candidate.
    fn sweep_thoroughly(&self, search: &mut Search) -> Stage {
        let (looked, takes_hot) = match search.stage {
            Stage::Cold(looked) => (looked, false),
            Stage::Hot(looked) => (looked, true),
            Stage::Hand(_) | Stage::Over => unreachable!("those stages are not thorough"),
        };
        if looked == 0 && !takes_hot {
            search.first_looked_at = self.hands.main.load(Relaxed);
        }
        let frames = lap_from(search.first_looked_at, 0..self.frames.len());
        for (nth, frame) in frames.enumerate().skip(looked) {
            let header = self.frames.header(frame);
            let mut state = self.frames.want(frame);
            if takes_hot && state.is_hot() && state.is_held() && !state.is_stuck() {
                // Only a cold page is cleaned.
                self.heat.cool(header);
                state = self.frames.want(frame);
            }
            search.has_seen_hot |= state.is_hot() && !state.is_stuck();
            if state.is_held() {
                search.shortage = search.shortage.max(Shortage::of(state));
            } else if takes_hot || !state.is_hot() {
                let way = Way::Evict(if takes_hot { Spare::Nothing } else { Spare::Hot });
                search.candidates.push(Candidate { frame, key: header.key(), way });
                self.hands.main.store(frame.0 + 1, Relaxed);
                return if takes_hot { Stage::Hot(nth + 1) } else { Stage::Cold(nth + 1) };
            }
        }
        let would_rather_wait = search.shortage == Shortage::Dirty && search.need == Need::Now;
        if takes_hot || would_rather_wait || !search.has_seen_hot {
            Stage::Over
        } else {
            Stage::Hot(0)
        }
    }

    /// How many of the next victims write-back keeps clean while it keeps up: the oldest third of
    /// the cold pages, so that the others have time to be changed again and the log to catch up.
    pub(crate) fn cleaning_window(&self) -> usize {
        (self.heat.cold() / 3).clamp(1, self.kept_clean())
    }

    /// The dirty pages among the next `window` victims, oldest first, each with its place in line.
    pub(crate) fn next_to_clean(&self, window: usize) -> Vec<(usize, PageKey)> {
        let (len, hand) = (self.frames.len(), self.hands.main.load(Relaxed));
        // Pages are written long after their last change only if they stay cold for a while.
        self.heat.want_cold((3 * self.kept_clean()).min(len / 8));
        if self.free_frames.load(Relaxed) >= window {
            return Vec::new();
        }
        let first = self.hands.lap_start.load(Relaxed).min(len).min(hand as usize);
        lap_from(hand, first..len)
            .chain(lap_from(0, 0..first))
            .map(|frame| self.frames.header(frame))
            .map(|header| (header, header.state()))
            .filter(|&(_, state)| state.awaits_cleaning() || is_victim(state))
            .zip(self.free_frames.load(Relaxed)..window)
            .filter(|&((_, state), _)| state.awaits_cleaning() && !state.is_under_io())
            .map(|((header, _), place)| (place, header.key()))
            .collect()
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::{frame::Frames, sync::barrier::Calls};

    #[test]
    fn a_sweep_needs_no_lock_and_two_get_different_frames() {
        let directory = Directory::new(Frames::new(256, 256, 512, Calls::Any).unwrap(), 8).unwrap();
        let _locked = directory.lock();
        for first in [0, 100] {
            let mut search = Search::new(Need::Ahead, 0);
            directory.sweep(&mut search, 100, 100);
            assert!(search.candidates.iter().map(|it| it.frame.0).eq(first..first + 100));
        }
    }
}
