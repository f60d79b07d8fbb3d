//! The ways in which a query uses an index, and the states of the pool that they are run in.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use btree::{BTree, KeyRange, RangeScan};
use bufmgr::{Caching, File, Pool, ReadOnly};
use heapam::Direction::{self, Backward, Forward};
use heapam::{Field, Heap, IndexScan, OpenOptions, ReadAhead, ScanOptions, Snapshot, TidBatch};
use pageio::{Device, Simulator};

use super::{KeyOrder, PERIOD, Shape, Store, number, snapshot};

/// Entries on a leaf of an index without duplicates.
const LEAF_ENTRIES: usize = 367;

/// What a query does.
#[derive(Clone, Copy, Debug)]
enum Query {
    /// One scan of this many keys.
    Range(Direction, u32),
    /// Fresh scans from random keys, each dropped without warning after this many rows.
    Limit(usize),
    /// Rescans of 0 to 10 keys, each left after at most this many rows.
    NestedLoop(usize),
    /// Groups of rows, each read twice by way of a mark, until a stop that nothing announces.
    MergeJoin(usize),
    /// An index-only scan of this many keys.
    IndexOnly(u32),
    /// Index-only scans that start at a burst of dead rows, and stop at the first live one.
    DeadHead,
    /// A cursor that goes just past the end of a leaf, and back again, as it makes its way.
    Zigzag,
}

/// A query on one heap and one index.
#[derive(Clone, Debug)]
pub struct Workload {
    /// What tables call it.
    pub name: String,
    shape: Shape,
    order: KeyOrder,
    query: Query,
}

/// All of them.
pub fn all() -> Vec<Workload> {
    let on = |name: &str, order, query| Workload {
        name: name.to_owned(),
        shape: Shape::Padded,
        order,
        query,
    };
    let orders = [
        ("in heap order", KeyOrder::Heap, 60_000),
        ("jittered by 8", KeyOrder::Jittered(8), 60_000),
        ("jittered by 1,024", KeyOrder::Jittered(1024), 40_000),
        ("jittered by 16,384", KeyOrder::Jittered(16_384), 30_000),
        ("cyclic", KeyOrder::Cyclic, 1500),
        ("at random", KeyOrder::Random, 1500),
    ];
    let mut all = Vec::new();
    for (name, order, keys) in orders {
        all.push(on(&format!("Range {name}"), order, Query::Range(Forward, keys)));
        all.push(on(&format!("Range {name}, backward"), order, Query::Range(Backward, keys)));
    }
    all.extend((0..=10).map(|power| {
        on(&format!("LIMIT {}", 1 << power), KeyOrder::Random, Query::Limit(1 << power))
    }));
    let churned = |workload| Workload { shape: Shape::Churned, ..workload };
    all.extend([
        on("Nested loop", KeyOrder::Random, Query::NestedLoop(usize::MAX)),
        on("Nested loop, in heap order", KeyOrder::Heap, Query::NestedLoop(usize::MAX)),
        on("Nested loop, first match", KeyOrder::Random, Query::NestedLoop(1)),
        on("Merge join", KeyOrder::Random, Query::MergeJoin(1500)),
        on("Merge join, jittered", KeyOrder::Jittered(1024), Query::MergeJoin(20_000)),
        on("Index-only, all visible", KeyOrder::Random, Query::IndexOnly(60_000)),
        churned(on("Index-only, fetches in bursts", KeyOrder::Heap, Query::IndexOnly(60_000))),
        churned(on("Index-only, dead rows, LIMIT 1", KeyOrder::Heap, Query::DeadHead)),
        on("Turns at leaf ends", KeyOrder::Cyclic, Query::Zigzag),
    ]);
    all
}

/// How much of what a workload reads is in the pool when it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Warmth {
    /// Nothing, of the heap or the index.
    Cold,
    /// A random half of the pages of each.
    Half,
    /// Everything.
    Cached,
}

/// A workload's files, open in a pool.
pub struct Rig<'a> {
    workload: &'a Workload,
    rows: u32,
    heap: Heap,
    index: BTree,
    snapshot: Snapshot,
    field: Field,
}

/// Adds up what a query sees, so that the order matters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Seen {
    /// How many rows.
    pub rows: u64,
    /// Which ones.
    pub digest: u64,
}

impl Seen {
    #[inline(always)]
    fn add(&mut self, value: u64) {
        self.rows += 1;
        self.digest = self.digest.rotate_left(1) ^ value;
    }
}

fn from(key: u32) -> KeyRange {
    KeyRange::all().within(key..)
}

fn keys(first: u32, count: u32) -> KeyRange {
    let last = i64::from(first) + i64::from(count) - 1;
    KeyRange::all().within(first.into()..=last)
}

