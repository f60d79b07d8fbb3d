//! Pins that belong to no client.
#![allow(unsafe_code)]

use std::{
    fmt,
    future::poll_fn,
    ops::Deref,
    task::{Poll, ready},
};

use pagestore::Flow;

use super::{
    fetch::{Fetch, Fill},
    pinned::Pinned,
};
use crate::{
    error::Result,
    frame::FrameId,
    id::{Access, PageId, PageKey, ReadOnly},
    layers::Layers,
    loading::ReadLog,
    sync::Arc,
    waiting::{Waiter, unwrap_ready},
};

/// A pin that belongs to no client: `Send`, `Sync` and `'static`. It keeps its pool alive.
#[must_use]
pub struct OwnedPage<A: Access = ReadOnly> {
    pinned: Pinned<A>,
    layers: Arc<Layers>,
}

impl<A: Access> OwnedPage<A> {
    #[inline(always)]
    pub(crate) fn pin(layers: &Arc<Layers>, page: PageId<A>) -> Result<Self> {
        let frame = match hit(layers, page.key) {
            Some(frame) => frame,
            None => unwrap_ready(Miss::new(layers, page.key).poll(layers, Waiter::Thread))?,
        };
        // SAFETY: either way there is a new pin on the frame, which holds this page, valid.
        Ok(unsafe { Self::new(layers, frame) })
    }

    pub(crate) async fn pin_async(layers: &Arc<Layers>, page: PageId<A>) -> Result<Self> {
        let frame = match hit(layers, page.key) {
            Some(frame) => frame,
            None => {
                let mut miss = Miss::new(layers, page.key);
                poll_fn(|cx| miss.poll(layers, Waiter::Task(cx.waker()))).await?
            }
        };
        // SAFETY: as in `pin`.
        Ok(unsafe { Self::new(layers, frame) })
    }

    /// # Safety
    /// The caller hands over a shared pin on `frame`, which holds a valid page of a file of `A`.
    #[inline(always)]
    unsafe fn new(layers: &Arc<Layers>, frame: FrameId) -> Self {
        // SAFETY: `layers` is kept, and the pin lasts until `drop`.
        let pinned = unsafe { Pinned::new(layers, layers.cache.frames().get(frame)) };
        Self { pinned, layers: layers.clone() }
    }

    /// One more pin on a page of the pool of `layers`.
    pub(crate) fn beside(layers: &Arc<Layers>, page: &Pinned<A>) -> Self {
        let frame = layers.cache.frames().id_of(page.header());
        page.header().pin_again();
        // SAFETY: just pinned, while `page` held it in its frame.
        unsafe { Self::new(layers, frame) }
    }
}

#[inline(always)]
fn hit(layers: &Layers, key: PageKey) -> Option<FrameId> {
    let frame = layers.cache.directory.hint(key)?;
    layers.cache.hit(frame, key).map(|_| frame.id)
}

/// A fetch with a log of its own. It is boxed to keep the future of a hit small.
struct Miss(Box<(Fetch, ReadLog)>);

impl Miss {
    #[cold]
    fn new(layers: &Arc<Layers>, key: PageKey) -> Self {
        Self(Box::new((
            Fetch::new(layers.clone(), key, Fill::Read, Flow::MISS),
            layers.loader.new_log(),
        )))
    }

    /// When it is ready, the caller has a shared pin on the frame.
    fn poll(&mut self, layers: &Layers, waiter: Waiter<'_>) -> Poll<Result<FrameId>> {
        let (fetch, log) = &mut *self.0;
        let frame = ready!(fetch.poll(log, waiter))?;
        log.finish(layers.io(), 1, layers.cache.use_fetched(frame).into());
        Poll::Ready(Ok(frame))
    }
}

impl<A: Access> Clone for OwnedPage<A> {
    fn clone(&self) -> Self {
        Self::beside(&self.layers, self)
    }
}

impl<A: Access> Deref for OwnedPage<A> {
    type Target = Pinned<A>;

    #[inline]
    fn deref(&self) -> &Pinned<A> {
        &self.pinned
    }
}

impl<A: Access> Drop for OwnedPage<A> {
    #[inline]
    fn drop(&mut self) {
        self.layers.cache.unpin(self.pinned.header());
    }
}

impl<A: Access> fmt::Debug for OwnedPage<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pinned.fmt(f)
    }
}
