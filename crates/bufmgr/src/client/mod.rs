//! Clients: the owners of pins.

mod holder;
mod leak;
pub(crate) mod owner;
mod page;
mod prefetch;
mod record;
pub(crate) mod refcounts;
mod scope;

use std::fmt;

use self::{holder::Holder, record::Origin};
pub use self::{
    leak::{Leak, LeakKind},
    page::Page,
    scope::Scope,
};
use crate::{
    error::Result,
    id::{Access, PageId, Writable},
    pool::Pool,
    stats::ReadStats,
};

/// Pins pages for one thread or task at a time. Made by [`Pool::client`].
///
/// It knows every pin that it has handed out, and a repeat pin of a page writes nothing shared. It
/// can move between threads, but not be shared by them.
pub struct Client {
    holder: Holder,
}

impl Pool {
    /// A client, to pin pages with. Keep one for each thread.
    pub fn client(&self) -> Client {
        Client { holder: Holder::new(self.clone()) }
    }
}

impl Client {
    /// Pins a page, reading it if it is not cached. However many ask at once, it is read once.
    ///
    /// # Errors
    /// If the page cannot be read or fails verification, or if no frame comes free in time.
    #[inline(always)]
    #[track_caller]
    pub fn pin<A: Access>(&self, page: PageId<A>) -> Result<Page<'_, A>> {
        Page::pin(&self.holder, page, Origin::caller(None))
    }

    /// As [`pin`](Self::pin) if the page is cached. It starts no read and waits for none.
    ///
    /// # Errors
    /// If the page fails verification, or is poisoned.
    #[inline]
    #[track_caller]
    pub fn try_pin<A: Access>(&self, page: PageId<A>) -> Result<Option<Page<'_, A>>> {
        Page::try_pin(&self.holder, page, Origin::caller(None))
    }

    /// Replaces a page without reading it: `fill` gets zeroes, under the exclusive latch, and the
    /// page is then dirty. It also mends a page that is torn on the disk.
    ///
    /// # Errors
    /// As for [`pin`](Self::pin) and [`Pinned::write`](crate::Pinned::write); nothing changes.
    #[track_caller]
    pub fn overwrite(
        &self,
        page: PageId<Writable>,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<Page<'_, Writable>> {
        Page::overwrite(&self.holder, page, Origin::caller(None), fill)
    }

    /// Starts reading those of `pages` pages from `first` that are missing, as far as there are
    /// frames to spare. It waits for nothing; errors come when a page is pinned.
    #[track_caller]
    pub fn prefetch<A: Access>(&self, first: PageId<A>, pages: u64) {
        self.holder.prefetch(first.key, pages, Origin::caller(None));
    }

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
        work(&Scope::begin(&self.holder))
    }

    /// What scopes have found left behind since the last call, in the order that it was released.
    /// Each leak is also a `tracing` warning.
    pub fn take_leaks(&self) -> Vec<Leak> {
        self.holder.take_leaks()
    }

    /// This client's counters.
    pub fn stats(&self) -> ReadStats {
        self.holder.stats()
    }

    /// The pool that it pins in.
    pub fn pool(&self) -> &Pool {
        &self.holder.pool
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("stats", &self.stats()).finish_non_exhaustive()
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use pagestore::MemoryStore;

    use crate::{builder::PoolBuilder, files::FileOptions, sync::counted::pool_wide_locks_in};

    #[test]
    fn a_miss_takes_one_pool_wide_lock_and_one_in_thirty_two_takes_it_twice() {
        let pool = PoolBuilder::default().page_size(512).memory(1024 * 512).build().unwrap();
        let options = FileOptions::read_only().verify(|_, _| Ok(()));
        let file = pool.attach(MemoryStore::new("a", vec![0; 4096 * 512]), options).unwrap();
        let client = pool.client();
        let locks_for = |blocks: std::ops::Range<u64>| {
            pool_wide_locks_in(|| blocks.for_each(|it| drop(client.pin(file.page(it)).unwrap())))
        };
        assert_eq!(locks_for(0..1024), 1024 + 1, "the first also looks up the file");
        assert_eq!(locks_for(1024..4096), 3072 + 3072 / 32);
        assert_eq!(locks_for(4000..4096), 0);
    }
}
