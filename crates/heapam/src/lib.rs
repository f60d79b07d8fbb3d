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
//! | Write an index of your own | [`relation`] |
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
pub use read_stream::{Depth, Urgency, Waiter};
pub use scan::bitmap::{SortedBitmap, TidBitmap};
pub use scan::direction::Direction;
pub use scan::index::{IndexOnlyScan, IndexScan};
pub use scan::list::{ListBatch, TidList};
pub use scan::options::{CpuPrefetch, ReadAhead, ScanOptions};
pub use scan::rows::Rows;
pub use scan::sequential::{SeqScan, Striping};
pub use scan::source::{BatchRequest, Supply, TidBatch, TidSource};
#[cfg(feature = "general-loops")]
pub use visibility::judge::Loops;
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

/// What an index needs to keep its own pages in PostgreSQL's format, as `btree` does.
///
/// | To | Use |
/// |---|---|
/// | Open the index's segments as one file, with checksums | [`open_relation`](relation::open_relation) |
/// | Read a page's items | [`SlottedPage`](relation::SlottedPage), [`decode_values`](relation::decode_values) |
/// | Read pages ahead as the scan's user asked | [`ScanOptions::stream`] |
/// | Fill a page | [`init_page`](relation::init_page), [`encode_values`](relation::encode_values), [`push_item`](relation::push_item) |
/// | Write a new file in bulk | [`BulkFile`](relation::BulkFile), [`LoadOptions::reserved_bytes`] |
///
/// ```
/// use heapam::relation::{SlottedPage, init_page, push_item};
///
/// let mut bytes = [0; heapam::PAGE_SIZE];
/// init_page(&mut bytes, 16);
/// push_item(&mut bytes, b"an entry");
///
/// let page = SlottedPage::parse(&bytes, 0, 16)?;
/// let item = page.pointer(1).and_then(|pointer| page.item(pointer, 1));
/// assert_eq!(item, Some(&b"an entry"[..]));
/// # Ok::<_, heapam::Damage>(())
/// ```
pub mod relation {
    pub use crate::format::aligned;
    pub use crate::format::decode::decode_values;
    pub use crate::format::slotted::{
        HEADER_SIZE, ItemSpace, LinePointer, POINTER_SIZE, SlottedPage, State, free_space,
        init_meta_page, init_page, push_item,
    };
    pub use crate::format::value::{Contents, encode_nulls, encode_values};
    pub use crate::heap::{attach_relation, map_path, open_relation};
    pub use crate::write::bulk_file::BulkFile;
}

const _: () = {
    const fn send<T: Send>() {}
    const fn shared<T: Send + Sync>() {}
    shared::<(Heap, Table, Snapshot, Transaction, ScanOptions, Error)>();
    send::<(HeapLoader, SeqScan, IndexOnlyScan<bufmgr::Writable, TidList>)>();
};
