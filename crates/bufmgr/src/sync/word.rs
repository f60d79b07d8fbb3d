//! A frame's state under loom: loom's own atomic, with a bound on the search.
//!
//! Loom lets each load return any old value that the memory model allows, and a state has many, so
//! the runs multiply beyond reach. Here it looks no further after a word's second stale load, or
//! after a failed compare-and-swap, whose run is the same as one in which the load came later.

use std::sync::atomic::{self, Ordering, Ordering::Relaxed};

#[derive(Default)]
pub(crate) struct StateWord {
    word: loom::sync::atomic::AtomicU64,
    /// These two are hidden from loom, which switches threads only before an operation of its own.
    newest: atomic::AtomicU64,
    was_stale: atomic::AtomicBool,
}

impl StateWord {
    pub(crate) fn load(&self, order: Ordering) -> u64 {
        let value = self.word.load(order);
        if value != self.newest.load(Relaxed) && self.was_stale.swap(true, Relaxed) {
            loom::skip_branch();
        }
        value
    }

    /// A swap, because loom lets a later operation see an update that a plain store overwrote.
    pub(crate) fn store(&self, value: u64, order: Ordering) {
        self.word.swap(value, order);
        self.newest.store(value, Relaxed);
    }

    pub(crate) fn fetch_sub(&self, amount: u64, order: Ordering) -> u64 {
        let before = self.word.fetch_sub(amount, order);
        self.newest.store(before - amount, Relaxed);
        before
    }

    pub(crate) fn fetch_update(
        &self,
        set: Ordering,
        fetch: Ordering,
        mut change: impl FnMut(u64) -> Option<u64>,
    ) -> Result<u64, u64> {
        let mut value = self.load(fetch);
        while let Some(new) = change(value) {
            match self.word.compare_exchange(value, new, set, fetch) {
                Ok(before) => {
                    self.newest.store(new, Relaxed);
                    return Ok(before);
                }
                Err(other) => value = other,
            }
            loom::skip_branch();
        }
        Err(value)
    }
}
