//! Gives the plain bytes of values that are compressed, or stored out of line in a TOAST table.

mod fetcher;

use std::path::PathBuf;
use std::sync::OnceLock;

use btree::{BTree, Compare, KeyColumn};
use bufmgr::ReadStats;
use fetcher::Fetcher;
use heapam::{Column, Heap, PAGE_SIZE, ScanOptions, Schema, Snapshot, ToastPointer, Tuple, Value};

use crate::catalog::Catalog;
use crate::error::Fault;
use crate::format::{self, Malformed};
use crate::{Cluster, Error, Table};

/// A table's out-of-line values. Their files are opened when the first one is wanted, so that
/// damage to them fails no query that does not need them.
pub(crate) struct Toast {
    oid: u32,
    cluster: Cluster,
    /// The TOAST table's file and its index's, or why they are not known.
    paths: Result<[PathBuf; 2], Error>,
    opened: OnceLock<Result<ToastTable, Error>>,
}

impl Toast {
    pub(crate) fn of(table: &Table, cluster: &Cluster, catalog: &mut Catalog) -> Option<Self> {
        let oid @ 1.. = table.class.toast_table else { return None };
        let paths = find_paths(catalog, oid);
        Some(Self { oid, cluster: cluster.clone(), paths, opened: OnceLock::new() })
    }

    /// The same values, with no file open.
    pub(crate) fn unopened(&self) -> Self {
        let Self { oid, cluster, paths, .. } = self;
        Self { oid: *oid, cluster: cluster.clone(), paths: paths.clone(), opened: OnceLock::new() }
    }

    /// About how many pages the values take.
    pub(crate) fn pages(&self) -> u64 {
        let bytes = self.paths.iter().flat_map(|[heap, _]| self.cluster.relation_bytes(heap));
        bytes.sum::<u64>() / PAGE_SIZE as u64
    }

    fn table(&self) -> Result<&ToastTable, Error> {
        self.opened.get_or_init(|| self.open()).as_ref().map_err(Error::clone)
    }

    fn open(&self) -> Result<ToastTable, Error> {
        let [heap, index] = self.paths.clone()?;
        let keys = [Compare::Unsigned, Compare::Signed].map(|by| KeyColumn::new(Column::INT4, by));
        Ok(ToastTable {
            heap: self.cluster.open_heap(&heap)?,
            index: self.cluster.open_index(&index, keys.into())?,
            schema: Schema::new([Column::INT4, Column::INT4, Column::TEXT]),
            live: self.cluster.snapshot().clone(),
        })
    }
}

fn find_paths(catalog: &mut Catalog, oid: u32) -> Result<[PathBuf; 2], Error> {
    // An interrupted REINDEX CONCURRENTLY leaves a second, invalid index.
    let Some(index) = catalog.indexes(oid)?.iter().find(|index| index.valid).map(|i| i.oid) else {
        return Err(Error::Catalog(format!("TOAST table {oid} has no valid index")));
    };
    let (heap, index) = (catalog.class(oid)?, catalog.class(index)?);
    Ok([catalog.path(&heap)?, catalog.path(&index)?])
}

/// Rows of `(chunk_id, chunk_seq, chunk_data)`, indexed by the first two.
struct ToastTable {
    heap: Heap,
    index: BTree,
    schema: Schema,
    /// Sees the chunks that have not been deleted.
    live: Snapshot,
}

impl ToastTable {
    /// The id of the value that a chunk is part of.
    fn id_of(&self, chunk: Tuple<'_>) -> Option<u32> {
        let Ok(Value::Bytes(id)) = chunk.values(&self.schema).next()? else { return None };
        format::u32_at(id, 0).ok()
    }

    /// The data of a chunk, which must be the one that `pointer` needs next.
    fn chunk<'a>(&self, tuple: Tuple<'a>, id: u32, sequence: u32) -> Result<&'a [u8], Malformed> {
        let mut values = tuple.values(&self.schema);
        let mut next = || match values.next() {
            Some(Ok(Value::Bytes(bytes))) => Ok(bytes),
            _ => Err(Malformed("a chunk of an out-of-line value is damaged")),
        };
        if next()? != id.to_le_bytes() || next()? != sequence.to_le_bytes() {
            return Err(Malformed("the chunks of an out-of-line value are out of sequence"));
        }
        next()
    }
}

/// Unpacks the values of one scan, into buffers that it reuses.
pub(crate) struct Unpacker<'a> {
    toast: Option<&'a Toast>,
    options: &'a ScanOptions,
    /// Made for the first value that is out of line.
    fetcher: Option<Box<Fetcher<'a>>>,
    chunks: Vec<u8>,
    plain: Vec<u8>,
}

impl<'a> Unpacker<'a> {
    pub(crate) fn new(toast: Option<&'a Toast>, options: &'a ScanOptions) -> Self {
        Self { toast, options, fetcher: None, chunks: Vec::new(), plain: Vec::new() }
    }

    pub(crate) fn stats(&self) -> ReadStats {
        self.fetcher.as_deref().map(Fetcher::stats).unwrap_or_default()
    }

    /// Says that the scan goes on after rows that other threads take.
    pub(crate) fn skip_stripes(&mut self) {
        self.fetcher.iter_mut().for_each(|fetcher| fetcher.skip_stripes());
    }

    /// The bytes of `value`, or `None` for null. `missing` stands for a column that the row lacks.
    /// `upcoming` lists the out-of-line values that will be wanted, from this one or before it.
    #[inline(always)]
    pub(crate) fn unpack<'v, I: Iterator<Item = ToastPointer>>(
        &'v mut self,
        value: Value<'v>,
        missing: Option<&'v [u8]>,
        upcoming: impl FnOnce() -> I,
    ) -> Result<Option<&'v [u8]>, Fault> {
        match value {
            Value::Bytes(bytes) => Ok(Some(bytes)),
            Value::Null => Ok(None),
            Value::Missing => Ok(missing),
            Value::Compressed { method, raw_size, data } => {
                format::decompress(method, raw_size, data, &mut self.plain)?;
                Ok(Some(&self.plain))
            }
            Value::External(pointer) => self.fetch(pointer, &mut upcoming()).map(Some),
        }
    }

    #[inline(never)]
    fn fetch(
        &mut self,
        pointer: ToastPointer,
        upcoming: &mut dyn Iterator<Item = ToastPointer>,
    ) -> Result<&[u8], Fault> {
        let Some(toast) = self.toast.filter(|toast| toast.oid == pointer.toast_relation) else {
            return Err(Malformed("a value points outside its table's TOAST table").into());
        };
        let fetcher = match &mut self.fetcher {
            Some(fetcher) => fetcher,
            none => none.insert(Fetcher::new(toast.table()?, self.options)?.into()),
        };
        let later = upcoming.skip_while(|other| *other != pointer).skip(1);
        fetcher.fetch(pointer, later, &mut self.chunks)?;
        Ok(format::decompress_chunks(&pointer, &self.chunks, &mut self.plain)?)
    }
}
