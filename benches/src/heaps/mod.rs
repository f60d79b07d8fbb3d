//! Tables and indexes made by our own bulk writers, so that their benchmarks need no PostgreSQL.

pub mod pages;
pub mod workloads;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use btree::{BTree, BTreeBuilder, Compare, KeyColumn};
use bufmgr::{Pool, WritePolicy};
use heapam::{
    Column, Field, Fixed, Heap, HeapLoader, HookError, LoadOptions, OpenOptions, Schema, Snapshot,
    Status, Table, TableOptions, Tid, Transaction, Transactions, Tuple, Unlogged, Value, Xid,
};

use crate::subject;

/// Rows on each page of a [`Shape::Padded`] heap.
pub const ROWS_PER_PAGE: u32 = 61;

/// In a [`Shape::Churned`] heap, the first `BURST` rows of each `PERIOD` are deleted.
pub const PERIOD: u32 = 8192;
/// See [`PERIOD`].
pub const BURST: u32 = 300;

/// Every transaction has committed, but none long enough ago to prune: runs are repeatable.
pub struct AllCommitted;

impl Transactions for AllCommitted {
    fn status(&self, _: Xid) -> Result<Status, HookError> {
        Ok(Status::Committed)
    }
}

/// The snapshot for all of these heaps.
pub fn snapshot() -> Snapshot {
    Snapshot::latest(Arc::new(AllCommitted))
}

/// A kind of heap. The first column is the row's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// One integer.
    Narrow,
    /// The same, inserted a thousand rows to a transaction and never pruned: no page is
    /// all-visible and no row has a hint.
    Unvacuumed,
    /// Sixteen integers.
    Wide,
    /// Three integers and 84 characters, as in `foreread demo`.
    Padded,
    /// The same, with bursts of deleted rows.
    Churned,
}

impl Shape {
    /// Its columns.
    pub fn schema(self) -> Schema {
        match self {
            Shape::Narrow | Shape::Unvacuumed => Schema::new([Column::INT4]),
            Shape::Wide => Schema::new([Column::INT4; 16]),
            Shape::Padded | Shape::Churned => {
                Schema::new([Column::INT4, Column::INT4, Column::INT4, Column::TEXT])
            }
        }
    }

    /// Calls `work` with the values of row `number`.
    #[inline]
    pub fn with_row<T>(self, number: u32, work: impl FnOnce(&[Value<'_>]) -> T) -> T {
        let number = Value::Bytes(&number.to_le_bytes());
        match self {
            Shape::Narrow | Shape::Unvacuumed => work(&[number]),
            Shape::Wide => work(&[number; 16]),
            Shape::Padded | Shape::Churned => {
                work(&[number, number, number, Value::Bytes(&[b' '; 84])])
            }
        }
    }

    /// Bulk-loads `rows` rows to `path`.
    pub fn load(self, path: &Path, rows: u32) -> Result<()> {
        let mut loader = HeapLoader::create(path, &self.schema(), LoadOptions::default())?;
        for number in 0..rows {
            self.with_row(number, |row| loader.push(row))?;
        }
        Ok(loader.finish()?)
    }

    /// Opens a heap of this shape for writing.
    pub fn table(self, pool: &Pool, path: &Path) -> Result<Table> {
        let options =
            TableOptions::new(WritePolicy::Steal, Arc::new(AllCommitted), Arc::new(Unlogged));
        Ok(Table::open(pool, path, self.schema(), options.create())?)
    }

    fn write(self, path: &Path, rows: u32) -> Result<()> {
        if self != Shape::Unvacuumed {
            self.load(path, rows)?;
        }
        let table = self.table(&subject::pool(64)?, path)?;
        for number in 0..rows {
            let transaction = || Transaction::new(Xid(100 + number / 1000));
            match self {
                Shape::Unvacuumed => {
                    _ = self.with_row(number, |row| table.insert(&transaction(), row))?
                }
                Shape::Churned if number % PERIOD < BURST => {
                    table.delete(&transaction(), tid(number))?
                }
                _ => {}
            }
        }
        Ok(table.close()?)
    }
}

/// Where row `number` of a [`Shape::Padded`] heap is.
pub fn tid(number: u32) -> Tid {
    Tid::new(number / ROWS_PER_PAGE, (number % ROWS_PER_PAGE) as u16 + 1)
}

/// How an index's keys, from 0 to the number of rows, lie in a [`Shape::Padded`] heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyOrder {
    /// As the rows do.
    Heap,
    /// Each key is its row's number plus a random one up to this, so some are duplicates.
    Jittered(u32),
    /// Each key is on the page after the last one's, round and round the table.
    Cyclic,
    /// Anywhere.
    Random,
}

impl KeyOrder {
    fn key(self, number: u32, rows: u32, rng: &mut fastrand::Rng) -> u32 {
        match self {
            KeyOrder::Heap => number,
            KeyOrder::Jittered(spread) => number + rng.u32(..spread),
            KeyOrder::Cyclic => {
                number % ROWS_PER_PAGE * rows.div_ceil(ROWS_PER_PAGE) + number / ROWS_PER_PAGE
            }
            KeyOrder::Random => rng.u32(..rows),
        }
    }

