//! Making a pool.

use std::time::Duration;

use pageio::{Engine, EngineKind};
use pagestore::Io;

use crate::{
    error::{Error, Result},
    layers::Layers,
    pins::Anchors,
    pool::Pool,
    resize::{default_capacity, frames_in},
    sync::{Arc, barrier::Calls},
};

/// The smallest page size, in bytes.
pub const MIN_PAGE_SIZE: usize = 512;
/// The largest page size, in bytes.
pub const MAX_PAGE_SIZE: usize = 64 << 10;
/// Longer than any process runs, and short enough to add to a time.
const MAX_PIN_TIMEOUT: Duration = Duration::from_secs(1 << 32);

/// Settings of a [`Pool`]. The defaults need no tuning.
#[must_use]
#[derive(Clone)]
pub struct PoolBuilder {
    page_size: usize,
    memory: usize,
    max_memory: Option<usize>,
    kind: EngineKind,
    engine: Option<Arc<dyn Engine>>,
    pin_timeout: Duration,
}

impl Pool {
    /// Starts from the default settings.
    pub fn builder() -> PoolBuilder {
        PoolBuilder::default()
    }
}

impl Default for PoolBuilder {
    fn default() -> Self {
        Self {
            page_size: 8192,
            memory: 256 << 20,
            max_memory: None,
            kind: EngineKind::Auto,
            engine: None,
            pin_timeout: Duration::from_secs(1),
        }
    }
}

impl PoolBuilder {
    /// The size of every page: a power of two from 512 B to 64 KiB. The default is 8 KiB.
    pub fn page_size(self, bytes: usize) -> Self {
        Self { page_size: bytes, ..self }
    }

    /// Memory for pages, touched as it is needed, a huge page at a time. The default is 256 MiB.
    ///
    /// Bookkeeping adds about 55 bytes a frame. A pool that writes adds up to an eighth for the
    /// images in flight: about 8 MiB on a local device, and at most 64 MiB on a distant one.
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: bytes, ..self }
    }

    /// The most that [`Pool::resize`] can give the pool. It costs only addresses until it is used.
    ///
    /// The default is 64 times [`memory`](Self::memory) and at least 1 GiB, within the machine's
    /// memory and an eighth of any limit on the process's addresses. It is never less than `memory`.
    pub fn max_memory(self, bytes: usize) -> Self {
        Self { max_memory: Some(bytes), ..self }
    }

    /// Which engine to start. The default is io_uring, or worker threads where it is refused.
    ///
    /// Under a seccomp filter, a pool that does not try io_uring does not try `membarrier` either.
    /// Threads that pin the same hot pages are then slower.
    pub fn io(self, kind: EngineKind) -> Self {
        Self { kind, engine: None, ..self }
    }

    /// An engine of the caller's, such as a [`pageio::Simulator`]. While the pool lives, nothing
    /// else may submit to it or collect from it.
    pub fn engine(self, engine: Arc<dyn Engine>) -> Self {
        Self { engine: Some(engine), ..self }
    }

    /// How long a pin waits in a pool where no frame comes free, before [`Error::Exhausted`]. The
    /// default is one second. It waits up to thirty times as long for a write hook, and without limit
    /// for I/O that will free a frame, or while those ahead of it are getting frames.
    pub fn pin_timeout(self, timeout: Duration) -> Self {
        Self { pin_timeout: timeout.min(MAX_PIN_TIMEOUT), ..self }
    }

    /// Reserves the memory and starts the engine.
    ///
    /// # Errors
    /// If a size is out of range, or the system refuses the memory or a named engine, or the
    /// caller's engine belongs to another pool.
    pub fn build(self) -> Result<Pool> {
        let Self { page_size, memory, max_memory, kind, engine, pin_timeout } = self;
        if !page_size.is_power_of_two() || !(MIN_PAGE_SIZE..=MAX_PAGE_SIZE).contains(&page_size) {
            return Err(Error::PageSize { bytes: page_size });
        }
        let frames = frames_in(memory, page_size)?;
        let capacity = match max_memory {
            Some(bytes) => frames_in(bytes.max(memory), page_size)?,
            None => default_capacity(frames, page_size),
        };
        // A filter that lets a process try io_uring and live is taken to do so for other calls.
        let calls =
            if engine.is_none() && kind.tries_io_uring() { Calls::Any } else { Calls::MayBeFatal };
        let start =
            || engine.map_or_else(|| Io::start(kind), Io::with_engine).map_err(Error::Engine);
        let layers = Arc::new(Layers::new(frames, capacity, page_size, pin_timeout, calls, start)?);
        Ok(Pool { anchors: Arc::new(Anchors::new(&layers)), layers })
    }
}
