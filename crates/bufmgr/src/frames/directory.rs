//! Every change to which page is in which frame, under one lock.
//!
//! A hit never comes here. A miss comes once for each read, however many pages the read has.

use std::{collections::BTreeSet, ops::Range};

use rustc_hash::FxHashMap;

use super::{FrameId, Frames, eviction::Clock, state::*};
use crate::{
    Error,
    file::PageKey,
    sync::{MutexGuard, Relaxed},
};

#[derive(Default)]
pub(super) struct Books {
    /// Frames from this one on have never been used.
    pub(super) untouched: u32,
    pub(super) free: BTreeSet<FrameId>,
    pub(super) clock: Clock,
    /// Why these frames lost their pages, for those who were waiting on them.
    failures: FxHashMap<FrameId, Error>,
}

pub(crate) struct Directory<'a> {
    pub(super) frames: &'a Frames,
    pub(super) books: MutexGuard<'a, Books>,
}

impl Directory<'_> {
    pub(crate) fn find(&self, key: PageKey) -> Option<FrameId> {
        self.frames.translation.find(&self.frames.descriptors, key)
    }

    /// Puts `key`, which has no frame, in a frame that `allocate` gave.
    pub(crate) fn map(&mut self, frame: FrameId, key: PageKey, state: u64) {
        if !self.books.failures.is_empty() {
            self.books.failures.remove(&frame);
        }
        let returning = if self.books.clock.recalls(key) { RETURNING } else { 0 };
        self.frames.get(frame).assign(key, state | returning | MAPPED);
        self.frames.translation.insert(&self.frames.descriptors, key, frame);
    }

    /// Unlinks a frame that was in `state` until it just stopped being `MAPPED`.
    pub(super) fn unlink(&mut self, frame: FrameId, state: u64) {
        self.frames.translation.remove(&self.frames.descriptors, frame);
        if state & HOT != 0 {
            self.frames.hot.fetch_sub(1, Relaxed);
        }
    }

    /// Takes its page from `frame`, clears the flags in `done`, and gives the state before.
    ///
    /// Pins and I/O stay; a frame that has any is found by the clock once they have gone. The
    /// caller notifies.
    pub(crate) fn unmap(&mut self, frame: FrameId, done: u64, failure: Option<Error>) -> u64 {
        let kept = (PINS | LATCHES | UNDER_IO | BUSY | WANTED) & !done;
        let before = self.frames.get(frame).change(!kept, 0);
        if before & MAPPED != 0 {
            self.unlink(frame, before);
        }
        if before & kept & (PINS | UNDER_IO | BUSY) == 0 {
            self.books.free.insert(frame);
        } else if let Some(failure) = failure.filter(|_| before & MAPPED != 0) {
            self.books.failures.insert(frame, failure);
        }
        before
    }

    /// Why a pinned frame lost its page, unless it was for a reason that calls for another try.
    pub(crate) fn failure(&self, frame: FrameId) -> Option<Error> {
        self.books.failures.get(&frame).cloned()
    }

    /// The frames that hold `blocks` of `file`, at the cost of the range or the pool, whichever
    /// is smaller.
    pub(crate) fn frames_of(&self, file: u64, blocks: Range<u64>) -> Vec<FrameId> {
        if blocks.end.saturating_sub(blocks.start) < u64::from(self.books.untouched) {
            return blocks.filter_map(|block| self.find(PageKey { file, block })).collect();
        }
        let holds = |&frame: &FrameId| {
            let descriptor = self.frames.get(frame);
            let key = descriptor.key();
            descriptor.state() & MAPPED != 0 && key.file == file && blocks.contains(&key.block)
        };
        (0..self.books.untouched).map(FrameId).filter(holds).collect()
    }

    /// Stops all of `frames` from being pinned, until they are unmapped; or none of them, giving
    /// the first that has any of the `obstacles` and its state.
    pub(crate) fn freeze(&self, frames: &[FrameId], obstacles: u64) -> Result<(), (FrameId, u64)> {
        for (done, &frame) in frames.iter().enumerate() {
            let freeze = |state| (state & obstacles == 0).then_some(state | FROZEN);
            if let Err(state) = self.frames.get(frame).update(freeze) {
                for &frame in &frames[..done] {
                    self.frames.get(frame).change(FROZEN, 0);
                }
                return Err((frame, state));
            }
        }
        Ok(())
    }

    /// The states of all frames that were ever used.
    pub(crate) fn states(&self) -> impl Iterator<Item = u64> {
        (0..self.books.untouched).map(|frame| self.frames.get(FrameId(frame)).state())
    }

    pub(crate) fn has_free_frames(&self) -> bool {
        (self.books.untouched as usize) < self.frames.len() || !self.books.free.is_empty()
    }
}
