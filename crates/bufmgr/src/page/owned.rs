//! Pins that belong to no client.

use std::{future::poll_fn, ops::Deref};

use super::Pinned;
use crate::{
    Access, PageId, Pool, ReadOnly, Result, Waiter,
    client::Miss,
    file::PageKey,
    frames::{Frame, FrameId},
    io::unwrap_ready,
};

impl Pool {
    /// Pins a page without a client. A [`Client`](crate::Client) is faster on pages that threads share.
    ///
    /// # Errors
    /// As for [`Client::pin`](crate::Client::pin).
    #[inline(always)]
    pub fn pin<A: Access>(&self, page: PageId<A>) -> Result<OwnedPage<A>> {
        let frame = match self.hit(page.key) {
            Some(frame) => frame,
            None => unwrap_ready(Miss::new(&self.core, page.key).poll(Waiter::Thread))?,
        };
        // SAFETY: either way there is a new pin on the frame, which holds this page, `VALID`.
        Ok(unsafe { OwnedPage::new(self, self.core.frames.frame(frame)) })
    }

    /// As [`pin`](Self::pin), without blocking the executor, whichever it is. Cancel-safe: a read
    /// that it started finishes by itself.
    ///
    /// # Errors
    /// As for [`Client::pin`](crate::Client::pin).
    pub async fn pin_async<A: Access>(&self, page: PageId<A>) -> Result<OwnedPage<A>> {
        let frame = match self.hit(page.key) {
            Some(frame) => frame,
            None => {
                let mut miss = Miss::new(&self.core, page.key);
                poll_fn(|cx| miss.poll(Waiter::Task(cx.waker()))).await?
            }
        };
        // SAFETY: as in `pin`.
        Ok(unsafe { OwnedPage::new(self, self.core.frames.frame(frame)) })
    }

    #[inline(always)]
    fn hit(&self, key: PageKey) -> Option<FrameId> {
        let frame = self.core.frames.hint(key)?;
        self.core.hit(frame, key).map(|_| frame.id)
    }
}

/// A pin that belongs to no client: `Send`, `Sync` and `'static`. It keeps its pool alive.
#[must_use]
#[derive(Debug)]
pub struct OwnedPage<A: Access = ReadOnly> {
    pinned: Pinned<A>,
    pool: Pool,
}

impl<A: Access> OwnedPage<A> {
    /// # Safety
    /// The caller hands over a shared pin on `frame`, which holds a `VALID` page of a file of `A`.
    #[inline(always)]
    unsafe fn new(pool: &Pool, frame: Frame<'_>) -> Self {
        // SAFETY: `pool` is kept, and the pin lasts until `drop`.
        Self { pinned: unsafe { Pinned::new(&pool.core, frame) }, pool: pool.clone() }
    }

    /// One more pin on a page of `pool`.
    pub(crate) fn beside(pool: &Pool, page: &Pinned<A>) -> Self {
        page.descriptor().pin_again();
        // SAFETY: just pinned, while `page` held it in its frame.
        unsafe { Self::new(pool, pool.core.frames.frame(page.frame())) }
    }
}

impl<A: Access> Clone for OwnedPage<A> {
    fn clone(&self) -> Self {
        Self::beside(&self.pool, self)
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
        self.pool.core.unpin_at(self.pinned.descriptor());
    }
}
