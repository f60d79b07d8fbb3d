//! Keeping a pool alive without writing its one count of references.

use crossbeam_utils::CachePadded;

use crate::{
    layers::Layers,
    sync::{Arc, thread_number},
};

/// Threads beyond this many share anchors.
const ANCHORS: usize = if cfg!(loom) { 1 } else { 64 };

/// A reference to a pool's layers, whose own count is on a line that one thread writes.
pub(super) type Anchor = Arc<CachePadded<Arc<Layers>>>;

/// An anchor for each thread. A pool's handles own this, and its owned pages one anchor each.
pub(crate) struct Anchors([Anchor; ANCHORS]);

impl Anchors {
    pub(crate) fn new(layers: &Arc<Layers>) -> Self {
        Self(std::array::from_fn(|_| Arc::new(CachePadded::new(layers.clone()))))
    }

    #[inline(always)]
    pub(super) fn of_this_thread(&self) -> &Anchor {
        thread_number::ask();
        &self.0[thread_number::current() as usize % ANCHORS]
    }
}
