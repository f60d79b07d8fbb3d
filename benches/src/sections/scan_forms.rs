//! Each kind of scan in a task, and on a writable heap, against its blocking, read-only form.

use anyhow::Result;
use btree::{BTree, KeyRange};
use bufmgr::{Access, Pool};
use heapam::Direction::Forward;
use heapam::{Heap, ScanOptions, TidBatch, TidBitmap};
use tokio::runtime::Builder;

use crate::heaps::{KeyOrder, Shape, Store, number, snapshot};
use crate::subject::{self, NAME};
use crate::{Contest, Judge, Target, data, measure};

const ROWS: u32 = 1_000_000;

#[derive(Clone, Copy)]
enum Kind {
    Rows,
    Batches,
    Index,
    IndexOnly,
    Bitmap,
}

/// A name, a kind of scan, its index's order, and how many rows it takes.
const CASES: [(&str, Kind, KeyOrder, u32); 6] = [
    ("Sequential, by pages", Kind::Batches, KeyOrder::Heap, ROWS),
    ("Sequential, by rows", Kind::Rows, KeyOrder::Heap, ROWS),
    ("Index, in heap order", Kind::Index, KeyOrder::Heap, ROWS),
    ("Index, at random", Kind::Index, KeyOrder::Random, ROWS / 10),
    ("Index-only", Kind::IndexOnly, KeyOrder::Random, ROWS),
    ("Bitmap", Kind::Bitmap, KeyOrder::Random, ROWS / 10),
];

/// Defines a function that runs a scan with the given methods, so that both forms have one text.
macro_rules! scan {
    ($($async:ident)? , $name:ident, $row:ident, $batch:ident, $entry:ident, $gather:ident $(, $await:tt)?) => {
        $($async)? fn $name<A: Access>(heap: &Heap<A>, index: &BTree, kind: Kind, rows: u32) -> Result<u64> {
            let (snapshot, options) = (&snapshot(), &ScanOptions::default());
            let (field, mut sum) = (Shape::Padded.schema().field(0), 0);
            let mut source = index.range(KeyRange::all().within(..rows), options)?;
            match kind {
                Kind::Rows => {
                    let mut scan = heap.scan(snapshot, Forward, options);
                    while let Some(row) = scan.$row()$(.$await)?? {
                        sum += number(&field, row)?;
                    }
                }
                Kind::Batches => {
                    let mut scan = heap.scan(snapshot, Forward, options);
                    while let Some(rows) = scan.$batch()$(.$await)?? {
                        sum += rows.map(|row| number(&field, row)).sum::<Result<u64>>()?;
                    }
                }
                Kind::Index => {
                    let mut scan = heap.index_scan(source, snapshot, options);
                    while let Some(row) = scan.$row(Forward)$(.$await)?? {
                        sum += number(&field, row)?;
                    }
                }
                Kind::IndexOnly => {
                    let mut scan = heap.index_only_scan(source, snapshot, options);
                    while let Some((batch, at)) = scan.$entry(Forward)$(.$await)?? {
                        sum += u64::from(batch.tids()[at].block);
                    }
                }
                Kind::Bitmap => {
                    let bitmap = TidBitmap::$gather(&mut source)$(.$await)??;
                    let mut scan = heap.bitmap_scan(bitmap, snapshot, options);
                    while let Some(row) = scan.$row(Forward)$(.$await)?? {
                        sum += number(&field, row)?;
                    }
                }
            }
            Ok(sum)
        }
    };
}

scan!(, blocking, next_row, next_batch, next_entry, from_source);
scan!(async, in_task, next_row_async, next_batch_async, next_entry_async, from_source_async, await);

fn open() -> Result<(Store, Pool, Heap)> {
    let (store, pool) = (Store::new(ROWS)?, subject::pool(512)?);
    let heap = store.heap(&pool, Shape::Padded)?;
    Ok((store, pool, heap))
}

/// Async scans, cold and cached.
pub fn asynchronous(judge: &mut dyn Judge) -> Result<()> {
    let ((store, pool, heap), runtime) = (open()?, Builder::new_current_thread().build()?);
    for (warmth, is_cold) in [("cold", true), ("cached", false)] {
        for (name, kind, order, rows) in CASES {
            let index = store.index(&pool, order)?;
            blocking(&heap, &index, kind, rows)?;
            let time = |work: &dyn Fn() -> Result<u64>| {
                for file in [heap.file(), index.file()]
                    .into_iter()
                    .chain(heap.map_file())
                    .filter(|_| is_cold)
                {
                    file.invalidate(..)?;
                }
                measure(work)
            };
            let contest = Contest::new(format!("{name}, {warmth}"), rows as usize, "row")
                .rounds(if is_cold { 11 } else { 31 })
                .subject("Foreread in a task", || {
                    time(&|| runtime.block_on(in_task(&heap, &index, kind, rows)))
                })
                .peer("blocking", Target::Within(1.1), || {
                    time(&|| blocking(&heap, &index, kind, rows))
                });
            judge.run(contest)?;
        }
    }
    Ok(())
}

/// Cached scans of a heap that is open for writing.
pub fn writable(judge: &mut dyn Judge) -> Result<()> {
    let ((store, pool, heap), scratch) = (open()?, data::scratch()?);
    let path = scratch.path().join("heap");
    Shape::Padded.load(&path, ROWS)?;
    let table = Shape::Padded.table(&pool, &path)?;
    for (name, kind, order, rows) in CASES {
        let index = store.index(&pool, order)?;
        let of_table = || measure(|| blocking(table.heap(), &index, kind, rows));
        let of_heap = || measure(|| blocking(&heap, &index, kind, rows));
        of_table().and(of_heap())?;
        let contest = Contest::new(name, rows as usize, "row")
            .rounds(21)
            .subject(NAME, of_table)
            .peer("read-only", Target::Within(1.3), of_heap);
        judge.run(contest)?;
    }
    Ok(())
}
