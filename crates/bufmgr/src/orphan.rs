//! A file whose last handle has been dropped, until it is closed.

use std::task::{Wake, Waker};

use crate::{
    files::OpenFile,
    layers::Layers,
    sync::{Arc, Mutex, lock},
    waiting::Place,
};

/// Waking it makes one attempt to save and close the file.
pub(crate) struct Orphan {
    file: Arc<OpenFile>,
    /// Keeps it in the wait queue of a latched page, which in turn keeps it alive.
    place: Mutex<Option<Place>>,
    /// The pool's last handle may go with the file's, yet its engine must run until the file is saved.
    layers: Arc<Layers>,
}

impl Orphan {
    /// Closes `file`, now or as soon as it can be saved.
    pub(crate) fn close(layers: Arc<Layers>, file: Arc<OpenFile>) {
        pagestore::wake(Arc::new(Self { file, place: Mutex::default(), layers }).into());
    }

    fn attempt(&self) {
        // The wait queue or the hook that this attempt may end up waiting for gets an orphan of its
        // own, since it may wake that before this call has returned.
        let (file, layers) = (self.file.clone(), self.layers.clone());
        let next = Arc::new(Self { file, place: Mutex::default(), layers });
        let place = self.layers.lifecycle.abandon(&self.file, &Waker::from(next.clone()));
        *lock(&next.place) = place;
    }
}

impl Wake for Orphan {
    fn wake(self: Arc<Self>) {
        // Saving waits for writes that perhaps only this thread can complete, and so may dropping
        // the store.
        if pagestore::may_be_completing() {
            self.layers.io().clone().in_background(move || self.attempt());
        } else {
            let may_write = self.file.policy.is_some() && !self.file.is_closed();
            let _timer = may_write.then(|| self.layers.cache.observer.time_flush());
            self.attempt();
        }
    }
}
