//! A heap that changes.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bufmgr::{File, FileOptions, Pool, Writable, WritePolicy};

use super::space::FreeSpace;
use crate::format::map::{MAP_SUFFIX, MapEntry};
use crate::format::slotted::Header;
use crate::format::with_suffix;
use crate::heap::open_relation;
use crate::raw::seal_page;
use crate::{Error, Field, Heap, Index, Log, MAX_TUPLE_SIZE, OpenOptions, Schema, Transactions};

/// How to open a [`Table`].
#[derive(Clone)]
pub struct TableOptions {
    policy: WritePolicy,
    transactions: Arc<dyn Transactions>,
    log: Arc<dyn Log>,
    indexes: Vec<Arc<dyn Index>>,
    open: OpenOptions,
    create: bool,
}

impl TableOptions {
    /// For an existing table without indexes.
    pub fn new(
        policy: WritePolicy,
        transactions: Arc<dyn Transactions>,
        log: Arc<dyn Log>,
    ) -> Self {
        let open = OpenOptions::default();
        TableOptions { policy, transactions, log, indexes: Vec::new(), open, create: false }
    }

    /// Names one of the table's indexes. An index that is not named goes stale.
    #[must_use]
    pub fn index(mut self, index: Arc<dyn Index>) -> Self {
        self.indexes.push(index);
        self
    }

    /// How pages are read. They are always written with checksums.
    #[must_use]
    pub fn open_options(self, open: OpenOptions) -> Self {
        TableOptions { open, ..self }
    }

    /// Creates an empty table if there is none.
    #[must_use]
    pub fn create(self) -> Self {
        TableOptions { create: true, ..self }
    }
}

/// A heap that takes inserts, deletes and updates from any number of threads, beside its scans.
///
/// Each change is offered to the [`Log`] first, keeps the visibility map true, and is made whole or
/// not at all. Nothing waits for another transaction: that is a [`Conflict`](Error::Conflict).
pub struct Table {
    pub(super) heap: Heap<Writable>,
    pub(super) map: File<Writable>,
    pub(super) schema: Schema,
    pub(super) transactions: Arc<dyn Transactions>,
    pub(super) log: Arc<dyn Log>,
    pub(super) indexes: Vec<Arc<dyn Index>>,
    /// The columns that some index depends on.
    pub(super) indexed: Vec<Field>,
    /// Also serialises growth of the files, which may block, so it is never taken under a latch.
    space: Mutex<FreeSpace>,
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Table").field("path", &self.heap.path()).finish_non_exhaustive()
    }
}

impl Table {
    /// Opens the heap whose first segment is `path`, and its visibility map, which is created if
    /// it is missing.
    pub fn open(
        pool: &Pool,
        path: impl AsRef<Path>,
        schema: Schema,
        options: TableOptions,
    ) -> Result<Table, Error> {
        let TableOptions { policy, transactions, log, indexes, open, create } = options;
        let mut indexed = Vec::new();
        for index in &indexes {
            for &column in index.columns() {
                if column >= schema.columns().len() {
                    let name = index.name();
                    return Err(Error::invalid(format!(
                        "index {name}: the table has no column {column}"
                    )));
                }
                indexed.push(schema.field(column));
            }
        }
        let file_options = FileOptions::writable(policy)
            .before_write({
                let log = log.clone();
                move |_, bytes| log.flush(Header::of(bytes.try_into()?).lsn())
            })
            .seal(|block, bytes| seal_page(super::journal::whole_page(bytes), block as u32));
        let map_options = file_options.clone().create();
        let file_options = if create { file_options.create() } else { file_options };
        let file = open_relation(pool, path.as_ref(), file_options, open, None)?;
        let map =
            open_relation(pool, &with_suffix(path.as_ref(), MAP_SUFFIX), map_options, open, None)?;
        let heap = Heap { file, map: Some(map.clone()), fixed_pages: None };
        let space = Mutex::default();
        let table = Table { heap, map, schema, transactions, log, indexes, indexed, space };
        if let Some(last) = table.heap.page_count().checked_sub(1) {
            table.grow_to(last, &mut table.space())?;
        }
        Ok(table)
    }

    /// The heap, to scan.
    pub fn heap(&self) -> &Heap<Writable> {
        &self.heap
    }

    /// The table's columns.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Makes every change from before this call durable, while other threads go on.
    pub fn checkpoint(&self) -> Result<(), Error> {
        self.on_both_files(File::checkpoint)
    }

    /// Closes the table's files, as [`File::close`] does. Its scans must have ended.
    pub fn close(&self) -> Result<(), Error> {
        self.on_both_files(File::close)
    }

    fn on_both_files(&self, save: fn(&File<Writable>) -> bufmgr::Result<()>) -> Result<(), Error> {
        match save(&self.heap.file) {
            // A close may have got past the heap, and then failed on the map.
            Ok(()) | Err(bufmgr::Error::Closed) => Ok(save(&self.map)?),
            Err(error) => Err(error.into()),
        }
    }

    pub(super) fn space(&self) -> MutexGuard<'_, FreeSpace> {
        self.space.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A page that probably has room for a tuple of `size`; a new one if need be.
    pub(super) fn find_room(&self, size: usize) -> Result<u32, Error> {
        let mut space = self.space();
        if let Some(block) = space.find(size) {
            return Ok(block);
        }
        let block = self.heap.page_count();
        self.grow_to(block, &mut space)?;
        Ok(block)
    }

    /// Makes the heap and its map reach `block`, and takes that page to be empty until it is seen.
    pub(super) fn grow_to(&self, block: u32, space: &mut FreeSpace) -> Result<(), Error> {
        if block == u32::MAX {
            return Err(Error::too_many_pages());
        }
        for (file, last) in [(&self.map, MapEntry::of(block).block), (&self.heap.file, block)] {
            if let Some(missing @ 1..) = (u64::from(last) + 1).checked_sub(file.page_count()) {
                file.extend(missing)?;
            }
        }
        space.note(block, MAX_TUPLE_SIZE);
        Ok(())
    }
}
