//! An SQLite VFS that reads ahead along B-trees, from local files and from object stores.
//!
//! ```
//! use rusqlite::Connection;
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("app.db").display().to_string();
//! # Connection::open(&path)?.execute_batch("CREATE TABLE t AS SELECT 7 AS n")?;
//! foreread_sqlite::register()?;
//! let database = Connection::open(format!("file:{path}?vfs=foreread"))?;
//! assert_eq!(database.query_one("SELECT sum(n) FROM t", [], |row| row.get(0)), Ok(7));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The same crate builds the loadable extension, `libforeread_sqlite`.

mod failure;
#[allow(unsafe_code)]
mod ffi;
mod forecast;
#[cfg(feature = "parsers")]
pub mod format;
#[cfg(not(feature = "parsers"))]
mod format;
mod local;
mod pages;
mod parameters;
mod pools;
mod reader;
#[cfg(feature = "urls")]
mod remote;
mod vfs;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use bufmgr;

pub use self::{
    failure::last_error,
    vfs::{Vfs, register},
};

/// Locks `mutex` even if it is poisoned: a panic fails only the call from SQLite that it was in.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Compiles the manual's programs.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/sqlite.md")]
struct Manual;
