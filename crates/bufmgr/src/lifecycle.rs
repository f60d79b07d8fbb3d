//! Taking pages and files out of the pool.
//!
//! A drop cannot fail and cannot wait for a latch, which may be the dropping thread's own. So:
//!
//! 1. A dropped steal file is flushed. If a page is latched, the file stays open until that latch
//!    is released, and the releasing thread finishes the job.
//! 2. Changes that cannot be saved are discarded, so that the file can be opened again. A later
//!    checkpoint then fails, unless the user has heard already that the file has failed.
//! 3. A failure counts as heard only once its caller has it. A task may be gone before its job ends.

use std::{
    collections::VecDeque,
    io::ErrorKind,
    ops::Range,
    panic::{self, AssertUnwindSafe},
    task::Waker,
};

use pagestore::Priority;

use crate::{
    cache::Cache,
    directory::LockedDirectory,
    error::{Error, Result},
    files::{Files, OpenFile, StoredFile},
    frame::{Awaited, Finished, FrameId, State, Veto},
    sync::{Arc, Mutex, MutexGuard, lock},
    waiting::{Obstacle, Place},
    write_back::{Latched, Writer, flush_file, flush_files, sync_files},
};

const EVERY_BLOCK: Range<u64> = 0..u64::MAX;

pub(crate) struct Lifecycle {
    cache: Arc<Cache>,
    files: Arc<Files>,
    writer: Arc<Writer>,
    /// The losses that no checkpoint has reported, oldest first (rule 2).
    lost: Mutex<VecDeque<Error>>,
}

/// The first file that a checkpoint could not save, and why.
pub(crate) struct Unsaved(Arc<StoredFile>, Error);

/// What came of trying to drop a range of pages.
enum Dropped<T> {
    All(T),
    /// None, since this frame is being written. No lock may be held while waiting for it.
    NotYet(FrameId),
}

/// Frames that have lost their pages, each with its earlier state. Dropping this wakes their waiters.
/// A waker may pin a page, which can take a file's locks. So declare this before those locks' guards,
/// and it is dropped after them.
struct Unmapped<'a> {
    cache: &'a Cache,
    frames: Option<Vec<(FrameId, State)>>,
}

impl<'a> Unmapped<'a> {
    fn new(cache: &'a Cache) -> Self {
        Self { cache, frames: None }
    }
}

impl Drop for Unmapped<'_> {
    fn drop(&mut self) {
        if let Some(frames) = self.frames.take() {
            frames.into_iter().for_each(|(frame, before)| self.cache.notify(frame, before));
            self.cache.waiting.note_release();
        }
    }
}

impl Lifecycle {
    pub(crate) fn new(cache: Arc<Cache>, files: Arc<Files>, writer: Arc<Writer>) -> Self {
        Self { cache, files, writer, lost: Mutex::default() }
    }

    /// Repeats `attempt` until no write stands in its way.
    fn after_writes<T>(&self, mut attempt: impl FnMut() -> Result<Dropped<T>>) -> Result<T> {
        loop {
            match attempt()? {
                Dropped::All(value) => return Ok(value),
                Dropped::NotYet(frame) => {
                    let _timer = self.cache.observer.time_flush();
                    self.cache.block(Obstacle::Frame(frame, Awaited::Write));
                }
            }
        }
    }

    /// Drops all cached pages in `blocks`, or none. `then` is told how many were dirty, and runs
    /// before any can be read again.
    fn try_drop_pages<T>(
        &self,
        file: &OpenFile,
        blocks: Range<u64>,
        veto: Veto,
        unmapped: &mut Unmapped<'_>,
        then: impl FnOnce(u64) -> T,
    ) -> Result<Dropped<T>> {
        let directory = self.cache.directory.lock();
        if file.is_closed() {
            return Err(Error::Closed);
        }
        let frames = directory.frames_of(file.id, blocks.start..blocks.end.min(file.page_count()));
        if let Err((frame, state)) = directory.freeze(&frames, veto) {
            let (path, block) = (file.path(), self.cache.frames().header(frame).key().block);
            return match state {
                _ if state.is_pinned() && veto != Veto::Nothing => {
                    Err(Error::Pinned { path, block })
                }
                _ if state.is_writing() => Ok(Dropped::NotYet(frame)),
                _ => Err(Error::Dirty { path, block }),
            };
        }
        Ok(Dropped::All(self.unmap_all(directory, file, &frames, unmapped, then)))
    }

