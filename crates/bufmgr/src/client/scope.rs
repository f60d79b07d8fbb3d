//! Scopes, and what they find left behind.

use std::{fmt, ops::Range, panic::Location, path::Path};

use super::{Client, ledger::Origin};
use crate::{Access, Page, PageId, Result, sync::Arc};

/// A stretch of a client's work that cleans up after itself; see [`Client::scope`].
pub struct Scope<'c> {
    pub(super) client: &'c Client,
    pub(super) id: u32,
}

impl Scope<'_> {
    /// As [`Client::pin`], for a page that cannot outlive this scope.
    ///
    /// # Errors
    /// As for `Client::pin`.
    #[inline]
    #[track_caller]
    pub fn pin<A: Access>(&self, page: PageId<A>) -> Result<Page<'_, A>> {
        self.client.pin_from(page, Origin::caller(self.id))
    }

    /// As [`Client::prefetch`]. Reads still in flight when the scope ends are reported, and left
    /// to the pool.
    #[track_caller]
    pub fn prefetch<A: Access>(&self, first: PageId<A>, pages: u64) {
        self.client.prefetch_from(first.key, pages, Origin::caller(self.id));
    }

    /// Runs `work` in a scope within this one.
    pub fn scope<T>(&self, work: impl FnOnce(&Scope<'_>) -> T) -> T {
        self.client.scope(work)
    }
}

impl Drop for Scope<'_> {
    fn drop(&mut self) {
        self.client.end_scope(self.id);
    }
}

/// Something that a scope still had when it ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Leak {
    /// What it was.
    pub kind: LeakKind,
    /// Its file, unless that has been closed.
    pub path: Option<Arc<Path>>,
    /// Its pages.
    pub blocks: Range<u64>,
    /// The call that took it.
    pub taken_at: &'static Location<'static>,
}

/// What a [`Leak`] was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeakKind {
    /// A pin whose guard was forgotten. It has been released.
    Pin,
    /// A prefetch still in flight. The pool keeps its frames until it finishes.
    Read,
}

impl fmt::Display for Leak {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.kind == LeakKind::Pin { "pin" } else { "read" };
        let path = self.path.as_deref().unwrap_or(Path::new("a closed file")).display();
        write!(f, "a {kind} of block {} of {path}, taken at {}", self.blocks.start, self.taken_at)
    }
}
