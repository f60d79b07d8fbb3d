//! Pins, in the forms that users hold them.
#![allow(unsafe_code)]

mod pinned;

use std::{fmt, ops::Deref};

pub use self::pinned::{Pinned, ReadGuard, WriteGuard};
use crate::{Access, Client, Pool, ReadOnly, client::Receipt, frames::Frame};

/// A pin that a [`Client`] or a [`Scope`](crate::Scope) holds, until this is dropped.
#[must_use]
pub struct Page<'c, A: Access = ReadOnly> {
    pinned: Pinned<A>,
    client: &'c Client,
    receipt: Receipt<'c>,
}

impl<'c, A: Access> Page<'c, A> {
    /// # Safety
    /// `receipt` must be the client's record of a pin on `frame`, and nobody else's to release, in
    /// a scope that outlasts `'c`. The frame must hold a `VALID` page of a file of `A`.
    #[inline(always)]
    pub(crate) unsafe fn new(client: &'c Client, frame: Frame<'_>, receipt: Receipt<'c>) -> Self {
        // SAFETY: the client keeps the pool alive, and the pin lasts until `drop`.
        let pinned = unsafe { Pinned::new(&client.pool.core, frame) };
        Self { pinned, client, receipt }
    }

    /// Turns this into a pin that can outlive its client and cross threads.
    pub fn into_owned(self) -> OwnedPage<A> {
        OwnedPage::beside(&self.client.pool, &self)
    }
}

impl<A: Access> Deref for Page<'_, A> {
    type Target = Pinned<A>;

    #[inline(always)]
    fn deref(&self) -> &Pinned<A> {
        &self.pinned
    }
}

impl<A: Access> Drop for Page<'_, A> {
    #[inline(always)]
    fn drop(&mut self) {
        self.client.release(self.pinned.descriptor(), self.receipt);
    }
}

impl<A: Access> fmt::Debug for Page<'_, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pinned.fmt(f)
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
    pub(crate) unsafe fn new(pool: &Pool, frame: Frame<'_>) -> Self {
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
