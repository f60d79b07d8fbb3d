//! Scopes: stretches of work that release what they forgot to.
#![allow(unsafe_code)]

use super::{
    holder::Holder,
    page::Page,
    record::{Origin, ScopePins},
};
use crate::{
    error::Result,
    id::{Access, PageId, Writable},
};

/// A stretch of a client's work that cleans up after itself; see [`Client::scope`](crate::Client::scope).
pub struct Scope<'c> {
    holder: &'c Holder,
    /// Pins point to it, so a scope is only ever lent.
    pins: ScopePins,
}

impl<'c> Scope<'c> {
    #[inline]
    pub(super) fn begin(holder: &'c Holder) -> Self {
        Self { holder, pins: ScopePins::new(0) }
    }

    /// As [`Client::pin`](crate::Client::pin), for a page that cannot outlive this scope.
    ///
    /// # Errors
    /// As for `Client::pin`.
    #[inline(always)]
    #[track_caller]
    pub fn pin<A: Access>(&self, page: PageId<A>) -> Result<Page<'_, A>> {
        Page::pin(self.holder, page, Origin::caller(Some(&self.pins)))
    }

    /// As [`Client::try_pin`](crate::Client::try_pin), for a page that cannot outlive this scope.
    ///
    /// # Errors
    /// As for `Client::try_pin`.
    #[inline]
    #[track_caller]
    pub fn try_pin<A: Access>(&self, page: PageId<A>) -> Result<Option<Page<'_, A>>> {
        Page::try_pin(self.holder, page, Origin::caller(Some(&self.pins)))
    }

    /// As [`Client::overwrite`](crate::Client::overwrite), for a page that cannot outlive this scope.
    ///
    /// # Errors
    /// As for `Client::overwrite`.
    #[track_caller]
    pub fn overwrite(
        &self,
        page: PageId<Writable>,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<Page<'_, Writable>> {
        Page::overwrite(self.holder, page, Origin::caller(Some(&self.pins)), fill)
    }

    /// As [`Client::prefetch`](crate::Client::prefetch). Reads still in flight when the scope ends are reported, and left
    /// to the pool.
    #[track_caller]
    pub fn prefetch<A: Access>(&self, first: PageId<A>, pages: u64) {
        self.holder.prefetch(first.key, pages, Origin::caller(Some(&self.pins)));
    }

    /// Runs `work` in a scope within this one.
    pub fn scope<T>(&self, work: impl FnOnce(&Scope<'_>) -> T) -> T {
        work(&Scope::begin(self.holder))
    }
}

impl Drop for Scope<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the guard of each of its pins borrows the scope.
        unsafe { self.holder.end_scope(&self.pins) };
    }
}
