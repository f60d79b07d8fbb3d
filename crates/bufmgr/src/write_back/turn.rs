//! A flush's place in the queue for a page that is changed without a pause.

use crate::{
    cache::Cache,
    frame::{FrameId, Latch, Readiness},
    id::PageKey,
    waiting::{LatchWait, Waiter, unwrap_ready},
};

/// A pin and the shared latch, which keep writers off a page until it has been copied.
pub(super) struct Turn<'a> {
    cache: &'a Cache,
    frame: FrameId,
}

impl<'a> Turn<'a> {
    /// Queues as a reader does, whom only so many writers may pass. `None` if `frame` no longer has
    /// the page.
    pub(super) fn await_at(cache: &'a Cache, frame: FrameId, key: PageKey) -> Option<Self> {
        cache.pin_seen(cache.frames().get(frame), key, Readiness::Valid)?;
        let mut wait = LatchWait::new(&cache.waiting, cache.frames(), frame, None, Latch::Shared);
        unwrap_ready(wait.poll(Waiter::Thread));
        Some(Self { cache, frame })
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let header = self.cache.frames().header(self.frame);
        if header.unlatch(Latch::Shared) {
            self.cache.waiting.notify(self.frame, header);
        }
        self.cache.unpin(header);
    }
}
