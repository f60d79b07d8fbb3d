//! quick_cache as a page cache that threads can share.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use quick_cache::sync::Cache;

use crate::data::{PAGE, probe};

/// The first pages of a file, all cached. A page's `Arc` is its pin.
pub struct QuickCache(Cache<u64, Arc<[u8; PAGE]>>);

impl QuickCache {
    /// Loads `pages` pages into a cache with room to spare, so that no shard evicts.
    pub fn load(path: &Path, pages: u64) -> Result<QuickCache> {
        let cache = Cache::new(pages as usize * 2);
        let mut file = BufReader::with_capacity(1 << 20, File::open(path)?);
        let mut page = [0; PAGE];
        for block in 0..pages {
            file.read_exact(&mut page)?;
            cache.insert(block, Arc::new(page));
        }
        Ok(QuickCache(cache))
    }

    /// Looks up each of `blocks`.
    pub fn read(&self, blocks: &[u64]) -> Result<u64> {
        let mut sum = 0;
        for block in blocks {
            sum += probe(&*self.0.get(block).context("quick_cache evicted a page")?);
        }
        Ok(sum)
    }
}
