//! Which page is in which frame.
//!
//! A look-up takes no lock, and is a hint until a pin confirms it. Every change is made under one
//! lock, which a hit never takes. A miss holds it only to empty and map its own frames.

mod eviction;
mod heat;
mod history;
mod size;
mod sweep;
mod translation;

use std::ops::Range;

use crossbeam_utils::CachePadded;
use rustc_hash::FxHashMap;

use self::{
    eviction::{Errands, Stock},
    heat::Heat,
    history::History,
    sweep::Hands,
    translation::Translation,
};
pub(crate) use self::{
    sweep::{Need, Shortage},
    translation::next_base,
};
use crate::{
    cpu,
    error::{Error, Result},
    frame::{Arrival, Finished, Frame, FrameId, Frames, Header, State, Veto},
    id::PageKey,
    sync::{
        Mutex, MutexGuard, Relaxed,
        advice::{AtomicBool, AtomicUsize},
        lock,
    },
};

pub(crate) struct Directory {
    pub(crate) frames: Frames,
    translation: Translation,
    pub(crate) heat: Heat,
    hands: CachePadded<Hands>,
    /// These three only steer sweeps and cleaning, so they are Relaxed.
    kept_clean: AtomicUsize,
    free_frames: CachePadded<AtomicUsize>,
    has_stragglers: AtomicBool,
    /// Frames that still have pages, though the pool has shrunk past them.
    stragglers: Mutex<Vec<FrameId>>,
    guarded: CachePadded<Mutex<Guarded>>,
}

#[derive(Default)]
struct Guarded {
    stock: Stock,
    /// Why these frames lost their pages, for those who were waiting on them.
    failures: FxHashMap<FrameId, Error>,
}

impl Directory {
    /// The most that the translation array takes for each frame that the pool has ever had.
    pub(crate) const SLOT_BYTES_PER_FRAME: usize = 4 * size_of::<u32>();
    /// The most that it takes in all for each frame.
    pub(crate) const BYTES_PER_FRAME: usize =
        size_of::<Header>() + Self::SLOT_BYTES_PER_FRAME + History::BYTES_PER_FRAME;

    /// Eviction stops for write-back once it has passed `kept_clean` dirty pages.
    pub(crate) fn new(frames: Frames, kept_clean: usize) -> Result<Self> {
        let heat = Heat::default();
        heat.set_frames(frames.len());
        Ok(Self {
            translation: Translation::new(frames.len(), frames.capacity())?,
            heat,
            hands: CachePadded::default(),
            kept_clean: kept_clean.into(),
            free_frames: CachePadded::new(frames.len().into()),
            has_stragglers: AtomicBool::new(false),
            stragglers: Mutex::default(),
            frames,
            guarded: CachePadded::default(),
        })
    }

    #[inline]
    pub(crate) fn lock(&self) -> LockedDirectory<'_> {
        #[cfg(test)]
        crate::sync::counted::note_pool_wide_lock();
        LockedDirectory {
            directory: self,
            guarded: lock(&self.guarded),
            errands: None,
            is_read_returning: None,
        }
    }

    /// How many of the next victims write-back keeps clean at most.
    pub(crate) fn kept_clean(&self) -> usize {
        self.kept_clean.load(Relaxed)
    }

    /// The states of all frames that are in use, each at its own moment.
    pub(crate) fn states(&self) -> impl Iterator<Item = State> {
        let used = self.lock().guarded.stock.untouched;
        (0..used).map(|frame| self.frames.header(FrameId(frame)).state())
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
        self.heat.within_reach() / 2
    }
}

/// The directory under its lock, where look-ups are exact.
pub(crate) struct LockedDirectory<'a> {
    directory: &'a Directory,
    guarded: MutexGuard<'a, Guarded>,
    errands: Option<Box<Errands>>,
    /// Whether the pages of the last allocation start hot, once the first has been mapped.
    is_read_returning: Option<bool>,
}

impl LockedDirectory<'_> {
    pub(crate) fn find(&self, key: PageKey) -> Option<FrameId> {
        self.directory.translation.find(&self.directory.frames, key)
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
        frames.header(frame).assign(key, arrival, is_stealable, self.is_returning(key));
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
        if is_vacant && frame.index() < frames.len() {
            self.guarded.stock.free.insert(frame);
            self.count_free_frames();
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
        let used = self.guarded.stock.untouched;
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

    pub(crate) fn evictions(&self) -> u64 {
        self.guarded.stock.evictions
    }
}
