//! Reading ahead: the parts that `read_stream` is built from, for a policy of your own.
//!
//! A policy drives a [`Cursor`], which starts reads, hears when they finish, and pins one page at
//! a time. For each page that its consumer wants:
//!
//! 1. Take [`Cursor::finished_reads`], and start more with [`Cursor::read_ahead`], within the
//!    cursor's [`share`](Cursor::share) of the pool and its [`device_limits`](Cursor::device_limits).
//! 2. Try [`Cursor::hit`]. If that fails, call [`Cursor::fetch`]; while that is blocked,
//!    [`Cursor::wait`] and go back to step 1. Then call [`Cursor::end_wait`].
//!
//! Pages that are read ahead are not pinned. Eviction passes over them once, and takes them if it
//! must, so a cursor that stalls holds nobody up.
//!
//! ```
//! use bufmgr::ahead::{Cursor, Fetched, Issued, Reuse, Waiter, unwrap_ready};
//! use bufmgr::{FileOptions, Pool, pagestore::MemoryStore};
//!
//! let pool = Pool::builder().page_size(512).memory(1 << 20).build()?;
//! let file = pool.attach(MemoryStore::new("sevens", [7; 4096]), FileOptions::read_only())?;
//! let mut cursor = Cursor::new(&pool);
//! let issued = cursor
//!     .read_ahead(Waiter::Thread, |reads| reads.read(file.page(0), &[0, 1, 5, 7], Reuse::Possible, 0));
//! assert_eq!(issued, Issued::Read(0..8));
//! assert_eq!((cursor.stats().pages_read, cursor.stats().gap_pages), (4, 4));
//! while let Fetched::Blocked = cursor.fetch(file.page(5), Waiter::Thread)? {
//!     cursor.finished_reads().for_each(drop);
//!     unwrap_ready(cursor.wait(Waiter::Thread));
//! }
//! cursor.end_wait(file.page(5));
//! assert_eq!(cursor.page().unwrap()[0], 7);
//! # Ok::<(), bufmgr::Error>(())
//! ```

mod cursor;
mod reads;

pub use self::{
    cursor::{Cursor, DeviceLimits, Fetched, LentPage},
    reads::{Issued, Kept, LONGEST_READ_BYTES, Reads, Reuse, keep_if_cached},
};
pub use crate::{
    loading::FinishedRead,
    pins::Guess,
    waiting::{Waiter, unwrap_ready},
};
