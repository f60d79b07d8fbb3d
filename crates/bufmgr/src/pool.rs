//! The pool, as its users hold it.
//!
//! A file, a client and a builder each have a pool in them. So that imports run one way, the
//! methods that make those stand beside their types.

use std::fmt;

use pageio::EngineInfo;
use pagestore::{Io, Priority};

use crate::{
    error::Result,
    id::{Access, PageId},
    layers::Layers,
    lifecycle::Unsaved,
    observe::Label,
    pins::{Anchors, OwnedPage, Preview},
    stats::{PoolStats, PoolUsage},
    sync::Arc,
};

/// A buffer pool. Clones share it, and its files, clients, streams and owned pages keep it alive.
/// When the last of them goes, it waits for its engine's I/O and frees its memory.
///
/// It belongs to the process that built it. In a forked child, dropping anything of it does
/// nothing, and pinning or writing gives [`Error::Forked`](crate::Error::Forked).
#[derive(Clone)]
pub struct Pool {
    pub(crate) layers: Arc<Layers>,
    pub(crate) anchors: Arc<Anchors>,
}

impl Pool {
    /// Pins a page without a client. A [`Client`](crate::Client) is faster.
    ///
    /// # Errors
    /// As for [`Client::pin`](crate::Client::pin).
    #[inline(always)]
    pub fn pin<A: Access>(&self, page: PageId<A>) -> Result<OwnedPage<A>> {
        OwnedPage::pin(&self.anchors, page)
    }

    /// As [`pin`](Self::pin) if the page is cached. It starts no read and waits for none.
    ///
    /// # Errors
    /// If the page fails verification, or is poisoned.
    pub fn try_pin<A: Access>(&self, page: PageId<A>) -> Result<Option<OwnedPage<A>>> {
        OwnedPage::try_pin(&self.anchors, page)
    }

    /// As [`pin`](Self::pin), without blocking the executor, whichever it is. Cancel-safe: a read
    /// that it started finishes by itself.
    ///
    /// # Errors
    /// As for [`Client::pin`](crate::Client::pin).
    pub async fn pin_async<A: Access>(&self, page: PageId<A>) -> Result<OwnedPage<A>> {
        OwnedPage::pin_async(&self.anchors, page).await
    }

    /// Flushes every steal file and syncs every writable one, all at once and beside other threads' changes.
    /// A no-steal file's dirty pages stay where they are.
    ///
    /// # Errors
    /// The first failure; the other files are still done. [`Error::Lost`](crate::Error::Lost), once
    /// for each file that has been dropped with changes that could not be saved.
    pub fn checkpoint(&self) -> Result<()> {
        self.checkpoint_with(Priority::Normal)
    }

    /// As [`checkpoint`](Self::checkpoint), with its writes ranking on their devices at `priority`.
    ///
    /// # Errors
    /// As for `checkpoint`.
    pub fn checkpoint_with(&self, priority: Priority) -> Result<()> {
        self.layers.check_process()?;
        self.layers.lifecycle.report(self.save_all(priority))
    }

    fn save_all(&self, priority: Priority) -> Option<Unsaved> {
        let _timer = self.layers.cache.observer.time_flush();
        self.layers.lifecycle.checkpoint(priority)
    }

    /// As [`checkpoint_with`](Self::checkpoint_with), on a thread of the pool's. Once it has been
    /// polled, it goes on even if the future is dropped.
    ///
    /// # Errors
    /// As for `checkpoint`.
    pub async fn checkpoint_async(&self, priority: Priority) -> Result<()> {
        self.layers.check_process()?;
        let (pool, label) = (self.clone(), Label::current());
        let unsaved = self.io().unblock(move || label.scope(|| pool.save_all(priority))).await;
        self.layers.lifecycle.report(unsaved)
    }

    /// Which engine runs the I/O of local files, and why if it has fallen back, at the start or since.
    pub fn engine(&self) -> EngineInfo {
        self.io().engine()
    }

    /// That engine at work, to open a [`LocalFile`](pagestore::LocalFile) on for a store of your own.
    #[inline]
    pub fn io(&self) -> &Io {
        self.layers.io()
    }

    /// The engine's clock: monotonic, and virtual on a simulated device.
    pub fn now_ns(&self) -> u64 {
        self.io().now_ns()
    }

