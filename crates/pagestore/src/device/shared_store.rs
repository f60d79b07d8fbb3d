//! A store that a file and its queued transfers own together.

use std::{ops::Deref, sync::Arc};

use crate::{Io, PageStore, may_be_completing};

/// A store as a [`Device`](super::Device) holds it. Clones share it.
///
/// A store's drop may wait for the thread that completes its transfers. So if that thread may be
/// the one that lets go last, the store is dropped in the background.
#[derive(Clone)]
pub struct SharedStore(Arc<Owner>);

struct Owner {
    /// `None` only while this is dropped.
    store: Option<Arc<dyn PageStore>>,
    io: Io,
}

impl SharedStore {
    pub(super) fn new(store: Arc<dyn PageStore>, io: &Io) -> Self {
        Self(Arc::new(Owner { store: Some(store), io: io.clone() }))
    }

    /// Whether `other` is a clone of this.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Deref for SharedStore {
    type Target = dyn PageStore;

    fn deref(&self) -> &Self::Target {
        self.0.store.as_deref().expect("it has not been dropped")
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        if may_be_completing() && !self.io.is_forked() {
            let store = self.store.take();
            self.io.in_background(|| drop(store));
        }
    }
}

impl std::fmt::Debug for SharedStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SharedStore").finish_non_exhaustive()
    }
}
