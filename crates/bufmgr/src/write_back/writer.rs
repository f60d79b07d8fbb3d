//! What all writes of a pool share: room for their images, and the account of dirty pages.

use std::collections::BTreeSet;

use super::staging::Staging;
use crate::{
    cache::Cache,
    error::{Error, Result},
    files::{StoredFile, WritePolicy},
    frame::Header,
    sync::{Acquire, Arc, AtomicU64, Mutex, Relaxed, Release, advice::AtomicUsize, lock},
};

/// A write in flight holds this, so it has no file or hook in it.
pub(crate) struct Writer {
    pub(super) cache: Arc<Cache>,
    pub(super) staging: Staging,
    /// Writes that a store has. Each is taken off before its end is announced, so whoever sees one
    /// here can wait for that.
    in_flight: AtomicU64,
    /// Dirty pages that eviction may write. It only paces cleaning, so Relaxed.
    stealable: AtomicUsize,
    failures: Mutex<Failures>,
}

/// The writes for eviction that have failed. Nobody asked for them, so the error is kept for
/// whoever then finds no frame.
#[derive(Clone, Default)]
pub(crate) struct Failures {
    pub(crate) count: u64,
    pub(crate) last: Option<Error>,
}

impl Writer {
    /// How many pages' worth of memory it adds to a pool of `frames`.
    pub(crate) fn staging_pages(frames: usize, page_size: usize) -> usize {
        Staging::len_for(frames, page_size)
    }

    /// How many of the next victims it keeps clean: twice what is usually in flight, so that some
    /// are ready while the others are written.
    pub(crate) fn pages_kept_clean(frames: usize, page_size: usize) -> usize {
        2 * Staging::usual_for(frames, page_size)
    }

    pub(crate) fn new(cache: Arc<Cache>) -> Result<Self> {
        Ok(Self {
            staging: Staging::new(cache.frames().len(), cache.frames().page_size())?,
            cache,
            in_flight: AtomicU64::new(0),
            stealable: AtomicUsize::new(0),
            failures: Mutex::default(),
        })
    }

    /// Makes a page of `file` dirty. The caller has it pinned, and has its bytes to itself.
    pub(crate) fn mark_dirty(&self, file: &StoredFile, header: &Header) -> Result<()> {
        let block = header.key().block;
        let mut dirty = lock(&file.dirty);
        // Under the lock, so that a close sees either this page dirty or it sees the close.
        file.check_usable()?;
        if file.is_partial(block) {
            // A store whose length is fixed could never take the page.
            file.max_length()?;
        }
        if let Some(WritePolicy::NoSteal { dirty_limit: limit }) = file.policy
            && dirty.len() >= limit
            && !dirty.contains(&block)
        {
            return Err(Error::DirtyLimit { path: file.path(), limit });
        }
        let before = header.mark_dirty().map_err(|state| match state.is_poisoned() {
            true => Error::Poisoned { path: file.path(), block },
            false => Error::Closed,
        })?;
        if dirty.insert(block) {
            self.stealable.fetch_add(usize::from(before.is_stealable()), Relaxed);
            if dirty.len() == 1 {
                file.store.set_dirty(true);
            }
        }
        Ok(())
    }

    /// Undoes `mark_dirty`, for a caller who still has the exclusive latch and has changed nothing.
    pub(crate) fn unmark_dirty(&self, file: &StoredFile, header: &Header) {
        let mut dirty = lock(&file.dirty);
        if header.unmark_dirty().is_some_and(|before| before.is_dirty() && !before.is_writing()) {
            self.mark_clean(file, &mut dirty, header.key().block);
        }
    }

    /// Takes `block` out of `dirty`, which is the file's set, if it is there.
    pub(crate) fn mark_clean(&self, file: &StoredFile, dirty: &mut BTreeSet<u64>, block: u64) {
        if dirty.remove(&block) {
            self.stealable.fetch_sub(usize::from(file.is_stealable()), Relaxed);
            if dirty.is_empty() {
                file.store.set_dirty(false);
            }
        }
    }

    pub(super) fn has_stealable_pages(&self) -> bool {
        self.stealable.load(Relaxed) > 0
    }

    pub(super) fn note_write_began(&self) {
        self.in_flight.fetch_add(1, Release);
        self.cache.counters.note_transfer_began();
    }

    pub(super) fn note_write_ended(&self) {
        self.in_flight.fetch_sub(1, Release);
        self.cache.counters.note_transfer_ended();
    }

    pub(super) fn has_writes_in_flight(&self) -> bool {
        self.in_flight.load(Acquire) > 0
    }

    pub(crate) fn failures(&self) -> Failures {
        lock(&self.failures).clone()
    }

    pub(super) fn note_failure(&self, error: Error) {
        let mut failures = lock(&self.failures);
        *failures = Failures { count: failures.count + 1, last: Some(error) };
    }
}
