//! Range scans, look-ups by key and bulk build of B-trees in PostgreSQL's format.
//!
//! [`BTreeBuilder`] writes an index. [`BTree::range`] turns a [`KeyRange`] into batches of tuple
//! ids, reading leaves ahead, for the scans of a [`heapam::Heap`]. [`BTree::look_up`] does so for
//! many keys or ranges at once. A tree takes no inserts.
//! `docs/heap-and-index.md` is the manual, and starts with a whole program.
#![forbid(unsafe_code)]

mod build;
mod dead;
mod descent;
mod entries;
mod format;
mod key;
mod leaves;
mod level;
mod lookups;
mod probe;
mod range;
mod scan;
mod table_index;
mod tree;
mod walk;

pub use build::BTreeBuilder;
pub use entries::EntryFilter;
pub use format::tuple::{IndexTuple, MAX_COLUMNS, MAX_ENTRY_SIZE};
pub use heapam::Error;
pub use key::{Compare, CompareFn, Key, KeyColumn, Nulls, Order};
pub use lookups::{LookupBatch, Lookups};
pub use range::KeyRange;
pub use scan::{LeafBatch, RangeScan};
pub use tree::BTree;

/// B-tree pages as plain bytes, for work without a pool.
pub mod raw {
    pub use crate::format::meta::{Pivots, Root};
    pub use crate::format::node::Node;
}

/// Runs the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/heap-and-index.md")]
struct Manual;

const _: () = {
    const fn send<T: Send>() {}
    const fn shared<T: Send + Sync>() {}
    shared::<BTree>();
    send::<(BTreeBuilder, heapam::IndexScan<bufmgr::Writable, RangeScan>, Lookups)>();
};
