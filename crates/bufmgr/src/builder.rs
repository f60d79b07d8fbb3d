//! Making a pool.

use std::time::Duration;

use crossbeam_utils::CachePadded;
use pageio::{Engine, EngineKind};

use crate::{
    Error, MAX_PAGE_SIZE, MIN_PAGE_SIZE, Pool, Result, cgroup,
    file::{Descriptors, Files, random},
    frames::Frames,
    pool::Core,
    sync::{Arc, advice::AtomicU64},
    write::Writer,
};

const MAX_FRAMES: usize = 1 << 30;
/// Longer than any process runs, and short enough to add to a time.
const MAX_PIN_TIMEOUT: Duration = Duration::from_secs(1 << 32);

/// Settings of a [`Pool`]. The defaults need no tuning.
#[must_use]
#[derive(Clone)]
pub struct PoolBuilder {
    page_size: usize,
    memory: usize,
    kind: EngineKind,
    engine: Option<Arc<dyn Engine>>,
    pin_timeout: Duration,
}

impl Default for PoolBuilder {
    fn default() -> Self {
        Self {
            page_size: 8192,
            memory: 256 << 20,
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
    /// Bookkeeping adds about 50 bytes a frame. A pool that writes adds an eighth, at most
    /// 8 MiB, for the images in flight.
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: bytes, ..self }
    }

    /// Which engine to start. The default is io_uring, or worker threads where it is refused.
    pub fn io(self, kind: EngineKind) -> Self {
        Self { kind, engine: None, ..self }
    }

    /// An engine of the caller's, such as a [`pageio::Simulator`]. While the pool lives, nothing
    /// else may submit to it or collect from it.
    pub fn engine(self, engine: Arc<dyn Engine>) -> Self {
        Self { engine: Some(engine), ..self }
    }

    /// How long a pin waits in a pool where no frame comes free, before [`Error::Exhausted`]. The
    /// default is one second. While I/O is in flight or other threads are getting frames, it waits
    /// up to thirty times as long.
    pub fn pin_timeout(self, timeout: Duration) -> Self {
        Self { pin_timeout: timeout.min(MAX_PIN_TIMEOUT), ..self }
    }

    /// Reserves the memory and starts the engine.
    ///
    /// # Errors
    /// If a size is out of range, or the system refuses the memory or a named engine.
    pub fn build(self) -> Result<Pool> {
        let Self { page_size, memory, kind, engine, pin_timeout } = self;
        if !page_size.is_power_of_two() || !(MIN_PAGE_SIZE..=MAX_PAGE_SIZE).contains(&page_size) {
            return Err(Error::PageSize { bytes: page_size });
        }
        let len = memory / page_size;
        if !(1..=MAX_FRAMES).contains(&len) {
            return Err(Error::PoolSize { bytes: memory, page_size });
        }
        let _reservation = cgroup::Reservation::take(memory)
            .map_err(|limit| Error::MemoryLimit { bytes: memory, limit })?;
        let (frames, writer) = (Frames::new(len, page_size)?, Writer::new(len, page_size)?);
        let engine = engine.map_or_else(|| kind.start().map_err(Error::Engine), Ok)?;
        let core = Arc::new_cyclic(|weak| Core {
            frames,
            info: engine.info(),
            engine,
            pin_timeout,
            files: Files::new(),
            descriptors: Descriptors::new(),
            requests: CachePadded::default(),
            parking: Arc::default(),
            writer: CachePadded::new(writer),
            budget: CachePadded::default(),
            counters: CachePadded::default(),
            // Small enough to survive a JSON reader that knows only doubles.
            next_client: CachePadded::new(AtomicU64::new(random() >> 12)),
            weak: weak.clone(),
        });
        Ok(Pool { core })
    }
}