    fn write(self, path: &Path, rows: u32) -> Result<()> {
        let mut builder = BTreeBuilder::create(path, key_columns(), LoadOptions::default())?;
        let mut rng = fastrand::Rng::with_seed(1);
        for number in 0..rows {
            builder.push(
                &[Value::Bytes(&self.key(number, rows, &mut rng).to_le_bytes())],
                tid(number),
            )?;
        }
        Ok(builder.finish()?)
    }
}

fn key_columns() -> Vec<KeyColumn> {
    vec![KeyColumn::new(Column::INT4, Compare::Signed)]
}

/// Heaps and indexes of one number of rows, each made when it is first opened.
#[derive(Clone, Debug)]
pub struct Store {
    /// Where they are kept.
    pub directory: PathBuf,
    /// The rows in each.
    pub rows: u32,
    /// How they are opened.
    pub options: OpenOptions,
}

impl Store {
    /// In the benchmarks' data directory.
    pub fn new(rows: u32) -> Result<Store> {
        Ok(Store { directory: crate::data::directory()?, rows, options: OpenOptions::default() })
    }

    /// The path of a heap.
    pub fn heap_path(&self, shape: Shape) -> Result<PathBuf> {
        self.made(&format!("heap-{shape:?}"), |path| shape.write(path, self.rows))
    }

    /// Opens a heap.
    pub fn heap(&self, pool: &Pool, shape: Shape) -> Result<Heap> {
        Ok(Heap::open(pool, self.heap_path(shape)?, self.options)?)
    }

    /// Opens an index.
    pub fn index(&self, pool: &Pool, order: KeyOrder) -> Result<BTree> {
        let path = self.made(&format!("index-{order:?}"), |path| order.write(path, self.rows))?;
        Ok(BTree::open(pool, path, key_columns(), self.options)?)
    }

    /// Each relation has a directory of its own, which is renamed into place once it is whole.
    fn made(&self, name: &str, write: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        let directory = self.directory.join(format!("{name}-{}", self.rows));
        if !directory.exists() {
            let draft = tempfile::tempdir_in(&self.directory)?;
            write(&draft.path().join("relation"))?;
            std::fs::rename(draft.keep(), &directory)?;
        }
        Ok(directory.join("relation"))
    }
}

/// The light consumer: reads one integer.
#[inline(always)]
pub fn number(field: &Field, tuple: Tuple<'_>) -> Result<u64> {
    Ok(match field.fixed::<4>(tuple)? {
        Fixed::Bytes(bytes) => u32::from_le_bytes(bytes).into(),
        Fixed::Null | Fixed::Missing => 0,
    })
}
