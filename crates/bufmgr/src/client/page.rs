//! A pin that a client holds.
#![allow(unsafe_code)]

use std::{fmt, marker::PhantomData, mem::ManuallyDrop, ops::Deref};

use super::{
    holder::{Held, Holder},
    record::Origin,
};
use crate::{
    error::Result,
    id::{Access, PageId, ReadOnly, Writable},
    pins::{Fill, OwnedPage, PagePin, Pinned, ReadLatched, WriteLatched, latch_by_value, sealed},
};

/// A pin that a [`Client`](crate::Client) or a [`Scope`](crate::Scope) holds, until this is dropped.
#[must_use]
pub struct Page<'c, A: Access = ReadOnly> {
    /// It is on a page of a file of `A`, which has been valid.
    held: ManuallyDrop<Held<'c>>,
    access: PhantomData<A>,
}

latch_by_value!(Page<'_>);

impl<'c, A: Access> Page<'c, A> {
    #[inline(always)]
    fn new(held: Held<'c>) -> Self {
        Self { held: ManuallyDrop::new(held), access: PhantomData }
    }

    #[inline(always)]
    pub(super) fn pin(holder: &'c Holder, page: PageId<A>, origin: Origin<'c>) -> Result<Self> {
        match holder.hit(page.key, origin) {
            Some(held) => Ok(Self::new(held)),
            None => holder.fetch(page.key, Fill::Read, origin).map(Self::new),
        }
    }

    #[inline]
    pub(super) fn try_pin(
        holder: &'c Holder,
        page: PageId<A>,
        origin: Origin<'c>,
    ) -> Result<Option<Self>> {
        match holder.hit(page.key, origin) {
            Some(held) => Ok(Some(Self::new(held))),
            None => Ok(holder.fetch_if_cached(page.key, origin)?.map(Self::new)),
        }
    }

    #[inline(always)]
    fn holder(&self) -> &'c Holder {
        // SAFETY: the holder has been borrowed since it made the record.
        unsafe { &*self.held.holder }
    }

    /// Turns this into a pin that can outlive its client and cross threads.
    pub fn into_owned(self) -> OwnedPage<A> {
        OwnedPage::beside(&self.holder().pool.anchors, &self)
    }
}

impl<'c> Page<'c, Writable> {
    pub(super) fn overwrite(
        holder: &'c Holder,
        page: PageId<Writable>,
        origin: Origin<'c>,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<Self> {
        // If the page is not valid, the fetch has left it unproven for this thread, and `zeroed`
        // is the first thing done with it.
        let page = Self::new(holder.fetch(page.key, Fill::Later, origin)?);
        fill(&mut WriteLatched::zeroed(&*page)?);
        Ok(page)
    }
}

impl<A: Access> Deref for Page<'_, A> {
    type Target = Pinned<A>;

    #[inline(always)]
    fn deref(&self) -> &Pinned<A> {
        // SAFETY: the page was pinned by an id of `A`.
        unsafe { self.held.pinned.with_access() }
    }
}

impl<A: Access> Drop for Page<'_, A> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: it is not used again.
        self.holder().release(unsafe { ManuallyDrop::take(&mut self.held) });
    }
}

impl<A: Access> fmt::Debug for Page<'_, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
