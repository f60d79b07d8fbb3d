//! The layers of one pool, put together. Every handle that users hold keeps them alive.

use std::{mem, time::Duration};

use crossbeam_utils::CachePadded;
use pagestore::Io;

use crate::{
    cache::Cache,
    cgroup::Reservation,
    directory::Directory,
    error::{Error, Result},
    files::Files,
    frame::Frames,
    lifecycle::Lifecycle,
    loading::Loader,
    observe::Observer,
    resize::{Resizer, reserve},
    sync::{Arc, advice, barrier::Calls},
    waiting::{Line, Waiting},
    write_back::{Cleaner, Writer},
};

/// Each layer has its own state, and knows only those above it in this list.
pub(crate) struct Layers {
    pub(crate) page_size: usize,
    pub(crate) pin_timeout: Duration,
    pub(crate) cache: Arc<Cache>,
    pub(crate) line: CachePadded<Line>,
    pub(crate) files: Arc<Files>,
    pub(crate) loader: Loader,
    pub(crate) writer: Arc<Writer>,
    pub(crate) cleaner: Arc<Cleaner>,
    pub(crate) lifecycle: Arc<Lifecycle>,
    /// How many frames the pool's `PageRun`s may pin between them.
    pub(crate) frames_in_runs: CachePadded<advice::AtomicUsize>,
    pub(crate) resizer: Arc<Resizer>,
}

impl Layers {
    /// `start` is called once the memory has been had.
    pub(crate) fn new(
        frames: usize,
        capacity: usize,
        page_size: usize,
        pin_timeout: Duration,
        calls: Calls,
        start: impl FnOnce() -> Result<Io>,
    ) -> Result<Self> {
        let mut reservation = Reservation::default();
        reserve(&mut reservation, frames, page_size)?;
        let kept_clean = Writer::pages_kept_clean(frames, page_size);
        let directory =
            Directory::new(Frames::new(frames, capacity, page_size, calls)?, kept_clean)?;
        let waiting = Waiting::new(start()?);
        let observer = Observer::new(&waiting.io, page_size, frames);
        let cache = Arc::new(Cache { directory, waiting, counters: <_>::default(), observer });
        let files = Arc::new(Files::new(&cache.waiting.io));
        let writer = Arc::new(Writer::new(cache.clone())?);
        Ok(Self {
            page_size,
            pin_timeout,
            loader: Loader::new(cache.clone(), files.clone()),
            cleaner: Arc::new(Cleaner::new(writer.clone(), files.clone())),
            lifecycle: Arc::new(Lifecycle::new(cache.clone(), files.clone(), writer.clone())),
            resizer: Arc::new(Resizer::new(
                cache.clone(),
                files.clone(),
                writer.clone(),
                reservation,
            )),
            line: CachePadded::default(),
            cache,
            files,
            writer,
            frames_in_runs: CachePadded::default(),
        })
    }

    #[inline]
    pub(crate) fn io(&self) -> &Io {
        &self.cache.waiting.io
    }

    /// For the start of any operation that takes a lock or waits.
    pub(crate) fn check_process(&self) -> Result<()> {
        if self.io().is_forked() { Err(Error::Forked) } else { Ok(()) }
    }
}

impl Drop for Layers {
    fn drop(&mut self) {
        if self.io().is_forked() {
            // The files, the threads and the memory are the parent's, so all is left as it is.
            mem::forget((self.lifecycle.clone(), self.resizer.clone()));
        } else {
            self.io().shut_down();
        }
    }
}