    /// The size of every page, in bytes.
    #[inline]
    pub fn page_size(&self) -> usize {
        self.layers.page_size
    }

    /// How many pages it can hold now.
    #[inline]
    pub fn frames(&self) -> usize {
        self.layers.cache.frames().len()
    }

    /// Changes its memory for pages to `bytes`, beside whatever else is going on. It blocks; a task
    /// calls [`resize_async`](Self::resize_async).
    ///
    /// Shrinking keeps as many hot pages as fit in place of cold ones, writes the steal pages that
    /// must go, and on Linux gives the memory back to the system. It waits for no pin: a pinned page
    /// stays where it is, and later misses give its frame back once it has been released.
    ///
    /// ```
    /// let pool = bufmgr::Pool::builder().memory(16 << 20).build()?;
    /// pool.resize(64 << 20)?;
    /// assert_eq!(pool.frames(), 8192);
    /// # Ok::<(), bufmgr::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `bytes` is past [`max_memory`](crate::PoolBuilder::max_memory) or what the system allows,
    /// if pinned and no-steal pages would fill the pool, or if a write fails. The pool then keeps its
    /// size, and no change is lost.
    pub fn resize(&self, bytes: usize) -> Result<()> {
        self.layers.check_process()?;
        self.layers.resizer.resize(bytes)?;
        self.layers.loader.bounce.note_resized(self.frames() * self.page_size());
        Ok(())
    }

    /// As [`resize`](Self::resize), on a thread of the pool's. Once it has been polled, it goes on
    /// even if the future is dropped.
    ///
    /// # Errors
    /// As for `resize`.
    pub async fn resize_async(&self, bytes: usize) -> Result<()> {
        self.layers.check_process()?;
        let pool = self.clone();
        self.io().unblock(move || pool.resize(bytes)).await
    }

    /// Whether it has a page. This takes no lock, and does not count as a use.
    #[inline]
    pub fn residency<A: Access>(&self, page: PageId<A>) -> Residency {
        match self.layers.cache.directory.hint(page.key).map(|frame| frame.header.state()) {
            None => Residency::Missing,
            Some(state) if state.is_reading() => Residency::Reading,
            Some(_) => Residency::Cached,
        }
    }

    /// The first stage of CPU prefetch, for a page that will be pinned shortly: prefetches its
    /// entry in the translation array. A read stream does both stages by itself.
    #[inline(always)]
    pub fn prefetch_slot<A: Access>(&self, page: PageId<A>) {
        self.layers.cache.directory.prefetch_slot(page.key);
    }

    /// The second stage, some pages later: reads that entry, and prefetches what pinning will
    /// touch. `None` means that the page is not cached.
    #[inline(always)]
    pub fn preview<A: Access>(&self, page: PageId<A>) -> Option<Preview<'_>> {
        Preview::of(&self.layers.cache.directory, page.key)
    }

    /// Its counters.
    pub fn stats(&self) -> PoolStats {
        let cache = &self.layers.cache;
        let evictions = if self.io().is_forked() { 0 } else { cache.directory.lock().evictions() };
        cache.counters.snapshot(evictions)
    }

    /// What its frames are doing. It looks at every one, each at its own moment.
    pub fn usage(&self) -> PoolUsage {
        let mut usage = PoolUsage::default();
        if self.io().is_forked() {
            return usage;
        }
        self.io().poll();
        usage.pinned = self.layers.cache.frames().pinned_unseen().len();
        for state in self.layers.cache.directory.states() {
            usage.cached += usize::from(state.is_mapped());
            usage.hot += usize::from(state.is_hot());
            usage.pinned += usize::from(state.is_pinned());
            usage.dirty += usize::from(state.is_dirty());
            usage.under_io += usize::from(state.is_under_io());
        }
        usage
    }
}

/// What [`Pool::residency`] found, at a moment that is already past.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Residency {
    /// Pinning it would start a read.
    Missing,
    /// Pinning it would wait for a read.
    Reading,
    /// Pinning it would not wait.
    Cached,
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool")
            .field("frames", &self.frames())
            .field("page_size", &self.page_size())
            .field("engine", &self.engine().name)
            .finish()
    }
}
