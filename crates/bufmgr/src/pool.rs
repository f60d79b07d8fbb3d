//! The pool.

use std::{fmt, path::Path, sync::Weak, time::Duration};

use crossbeam_utils::CachePadded;
use pageio::{Engine, EngineInfo};

use crate::{
    Access, Client, File, FileOptions, PageId, PoolBuilder, PoolStats, PoolUsage, Result,
    WritePolicy,
    ahead::Budget,
    file::{Descriptors, Files},
    frames::{Frames, state::*},
    io::{Parking, Requests},
    stats::Counters,
    sync::{Arc, Relaxed, advice::AtomicU64},
    write::Writer,
};

/// Everything that a pool's users share.
///
/// Locks are taken in this order: a file's `resizing`, its `syncing`, the descriptors or the
/// directory, the file's `segments` or `dirty`, the parking lot. No hook, waker or source runs
/// under any but the first two, which only resizing and syncing take.
pub(crate) struct Core {
    pub(crate) frames: Frames,
    pub(crate) engine: Arc<dyn Engine>,
    /// As it was at the start.
    pub(crate) info: EngineInfo,
    pub(crate) pin_timeout: Duration,
    pub(crate) files: Files,
    pub(crate) descriptors: Descriptors,
    pub(crate) requests: CachePadded<Requests>,
    pub(crate) parking: Arc<Parking>,
    pub(crate) writer: CachePadded<Writer>,
    pub(crate) budget: CachePadded<Budget>,
    pub(crate) counters: CachePadded<Counters>,
    pub(crate) next_client: CachePadded<AtomicU64>,
    pub(crate) weak: Weak<Self>,
}

impl Core {
    pub(crate) fn next_client_id(&self) -> u64 {
        self.next_client.fetch_add(1, Relaxed)
    }
}

impl Drop for Core {
    fn drop(&mut self) {
        self.shut_down();
    }
}

/// A buffer pool. Clones share it, and its files, clients, streams and owned pages keep it alive.
/// When the last of them goes, it waits for I/O in flight and frees its memory.
#[derive(Clone)]
pub struct Pool {
    pub(crate) core: Arc<Core>,
}

impl Pool {
    /// Starts from the default settings.
    pub fn builder() -> PoolBuilder {
        PoolBuilder::default()
    }

    /// Opens a file of pages.
    ///
    /// # Errors
    /// If the system refuses, if the file's size contradicts `options`, or if it would be open
    /// twice in this pool, once for writing.
    pub fn open<A: Access>(
        &self,
        path: impl AsRef<Path>,
        options: FileOptions<A>,
    ) -> Result<File<A>> {
        Ok(File::new(self.clone(), self.core.open(path.as_ref(), options)?))
    }

    /// A client, to pin pages with. Keep one for each thread.
    pub fn client(&self) -> Client {
        Client::new(self.clone())
    }

    /// Flushes every steal file and syncs every writable one, beside other threads' changes.
    /// A no-steal file's dirty pages stay where they are.
    ///
    /// # Errors
    /// The first failure; the other files are still done.
    pub fn checkpoint(&self) -> Result<()> {
        let mut result = Ok(());
        for file in self.core.files.all() {
            let done = match file.policy {
                Some(WritePolicy::Steal) => {
                    self.core.flush_file(&file).and_then(|()| self.core.sync(&file))
                }
                Some(WritePolicy::NoSteal { .. }) => self.core.sync(&file),
                None => continue,
            };
            // A file that was closed meanwhile answered for itself.
            result =
                result.and(if matches!(done, Err(crate::Error::Closed)) { Ok(()) } else { done });
        }
        result
    }

    /// Which engine runs the I/O, and why if it has fallen back, at the start or since.
    pub fn engine(&self) -> EngineInfo {
        self.core.engine.info()
    }

    /// The engine's clock: monotonic, and virtual on a simulated device.
    pub fn now_ns(&self) -> u64 {
        self.core.engine.now_ns()
    }

    /// The size of every page, in bytes.
    #[inline]
    pub fn page_size(&self) -> usize {
        self.core.frames.memory.page_size()
    }

    /// How many pages it can hold.
    #[inline]
    pub fn frames(&self) -> usize {
        self.core.frames.len()
    }

    /// Whether it has a page. This takes no lock, and does not count as a use.
    #[inline]
    pub fn residency<A: Access>(&self, page: PageId<A>) -> Residency {
        match self.core.frames.hint(page.key).map(|frame| frame.descriptor.state()) {
            None => Residency::Missing,
            Some(state) if state & READING != 0 => Residency::Reading,
            Some(_) => Residency::Cached,
        }
    }

    /// Its counters.
    pub fn stats(&self) -> PoolStats {
        self.core.counters.snapshot(self.core.frames.directory().evictions())
    }

    /// What its frames are doing. It looks at every one, and holds up misses meanwhile.
    pub fn usage(&self) -> PoolUsage {
        self.core.collect_finished();
        let mut usage = PoolUsage::default();
        for state in self.core.frames.directory().states() {
            let has = |flags| usize::from(state & flags != 0);
            usage.cached += has(MAPPED);
            usage.hot += has(HOT);
            usage.pinned += has(PINS);
            usage.dirty += has(DIRTY);
            usage.under_io += has(UNDER_IO);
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
