//! Entries that scans have found to lead only to dead rows.
//!
//! The index's file is never written, so they are remembered in memory while it is open. They stay
//! dead, because a heap never reuses a slot that an index may point at.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock};

use heapam::Tid;
use rustc_hash::FxHashMap;

/// Reports past this many are ignored, which costs only visits to the heap.
const MAX_ENTRIES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct DeadEntries {
    /// Lets scans of an index without any skip the lock. A stale value loses only a short cut.
    count: AtomicUsize,
    by_leaf: RwLock<FxHashMap<u32, Arc<[Tid]>>>,
}

impl DeadEntries {
    /// Those on `leaf`, sorted.
    #[inline]
    pub fn on(&self, leaf: u32) -> Option<Arc<[Tid]>> {
        if self.count.load(Relaxed) == 0 {
            return None;
        }
        self.by_leaf.read().unwrap_or_else(PoisonError::into_inner).get(&leaf).cloned()
    }

    pub fn add(&self, leaf: u32, tids: &[Tid]) {
        if self.count.load(Relaxed) >= MAX_ENTRIES {
            return;
        }
        let mut by_leaf = self.by_leaf.write().unwrap_or_else(PoisonError::into_inner);
        let known = by_leaf.entry(leaf).or_default();
        let mut all = [known, tids].concat();
        all.sort_unstable();
        all.dedup();
        self.count.fetch_add(all.len() - known.len(), Relaxed);
        *known = all.into();
    }
}
