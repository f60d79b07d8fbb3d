//! Objects in S3, Google Cloud Storage, Azure or on a web server, as files of a [`bufmgr`] pool.
//!
//! A [`Location`] names an object or a folder of them. Opening it gives an [`Object`], a read-only
//! store that a pool attaches beside its local files. Requests run on this crate's own threads, so
//! callers may block or be tasks of any runtime.
//!
//! ```
//! use std::sync::Arc;
//!
//! use bufmgr::{FileOptions, Pool};
//! use foreread_objects::Location;
//! use foreread_objects::object_store::{ObjectStoreExt, memory::InMemory};
//! use read_stream::ReadAt;
//!
//! let store = Arc::new(InMemory::new());
//! # let (runtime, path) = (tokio::runtime::Runtime::new()?, "logs/today".into());
//! # runtime.block_on(store.put(&path, "hello".into()))?;
//! // Or `Location::parse("s3://bucket/logs/today")?`.
//! let object = Location::new(store, "logs/today")?.open()?;
//! let pool = Pool::builder().build()?;
//! let file = pool.attach(object, FileOptions::read_only().any_length())?;
//! let mut word = [0; 5];
//! file.read_at(&mut word, 0)?;
//! assert_eq!(&word, b"hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

mod download;
mod failure;
mod hedge;
mod location;
mod object;
mod runtime;
mod service;
#[cfg(feature = "urls")]
mod urls;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use object_store;

pub use self::{failure::without_signatures, location::Location, object::Object, service::Traffic};

/// Locks `mutex` even if it is poisoned: a store's panic fails only its own read.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Compiles the manual's programs.
#[cfg(all(doctest, feature = "urls"))]
#[doc = include_str!("../../../docs/bytes.md")]
struct Manual;
