//! A flush's place in the queue for a page that is changed without a pause.
//!
//! The flush waits there only for a time. Its pin keeps a forgotten latch alive, and a writer ahead
//! of it may be waiting for readers beside whom the page could be copied.

use std::{
    task::Poll,
    time::{Duration, Instant},
};

use crate::{
    cache::Cache,
    frame::{FrameId, Latch, Readiness},
    id::PageKey,
    waiting::{LatchWait, Waiter},
};

/// A pin and the shared latch, which keep writers off a page until it has been copied.
pub(super) struct Turn<'a> {
    cache: &'a Cache,
    frame: FrameId,
}

impl<'a> Turn<'a> {
    /// Queues as a reader does, whom only so many writers may pass. `None` if `frame` no longer has
    /// the page, or `patience` has run out.
    pub(super) fn await_at(
        cache: &'a Cache,
        frame: FrameId,
        key: PageKey,
        patience: Duration,
    ) -> Option<Self> {
        cache.pin_seen(cache.frames().get(frame), key, Readiness::Valid)?;
        let mut wait = LatchWait::new(&cache.waiting, cache.frames(), frame, None, Latch::Shared);
        let (deadline, mut latched) = (Instant::now() + patience, Poll::Pending);
        while latched.is_pending() && Instant::now() < deadline {
            cache.waiting.io.sleep(Some(deadline), |waker| {
                latched = wait.poll(Waiter::Task(waker)).map(drop);
                latched
            });
        }
        drop(wait);
        if latched.is_pending() {
            cache.unpin_frame(frame);
            return None;
        }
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