    /// Takes their pages from `frames`, none of which is being written. Pinned ones stay readable.
    fn unmap_all<T>(
        &self,
        mut directory: LockedDirectory<'_>,
        file: &OpenFile,
        frames: &[FrameId],
        unmapped: &mut Unmapped<'_>,
        then: impl FnOnce(u64) -> T,
    ) -> T {
        let mut dirty = lock(&file.dirty);
        let unmap = |&frame: &FrameId| {
            self.writer.mark_clean(file, &mut dirty, self.cache.frames().header(frame).key().block);
            directory.unmap(frame, Finished::Nothing, None)
        };
        let states: Vec<State> = frames.iter().map(unmap).collect();
        drop(dirty);
        let value = then(states.iter().filter(|state| state.is_dirty()).count() as u64);
        drop(directory);
        unmapped.frames.get_or_insert_default().extend(frames.iter().copied().zip(states));
        value
    }

    /// Drops all cached pages in `blocks` or none, once writes of them have finished.
    pub(crate) fn drop_pages(&self, file: &OpenFile, blocks: Range<u64>, veto: Veto) -> Result<()> {
        file.check_not_in_hook()?;
        let unmapped = &mut Unmapped::new(&self.cache);
        self.after_writes(|| self.try_drop_pages(file, blocks.clone(), veto, unmapped, drop))
    }

    pub(crate) fn truncate(&self, file: &OpenFile, pages: u64) -> Result<()> {
        file.check_usable()?;
        file.check_not_in_hook()?;
        if pages >= file.page_count() {
            return Ok(());
        }
        file.max_length()?;
        let unmapped = &mut Unmapped::new(&self.cache);
        self.after_writes(|| {
            // A write on its way may need this lock to grow the file, so it is not held while waiting.
            let resizing = lock(&file.resizing);
            // Another thread may have closed the file, and its store, or cut it shorter still.
            file.check_usable()?;
            let is_longer = pages < file.page_count() && file.is_store_longer_than(pages);
            let shorten = |_| file.shorten(pages);
            let dropped =
                self.try_drop_pages(file, pages..u64::MAX, Veto::Pins, unmapped, shorten)?;
            if is_longer && matches!(dropped, Dropped::All(())) {
                file.shrink(pages, &resizing)?;
            }
            Ok(dropped)
        })
    }

    /// Flushes every steal file and syncs every writable one, all at once. It goes on past a failure.
    pub(crate) fn checkpoint(&self, priority: Priority) -> Option<Unsaved> {
        let all = self.files.all();
        let writable = all.iter().map(|file| &**file).filter(|file| file.policy.is_some());
        let (steal, mut to_sync): (Vec<_>, Vec<_>) = writable.partition(|file| file.is_stealable());
        let mut outcomes = Vec::new();
        for (&file, flushed) in steal.iter().zip(flush_files(&self.writer, &steal, priority)) {
            match flushed {
                Ok(()) => to_sync.push(file),
                failed => outcomes.push((file, failed)),
            }
        }
        let stored = to_sync.iter().map(|file| file.stored.clone()).collect();
        outcomes.extend(to_sync.into_iter().zip(sync_files(&self.cache.waiting.io, stored)));
        // Whoever closed a file meanwhile has been told of any failure.
        outcomes.into_iter().find_map(|(file, outcome)| {
            let error = outcome.err().filter(|it| !matches!(it, Error::Closed))?;
            Some(Unsaved(file.stored.clone(), error))
        })
    }

