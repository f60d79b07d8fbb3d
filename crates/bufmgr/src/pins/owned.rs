//! Pins that belong to no client.
#![allow(unsafe_code)]

use std::{
    fmt,
    future::poll_fn,
    ops::Deref,
    task::{Poll, Waker, ready},
};

use pagestore::Flow;

use super::{
    anchors::{Anchor, Anchors},
    fetch::{Fetch, Fill, Step},
    guards::{PagePin, ReadLatched, WriteLatched, latch_by_value, sealed},
    pinned::Pinned,
};
use crate::{
    error::Result,
    frame::{Announcement, Frame, FrameId, Readiness},
    id::{Access, PageId, PageKey, ReadOnly, Writable},
    layers::Layers,
    loading::ReadLog,
    sync::Arc,
    waiting::{Waiter, unwrap_ready},
};

/// A pin that belongs to no client: `Send`, `Sync` and `'static`. It keeps its pool alive.
#[must_use]
pub struct OwnedPage<A: Access = ReadOnly> {
    pinned: Pinned<A>,
    anchor: Anchor,
}

latch_by_value!(OwnedPage);

impl<A: Access> OwnedPage<A> {
    #[inline(always)]
    fn hit(anchor: &Anchor, page: PageId<A>) -> Option<Self> {
        let frame = anchor.cache.directory.hint(page.key)?;
        let hit = anchor.cache.hit(frame, page.key)?;
        anchor.cache.observer.note_owned_pin(hit.is_first_use);
        // SAFETY: this is a new pin on the frame, which holds this page, valid.
        Some(unsafe { Self::new(anchor, frame, hit.announcement) })
    }

    #[inline(always)]
    pub(crate) fn pin(anchors: &Anchors, page: PageId<A>) -> Result<Self> {
        let anchor = anchors.of_this_thread();
        if let Some(page) = Self::hit(anchor, page) {
            return Ok(page);
        }
        let frame = unwrap_ready(Miss::new(anchor, page.key).poll(anchor, Waiter::Thread))?;
        // SAFETY: the fetch has pinned the frame, which holds this page, valid.
        Ok(unsafe { Self::counted(anchor, frame) })
    }

    pub(crate) async fn pin_async(anchors: &Anchors, page: PageId<A>) -> Result<Self> {
        let anchor = anchors.of_this_thread();
        if let Some(page) = Self::hit(anchor, page) {
            return Ok(page);
        }
        let mut miss = Miss::new(anchor, page.key);
        let frame = poll_fn(|cx| miss.poll(anchor, Waiter::Task(cx.waker()))).await?;
        // SAFETY: as in `pin`.
        Ok(unsafe { Self::counted(anchors.of_this_thread(), frame) })
    }

    pub(crate) fn try_pin(anchors: &Anchors, page: PageId<A>) -> Result<Option<Self>> {
        let anchor = anchors.of_this_thread();
        if let Some(page) = Self::hit(anchor, page) {
            return Ok(Some(page));
        }
        Ok(fetch_if_cached(anchor, page.key)?.map(|frame| {
            anchor.cache.observer.note_owned_pin(anchor.cache.use_fetched(frame));
            // SAFETY: as in `pin`.
            unsafe { Self::counted(anchor, frame) }
        }))
    }

    /// # Safety
    /// The caller hands over a pin on `frame`, which holds a valid page of a file of `A`. The pin
    /// is `announcement`, or else a counted one.
    #[inline(always)]
    unsafe fn new(
        anchor: &Anchor,
        frame: Frame<'_>,
        announcement: Option<Announcement<'_>>,
    ) -> Self {
        // SAFETY: the anchor keeps the layers, and the pin lasts until `drop`.
        let pinned = unsafe { Pinned::new(anchor, frame, announcement, None) };
        Self { pinned, anchor: anchor.clone() }
    }

    /// # Safety
    /// As for `new`.
    #[inline(always)]
    unsafe fn counted(anchor: &Anchor, frame: FrameId) -> Self {
        // SAFETY: passed on to the caller.
        unsafe { Self::new(anchor, anchor.cache.frames().get(frame), None) }
    }

    /// One more pin on a page of the pool of `anchors`.
    pub(crate) fn beside(anchors: &Anchors, page: &Pinned<A>) -> Self {
        Self::pin_again(anchors.of_this_thread(), page)
    }

    fn pin_again(anchor: &Anchor, page: &Pinned<A>) -> Self {
        let frame = anchor.cache.frames().id_of(page.header());
        page.header().pin_again();
        // SAFETY: just pinned, while `page` held it in its frame.
        unsafe { Self::counted(anchor, frame) }
    }
}

/// Takes a counted pin on a page that is in the pool and is no hit, as one that has been read ahead
/// and is yet to be verified. `None` if that would take a read or a wait.
#[cold]
pub(crate) fn fetch_if_cached(layers: &Arc<Layers>, key: PageKey) -> Result<Option<FrameId>> {
    struct Unpin<'a>(&'a Layers, FrameId);
    impl Drop for Unpin<'_> {
        fn drop(&mut self) {
            self.0.cache.unpin_frame(self.1);
        }
    }

    layers.check_process()?;
    layers.io().poll();
    let cache = &layers.cache;
    let Some(frame) = cache.directory.hint(key) else { return Ok(None) };
    let Some(state) = cache.pin_seen(frame, key, Readiness::Mapped) else { return Ok(None) };
    // This pin keeps the page from eviction, so that the fetch has nothing to read.
    let _pin = Unpin(layers, frame.id);
    if state.is_reading() {
        return Ok(None);
    }
    let (fetch, log) = &mut *Miss::new(layers, key).0;
    Ok(match fetch.step(log, Waiter::Task(Waker::noop()))? {
        Step::Ready(frame) => Some(frame),
        Step::Blocked(_) => None,
    })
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
        log.account().pages.add(1);
        log.account().first_uses.add(layers.cache.use_fetched(frame).into());
        Poll::Ready(Ok(frame))
    }
}

impl Drop for Miss {
    fn drop(&mut self) {
        let (fetch, log) = &mut *self.0;
        log.end_wait(fetch.key().block);
        log.finish();
    }
}

impl<A: Access> Clone for OwnedPage<A> {
    fn clone(&self) -> Self {
        Self::pin_again(&self.anchor, self)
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
        self.pinned.release(&self.anchor.cache);
    }
}

impl<A: Access> fmt::Debug for OwnedPage<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pinned.fmt(f)
    }
}
