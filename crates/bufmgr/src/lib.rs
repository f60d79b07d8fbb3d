//! A buffer pool for storage engines.
//!
//! A [`Pool`] caches pages of the user's own format in *frames*. A *pin* keeps a page in its frame;
//! a *latch* guards the bytes of a page that can change. To read ahead, use the `read_stream` crate.
//!
//! ```
//! use bufmgr::{FileOptions, Pool, WritePolicy};
//!
//! # let dir = tempfile::tempdir()?;
//! # let path = dir.path().join("shop.db");
//! let pool = Pool::builder().page_size(4096).memory(64 << 20).build()?;
//! let client = pool.client();
//!
//! let file = pool.open(&path, FileOptions::writable(WritePolicy::Steal).create())?;
//! let block = file.extend(1)?;
//! let page = client.overwrite(file.page(block), |bytes| bytes[0] = 41)?;
//! page.write()?[0] += 1;
//! drop(page);
//! file.close()?;
//!
//! let file = pool.open(&path, FileOptions::read_only())?;
//! assert_eq!(client.pin(file.page(block))?[0], 42);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// The layers, from the bottom. Each imports only from those before it, which a test checks.
mod cpu;

mod sync;

mod cgroup;

mod error;

mod id;

mod stats;

pub mod observe;

mod frame;

mod directory;

mod waiting;

mod cache;

mod files;

mod loading;

mod write_back;

mod lifecycle;

mod resize;

mod layers;

mod orphan;

mod pins;

mod pool;

mod builder;

mod file;

mod client;

pub mod ahead;

mod run;

mod totals;

pub use bytes::Bytes;
pub use pageio::{self, Caching, EngineKind};
pub use pagestore::{self, LayoutProblem, Locking, Priority, RateLimit};

pub use self::{
    ahead::LentPage,
    builder::{MAX_PAGE_SIZE, MIN_PAGE_SIZE, PoolBuilder},
    client::{Client, Leak, LeakKind, Page, Scope},
    cpu::prefetch,
    error::{Error, HookError, Result},
    file::{File, FileRange},
    files::{FileOptions, WritePolicy},
    id::{Access, PageId, ReadOnly, Writable},
    observe::{Activity, Cause, Label, Waits},
    pins::{
        OwnedPage, PagePin, Pinned, Preview, ReadGuard, ReadLatched, Upgrade, WriteGuard,
        WriteLatched,
    },
    pool::{Pool, Residency},
    run::PageRun,
    stats::{PoolStats, PoolUsage, ReadStats},
    totals::{DeviceTotals, Totals},
};

/// A client's bookkeeping, for benchmarks to time by itself. It changes without notice.
#[cfg(feature = "internals")]
pub mod internals {
    pub use crate::client::{
        owner::{Entry, Owner},
        refcounts::{RefCounts, Search, Sole, Way},
    };
    pub use crate::observe::account::Tally;
}

const _: () = {
    const fn send<T: Send>() {}
    const fn shared<T: Send + Sync>() {}
    shared::<(Pool, File, File<Writable>, OwnedPage, OwnedPage<Writable>, Error)>();
    shared::<(LentPage<'_, Writable>, ReadGuard<'_>, WriteGuard<'_>)>();
    shared::<(ReadLatched<OwnedPage<Writable>>, WriteLatched<OwnedPage<Writable>>)>();
    send::<(Client, ahead::Cursor)>();
};
