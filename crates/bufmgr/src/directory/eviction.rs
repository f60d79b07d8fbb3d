//! Giving frames to a read, under the directory lock.
//!
//! The lock is held only to check and empty frames that are known already: free ones, and the
//! candidates of a [sweep](super::sweep). Whatever takes longer is left for after its release.
//!
//! 1. Nothing is evicted while a frame is free.
//! 2. If there are no candidates, [`LockedDirectory::allocate`] asks for a sweep, and the caller's
//!    whole attempt is made again after it.
//! 3. A hot page that is in a run's way is mapped to its new frame as if it were being read. Its
//!    bytes are copied after the release, and before the run's own read begins.
#![allow(unsafe_code)]

use std::collections::{BTreeSet, VecDeque};

use super::{
    Directory, LockedDirectory,
    history::History,
    sweep::{Candidate, Need, Search, Shortage, Way},
};
use crate::{
    frame::{Arrival, Finished, FrameId, Run, Spare, State, Touch},
    id::PageKey,
    sync::Relaxed,
};

/// After the pool was found full, look-ahead gets no frames until this many have come free.
const LOOK_AHEAD_PAUSE: u64 = 16;
/// Candidates that are kept for later misses. More would only come of sweeps that ran at once.
const MOST_KEPT_CANDIDATES: usize = 128;
/// Misses that find free frames make no sweep, so the ageing hand is moved after every so many.
const FREE_FRAMES_PER_AGEING: usize = 32;

/// What eviction remembers between reads.
#[derive(Default)]
pub(super) struct Stock {
    /// Frames from this one on have no page, and are not in `free`.
    pub(super) untouched: u32,
    pub(super) free: BTreeSet<FrameId>,
    /// What single misses have found beyond their own need, oldest first.
    candidates: VecDeque<Candidate>,
    pub(super) history: History,
    pub(super) evictions: u64,
    given_since_census: usize,
    free_given_since_ageing: usize,
    /// The count of releases when a page that was needed last found every frame held, and how.
    pub(super) full_at: Option<(u64, Shortage)>,
}

/// What an attempt under the lock leaves to be done without it.
#[derive(Default)]
pub(super) struct Errands {
    search: Option<Search>,
    /// Rule 2: the length of the read, and how many of its frames are not free.
    sweep: Option<(usize, usize)>,
    /// Rule 3: from which frame to which.
    copies: Vec<(FrameId, FrameId)>,
    needs_history: bool,
    needs_census: bool,
    needs_ageing: bool,
}

impl Directory {
    /// Runs `attempt` under the lock, where it may [`allocate`](LockedDirectory::allocate) once. If
    /// that fails, `attempt` may be run again, so it must change nothing before. `notify` is given
    /// frames whose state has changed, with the state before.
    #[inline]
    pub(crate) fn with_frames<T>(
        &self,
        mut attempt: impl FnMut(&mut LockedDirectory<'_>) -> T,
        mut notify: impl FnMut(FrameId, State),
    ) -> T {
        let mut locked = self.lock();
        loop {
            let outcome = attempt(&mut locked);
            let Some(mut errands) = locked.errands.take() else { return outcome };
            drop(locked);
            if errands.needs_ageing {
                self.heat.age(&self.frames, FREE_FRAMES_PER_AGEING);
            }
            if errands.needs_census && !cfg!(loom) {
                self.heat.take_census(&self.frames);
            }
            let (Some((pages, missing)), Some(search)) =
                (errands.sweep.take(), &mut errands.search)
            else {
                errands
                    .copies
                    .iter()
                    .for_each(|&(from, to)| notify(to, self.finish_move(from, to)));
                return outcome;
            };
            self.sweep(search, pages, missing);
            let history = errands.needs_history.then(|| History::new(self.frames.len()));
            locked = self.lock();
            if let Some(history) = history.filter(|_| locked.guarded.stock.history.is_missing()) {
                locked.guarded.stock.history = history;
            }
            locked.errands = Some(errands);
        }
    }

    /// Rule 3.
    fn finish_move(&self, from: FrameId, to: FrameId) -> State {
        // SAFETY: `to` is marked as being read, which keeps everybody off it. So is `from`, or it
        // is blank, and the transfer or the caller that will fill it has not been given it yet.
        unsafe { self.copy_frame(from, to) };
        let dropped_meanwhile = || self.lock().unmap(to, Finished::Read, None);
        self.frames.header(to).finish_read(false).unwrap_or_else(dropped_meanwhile)
    }

    /// # Safety
    /// Nothing else may touch either frame meanwhile.
    pub(super) unsafe fn copy_frame(&self, from: FrameId, to: FrameId) {
        assert_ne!(from, to);
        let memory = &self.frames.memory;
        memory.witness(from, Touch::Read);
        memory.witness(to, Touch::Write);
        let (from, to) = (memory.bytes(from), memory.bytes(to));
        // SAFETY: distinct frames do not overlap, and the caller vouches for the rest.
        unsafe { to.cast::<u8>().copy_from_nonoverlapping(from.cast(), from.len()) };
    }
}

impl LockedDirectory<'_> {
    fn free_frames(&self) -> usize {
        let stock = &self.guarded.stock;
        stock.free.len() + self.directory.frames.len().saturating_sub(stock.untouched as usize)
    }

