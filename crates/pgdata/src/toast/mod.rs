//! Gives the plain bytes of values that are compressed, or stored out of line in a TOAST table.

mod fetcher;

use std::path::PathBuf;

use btree::BTree;
use bufmgr::ReadStats;
use fetcher::Fetcher;
use heapam::{Column, Heap, ScanOptions, Schema, Snapshot, ToastPointer, Tuple, Value};

use crate::catalog::Catalog;
use crate::error::Fault;
use crate::format::{self, Malformed};
use crate::index::key_column;
use crate::{Cluster, Error, Table, Type};

/// Where a table's out-of-line values are.
pub(crate) struct ToastPaths {
    oid: u32,
    heap: PathBuf,
    index: PathBuf,
}

impl ToastPaths {
    pub(crate) fn find(catalog: &mut Catalog, table: &Table) -> Result<Option<Self>, Error> {
        let oid @ 1.. = table.class.toast_table else { return Ok(None) };
        // An interrupted REINDEX CONCURRENTLY leaves a second, invalid index.
        let Some(index) = catalog.indexes(oid)?.iter().find(|index| index.valid).map(|i| i.oid)
        else {
            return Err(Error::Catalog(format!("TOAST table {oid} has no valid index")));
        };
        let (heap, index) = (catalog.class(oid)?, catalog.class(index)?);
        Ok(Some(Self { oid, heap: catalog.path(&heap)?, index: catalog.path(&index)? }))
    }

    pub(crate) fn open(&self, cluster: &Cluster) -> Result<ToastTable, Error> {
        let keys = [Type::Oid, Type::Int4].map(|ty| key_column(Column::INT4, ty));
        Ok(ToastTable {
            oid: self.oid,
            heap: cluster.open_heap(&self.heap)?,
            index: cluster.open_index(&self.index, keys.into())?,
            schema: Schema::new([Column::INT4, Column::INT4, Column::TEXT]),
            snapshot: cluster.snapshot().clone(),
        })
    }
}

/// Rows of `(chunk_id, chunk_seq, chunk_data)`, indexed by the first two.
#[derive(Clone)]
pub(crate) struct ToastTable {
    oid: u32,
    heap: Heap,
    index: BTree,
    schema: Schema,
    snapshot: Snapshot,
}

impl ToastTable {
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
    table: Option<&'a ToastTable>,
    options: &'a ScanOptions,
    /// Made for the first value that is out of line.
    fetcher: Option<Box<Fetcher<'a>>>,
    chunks: Vec<u8>,
    plain: Vec<u8>,
}

impl<'a> Unpacker<'a> {
    pub(crate) fn new(table: Option<&'a ToastTable>, options: &'a ScanOptions) -> Self {
        Self { table, options, fetcher: None, chunks: Vec::new(), plain: Vec::new() }
    }

    pub(crate) fn stats(&self) -> ReadStats {
        self.fetcher.as_deref().map(Fetcher::stats).unwrap_or_default()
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
        let Some(table) = self.table.filter(|table| table.oid == pointer.toast_relation) else {
            return Err(Malformed("a value points outside its table's TOAST table").into());
        };
        let fetcher = match &mut self.fetcher {
            Some(fetcher) => fetcher,
            none => none.insert(Fetcher::new(table, self.options)?.into()),
        };
        let later = upcoming.skip_while(|other| *other != pointer).skip(1);
        fetcher.fetch(pointer, later, &mut self.chunks)?;
        Ok(format::decompress_chunks(&pointer, &self.chunks, &mut self.plain)?)
    }
}