impl<'a> Rig<'a> {
    /// Opens the files of `workload`.
    pub fn open(workload: &'a Workload, store: &Store, pool: &Pool) -> Result<Rig<'a>> {
        let (heap, index) = (store.heap(pool, workload.shape)?, store.index(pool, workload.order)?);
        let field = workload.shape.schema().field(0);
        Ok(Rig { workload, rows: store.rows, heap, index, snapshot: snapshot(), field })
    }

    /// Brings the pool to `warmth`, the same way each time.
    pub fn prepare(&self, warmth: Warmth) -> Result<()> {
        let files: Vec<&File> =
            [self.heap.file(), self.index.file()].into_iter().chain(self.heap.map_file()).collect();
        if warmth != Warmth::Cached {
            files.iter().try_for_each(|file| file.invalidate(..))?;
        }
        if warmth != Warmth::Cold {
            self.run(ReadAhead::default())?;
        }
        if warmth == Warmth::Half {
            let mut rng = fastrand::Rng::with_seed(7);
            for file in files {
                for block in (0..file.page_count()).filter(|_| rng.bool()) {
                    file.invalidate(block..=block)?;
                }
            }
        }
        Ok(())
    }

    /// Runs the query.
    pub fn run(&self, read_ahead: ReadAhead) -> Result<Seen> {
        let options = &ScanOptions::default().read_ahead(read_ahead);
        let source = |range| self.index.range(range, options);
        let scan =
            |range| anyhow::Ok(self.heap.index_scan(source(range)?, &self.snapshot, options));
        let index_only = |range, limit, seen: &mut Seen| {
            let mut scan = self.heap.index_only_scan(source(range)?, &self.snapshot, options);
            for _ in 0..limit {
                let Some((batch, at)) = scan.next_entry(Forward)? else { break };
                seen.add(batch.tids()[at].block.into());
            }
            anyhow::Ok(())
        };
        let (mut rng, start) = (fastrand::Rng::with_seed(3), self.rows / 4);
        let mut seen = Seen::default();
        match self.workload.query {
            Query::Range(direction, count) => {
                self.take(&mut scan(keys(start, count))?, direction, usize::MAX, &mut seen)?
            }
            Query::Limit(rows) => {
                for _ in 0..(256 / rows).clamp(1, 64) {
                    self.take(
                        &mut scan(from(rng.u32(..self.rows - 2000)))?,
                        Forward,
                        rows,
                        &mut seen,
                    )?;
                }
            }
            Query::NestedLoop(limit) => {
                let mut scan = scan(KeyRange::all())?;
                for _ in 0..1000 {
                    scan.rescan(|source| {
                        source.set_range(keys(rng.u32(..self.rows), rng.u32(..=10)))
                    })?;
                    self.take(&mut scan, Forward, limit, &mut seen)?;
                }
            }
            Query::MergeJoin(rows) => {
                let mut scan = scan(from(start))?;
                while seen.rows < 2 * rows as u64 {
                    let group = rng.usize(1..20);
                    scan.mark();
                    self.take(&mut scan, Forward, group, &mut seen)?;
                    scan.restore();
                    self.take(&mut scan, Forward, group, &mut seen)?;
                }
            }
            Query::IndexOnly(count) => index_only(keys(start, count), usize::MAX, &mut seen)?,
            Query::DeadHead => {
                for burst in (0..self.rows).step_by(PERIOD as usize).take(50) {
                    index_only(from(burst), 1, &mut seen)?;
                }
            }
            Query::Zigzag => {
                let mut scan = scan(KeyRange::all())?;
                self.take(&mut scan, Forward, 1, &mut seen)?;
                for _ in 0..4 {
                    self.take(&mut scan, Forward, LEAF_ENTRIES, &mut seen)?;
                    for _ in 0..50 {
                        self.take(&mut scan, Backward, 2, &mut seen)?;
                        self.take(&mut scan, Forward, 2, &mut seen)?;
                    }
                    self.take(&mut scan, Backward, LEAF_ENTRIES, &mut seen)?;
                    self.take(&mut scan, Forward, LEAF_ENTRIES, &mut seen)?;
                }
            }
        }
        Ok(seen)
    }

    #[inline(never)]
    fn take(
        &self,
        scan: &mut IndexScan<ReadOnly, RangeScan>,
        direction: Direction,
        limit: usize,
        seen: &mut Seen,
    ) -> Result<()> {
        for _ in 0..limit {
            let Some(tuple) = scan.next_row(direction)? else { break };
            seen.add(number(&self.field, tuple)?);
        }
        Ok(())
    }
}

/// One run on a simulated device, whose consumer takes no time.
#[derive(Clone, Copy, Debug)]
pub struct Simulated {
    /// What it saw.
    pub seen: Seen,
    /// Virtual time.
    pub elapsed_ns: u64,
    /// Pages read from the device.
    pub pages_read: u64,
}

/// Runs `workload` on `device`, with read-ahead and then without.
pub fn simulate(
    workload: &Workload,
    store: &Store,
    device: Device,
    warmth: Warmth,
) -> Result<[Simulated; 2]> {
    let disk = Arc::new(Simulator::new(device));
    let pool = Pool::builder().memory(256 << 20).engine(disk.clone()).build()?;
    let options = OpenOptions { caching: Caching::Buffered, ..store.options };
    let rig = Rig::open(workload, &Store { options, ..store.clone() }, &pool)?;
    let run = |read_ahead| {
        rig.prepare(warmth)?;
        // Whatever was still being read ends before the clock starts.
        disk.advance(Duration::from_secs(10));
        let (start_ns, before) = (pool.now_ns(), pool.stats().pages_read);
        let seen = rig.run(read_ahead)?;
        anyhow::Ok(Simulated {
            seen,
            elapsed_ns: pool.now_ns() - start_ns,
            pages_read: pool.stats().pages_read - before,
        })
    };
    Ok([run(ReadAhead::default())?, run(ReadAhead::Off)?])
}