    /// Publishes the number of free frames, after a change.
    pub(super) fn count_free_frames(&self) {
        self.directory.free_frames.store(self.free_frames(), Relaxed);
    }

    fn errands(&mut self) -> &mut Errands {
        self.errands.get_or_insert_default()
    }

    /// From one to `pages` vacant frames, all of which the caller must map. `releases` is the
    /// count of times that a frame may have come free, read under this lock. The lock must have been
    /// taken by [`Directory::with_frames`].
    pub(crate) fn allocate(
        &mut self,
        pages: usize,
        need: Need,
        releases: u64,
    ) -> Result<Run, Shortage> {
        self.is_read_returning = None;
        let free = self.free_frames();
        let mut search = self.errands.as_mut().and_then(|errands| errands.search.take());
        let mut run = Run::new();
        if free < pages && search.is_none() {
            if let Some(shortage) = self.known_shortage(need, releases).filter(|_| free == 0) {
                return Err(shortage);
            }
            if pages == 1 && !matches!(need, Need::Passing(_)) {
                self.take_kept_candidate(&mut run);
            }
            if run.is_empty() {
                return Err(self.ask_for_sweep(Search::new(need, releases), pages, pages - free));
            }
        }
        self.take_free_frames(&mut run, free.min(pages));
        if let Some(search) = &mut search {
            self.take_candidates(search, &mut run, pages);
        }
        if let Some(search) = search.filter(|_| run.is_empty()) {
            if !search.is_over() {
                return Err(self.ask_for_sweep(search, pages, pages));
            }
            if need == Need::Now && search.shortage != Shortage::Dirty {
                self.guarded.stock.full_at = Some((search.releases, search.shortage));
            }
            return Err(search.shortage);
        }
        self.guarded.stock.given_since_census += run.len();
        if self.guarded.stock.given_since_census > self.directory.heat.census_interval() {
            self.guarded.stock.given_since_census = 0;
            self.errands().needs_census = true;
        }
        Ok(run)
    }

    /// Why a sweep would be in vain, if the last one tells.
    fn known_shortage(&self, need: Need, releases: u64) -> Option<Shortage> {
        let (then, shortage) = self.guarded.stock.full_at?;
        let is_vain = match need {
            Need::LastResort => false,
            // That sweep marked every frame as wanted, so none has come free without being counted.
            Need::Now => releases == then,
            // Whatever look-ahead got would be taken from it before its turn, and read twice.
            Need::Ahead | Need::Passing(_) => releases.saturating_sub(then) < LOOK_AHEAD_PAUSE,
        };
        is_vain.then_some(shortage)
    }

    /// Rule 2. The shortage that it gives is never seen, since the attempt is made again.
    fn ask_for_sweep(&mut self, search: Search, pages: usize, missing: usize) -> Shortage {
        let needs_history = self.guarded.stock.history.is_missing();
        let errands = self.errands();
        (errands.search, errands.sweep) = (Some(search), Some((pages, missing)));
        errands.needs_history = needs_history;
        Shortage::Held
    }

    fn take_free_frames(&mut self, run: &mut Run, count: usize) {
        if count > 0 {
            let Stock { free, untouched, .. } = &mut self.guarded.stock;
            let mut next_untouched = || FrameId(std::mem::replace(untouched, *untouched + 1));
            run.extend((0..count).map(|_| free.pop_first().unwrap_or_else(&mut next_untouched)));
            self.count_free_frames();
            let given = &mut self.guarded.stock.free_given_since_ageing;
            *given = (*given + 1) % FREE_FRAMES_PER_AGEING;
            if *given == 0 && self.directory.heat.has_hot_pages() {
                self.errands().needs_ageing = true;
            }
        }
    }

