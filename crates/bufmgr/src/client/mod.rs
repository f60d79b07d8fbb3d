//! Clients: the owners of pins.

mod fetch;
pub(crate) mod ledger;
mod pin;
mod prefetch;
mod reads;
mod scope;

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    fmt,
};

pub use self::scope::{Leak, LeakKind, Scope};
pub(crate) use self::{
    fetch::{Fetch, Fill, Miss, Step, Unproven},
    ledger::Receipt,
    reads::{ReadLog, Stager},
};
use self::{
    ledger::{Ledger, ROOT_SCOPE},
    prefetch::Prefetch,
};
use crate::{Pool, ReadStats};

/// Pins pages for one thread or task at a time. Made by [`Pool::client`].
///
/// It counts repeat pins of a page privately, and knows every pin that it has handed out. It can
/// move between threads, but not be shared by them.
pub struct Client {
    pub(crate) pool: Pool,
    ledger: Ledger,
    /// Pins that were a page's first use since it was read.
    first_uses: Cell<u64>,
    log: RefCell<ReadLog>,
    /// Reads that `prefetch` has in flight, by their numbers.
    prefetches: RefCell<BTreeMap<u64, Prefetch>>,
    leaks: RefCell<Vec<Leak>>,
}

impl Client {
    pub(crate) fn new(pool: Pool) -> Self {
        Self {
            log: RefCell::new(ReadLog::new(&pool.core)),
            pool,
            ledger: Ledger::default(),
            first_uses: Cell::new(0),
            prefetches: RefCell::default(),
            leaks: RefCell::default(),
        }
    }

    fn with_log<T>(&self, work: impl FnOnce(&mut ReadLog) -> T) -> T {
        // A hook that reaches this same client, through a thread-local, is counted apart.
        let Ok(mut log) = self.log.try_borrow_mut() else {
            return work(&mut ReadLog::new(&self.pool.core));
        };
        let result = work(&mut log);
        for read in log.finished.drain(..) {
            self.prefetches.borrow_mut().remove(&read.number);
        }
        result
    }

    /// This client's counters.
    pub fn stats(&self) -> ReadStats {
        let (pages, first_uses) = self.uses();
        self.with_log(|log| log.stats(&self.pool.core, pages, first_uses))
    }

    fn uses(&self) -> (u64, u64) {
        (self.ledger.total(), self.first_uses.get())
    }

    /// The pool that it pins in.
    pub fn pool(&self) -> &Pool {
        &self.pool
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.end_scope(ROOT_SCOPE);
        let (pages, first_uses) = self.uses();
        self.log.get_mut().finish(&self.pool.core, pages, first_uses);
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("stats", &self.stats()).finish_non_exhaustive()
    }
}
