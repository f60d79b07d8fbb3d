//! The demo's table and index, and the scans of them.

use std::path::Path;

use anyhow::{Context, Result, bail};
use btree::{BTree, BTreeBuilder, Compare, KeyColumn, KeyRange};
use bufmgr::{Pool, ReadStats};
use heapam::{
    Column, Direction, Fixed, Heap, HeapLoader, LoadOptions, OpenOptions, ScanOptions, Schema,
    Snapshot, Tuple, Value,
};

use crate::progress;

pub const HEAP: &str = "heap";
pub const INDEX: &str = "index";
/// The index scan fetches a row in a hundred, but no fewer or more than these.
const FETCHED_ROWS: (u32, u32) = (100, 20_000);

/// `(id int4, key int4, value int4, pad char(84))`.
fn schema() -> Schema {
    Schema::new([Column::INT4, Column::INT4, Column::INT4, Column::TEXT])
}

fn key_columns() -> Vec<KeyColumn> {
    vec![KeyColumn::new(Column::INT4, Compare::Signed)]
}

/// Writes rows with `id` from 1 to `rows` and a random `key` in the same range, and the index.
pub fn build(dir: &Path, rows: u32) -> Result<()> {
    let mut heap = HeapLoader::create(dir.join(HEAP), &schema(), LoadOptions::default())?;
    let mut index = BTreeBuilder::create(dir.join(INDEX), key_columns(), LoadOptions::default())?;
    let mut rng = fastrand::Rng::with_seed(0);
    let bar = progress::bar("Building the table and its index", Some(rows.into()));
    for id in 1..=rows {
        let [id_bytes, key, value] = [id, rng.u32(1..=rows), rng.u32(..1000)].map(u32::to_le_bytes);
        let tid = heap.push(&[&id_bytes[..], &key, &value, &[b' '; 84]].map(Value::Bytes))?;
        index.push(&[Value::Bytes(&key)], tid)?;
        if id % 4096 == 0 {
            bar.set_position(id.into());
        }
    }
    heap.finish()?;
    index.finish()?;
    Ok(())
}

/// A way to add up `value`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scan {
    /// Over the whole table.
    Sequential,
    /// Over the lowest keys, in their order.
    Index,
}

/// What a scan found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Answer {
    pub rows: u64,
    pub sum: u64,
}

/// The table and its index, open in a pool.
pub struct Table {
    pub heap: Heap,
    index: BTree,
    rows: u32,
}

impl Table {
    pub fn open(pool: &Pool, dir: &Path, rows: u32, options: OpenOptions) -> Result<Self> {
        let heap = Heap::open(pool, dir.join(HEAP), options)?;
        Ok(Self { heap, index: BTree::open(pool, dir.join(INDEX), key_columns(), options)?, rows })
    }

    pub fn scan(&self, scan: Scan, options: &ScanOptions) -> Result<(Answer, ReadStats)> {
        let (field, mut answer) = (schema().field(2), Answer::default());
        let mut add = |row: Tuple<'_>| {
            let Fixed::Bytes(value) = field.fixed(row).context("the demo's table is damaged")?
            else {
                bail!("a row of the demo's table has no value");
            };
            answer.rows += 1;
            answer.sum += u64::from(u32::from_le_bytes(value));
            Ok(())
        };
        let snapshot = Snapshot::frozen();
        let stats = match scan {
            Scan::Sequential => {
                let mut scan = self.heap.scan(&snapshot, Direction::Forward, options);
                while let Some(mut rows) = scan.next_batch()? {
                    rows.try_for_each(&mut add)?;
                }
                scan.stats()
            }
            Scan::Index => {
                let last_key = (self.rows / 100).clamp(FETCHED_ROWS.0, FETCHED_ROWS.1);
                let keys = self.index.range(KeyRange::all().within(..=last_key), options)?;
                let mut scan = self.heap.index_scan(keys, &snapshot, options);
                while let Some(row) = scan.next_row(Direction::Forward)? {
                    add(row)?;
                }
                scan.stats()
            }
        };
        Ok((answer, stats))
    }
}
