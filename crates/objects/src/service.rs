//! What the objects of one store share: its client, its connections and its counters.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use bufmgr::pagestore::DeviceId;
use object_store::ObjectStore;
use tokio::sync::Semaphore;

use crate::{
    failure::{Class, Failure},
    hedge::Hedging,
    runtime::Runtime,
};

/// The most reads and opens in flight. Each takes a connection, and so a descriptor, of which a
/// process often has 1,024 and the pool's local files take half. At 30 ms they make 8,500 requests a
/// second, which is more than S3 promises for one prefix.
pub(crate) const MAX_DEPTH: usize = 256;

pub(crate) struct Service {
    pub(crate) store: Arc<dyn ObjectStore>,
    pub(crate) runtime: Runtime,
    pub(crate) device: DeviceId,
    pub(crate) connections: Semaphore,
    pub(crate) hedging: Mutex<Hedging>,
    pub(crate) counters: Counters,
}

impl Service {
    pub(crate) fn new(store: Arc<dyn ObjectStore>, runtime: Runtime) -> Self {
        Self {
            store,
            runtime,
            device: DeviceId::unique(),
            connections: Semaphore::new(MAX_DEPTH),
            hedging: Mutex::default(),
            counters: Counters::default(),
        }
    }

    /// A number that rises whenever the server answers an open or sends a read some bytes.
    pub(crate) fn progress(&self) -> u64 {
        self.counters.opens.load(Relaxed) + self.counters.bytes.load(Relaxed)
    }

    /// Whether a request that began at `progress` should be made again, though `object_store` has
    /// run out of retries. A server that throttles it while serving our others is not down, and its
    /// turn will come.
    pub(crate) fn is_worth_repeating(&self, failure: &Failure, progress: u64) -> bool {
        failure.class == Class::Throttled && self.progress() > progress
    }
}

/// They order nothing, so all are Relaxed.
#[derive(Default)]
pub(crate) struct Counters {
    pub(crate) requests: AtomicU64,
    pub(crate) opens: AtomicU64,
    pub(crate) hedges: AtomicU64,
    pub(crate) bytes: AtomicU64,
}

impl Counters {
    pub(crate) fn snapshot(&self) -> Traffic {
        Traffic {
            requests: self.requests.load(Relaxed),
            hedges: self.hedges.load(Relaxed),
            bytes: self.bytes.load(Relaxed),
        }
    }
}

/// What has been asked of a store, which is what it bills for. The retries that `object_store` makes
/// by itself are not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// Requests, those that open objects included.
    pub requests: u64,
    /// Those of them that were sent because another was slow.
    pub hedges: u64,
    /// Bytes that reads have received.
    pub bytes: u64,
}
