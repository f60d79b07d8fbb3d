//! Heap pages and scans in PostgreSQL's format, with I/O and CPU prefetch.
//!
//! | To | Start at |
//! |---|---|
//! | Make a heap | [`HeapLoader`] |
//! | Scan one | [`Heap`], with a [`Snapshot`] over the engine's [`Transactions`] |
//! | Read a row's columns | [`Schema::field`], [`Tuple::values`], [`Rows::column`] |
//! | Drive a scan from an index | [`TidSource`] |
//! | Insert, delete, update and prune | [`Table`], with the engine's [`Log`] |
//! | Work on a page's bytes, without a pool | [`raw`] |
//!
//! `docs/heap-and-index.md` is the manual, and starts with a whole program.

mod error;
mod format;
mod heap;
mod ids;
mod scan;
mod simd;
mod sweep;
mod visibility;
mod write;

pub use error::{Damage, Error, HookError};
pub use format::decode::Values;
pub use format::field::{Field, Fixed};
pub use format::schema::{Align, Column, Schema, Width};
pub use format::tuple::{MAX_TUPLE_SIZE, Tuple};
pub use format::value::{Compression, ToastPointer, Value};
pub use format::{PAGE_SIZE, SEGMENT_PAGES};
pub use heap::{Checksums, Heap, OpenOptions};
pub use ids::{MultiXactId, Tid, Xid};
pub use read_stream::{Depth, Urgency};
pub use scan::bitmap::{SortedBitmap, TidBitmap};
pub use scan::direction::Direction;
pub use scan::index::{IndexOnlyScan, IndexScan};
pub use scan::list::{ListBatch, TidList};
pub use scan::options::{CpuPrefetch, ReadAhead, ScanOptions};
pub use scan::rows::Rows;
pub use scan::sequential::SeqScan;
pub use scan::source::{BatchRequest, Supply, TidBatch, TidSource};
pub use visibility::snapshot::Snapshot;
pub use visibility::transactions::{SerializableHook, Status, Transaction, Transactions};
pub use write::change::{Change, Edit, Fate, TUPLE_HEADER_SIZE};
pub use write::hooks::{Index, Log, Lsn, PageImage, Record, Unlogged};
pub use write::load::HeapLoader;
pub use write::load_options::LoadOptions;
pub use write::prune::PruneStats;
pub use write::table::{Table, TableOptions};

/// Heap pages as plain bytes, for work without a pool.
pub mod raw {
    pub use crate::error::PageError;
    pub use crate::format::checksum::seal_page;
    pub use crate::format::compact::compact;
    pub use crate::format::page::{HeapPage, Item, MAX_SLOTS};
    pub use crate::visibility::judge::{Chain, Judge};
    pub use crate::visibility::rows::PageRows;
}

/// What `btree` and the benchmarks share with this crate. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::format::aligned;
    pub use crate::format::decode::decode_values;
    pub use crate::format::slotted::{
        HEADER_SIZE, ItemSpace, LinePointer, POINTER_SIZE, SlottedPage, State, free_space,
        init_meta_page, init_page, push_item,
    };
    pub use crate::format::value::{Contents, encode_nulls, encode_values};
    pub use crate::heap::open_relation;
    pub use crate::scan::options::{read_ahead_of, scan_stream};
    pub use crate::visibility::judge::Loops;
    pub use crate::write::bulk_file::BulkFile;
    pub use crate::write::load_options::reserved_bytes;
}

const _: () = {
    const fn send<T: Send>() {}
    const fn shared<T: Send + Sync>() {}
    shared::<(Heap, Table, Snapshot, Transaction, ScanOptions, Error)>();
    send::<(HeapLoader, SeqScan, IndexOnlyScan<bufmgr::Writable, TidList>)>();
};
