//! A store that ends inside a page, made to look as if zeroes filled that page.

use pagestore::{Direction, PageStore, Result, StoreInfo, Transfer};

use crate::sync::Arc;

/// It is for reading only, so its length never changes.
pub(super) struct Padded {
    pub(super) store: Arc<dyn PageStore>,
    /// Where the store's own bytes end.
    pub(super) end: u64,
    /// Where its last page ends.
    pub(super) padded_end: u64,
}

impl Padded {
    fn pad(&self, read: Transfer) -> Transfer {
        debug_assert_eq!(read.direction(), Direction::Read);
        let Self { end, padded_end, .. } = *self;
        if !(read.offset()..read.offset() + read.len() as u64).contains(&end) {
            return read;
        }
        read.then(move |mut read, outcome| {
            let [stored, padded] = [end, padded_end].map(|at| (at - read.offset()) as usize);
            // A store that has been cut since it was opened must not seem to end in zeroes.
            if !outcome.as_ref().is_ok_and(|&moved| moved >= stored) {
                return read.complete(outcome);
            }
            let mut to_keep = stored;
            for part in read.parts_mut() {
                let kept = to_keep.min(part.len());
                part[kept..].fill(0);
                to_keep -= kept;
            }
            read.complete(Ok(padded));
        })
    }
}

impl PageStore for Padded {
    fn info(&self) -> StoreInfo {
        self.store.info()
    }

    fn length(&self) -> Result<u64> {
        Ok(self.padded_end)
    }

    fn submit(&self, transfers: Vec<Transfer>) {
        self.store.submit(transfers.into_iter().map(|read| self.pad(read)).collect());
    }

    fn run(&self, transfer: Transfer) {
        self.store.run(self.pad(transfer));
    }

    fn close(&self) {
        self.store.close();
    }

    fn why_buffered(&self) -> Option<String> {
        self.store.why_buffered()
    }
}
