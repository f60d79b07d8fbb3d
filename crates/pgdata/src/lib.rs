//! Reads the tables of a cleanly stopped cluster of PostgreSQL 14 to 18, without a server.
//!
//! Every answer is the one that PostgreSQL would give. Where that cannot be certain, the request
//! is [refused](Refusal) before its first row.
//!
//! ```no_run
//! use bufmgr::{Caching, Pool};
//! use heapam::{PAGE_SIZE, ScanOptions};
//! use pgdata::{AccessPath, Cluster, Output, Query};
//!
//! let pool = Pool::builder().page_size(PAGE_SIZE).memory(256 << 20).build()?;
//! let cluster = Cluster::open(&pool, "data", Caching::Auto)?;
//! let query = Query::new("orders")
//!     .access(AccessPath::Index("orders_placed_idx".into()))
//!     .filter("placed >= 2024-01-01".parse()?)
//!     .output(Output::Sum("amount".into()));
//! let plan = cluster.database("shop")?.plan(&query)?;
//! plan.run(&ScanOptions::default(), &mut std::io::stdout())?;
//! # Ok::<_, Box<dyn std::error::Error>>(())
//! ```
//!
//! For loops of your own, [`Database::open_heap`] and [`Database::open_index`] give the table and
//! its indexes to `heapam`'s scans. The [`cache`] is generic, and needs no cluster.

#![forbid(unsafe_code)]

pub mod cache;
mod catalog;
mod cluster;
mod database;
mod error;
mod family;
mod files;
#[cfg(feature = "parsers")]
pub mod format;
#[cfg(not(feature = "parsers"))]
mod format;
mod index;
mod listing;
mod query;
mod stores;
mod table;
mod toast;
mod transactions;
mod value;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use cluster::Cluster;
pub use database::Database;
pub use error::{Error, Object, Refusal};
pub use format::Malformed;
pub use listing::{ColumnInfo, IndexInfo, RelationInfo};
pub use query::{
    AccessPath, Condition, ConditionError, Operator, Outcome, Output, Piece, Plan, Query, Running,
};
pub use stores::Directory;
pub use table::{Column, Table};
pub use value::{ResolvedType, Type};

/// Locks `mutex` even if it is poisoned: a panic reaches the caller of its own query only.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
