//! Which page is in which frame.
//!
//! A look-up takes no lock, and is a hint until a pin confirms it. Every change is made under one
//! lock, which a hit never takes and a miss takes once for each read, however many pages that has.

mod eviction;
mod heat;
mod translation;

use std::ops::Range;

use crossbeam_utils::CachePadded;
use rustc_hash::FxHashMap;

use self::{
    eviction::{Clock, Eviction},
    heat::Heat,
    translation::Translation,
};
pub(crate) use self::{
    eviction::{Need, Shortage},
    translation::next_base,
};
use crate::{
    cpu,
    error::{Error, Result},
    frame::{Arrival, Finished, Frame, FrameId, Frames, Run, State, Veto},
    id::PageKey,
    sync::{Mutex, MutexGuard, lock},
};

pub(crate) struct Directory {
    pub(crate) frames: Frames,
    translation: Translation,
    pub(crate) heat: Heat,
    kept_clean: usize,
    guarded: CachePadded<Mutex<Guarded>>,
}

#[derive(Default)]
struct Guarded {
    clock: Clock,
    /// Why these frames lost their pages, for those who were waiting on them.
    failures: FxHashMap<FrameId, Error>,
}

impl Directory {
    /// Eviction stops for write-back once it has passed `kept_clean` dirty pages.
    pub(crate) fn new(frames: Frames, kept_clean: usize) -> Result<Self> {
        Ok(Self {
            translation: Translation::new(frames.len())?,
            heat: Heat::new(frames.len()),
            frames,
            kept_clean,
            guarded: CachePadded::default(),
        })
    }

    pub(crate) fn lock(&self) -> LockedDirectory<'_> {
        LockedDirectory { directory: self, guarded: lock(&self.guarded) }
    }

    /// The frame that probably holds `key`.
    #[inline(always)]
    pub(crate) fn hint(&self, key: PageKey) -> Option<Frame<'_>> {
        let first = self.first_in_chain(key)?;
        if first.header.key() == key {
            return Some(first);
        }
        self.frames.try_get(self.translation.hint(&self.frames, key)?)
    }

    /// As `hint`, trying `guess` first.
    #[inline(always)]
    pub(crate) fn confirm(&self, key: PageKey, guess: FrameId) -> Option<Frame<'_>> {
        self.frames.try_get(guess).filter(|it| it.header.key() == key).or_else(|| self.hint(key))
    }

    /// The frame that `key`'s entry in the translation array leads to, whatever page it holds.
    #[inline(always)]
    pub(crate) fn first_in_chain(&self, key: PageKey) -> Option<Frame<'_>> {
        self.frames.try_get(self.translation.first_in_chain(key))
    }

    #[inline(always)]
    pub(crate) fn prefetch_slot(&self, key: PageKey) {
        cpu::prefetch(self.translation.slot(key));
    }

    /// Half of the frames that hot pages leave, for look-ahead. The rest are the next victims.
    pub(crate) fn spare_frames(&self) -> usize {
        (self.frames.len() - self.heat.protected()) / 2
    }
}

/// The directory under its lock, where look-ups are exact.
pub(crate) struct LockedDirectory<'a> {
    directory: &'a Directory,
    guarded: MutexGuard<'a, Guarded>,
}

impl LockedDirectory<'_> {
    pub(crate) fn find(&self, key: PageKey) -> Option<FrameId> {
        self.directory.translation.find(&self.directory.frames, key)
    }

    fn eviction(&mut self) -> Eviction<'_> {
        let Directory { frames, translation, heat, kept_clean, .. } = self.directory;
        Eviction {
            frames,
            translation,
            heat,
            clock: &mut self.guarded.clock,
            kept_clean: *kept_clean,
        }
    }

    /// From one to `pages` vacant frames, all of which the caller must map. `releases` is the
    /// count of times that a frame may have come free, read under this lock.
    pub(crate) fn allocate(
        &mut self,
        pages: usize,
        need: Need,
        releases: u64,
    ) -> Result<Run, Shortage> {
        self.eviction().allocate(pages, need, releases)
    }

    /// The dirty pages that eviction will come to next.
    pub(crate) fn next_to_clean(&mut self) -> Vec<PageKey> {
        self.eviction().next_to_clean()
    }

    /// Puts `key`, which has no frame, in a frame that `allocate` gave.
    pub(crate) fn map(
        &mut self,
        frame: FrameId,
        key: PageKey,
        arrival: Arrival,
        is_stealable: bool,
    ) {
        let Directory { frames, translation, .. } = self.directory;
        self.forget_failure(frame);
        frames.header(frame).assign(key, arrival, is_stealable, self.guarded.clock.recalls(key));
        translation.insert(frames, key, frame);
    }

    fn forget_failure(&mut self, frame: FrameId) {
        if !self.guarded.failures.is_empty() {
            self.guarded.failures.remove(&frame);
        }
    }

    /// Takes its page from `frame`, and gives the state before. The caller notifies.
    ///
    /// Pins and I/O stay; eviction finds a frame that has any once they have gone.
    pub(crate) fn unmap(
        &mut self,
        frame: FrameId,
        finished: Finished,
        failure: Option<Error>,
    ) -> State {
        let Directory { frames, translation, heat, .. } = self.directory;
        let (before, is_vacant) = frames.unmap(frame, finished);
        if before.is_mapped() {
            translation.remove(frames, frame);
            heat.note_unmapped(before);
            self.forget_failure(frame);
            self.guarded.failures.extend(failure.filter(|_| !is_vacant).map(|it| (frame, it)));
        }
        if is_vacant {
            self.guarded.clock.free.insert(frame);
        }
        before
    }

    /// Why a pinned frame lost its page, unless it was for a reason that calls for another try.
    pub(crate) fn failure(&self, frame: FrameId) -> Option<Error> {
        self.guarded.failures.get(&frame).cloned()
    }

    /// The frames that hold `blocks` of `file`, at the cost of the range or the pool, whichever
    /// is smaller.
    pub(crate) fn frames_of(&self, file: u64, blocks: Range<u64>) -> Vec<FrameId> {
        let used = self.guarded.clock.untouched;
        if blocks.end.saturating_sub(blocks.start) < u64::from(used) {
            return blocks.filter_map(|block| self.find(PageKey { file, block })).collect();
        }
        let holds = |&frame: &FrameId| {
            let header = self.directory.frames.header(frame);
            let key = header.key();
            header.state().is_mapped() && key.file == file && blocks.contains(&key.block)
        };
        (0..used).map(FrameId).filter(holds).collect()
    }

    /// Stops all of `frames` from being pinned, until they are unmapped; or none of them, giving
    /// the first that may not be dropped and its state.
    pub(crate) fn freeze(&self, frames: &[FrameId], veto: Veto) -> Result<(), (FrameId, State)> {
        let header = |frame| self.directory.frames.header(frame);
        for (done, &frame) in frames.iter().enumerate() {
            if let Err(state) = self.directory.frames.freeze(frame, veto) {
                frames[..done].iter().for_each(|&frame| header(frame).thaw());
                return Err((frame, state));
            }
        }
        Ok(())
    }

    /// The states of all frames that were ever used.
    pub(crate) fn states(&self) -> impl Iterator<Item = State> {
        let frames = &self.directory.frames;
        (0..self.guarded.clock.untouched).map(|frame| frames.header(FrameId(frame)).state())
    }

    pub(crate) fn evictions(&self) -> u64 {
        self.guarded.clock.evictions
    }
}
