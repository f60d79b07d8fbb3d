//! Scopes, and what they find left behind.

use std::{fmt, ops::Range, panic::Location, path::Path};

use super::{
    Client, ReadLog,
    ledger::{Origin, ROOT_SCOPE},
};
use crate::{Access, Page, PageId, Result, sync::Arc};

/// A client remembers this many leaks until they are taken; all are logged and counted.
const MOST_LEAKS_KEPT: usize = 1024;

impl Client {
    /// Runs `work` in a scope. When it ends, by return or by panic, pins whose guards were
    /// forgotten are released, newest first, and reported: see [`take_leaks`](Self::take_leaks).
    /// Owned pages and frames under I/O are never touched.
    ///
    /// ```
    /// # use bufmgr::{FileOptions, Pool};
    /// # let dir = tempfile::tempdir()?;
    /// # let path = dir.path().join("pages");
    /// # std::fs::write(&path, [0; 8192])?;
    /// # let pool = Pool::builder().build()?;
    /// # let file = pool.open(path, FileOptions::read_only())?;
    /// let client = pool.client();
    /// client.scope(|scope| scope.pin(file.page(0)).map(std::mem::forget))?;
    /// assert_eq!(client.take_leaks()[0].blocks, 0..1);
    /// assert_eq!(pool.usage().pinned, 0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn scope<T>(&self, work: impl FnOnce(&Scope<'_>) -> T) -> T {
        let id = self.ledger.begin_scope();
        work(&Scope { client: self, id })
    }

    pub(super) fn end_scope(&self, scope: u32) {
        let core = &*self.pool.core;
        let mut leaks = Vec::new();
        let mut note = |kind, file, blocks, taken_at| {
            let path = core.files.get(file).ok().map(|file| file.path.clone());
            leaks.push(Leak { kind, path, blocks, taken_at });
        };
        for (frame, pin, is_last) in self.ledger.end_scope(scope) {
            let key = core.frames.get(frame).key();
            note(LeakKind::Pin, key.file, key.block..key.block + 1, pin.taken_at);
            core.counters.note_leaked_pin();
            if is_last {
                core.unpin(frame);
            }
        }
        if scope != ROOT_SCOPE && !self.prefetches.borrow().is_empty() {
            self.with_log(ReadLog::open_mail);
            let mut prefetches = self.prefetches.borrow_mut();
            for (_, read) in prefetches.extract_if(.., |_, read| read.origin.scope == scope) {
                note(LeakKind::Read, read.file, read.blocks, read.origin.call);
            }
        }
        for leak in leaks {
            tracing::warn!(name: "leak", target: "foreread", "a scope ended with {leak}");
            let mut kept = self.leaks.borrow_mut();
            if kept.len() < MOST_LEAKS_KEPT {
                kept.push(leak);
            }
        }
    }

    /// What scopes have found left behind since the last call, in the order that it was released.
    /// Each leak is also a `tracing` warning.
    pub fn take_leaks(&self) -> Vec<Leak> {
        self.leaks.take()
    }
}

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
