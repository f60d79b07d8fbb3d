//! A pin that a client holds.
#![allow(unsafe_code)]

use std::{fmt, ops::Deref};

use super::{
    holder::Holder,
    ledger::{Origin, Receipt},
};
use crate::{
    error::Result,
    frame::Frame,
    id::{Access, PageId, ReadOnly, Writable},
    pins::{Fill, OwnedPage, Pinned},
};

/// A pin that a [`Client`](crate::Client) or a [`Scope`](crate::Scope) holds, until this is dropped.
#[must_use]
pub struct Page<'c, A: Access = ReadOnly> {
    pinned: Pinned<A>,
    holder: &'c Holder,
    receipt: Receipt<'c>,
}

impl<'c, A: Access> Page<'c, A> {
    /// The scope of `origin` must outlast `'c`.
    #[inline(always)]
    pub(super) fn pin(holder: &'c Holder, page: PageId<A>, origin: Origin) -> Result<Self> {
        let (frame, receipt) = holder.pin(page.key, origin)?;
        // SAFETY: this is a new pin, on a frame that holds a valid page of `A`.
        Ok(unsafe { Self::new(holder, frame, receipt) })
    }

    /// # Safety
    /// `receipt` must be the holder's record of a pin on `frame`, and nobody else's to release, in
    /// a scope that outlasts `'c`. The frame must hold a valid page of a file of `A`.
    #[inline(always)]
    unsafe fn new(holder: &'c Holder, frame: Frame<'_>, receipt: Receipt<'c>) -> Self {
        // SAFETY: the holder keeps the pool alive, and the pin lasts until `drop`.
        let pinned = unsafe { Pinned::new(&holder.layers, frame) };
        Self { pinned, holder, receipt }
    }

    /// Turns this into a pin that can outlive its client and cross threads.
    pub fn into_owned(self) -> OwnedPage<A> {
        OwnedPage::beside(&self.holder.layers, &self)
    }
}

impl<'c> Page<'c, Writable> {
    pub(super) fn overwrite(
        holder: &'c Holder,
        page: PageId<Writable>,
        origin: Origin,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<Self> {
        let (frame, receipt) = holder.fetch(page.key, Fill::Later, origin)?;
        // SAFETY: the receipt stands for a pin on this frame. If the page is not valid, the fetch
        // has left it unproven for this thread, and `zeroed` is the first thing done with it.
        let page = unsafe { Self::new(holder, holder.layers.cache.frames().get(frame), receipt) };
        fill(&mut page.zeroed()?);
        Ok(page)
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
        self.holder.release(self.pinned.header(), self.receipt);
    }
}

impl<A: Access> fmt::Debug for Page<'_, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pinned.fmt(f)
    }
}
