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

// First, so that the documentation of `Pool` opens with its everyday methods.
mod pool;

#[doc(hidden)]
pub mod ahead;
mod builder;
mod cgroup;
mod client;
mod cpu;
mod error;
mod file;
mod frames;
mod hit;
mod io;
mod page;
mod stats;
mod sync;
mod write;

pub use pageio::{self, Caching, EngineKind};

use self::io::Waiter;
pub use self::{
    ahead::{LentPage, Preview},
    builder::PoolBuilder,
    client::{Client, Leak, LeakKind, Scope},
    cpu::prefetch,
    error::{Error, HookError, LayoutProblem, Result},
    file::{Access, File, FileOptions, PageId, ReadOnly, Writable, WritePolicy},
    page::{OwnedPage, Page, Pinned, ReadGuard, WriteGuard},
    pool::{Pool, Residency},
    stats::{PoolStats, PoolUsage, ReadStats},
};

/// A client's bookkeeping, for benchmarks to time by itself. Not part of the API.
#[doc(hidden)]
pub mod internals {
    pub use crate::client::ledger::{Owner, RefCounts, Sole};
}

/// The smallest page size, in bytes.
pub const MIN_PAGE_SIZE: usize = 512;
/// The largest page size, in bytes.
pub const MAX_PAGE_SIZE: usize = 64 << 10;

const _: () = {
    const fn send<T: Send>() {}
    const fn shared<T: Send + Sync>() {}
    shared::<(Pool, File, File<Writable>, OwnedPage, OwnedPage<Writable>, Error)>();
    shared::<(LentPage<'_, Writable>, ReadGuard<'_>, WriteGuard<'_>)>();
    send::<(Client, ahead::Cursor)>();
};