    fn take_kept_candidate(&mut self, run: &mut Run) {
        while run.is_empty()
            && let Some(candidate) = self.guarded.stock.candidates.pop_front()
        {
            self.take(candidate, run);
        }
    }

    fn take_candidates(&mut self, search: &mut Search, run: &mut Run, pages: usize) {
        let is_thorough = search.is_thorough();
        for mut candidate in search.candidates.drain(..) {
            if run.len() == pages {
                let kept = &mut self.guarded.stock.candidates;
                if !is_thorough
                    && matches!(candidate.way, Way::Evict(_))
                    && kept.len() < MOST_KEPT_CANDIDATES
                {
                    kept.push_back(candidate);
                }
                continue;
            }
            let header = self.directory.frames.header(candidate.frame);
            if is_thorough {
                // The frame may have had a new page since, and lost its mark with the old one.
                header.mark_wanted();
                candidate.key = header.key();
            }
            if !self.take(candidate, run) && is_thorough {
                let state = header.state();
                search.shortage = search.shortage.max(Shortage::of(state));
                search.has_seen_hot |= state.is_hot();
            }
        }
    }

    /// Empties the candidate's frame and adds it to `run`, if it can still be had. No frame is free.
    fn take(&mut self, Candidate { frame, key, way }: Candidate, run: &mut Run) -> bool {
        let is_taken = self.directory.frames.header(frame).key() == key
            && self.may_give(frame, run)
            && match way {
                Way::Evict(spare) => self.evict(frame, spare),
                Way::MoveTo(target) => self.may_give(target, run) && self.begin_move(frame, target),
            };
        run.extend(is_taken.then_some(frame));
        is_taken
    }

    /// Whether the pool still has `frame`, and `run` does not. Those in `run` have no page.
    fn may_give(&self, frame: FrameId, run: &Run) -> bool {
        let frames = &self.directory.frames;
        frame.index() < frames.len()
            && (run.is_empty() || frames.header(frame).state().is_mapped() || !run.contains(&frame))
    }

    /// Empties `frame` unless it is held or to be spared, and gives the state that it had.
    pub(super) fn vacate(&self, frame: FrameId, spare: Spare) -> Option<State> {
        let Directory { frames, translation, heat, .. } = self.directory;
        let state = frames.vacate(frame, spare)?;
        if state.is_mapped() {
            translation.remove(frames, frame);
            heat.note_unmapped(state);
        }
        Some(state)
    }

    pub(super) fn evict(&mut self, frame: FrameId, spare: Spare) -> bool {
        let Some(state) = self.vacate(frame, spare) else { return false };
        let (stock, header) = (&mut self.guarded.stock, self.directory.frames.header(frame));
        stock.evictions += u64::from(state.is_mapped());
        if state.was_used() {
            let (stamp, now) = (header.first_use.load(Relaxed), self.directory.heat.now());
            stock.history.record(header.key(), stamp, now);
        }
        true
    }

    /// Puts the page of `from`, which was vacated in `state`, in the vacant frame `to`.
    pub(super) fn remap(
        &self,
        from: FrameId,
        to: FrameId,
        state: State,
        assign: impl FnOnce(PageKey),
    ) {
        let Directory { frames, translation, heat, .. } = self.directory;
        let (from, key) = (frames.header(from), frames.header(from).key());
        frames.header(to).first_use.store(from.first_use.load(Relaxed), Relaxed);
        assign(key);
        translation.insert(frames, key, to);
        heat.note_moved(state);
    }

    /// Rule 3.
    fn begin_move(&mut self, frame: FrameId, target: FrameId) -> bool {
        let header = self.directory.frames.header(target);
        // Should the page be pinned by now, the emptied target waits for the next sweep.
        if !self.evict(target, Spare::HotAndExpected) {
            return false;
        }
        let Some(state) = self.vacate(frame, Spare::Nothing) else { return false };
        if state.is_valid() {
            self.remap(frame, target, state, |key| {
                header.assign(key, Arrival::Moving(state), false, false)
            });
            self.errands().copies.push((frame, target));
        }
        true
    }

    /// Whether `key`, which is about to get a frame, was evicted lately and should start hot. The
    /// first page of a read decides for all: a few hot ones would cut up the next scan's reads.
    pub(super) fn is_returning(&mut self, key: PageKey) -> bool {
        let (heat, history) = (&self.directory.heat, &mut self.guarded.stock.history);
        let decide =
            || history.recall(key, heat.now()).is_some_and(|age| heat.admits_returning(age));
        *self.is_read_returning.get_or_insert_with(decide)
    }
}
