//! Changing the number of frames.
//!
//! The pool is always the first so many frames of its memory. Shrinking lowers that number at once,
//! so that no read gets a frame past it, and then empties the frames that have been left outside.
//! One that cannot be emptied yet is a *straggler*. Its page is cached like any other, and a later
//! pass tries again.
#![allow(unsafe_code)]

use std::ops::Range;

use super::{Directory, history::History};
use crate::{
    error::Result,
    frame::{FrameId, Spare, State},
    id::PageKey,
    sync::{MutexGuard, Relaxed, lock},
};

/// The sole right to change the pool's size. It is taken before the directory lock.
pub(crate) struct Sizing<'a> {
    directory: &'a Directory,
    /// Sorted.
    stragglers: MutexGuard<'a, Vec<FrameId>>,
}

/// What stood in the way of a pass over the stragglers, other than pins.
#[derive(Default)]
pub(crate) struct Leftovers {
    /// Pages whose writing would let the next pass get further.
    pub(crate) dirty: Vec<PageKey>,
    /// Frames that are being read or written.
    pub(crate) under_io: Vec<FrameId>,
}

impl Directory {
    pub(crate) fn sizing(&self) -> Sizing<'_> {
        Sizing { directory: self, stragglers: lock(&self.stragglers) }
    }

    /// `None` if somebody else has it.
    pub(crate) fn try_sizing(&self) -> Option<Sizing<'_>> {
        Some(Sizing { directory: self, stragglers: self.stragglers.try_lock().ok()? })
    }

    /// Whether frames outside the pool still have pages.
    #[inline]
    pub(crate) fn has_stragglers(&self) -> bool {
        self.has_stragglers.load(Relaxed)
    }

    /// How many frames are pinned, or have changes that eviction may not write.
    pub(crate) fn count_stuck(&self) -> usize {
        let unseen =
            self.frames.pinned_unseen().into_iter().map(|it| self.frames.header(it).state());
        self.states().filter(|state| state.is_stuck()).count()
            + unseen.filter(|it| !it.is_stuck()).count()
    }
}

impl Sizing<'_> {
    /// Gives the pool `len` frames. After shrinking it, call [`evacuate`](Self::evacuate).
    pub(crate) fn set_len(&mut self, len: usize, kept_clean: usize) -> Result<()> {
        let Directory { frames, translation, heat, .. } = self.directory;
        frames.make_room(len)?;
        translation.make_room(len)?;
        let mut directory = self.directory.lock();
        let stock = &mut directory.guarded.stock;
        let (before, used) = (frames.len(), stock.untouched as usize);
        let ids = |range: Range<usize>| range.map(|frame| FrameId(frame as u32));
        // These are freed after the lock is released.
        let _outside = stock.free.split_off(&FrameId(len as u32));
        let _history = std::mem::take::<History>(&mut stock.history);
        let is_vacant = |state: State| !(state.is_mapped() || state.is_held() || state.is_open());
        let regained = ids(before..len.min(used));
        stock.free.extend(regained.filter(|&frame| is_vacant(frames.header(frame).state())));
        stock.full_at = None;
        translation.spread(frames, len, used);
        frames.set_len(len);
        heat.set_frames(len);
        self.directory.kept_clean.store(kept_clean, Relaxed);
        directory.count_free_frames();
        drop(directory);
        self.stragglers.retain(|frame| frame.index() >= len);
        self.stragglers.splice(..0, ids(len..before.min(used)));
        self.directory.has_stragglers.store(!self.stragglers.is_empty(), Relaxed);
        heat.take_census(frames);
        Ok(())
    }

    pub(crate) fn stragglers(&self) -> usize {
        self.stragglers.len()
    }

    /// Empties the stragglers that it can without waiting, and gives their memory back. Hot pages
    /// move over cold ones while there are any. Changes that may not be written move in any case.
    pub(crate) fn evacuate(&mut self) -> Leftovers {
        let (directory, frames) = (self.directory, &self.directory.frames);
        let inside = || (0..frames.len() as u32).map(FrameId);
        let state_of = |frame| frames.header(frame).state();
        let (mut leftovers, count_before) = (Leftovers::default(), self.stragglers.len());

        let mut cold = inside().filter(|&it| !state_of(it).is_held() && !state_of(it).is_hot());
        let mut unheld = inside().filter(|&it| !state_of(it).is_held());
        let mut cleanable =
            inside().filter(|&it| state_of(it).is_dirty() && !state_of(it).is_stuck());
        self.stragglers.iter().for_each(|&frame| frames.close(frame));
        let must_move = |state: State| state.is_stuck() && state.is_movable();
        for &frame in self.stragglers.iter().filter(|&&it| must_move(state_of(it))) {
            match cold.next().or_else(|| unheld.next()) {
                Some(target) => directory.move_inside(frame, target),
                None => leftovers.dirty.extend(cleanable.next().map(|it| frames.header(it).key())),
            }
        }
        self.stragglers.retain(|&frame| {
            let state = state_of(frame);
            if let Some(target) =
                (state.is_hot() && state.is_movable()).then(|| cold.next()).flatten()
            {
                directory.move_inside(frame, target);
            }
            if directory.lock().evict(frame, Spare::Nothing) {
                return false;
            }
            let state = state_of(frame);
            leftovers.under_io.extend(state.is_under_io().then_some(frame));
            let is_writable = state.is_dirty() && !state.is_stuck();
            leftovers.dirty.extend(is_writable.then(|| frames.header(frame).key()));
            true
        });
        directory.has_stragglers.store(!self.stragglers.is_empty(), Relaxed);
        if self.stragglers.len() < count_before {
            self.give_back();
        }
        leftovers
    }

    /// Returns to the system the memory of all vacant frames outside the pool.
    pub(crate) fn give_back(&self) {
        let frames = &self.directory.frames;
        let used = self.stragglers.last().map_or(frames.len(), |last| last.index() + 1);
        let mut directory = self.directory.lock();
        directory.guarded.stock.untouched = directory.guarded.stock.untouched.min(used as u32);
        drop(directory);
        let mut start = frames.len();
        for end in self.stragglers.iter().map(|frame| frame.index()).chain([frames.reach()]) {
            // SAFETY: these frames are vacant, and no read gets one until the pool grows again,
            // which takes the lock that `self` holds.
            unsafe { frames.discard(start..end) };
            start = end + 1;
        }
    }
}

impl Directory {
    /// Moves a straggler's page, even a dirty one, over that of `target`, if neither is in use.
    fn move_inside(&self, frame: FrameId, target: FrameId) {
        self.frames.close(target);
        let mut directory = self.lock();
        if !directory.evict(target, Spare::Nothing) {
            return;
        }
        let moved = directory.vacate(frame, Spare::NotEvenDirty).filter(|state| state.is_mapped());
        if let Some(state) = moved {
            directory.guarded.stock.free.remove(&target);
            // The copy is made under the lock, or a flush could miss the page on its way.
            // SAFETY: both frames are vacant, and only the holder of the lock can change that.
            unsafe { self.copy_frame(frame, target) };
            directory.remap(frame, target, state, |key| {
                self.frames.header(target).assign_moved(key, state)
            });
        } else {
            directory.guarded.stock.free.insert(target);
        }
        directory.count_free_frames();
    }
}
