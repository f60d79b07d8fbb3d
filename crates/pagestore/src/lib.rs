//! Where a buffer pool's pages are kept.
//!
//! A [`PageStore`] is an array of bytes that takes [`Transfer`]s without blocking and completes
//! them from any thread. [`LocalFile`] and [`MemoryStore`] are two; [`conformance`] tests yours.
//! `bufmgr`'s `Pool::attach` caches any of them. On their way to a store, transfers pass through
//! its [`Device`], which shares that out among misses, streams and flushes.
//!
//! ```
//! use pagestore::{PageStore, Result, StoreInfo, Transfer};
//!
//! struct Constant(Vec<u8>);
//!
//! impl PageStore for Constant {
//!     fn info(&self) -> StoreInfo {
//!         StoreInfo::new("constant")
//!     }
//!     fn length(&self) -> Result<u64> {
//!         Ok(self.0.len() as u64)
//!     }
//!     fn submit(&self, transfers: Vec<Transfer>) {
//!         for mut read in transfers {
//!             let rest = self.0.get(read.offset() as usize..).unwrap_or_default();
//!             let bytes = read.copy_from(rest);
//!             read.complete(Ok(bytes));
//!         }
//!     }
//! }
//!
//! pagestore::conformance::check(|bytes| Constant(bytes.to_vec())).unwrap();
//! ```
#![forbid(unsafe_code)]

pub mod conformance;
mod device;
mod error;
mod io;
mod local;
mod memory;
mod segmented;
mod store;
mod transfer;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use pageio::{self, Buffer};

pub use self::{
    device::{
        Allowance, Device, Devices, Estimate, Flow, Priority, RateLimit, ReadCosts, Served,
        SharedStore, Traffic,
    },
    error::{Error, LayoutProblem, Result},
    io::{Alarm, Driven, Io, deferring_wakes, may_be_completing, wake},
    local::{LocalFile, LocalOptions, Locking},
    memory::MemoryStore,
    segmented::Segmented,
    store::{DeviceId, Identity, PageStore, Segments, StoreInfo},
    transfer::{Direction, Transfer},
};

/// Locks `mutex` even if it is poisoned, so that I/O still drains while a panic unwinds.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
