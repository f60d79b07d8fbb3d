//! Pins, in the forms that users hold them.
#![allow(unsafe_code)]

mod owned;
mod pinned;

use std::{fmt, ops::Deref};

pub use self::{
    owned::OwnedPage,
    pinned::{Pinned, ReadGuard, WriteGuard},
};
use crate::{Access, Client, ReadOnly, client::Receipt, frames::Frame};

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
