//! Scopes: stretches of work that release what they forgot to.

use super::{holder::Holder, ledger::Origin, page::Page};
use crate::{
    error::Result,
    id::{Access, PageId},
};

/// A stretch of a client's work that cleans up after itself; see [`Client::scope`](crate::Client::scope).
pub struct Scope<'c> {
    holder: &'c Holder,
    id: u32,
}

impl<'c> Scope<'c> {
    pub(super) fn begin(holder: &'c Holder) -> Self {
        Self { holder, id: holder.begin_scope() }
    }

    /// As [`Client::pin`](crate::Client::pin), for a page that cannot outlive this scope.
    ///
    /// # Errors
    /// As for `Client::pin`.
    #[inline]
    #[track_caller]
    pub fn pin<A: Access>(&self, page: PageId<A>) -> Result<Page<'_, A>> {
        Page::pin(self.holder, page, Origin::caller(self.id))
    }

    /// As [`Client::prefetch`](crate::Client::prefetch). Reads still in flight when the scope ends are reported, and left
    /// to the pool.
    #[track_caller]
    pub fn prefetch<A: Access>(&self, first: PageId<A>, pages: u64) {
        self.holder.prefetch(first.key, pages, Origin::caller(self.id));
    }

    /// Runs `work` in a scope within this one.
    pub fn scope<T>(&self, work: impl FnOnce(&Scope<'_>) -> T) -> T {
        work(&Scope::begin(self.holder))
    }
}

impl Drop for Scope<'_> {
    fn drop(&mut self) {
        self.holder.end_scope(self.id);
    }
}
