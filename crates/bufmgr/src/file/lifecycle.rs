//! Taking pages and files out of the pool.

use std::ops::Range;

use super::{FileState, WritePolicy, segment_path};
use crate::{
    Error, Result,
    frames::{Directory, FrameId, state::*},
    pool::Core,
    sync::{Acquire, Arc, Release, lock},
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

    /// Forgets a file that has just been marked closed.
    fn forget(&self, file: &FileState) {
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
            // Another thread may have changed a page since, and eviction may have written it.
            let settle = || file.closed.store(file.is_synced(), Release);
            match self.drop_pages(file, EVERY_BLOCK, DirtyPages::Refuse, settle) {
                Ok(()) if file.closed.load(Acquire) => break,
                Ok(()) => {}
                Err(Error::Dirty { .. }) if steal => {}
                Err(error) => return Err(error),
            }
        }
        self.forget(file);
        Ok(())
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
        let _resizing = lock(&file.resizing);
        self.forget(file);
        // From the last, so that a crash leaves a shorter file and never one with a gap.
        let segments = lock(&file.segments).len() as u64;
        for segment in (0..segments).rev() {
            std::fs::remove_file(segment_path(&file.absolute_path, segment)).map_err(|cause| {
                Error::Resize { path: file.segment_name(segment), cause: cause.into() }
            })?;
            self.sync_directory(file)?;
        }
        Ok(())
    }

    /// Closes a file whose last handle was dropped, whatever stands in the way.
    pub(super) fn abandon(&self, file: &Arc<FileState>) {
        if file.closed.load(Acquire) {
            return;
        }
        let save = || {
            let blocks = lock(&file.dirty).iter().copied().collect();
            let flushed = self.flush(file, blocks, Latched::Skip);
            flushed.and(self.grow(file, file.page_count())).and(self.sync(file))
        };
        // A hook's panic must not leave the file open, nor abort a thread that is unwinding.
        let saved = (file.policy == Some(WritePolicy::Steal))
            .then(|| std::panic::catch_unwind(std::panic::AssertUnwindSafe(save)));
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
        self.forget(file);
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
