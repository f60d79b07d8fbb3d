//! A writable file's length, and making it durable.
//!
//! A crash must never leave a short segment before one that holds data. So a segment is filled and
//! synced before the next is made, and emptied and synced before the one before it shrinks.
//!
//! A file that can end inside a block is not resized under a write: see [`pageio::File::block_size`].

use std::path::Path;

use pageio::{Mode, Request};

use super::{FileState, Segment, lifecycle::DirtyPages, segment_path};
use crate::{
    Error, LayoutProblem, Result,
    pool::Core,
    sync::{AcqRel, Acquire, Arc, Release, lock},
};

impl FileState {
    pub(super) fn extend(&self, pages: u64) -> Result<u64> {
        self.check_usable()?;
        let grown =
            |count: u64| count.checked_add(pages).filter(|&it| it <= self.layout.max_pages());
        self.pages.fetch_update(AcqRel, Acquire, grown).map_err(|_| Error::Layout {
            path: self.path.clone(),
            problem: LayoutProblem::OutOfRange,
        })
    }

    /// Whether the length and all finished writes are durable. The caller holds `resizing` and
    /// `syncing`.
    pub(super) fn is_durable(&self) -> bool {
        self.failure.get().is_none()
            && self.stored_pages() == self.page_count()
            && !self.directory_unsynced.load(Acquire)
            && lock(&self.segments).iter().all(|segment| !segment.unsynced.load(Acquire))
    }
}

impl Core {
    /// Gives the disk room for `pages`, or for as many as the file has.
    pub(crate) fn grow(&self, file: &FileState, pages: u64) -> Result<()> {
        // Also waits for a truncation, whose old length must not cut off a later write.
        let _resizing = lock(&file.resizing);
        let pages = pages.min(file.page_count());
        while file.stored_pages() < pages {
            file.check_usable()?;
            let number = file.layout.segment_of(file.stored_pages());
            if number == lock(&file.segments).len() as u64 {
                self.add_segment(file, number)?;
            }
            self.set_len(file, number, pages)?;
            file.stored.store(pages.min(file.layout.blocks_of(number).end), Release);
        }
        Ok(())
    }

    fn add_segment(&self, file: &FileState, number: u64) -> Result<()> {
        // Its predecessor may end in a partial page.
        self.set_len(file, number - 1, u64::MAX)?;
        self.sync(file)?;
        let open = self
            .open_descriptor(|| file.open_segment(number, Mode::Create))
            .map_err(|cause| Error::Open { path: file.segment_name(number), cause })?;
        if open.size().is_ok_and(|bytes| bytes > 0) {
            // Someone else's file, or what is left of a damaged one: neither is ours to overwrite.
            return Err(Error::Layout {
                path: file.segment_name(number - 1),
                problem: LayoutProblem::ShortSegment,
            });
        }
        let segment = Segment::new(&open, true);
        lock(&file.segments).push(segment.clone());
        self.descriptors.keep(file, number, segment, open);
        file.directory_unsynced.store(true, Release);
        Ok(())
    }

    /// Gives a segment the length that it has in a file of `pages`.
    fn set_len(&self, file: &FileState, number: u64, pages: u64) -> Result<()> {
        if file.splits_blocks {
            self.block_until(|| (lock(&file.rounds).holding_length == 0).then_some(()));
        }
        let handle =
            self.await_descriptor(file, number)?.expect("segments go only under `resizing`");
        let bytes = file.layout.bytes_of(number, pages);
        let result = self.run(|tag| Request::set_len(handle.file.clone(), bytes, tag));
        handle.segment.unsynced.store(true, Release);
        result.map_err(|cause| Error::Resize { path: file.segment_name(number), cause })
    }

    pub(super) fn truncate(&self, file: &FileState, pages: u64) -> Result<()> {
        file.check_usable()?;
        // A write in flight may need the lock to grow the file, so it is not held while waiting.
        let (_resizing, stored) = self.block_until(|| {
            let resizing = lock(&file.resizing);
            let stored = file.stored_pages();
            let shorten = || {
                file.pages.fetch_min(pages, AcqRel);
                file.stored.fetch_min(pages, AcqRel);
            };
            let dropped =
                self.try_drop_pages(file, pages..u64::MAX, DirtyPages::Discard, shorten)?;
            Some(dropped.map(|()| (resizing, stored)))
        })?;
        if pages >= stored {
            return Ok(());
        }
        // Old pages left on the disk would come back when the file next grows.
        self.shrink(file, pages).map_err(|error| file.fail(error))
    }

    fn shrink(&self, file: &FileState, pages: u64) -> Result<()> {
        let last = file.layout.segment_of(pages.saturating_sub(1));
        let segments = lock(&file.segments).len() as u64;
        for number in (last + 1..segments).rev() {
            self.set_len(file, number, 0)?;
            self.sync(file)?;
            lock(&file.segments).pop();
            self.descriptors.close(file, number..number + 1);
            std::fs::remove_file(segment_path(&file.absolute_path, number)).map_err(|cause| {
                Error::Resize { path: file.segment_name(number), cause: cause.into() }
            })?;
        }
        self.set_len(file, last, pages)
    }

    pub(crate) fn sync(&self, file: &FileState) -> Result<()> {
        let _syncing = lock(&file.syncing);
        file.check_usable()?;
        let segments = lock(&file.segments).clone();
        for (number, segment) in (0..).zip(segments) {
            if !segment.unsynced.load(Acquire) {
                continue;
            }
            let Some(handle) = self.await_descriptor(file, number)? else { continue };
            // Cleared first, so that a write that finishes meanwhile sets it again. AcqRel: the
            // sync is issued after every write that set it.
            handle.segment.unsynced.swap(false, AcqRel);
            self.run(|tag| Request::sync(handle.file.clone(), tag)).map_err(|cause| {
                file.fail(Error::Sync { path: file.segment_name(number), cause })
            })?;
        }
        if file.directory_unsynced.swap(false, AcqRel) {
            self.sync_directory(file)
                .inspect_err(|_| file.directory_unsynced.store(true, Release))?;
        }
        // Closing a descriptor may have synced it, and failed.
        file.check_usable()
    }

    pub(super) fn sync_directory(&self, file: &FileState) -> Result<()> {
        let path: Arc<Path> = file.absolute_path.parent().unwrap_or(Path::new("/")).into();
        let directory = self
            .open_descriptor(|| pageio::File::open_directory(&path))
            .map_err(|cause| Error::Open { path: path.clone(), cause })?;
        self.run(|tag| Request::sync(Arc::new(directory), tag))
            .map_err(|cause| file.fail(Error::Sync { path, cause }))
    }
}
