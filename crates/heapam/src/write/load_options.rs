//! The options that the bulk writers share.

use std::sync::Arc;

use bufmgr::pageio::{Caching, Engine};

use crate::{Error, PAGE_SIZE};

/// How a heap is loaded or an index built.
#[derive(Clone, Default)]
pub struct LoadOptions {
    fill_percent: Option<u8>,
    pub(super) caching: Caching,
    pub(super) engine: Option<Arc<dyn Engine>>,
}

impl LoadOptions {
    /// How full to make each page, from 10 to 100. The default is 100 for a heap, where free space
    /// is what lets updates be HOT, and 90 for a B-tree.
    #[must_use]
    pub fn fill_percent(self, percent: u8) -> Self {
        LoadOptions { fill_percent: Some(percent), ..self }
    }

    /// Whether to write past the kernel's cache. By default, where the file system allows it.
    #[must_use]
    pub fn caching(self, caching: Caching) -> Self {
        LoadOptions { caching, ..self }
    }

    /// The engine to write through, which nothing else may use meanwhile, a pool included. By
    /// default the writer starts worker threads of its own.
    #[must_use]
    pub fn engine(self, engine: Arc<dyn Engine>) -> Self {
        LoadOptions { engine: Some(engine), ..self }
    }

    /// The bytes to leave free on each page, for a writer whose default is `default_percent`.
    pub fn reserved_bytes(&self, default_percent: u8) -> Result<usize, Error> {
        match self.fill_percent.unwrap_or(default_percent) {
            percent @ 10..=100 => Ok(PAGE_SIZE * usize::from(100 - percent) / 100),
            percent => Err(Error::invalid(format!("a fill of {percent}% is not from 10 to 100"))),
        }
    }
}
