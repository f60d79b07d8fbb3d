//! Transfers on their way to their stores.

use pagestore::{PageStore, Transfer};
use smallvec::SmallVec;

use super::stored::StoredFile;
use crate::sync::Arc;

type ForStore = (Arc<dyn PageStore>, Vec<Transfer>);

/// Transfers that are handed over together. Others may be waiting for them already, so their
/// holder must not block or call a waker.
#[derive(Default)]
pub(crate) struct Outgoing {
    by_store: SmallVec<[ForStore; 1]>,
    len: usize,
}

impl Outgoing {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn push(&mut self, file: &StoredFile, transfer: Transfer) {
        self.len += 1;
        match self.by_store.last_mut() {
            Some((store, transfers)) if Arc::ptr_eq(store, &file.store) => transfers.push(transfer),
            _ => self.by_store.push((file.store.clone(), vec![transfer])),
        }
    }

    /// Starts them without blocking.
    pub(crate) fn submit(self) {
        pagestore::deferring_wakes(|| {
            self.by_store.into_iter().for_each(|(store, transfers)| store.submit(transfers));
        });
    }

    /// Starts them from a thread that will wait for them anyway.
    pub(crate) fn run(self) {
        for (store, transfers) in self.by_store {
            transfers.into_iter().for_each(|transfer| store.run(transfer));
        }
    }
}
