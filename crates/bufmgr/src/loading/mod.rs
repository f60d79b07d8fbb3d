//! Bringing pages in: giving them frames, reading them, and accounting for the reads.

mod bounce;
mod log;
mod mailbox;
mod read;
mod share;

pub use self::mailbox::FinishedRead;
pub(crate) use self::{
    bounce::Bounce,
    log::{ReadBatch, ReadLog},
    read::{Staged, Wanted},
    share::{Budget, Claim},
};
use crate::{
    cache::Cache,
    files::{Files, random},
    sync::{Arc, Relaxed, advice::AtomicU64},
};

/// What every reader of a pool shares.
pub(crate) struct Loader {
    pub(crate) cache: Arc<Cache>,
    pub(crate) files: Arc<Files>,
    pub(crate) budget: crossbeam_utils::CachePadded<Budget>,
    pub(crate) bounce: Bounce,
    next_client: crossbeam_utils::CachePadded<AtomicU64>,
}

impl Loader {
    pub(crate) fn new(cache: Arc<Cache>, files: Arc<Files>) -> Self {
        // Small enough to survive a JSON reader that knows only doubles.
        let next_client = AtomicU64::new(random() >> 12).into();
        Self { cache, files, budget: Default::default(), bounce: Bounce::default(), next_client }
    }

    /// The account of a new client.
    pub(crate) fn new_log(&self) -> ReadLog {
        ReadLog::new(self.next_client.fetch_add(1, Relaxed), &self.cache)
    }
}
