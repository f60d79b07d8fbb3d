//! What all writes of a pool share: memory for the pages' copies, and the counts of dirty pages.

use std::collections::BTreeSet;

use super::{setbacks::Setbacks, staging::Staging};
use crate::{
    cache::Cache,
    error::{Error, Result},
    files::{StoredFile, WritePolicy},
    frame::Header,
    sync::{
        Acquire, Arc, AtomicU64, Relaxed, Release,
        advice::AtomicUsize,
        lock,
        thread::{self, ThreadId},
        unmodelled,
    },
};

/// A write in flight holds this. So it must own no file or hook, whose drop could wait for I/O.
pub(crate) struct Writer {
    pub(super) cache: Arc<Cache>,
    pub(super) staging: Staging,
    /// Writes that a store has. Each is taken off before its end is announced, so whoever sees one
    /// here can wait for that.
    in_flight: AtomicU64,
    /// Those writes, and also the ones whose pages have been copied but not yet submitted.
    pub(super) unended: AtomicU64,
    /// Dirty pages that eviction may write. It only paces cleaning, so Relaxed.
    stealable: AtomicUsize,
    /// All dirty pages, for the totals.
    dirty: AtomicUsize,
    pub(crate) setbacks: Setbacks,
    /// The thread of each round that has not been submitted.
    rounds: unmodelled::Mutex<Vec<ThreadId>>,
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
            staging: Staging::new(cache.frames())?,
            cache,
            in_flight: AtomicU64::new(0),
            unended: AtomicU64::new(0),
            stealable: AtomicUsize::new(0),
            dirty: AtomicUsize::new(0),
            setbacks: Setbacks::default(),
            rounds: unmodelled::Mutex::default(),
        })
    }

    /// Gets the memory for [`set_frames`](Self::set_frames).
    pub(crate) fn make_room(&self, frames: usize) -> Result<()> {
        self.staging.make_room(frames)
    }

    /// The pool has been resized.
    pub(crate) fn set_frames(&self, frames: usize) {
        self.staging.set_frames(frames);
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
        header.mark_dirty().map_err(|state| match state.is_poisoned() {
            true => Error::Poisoned { path: file.path(), block },
            false => Error::Closed,
        })?;
        if dirty.insert(block) {
            self.dirty.fetch_add(1, Relaxed);
            self.stealable.fetch_add(usize::from(file.is_stealable()), Relaxed);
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
            self.dirty.fetch_sub(1, Relaxed);
            self.stealable.fetch_sub(usize::from(file.is_stealable()), Relaxed);
            self.setbacks.forget(file.key(block));
            if dirty.is_empty() {
                file.store.set_dirty(false);
            }
        }
    }

    pub(crate) fn dirty_pages(&self) -> usize {
        self.dirty.load(Relaxed)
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

    pub(super) fn writes_in_flight(&self) -> usize {
        self.in_flight.load(Acquire) as usize
    }

    fn rounds(&self) -> unmodelled::MutexGuard<'_, Vec<ThreadId>> {
        unmodelled::lock(&self.rounds)
    }

    pub(super) fn note_round_began(&self) {
        let own = thread::current().id();
        self.rounds().push(own);
    }

    pub(super) fn note_round_ended(&self) {
        let (own, mut rounds) = (thread::current().id(), self.rounds());
        let place = rounds.iter().position(|&it| it == own).expect("listed when it began");
        rounds.swap_remove(place);
    }

    /// Whether the calling thread may be in a write hook, of any file.
    pub(crate) fn is_in_hook(&self) -> bool {
        let own = thread::current().id();
        self.rounds().contains(&own)
    }

    /// Whether no page is on its way to a store. If one is, its end will be announced.
    pub(crate) fn is_idle(&self) -> bool {
        self.unended.load(Acquire) == 0
    }
}
