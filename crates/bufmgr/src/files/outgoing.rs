//! Transfers on their way to their stores.

use pagestore::{Device, Flow, SharedStore, Transfer};
use smallvec::SmallVec;

use super::stored::StoredFile;

struct ForStore {
    device: Device,
    store: SharedStore,
    transfers: Vec<Transfer>,
}

/// Transfers that are handed over together. Others may be waiting for them already, so their
/// holder must not block or call a waker.
#[derive(Default)]
pub(crate) struct Outgoing {
    by_store: SmallVec<[ForStore; 1]>,
    len: usize,
}

/// A transfer that its device has admitted, for the calling thread to carry out.
pub(crate) struct OwnTransfer(SharedStore, Transfer);

impl Outgoing {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn push(&mut self, file: &StoredFile, transfer: Transfer) {
        self.len += 1;
        match self.by_store.last_mut() {
            Some(last) if last.store.is(&file.store) => last.transfers.push(transfer),
            _ => {
                let (device, store) = (file.device.clone(), file.store.clone());
                self.by_store.push(ForStore { device, store, transfers: vec![transfer] });
            }
        }
    }

    /// Starts them without blocking.
    pub(crate) fn submit(self, flow: Flow) {
        pagestore::deferring_wakes(|| {
            for it in self.by_store.into_iter().filter(|it| !it.transfers.is_empty()) {
                it.device.submit(flow, &it.store, it.transfers);
            }
        });
    }

    /// As `submit`, from a thread that will wait for the first anyway. That one is given back,
    /// unless it must wait for its turn: a hand-over to another thread would only delay it.
    pub(crate) fn submit_keeping_first(mut self, flow: Flow) -> Option<OwnTransfer> {
        let ForStore { device, store, transfers } = self.by_store.first_mut()?;
        let own =
            device.admit(flow, store, transfers.remove(0)).map(|it| OwnTransfer(store.clone(), it));
        self.submit(flow);
        own
    }
}

impl OwnTransfer {
    pub(crate) fn run(self) {
        self.0.run(self.1);
    }
}