    /// What a checkpoint that has ended returns to its caller (rule 3).
    pub(crate) fn report(&self, unsaved: Option<Unsaved>) -> Result<()> {
        match unsaved {
            // Losses are then kept for the next checkpoint.
            Some(Unsaved(file, error)) => file.report(Err(error)),
            None => lock(&self.lost).pop_front().map_or(Ok(()), Err),
        }
    }

    /// Makes durable what the file's policy lets the pool write.
    fn save(&self, file: &OpenFile) -> Result<()> {
        if file.is_stealable() {
            flush_file(&self.writer, file, Latched::Await, None)?;
        }
        file.sync()
    }

    pub(crate) fn close(&self, file: &OpenFile) -> Result<()> {
        file.check_not_in_hook()?;
        loop {
            if file.policy.is_some() {
                self.check_closable(file)?;
                self.save(file)?;
            }
            match self.after_writes(|| self.try_close(file)) {
                Ok(Closed::Yes) => return Ok(()),
                Ok(Closed::NotDurable) => {}
                Err(Error::Dirty { .. }) if file.is_stealable() => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Refuses what would make a close fail in the end. Flushing first would wait for ever on a
    /// latch of the caller's own, or grow a no-steal file that is about to be rolled back.
    fn check_closable(&self, file: &OpenFile) -> Result<()> {
        file.check_usable()?;
        let directory = self.cache.directory.lock();
        let frames = directory.frames_of(file.id, 0..file.page_count());
        let headers = || frames.iter().map(|&frame| self.cache.frames().header(frame));
        let unseen = self.cache.frames().pinned_unseen();
        let is_unseen = |header| unseen.binary_search(&self.cache.frames().id_of(header)).is_ok();
        if let Some(pinned) = headers().find(|it| it.state().is_pinned() || is_unseen(it)) {
            return Err(Error::Pinned { path: file.path(), block: pinned.key().block });
        }
        match headers().find(|it| !file.is_stealable() && it.state().is_dirty()) {
            Some(dirty) => Err(Error::Dirty { path: file.path(), block: dirty.key().block }),
            None => Ok(()),
        }
    }

    /// Closes the file if its store has all of it for good. Since it was synced, other threads may
    /// have changed, written or resized it, or begun a sync that has yet to succeed.
    fn try_close(&self, file: &OpenFile) -> Result<Dropped<Closed>> {
        let unmapped = &mut Unmapped::new(&self.cache);
        let resizing = lock(&file.resizing);
        let syncing = lock(&file.syncing);
        let dropped =
            self.try_drop_pages(file, EVERY_BLOCK, Veto::PinsAndChanges, unmapped, |_| {
                if !file.is_durable() {
                    return Closed::NotDurable;
                }
                file.mark_closed();
                Closed::Yes
            })?;
        drop(syncing);
        if matches!(dropped, Dropped::All(Closed::Yes)) {
            self.forget(file, resizing);
        }
        Ok(dropped)
    }

    /// Lets go of a file that this thread has marked closed, so that it can be opened again. A
    /// change of length that began earlier must not reach the next opener, hence the lock.
    fn forget(&self, file: &OpenFile, resizing: MutexGuard<'_, ()>) {
        // Nor may a sync still be running when the store is closed.
        drop(lock(&file.syncing));
        // Reads that are still queued would hold frames and take others' turns, to no purpose.
        let unwanted = file.device.withdraw(&file.store);
        file.store.close();
        self.files.remove(file);
        drop(resizing);
        let closed =
            || pageio::Error::new(ErrorKind::NotConnected, "the file has been closed").into();
        pagestore::deferring_wakes(|| {
            unwanted.into_iter().for_each(|it| it.complete(Err(closed())))
        });
    }

    pub(crate) fn remove(&self, file: &OpenFile) -> Result<()> {
        file.check_not_in_hook()?;
        file.check_removable()?;
        let unmapped = &mut Unmapped::new(&self.cache);
        self.after_writes(|| {
            self.try_drop_pages(file, EVERY_BLOCK, Veto::Pins, unmapped, |_| file.mark_closed())
        })?;
        // A truncation or a sync that began before the file was closed may still be at work.
        let resizing = lock(&file.resizing);
        drop(lock(&file.syncing));
        let removed = file.store.remove();
        // Only now, or whoever opened it next would write to a file that is about to go.
        self.forget(file, resizing);
        removed
            .map_err(|it| Error::from_store(it, |cause| Error::Remove { path: file.path(), cause }))
    }

    /// Closes a file whose last handle was dropped. If it cannot be saved yet, `retry` is woken when
    /// it can, provided that the place which this gives is kept.
    pub(crate) fn abandon(&self, file: &OpenFile, retry: &Waker) -> Option<Place> {
        if file.is_closed() || file.put_off_until_after_hooks(retry) {
            return None;
        }
        loop {
            // A hook's panic must not leave the file open, nor abort a thread that is unwinding.
            let saved = panic::catch_unwind(AssertUnwindSafe(|| self.save_unlatched(file)))
                .unwrap_or_else(|_| Err(Error::HookPanicked { path: file.path() }));
            if saved.is_err() || !file.is_stealable() {
                self.discard_and_close(file, saved.err());
                return None;
            }
            if self.close_if_clean(file) {
                return None;
            }
            let first_dirty = lock(&file.dirty).first().copied();
            let frame = first_dirty.and_then(|it| self.cache.directory.lock().find(file.key(it)));
            if let Some(frame) = frame {
                let (obstacle, mut place) =
                    (Obstacle::Frame(frame, Awaited::Change), Place::default());
                if self.cache.waiting.join(
                    &self.cache.directory,
                    &mut place,
                    obstacle,
                    retry,
                    false,
                ) {
                    return Some(place);
                }
            }
        }
    }

    fn save_unlatched(&self, file: &OpenFile) -> Result<()> {
        match file.policy {
            None => Ok(()),
            Some(_) if !file.is_stealable() => file.sync_store(),
            Some(_) => flush_file(&self.writer, file, Latched::Skip, None).and(file.sync()),
        }
    }

    /// Closes a dropped steal file, unless pins that are still held have changed it since it was
    /// saved. Says whether it is closed.
    fn close_if_clean(&self, file: &OpenFile) -> bool {
        let unmapped = &mut Unmapped::new(&self.cache);
        let resizing = lock(&file.resizing);
        let syncing = lock(&file.syncing);
        let directory = self.cache.directory.lock();
        // While this is held no page becomes dirty, and afterwards the file is closed.
        let dirty = lock(&file.dirty);
        let was_closed = file.is_closed();
        if was_closed || !dirty.is_empty() || !file.is_durable() {
            return was_closed;
        }
        file.mark_closed();
        drop(dirty);
        let frames = directory.frames_of(file.id, 0..file.page_count());
        self.unmap_all(directory, file, &frames, unmapped, drop);
        drop(syncing);
        self.forget(file, resizing);
        true
    }

    /// Rule 2. A no-steal file's dirty pages are rolled back, which is no loss.
    fn discard_and_close(&self, file: &OpenFile, error: Option<Error>) {
        let close = |pages| {
            // Before the file is seen to be closed, so that no checkpoint can miss both.
            if let Some(cause) = error.clone().filter(|_| !file.is_known_to_have_failed()) {
                let cause = Arc::new(cause);
                lock(&self.lost).push_back(Error::Lost { path: file.path(), pages, cause });
            }
            file.mark_closed();
            pages
        };
        let unmapped = &mut Unmapped::new(&self.cache);
        let closing = || self.try_drop_pages(file, EVERY_BLOCK, Veto::Nothing, unmapped, close);
        let Ok(discarded) = self.after_writes(closing) else { return };
        self.forget(file, lock(&file.resizing));
        self.cache.counters.note_discarded(discarded);
        if discarded > 0 || error.is_some() {
            tracing::warn!(
                name: "discarded",
                target: "foreread",
                path = %file.info.name.display(),
                pages = discarded,
                error = error.map(tracing::field::display),
                "a file was dropped with changes that did not reach the disk"
            );
        }
    }
}

enum Closed {
    Yes,
    NotDurable,
}
