//! Taking pages and files out of the pool.

use std::{cell::Cell, ops::Range, thread};

use super::{FileState, WritePolicy, segment_path};
use crate::{
    Error, Result,
    frames::{Directory, FrameId, state::*},
    pool::Core,
    sync::{Acquire, Arc, MutexGuard, Release, lock},
    write::Latched,
};

/// What dropping a range does about its dirty pages.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum DirtyPages {
    Refuse,
    Discard,
}

const EVERY_BLOCK: Range<u64> = 0..u64::MAX;

impl Core {
    /// Drops all cached pages in `blocks` or none, once writes of them have finished. `then` runs
    /// before any can be read again.
    pub(super) fn drop_pages(
        &self,
        file: &FileState,
        blocks: Range<u64>,
        dirty: DirtyPages,
        then: impl Fn(),
    ) -> Result<()> {
        self.block_until(|| self.try_drop_pages(file, blocks.clone(), dirty, &then))
    }

    /// As `drop_pages`, but `None` if a write is in flight.
    pub(super) fn try_drop_pages(
        &self,
        file: &FileState,
        blocks: Range<u64>,
        dirty: DirtyPages,
        then: impl Fn(),
    ) -> Option<Result<()>> {
        let mut directory = self.frames.directory();
        if file.closed.load(Acquire) {
            return Some(Err(Error::Closed));
        }
        let frames = directory.frames_of(file.id, blocks.start..blocks.end.min(file.page_count()));
        let refused = if dirty == DirtyPages::Refuse { DIRTY } else { 0 };
        if let Err((frame, state)) = directory.freeze(&frames, PINS | WRITING | refused) {
            let (path, block) = (file.path.clone(), self.frames.get(frame).key().block);
            return match state {
                _ if state & PINS != 0 => Some(Err(Error::Pinned { path, block })),
                _ if state & WRITING != 0 => None,
                _ => Some(Err(Error::Dirty { path, block })),
            };
        }
        self.unmap_all(&mut directory, file, &frames);
        then();
        drop(directory);
        self.notify_progress();
        Some(Ok(()))
    }

    /// Says how many of the pages were dirty.
    fn unmap_all(
        &self,
        directory: &mut Directory<'_>,
        file: &FileState,
        frames: &[FrameId],
    ) -> u64 {
        let mut dirty = lock(&file.dirty);
        let mut lost = 0;
        for &frame in frames {
            lost += u64::from(directory.unmap(frame, 0, None) & DIRTY != 0);
            if dirty.remove(&self.frames.get(frame).key().block) {
                self.writer.note_clean(file);
            }
        }
        lost
    }

    /// Forgets a file that this thread has marked closed, so that it can be opened again. A change
    /// of length that began earlier must not reach the next opener, hence the lock.
    fn forget(&self, file: &FileState, _resizing: MutexGuard<'_, ()>) {
        self.files.remove(file);
        let segments = lock(&file.segments).len() as u64;
        self.descriptors.close(file, 0..segments);
    }

    pub(super) fn close(&self, file: &Arc<FileState>) -> Result<()> {
        let steal = file.policy == Some(WritePolicy::Steal);
        loop {
            if file.policy.is_some() {
                // Flushing would wait for ever on a latch of the caller's own.
                self.refuse_pins(file)?;
                if steal {
                    self.flush_file(file)?;
                } else if lock(&file.dirty).is_empty() {
                    self.grow(file, file.page_count())?;
                }
                self.sync(file)?;
            }
            match self.block_until(|| self.try_close(file)) {
                Ok(true) => return Ok(()),
                Ok(false) => {}
                Err(Error::Dirty { .. }) if steal => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Closes the file if the disk has all of it for good, and says whether it did; `None` if a
    /// write is in flight. Since it was synced, other threads may have changed, written or resized
    /// it, or begun a sync that has yet to succeed.
    fn try_close(&self, file: &FileState) -> Option<Result<bool>> {
        let resizing = lock(&file.resizing);
        let syncing = lock(&file.syncing);
        let closed = Cell::new(false);
        let settle = || {
            closed.set(file.is_durable());
            file.closed.store(closed.get(), Release);
        };
        let dropped = self.try_drop_pages(file, EVERY_BLOCK, DirtyPages::Refuse, settle)?;
        drop(syncing);
        if closed.get() {
            self.forget(file, resizing);
        }
        Some(dropped.map(|()| closed.get()))
    }

    fn refuse_pins(&self, file: &FileState) -> Result<()> {
        let directory = self.frames.directory();
        let frames = directory.frames_of(file.id, 0..file.page_count());
        match frames.iter().map(|&frame| self.frames.get(frame)).find(|it| it.state() & PINS != 0) {
            Some(pinned) => {
                Err(Error::Pinned { path: file.path.clone(), block: pinned.key().block })
            }
            None => Ok(()),
        }
    }

    pub(super) fn remove(&self, file: &FileState) -> Result<()> {
        let close = || file.closed.store(true, Release);
        self.drop_pages(file, EVERY_BLOCK, DirtyPages::Discard, close)?;
        // A truncation that began before the file was closed may still be at work.
        let resizing = lock(&file.resizing);
        // From the last, so that a crash leaves a shorter file and never one with a gap.
        let segments = lock(&file.segments).len() as u64;
        let removed = (0..segments).rev().try_for_each(|segment| {
            std::fs::remove_file(segment_path(&file.absolute_path, segment)).map_err(|cause| {
                Error::Resize { path: file.segment_name(segment), cause: cause.into() }
            })?;
            self.sync_directory(file)
        });
        // Only now, or whoever opened it next would write to a file that is about to go.
        self.forget(file, resizing);
        removed
    }

    /// Closes a file whose last handle was dropped, whatever stands in the way.
    pub(crate) fn abandon(&self, file: &Arc<FileState>) {
        if file.closed.load(Acquire) {
            return;
        }
        let mut rounds = lock(&file.rounds);
        if rounds.threads.contains(&thread::current().id()) {
            // This is a hook, and saving the file would wait for the write that called it.
            rounds.abandoned = true;
            return;
        }
        drop(rounds);
        let save = || {
            if file.policy != Some(WritePolicy::Steal) {
                return self.sync(file);
            }
            let blocks = lock(&file.dirty).iter().copied().collect();
            let flushed = self.flush(file, blocks, Latched::Skip);
            flushed.and(self.grow(file, file.page_count())).and(self.sync(file))
        };
        // A hook's panic must not leave the file open, nor abort a thread that is unwinding.
        let saved =
            file.policy.map(|_| std::panic::catch_unwind(std::panic::AssertUnwindSafe(save)));
        self.force_close(file, saved.and_then(|saved| saved.ok()?.err()));
    }

    fn force_close(&self, file: &FileState, error: Option<Error>) {
        let discarded = self.block_until(|| {
            let mut directory = self.frames.directory();
            let frames = directory.frames_of(file.id, 0..file.page_count());
            directory.freeze(&frames, WRITING).ok()?;
            file.closed.store(true, Release);
            Some(self.unmap_all(&mut directory, file, &frames))
        });
        self.notify_progress();
        self.forget(file, lock(&file.resizing));
        self.counters.note_discarded(discarded);
        if discarded > 0 || error.is_some() {
            tracing::warn!(
                name: "discarded",
                target: "foreread",
                path = %file.path.display(),
                pages = discarded,
                error = error.map(tracing::field::display),
                "a file was dropped with changes that did not reach the disk"
            );
        }
    }
}
