//! Heap pages and scans in PostgreSQL's format, with I/O and CPU prefetch.
//!
//! | To | Start at |
//! |---|---|
//! | Make a heap | [`HeapLoader`] |
//! | Scan one | [`Heap`], with a [`Snapshot`] over the engine's [`Transactions`] |
//! | Read a row's columns | [`Schema::field`], [`Tuple::values`] |
//! | Drive a scan from an index | [`TidSource`] |
//! | Insert, delete, update and prune | [`Table`], with the engine's [`Log`] |
//! | Work on a page's bytes, without a pool | [`HeapPage`], [`Judge`], [`compact`] |
//!
//! `docs/heap-and-index.md` is the manual, and starts with a whole program.

mod error;
mod format;
mod heap;
mod ids;
mod scan;
mod simd;
mod visibility;
mod write;

pub use error::{Damage, Error, HookError, PageError};
pub use format::checksum::{page_checksum, seal_page};
pub use format::compact::compact;
pub use format::page::{HeapPage, Item, MAX_SLOTS};
pub use format::schema::{Align, Column, Field, Fixed, Schema, Values, Width};
pub use format::tuple::{MAX_TUPLE_SIZE, Tuple};
pub use format::value::{Compression, ToastPointer, Value};
pub use format::{PAGE_SIZE, SEGMENT_PAGES};
pub use heap::{Checksums, Heap, OpenOptions};
pub use ids::{MultiXactId, Tid, Xid};
pub use read_stream::{Depth, Urgency};
pub use scan::bitmap::{SortedBitmap, TidBitmap};
pub use scan::direction::Direction;
pub use scan::index::{IndexOnlyScan, IndexScan};
pub use scan::options::{CpuPrefetch, ReadAhead, ScanOptions};
pub use scan::sequential::{Rows, SeqScan};
pub use scan::source::{BatchRequest, ListBatch, Supply, TidBatch, TidList, TidSource};
pub use visibility::judge::{Chain, Judge, Loops};
pub use visibility::rows::PageRows;
pub use visibility::snapshot::Snapshot;
pub use visibility::transactions::{SerializableHook, Status, Transaction, Transactions};
pub use write::bulk_file::LoadOptions;
pub use write::change::{Change, Edit, Fate, TUPLE_HEADER_SIZE};
pub use write::hooks::{Index, Log, Lsn, PageImage, Record, Unlogged};
pub use write::load::HeapLoader;
pub use write::prune::PruneStats;
pub use write::table::{Table, TableOptions};

/// What an index in PostgreSQL's format shares with a heap. Only an index's author needs it.
pub mod layout {
    pub use crate::format::aligned;
    pub use crate::format::slotted::{
        HEADER_SIZE, ItemSpace, LinePointer, POINTER_SIZE, SlottedPage, State, free_space,
        init_meta_page, init_page, push_item,
    };
    pub use crate::format::value::{Contents, encode_nulls, encode_values};
    pub use crate::heap::open_relation;
    pub use crate::write::bulk_file::BulkFile;
}

const _: () = {
    const fn send<T: Send>() {}
    const fn shared<T: Send + Sync>() {}
    shared::<(Heap, Table, Snapshot, Transaction, ScanOptions, Error)>();
    send::<(HeapLoader, SeqScan, IndexOnlyScan<bufmgr::Writable, TidList>)>();
};
