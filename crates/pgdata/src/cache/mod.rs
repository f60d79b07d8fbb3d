//! A cache for catalog rows, or for any small values that are slow to find and seldom change.
//! It knows nothing of PostgreSQL.
//!
//! ```text
//!   Client ── its own open-addressed table ──miss──▶ Cache (shared) ──miss──▶ your loader
//!      ▲                                               │
//!      └──────────── recent invalidations ─────────────┘
//! ```
//!
//! A key is a value or a tuple of values, such as `u32` or `(u32, i16)`. The search is compiled
//! for each key type, so hashing and equality are native and no loop runs over key columns. A hit
//! reads one shared word, which changes only on invalidation, and writes nothing shared.
//!
//! ```
//! use pgdata::cache::Cache;
//!
//! let columns = Cache::<(u32, i16), String>::new(1000);
//! let mut client = columns.client();
//! let load = |key: &(u32, i16)| Ok::<_, std::io::Error>((key.1 == 1).then(|| "id".to_owned()));
//! assert_eq!(**client.get(&(16384, 1), load)?.unwrap(), "id");
//! assert!(client.get(&(16384, 2), load)?.is_none()); // The absence is cached too.
//! columns.invalidate(&(16384, 2));
//! # Ok::<_, std::io::Error>(())
//! ```

mod table;

use std::collections::VecDeque;
use std::hash::Hash;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use crossbeam_utils::CachePadded;
use dashmap::DashMap;
use rustc_hash::FxBuildHasher;
use table::Table;

use crate::lock;

/// A client that falls further behind than this many invalidations starts again, empty.
const REMEMBERED_INVALIDATIONS: usize = 256;

/// The level that all clients share. Clones are handles to the same cache.
pub struct Cache<K, V> {
    shared: Arc<Shared<K, V>>,
}

struct Shared<K, V> {
    /// The number of invalidations so far. It changes only under the `history` lock.
    epoch: CachePadded<AtomicU64>,
    /// Read freely, but changed only under the `history` lock. `None` is a negative entry.
    entries: DashMap<K, Option<Arc<V>>, FxBuildHasher>,
    history: Mutex<History<K>>,
    capacity: usize,
}

struct History<K> {
    /// Every key of `entries`, oldest first, and some that were invalidated since.
    inserted: VecDeque<K>,
    /// The keys of the latest invalidations; the last one led to the current epoch.
    invalidated: VecDeque<K>,
}

impl<K, V> Clone for Cache<K, V> {
    fn clone(&self) -> Self {
        Self { shared: Arc::clone(&self.shared) }
    }
}

impl<K: Hash + Eq + Clone, V> Cache<K, V> {
    /// Makes a cache in which the shared level, and each client, holds at most `capacity` entries
    /// (and at least one). Memory is taken as entries arrive.
    pub fn new(capacity: usize) -> Self {
        let history = History { inserted: VecDeque::new(), invalidated: VecDeque::new() };
        let shared = Shared {
            epoch: CachePadded::default(),
            entries: DashMap::default(),
            history: Mutex::new(history),
            capacity: capacity.max(1),
        };
        Self { shared: Arc::new(shared) }
    }

    /// Makes a client, through which one thread at a time looks keys up.
    pub fn client(&self) -> Client<K, V> {
        let table = Table::new(self.shared.capacity);
        Client { shared: Arc::clone(&self.shared), epoch: 0, table }
    }

    /// Forgets `key`. Call it after changing the row: no look-up that starts after this returns
    /// gives the old value, or the old absence.
    pub fn invalidate(&self, key: &K) {
        let mut history = lock(&self.shared.history);
        self.shared.entries.remove(key);
        if history.invalidated.len() == REMEMBERED_INVALIDATIONS {
            history.invalidated.pop_front();
        }
        history.invalidated.push_back(key.clone());
        // Relaxed: a client that sees the new epoch takes the lock before it reads anything else.
        self.shared.epoch.fetch_add(1, Ordering::Relaxed);
    }

    /// Forgets every key, with the guarantee of [`invalidate`](Self::invalidate).
    pub fn invalidate_all(&self) {
        let mut history = lock(&self.shared.history);
        self.shared.entries.clear();
        history.inserted.clear();
        // With nothing remembered, every client has fallen too far behind.
        history.invalidated.clear();
        self.shared.epoch.fetch_add(1, Ordering::Relaxed);
    }
}

/// One user's view of a [`Cache`], with a table of its own in front of the shared level.
pub struct Client<K, V> {
    shared: Arc<Shared<K, V>>,
    /// The invalidations that `table` has caught up with.
    epoch: u64,
    table: Table<K, Option<Arc<V>>>,
}

/// Another client of the same cache, which starts with nothing in its own table.
impl<K: Hash + Eq + Clone, V> Clone for Client<K, V> {
    fn clone(&self) -> Self {
        Cache { shared: Arc::clone(&self.shared) }.client()
    }
}

impl<K: Hash + Eq + Clone, V> Client<K, V> {
    /// Finds `key`, calling `load` if neither level has it. `load` returns `None` for a row that
    /// does not exist, which is cached like a value. Its errors are not cached. It runs under no
    /// lock, so it may use other clients and invalidate keys.
    #[inline]
    pub fn get<E>(
        &mut self,
        key: &K,
        load: impl FnOnce(&K) -> Result<Option<V>, E>,
    ) -> Result<Option<&Arc<V>>, E> {
        // Relaxed: an invalidation that happened before this call is seen by coherence alone.
        let current = self.shared.epoch.load(Ordering::Relaxed) == self.epoch;
        let slot = match self.table.find(key) {
            Some(slot) if current => slot,
            _ => self.miss(key, load)?,
        };
        Ok(self.table.value(slot).as_ref())
    }

    #[cold]
    #[inline(never)]
    fn miss<E>(
        &mut self,
        key: &K,
        load: impl FnOnce(&K) -> Result<Option<V>, E>,
    ) -> Result<usize, E> {
        if self.shared.epoch.load(Ordering::Relaxed) != self.epoch {
            self.catch_up();
            if let Some(slot) = self.table.find(key) {
                return Ok(slot);
            }
        }
        let known = self.shared.entries.get(key).map(|entry| entry.clone());
        let value = match known {
            Some(value) => value,
            None => {
                let value = load(key)?.map(Arc::new);
                self.share(key, &value);
                value
            }
        };
        Ok(self.table.insert(key.clone(), value))
    }

    fn catch_up(&mut self) {
        let history = lock(&self.shared.history);
        let epoch = self.shared.epoch.load(Ordering::Relaxed);
        match (history.invalidated.len() as u64).checked_sub(epoch - self.epoch) {
            Some(seen) => {
                history.invalidated.range(seen as usize..).for_each(|key| self.table.remove(key));
            }
            None => self.table = Table::new(self.shared.capacity),
        }
        self.epoch = epoch;
    }

    /// Offers a loaded value to other clients, unless an invalidation may have overtaken it.
    fn share(&self, key: &K, value: &Option<Arc<V>>) {
        let shared = &*self.shared;
        let mut history = lock(&shared.history);
        if shared.epoch.load(Ordering::Relaxed) != self.epoch || shared.entries.contains_key(key) {
            return;
        }
        if history.inserted.len() == shared.capacity
            && let Some(oldest) = history.inserted.pop_front()
        {
            shared.entries.remove(&oldest);
        }
        history.inserted.push_back(key.clone());
        shared.entries.insert(key.clone(), value.clone());
    }
}
