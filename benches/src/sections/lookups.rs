//! Ten thousand random keys, looked up in ten million rows that PostgreSQL wrote. Without PostgreSQL
//! there is no table, and the section is empty.

use std::cell::Cell;
use std::sync::Arc;

use anyhow::{Result, ensure};
use btree::{BTree, KeyRange};
use bufmgr::{Caching, Pool, ReadOnly};
use heapam::Direction::Forward;
use heapam::{Field, Heap, IndexScan, ScanOptions, Snapshot, TidBitmap, TidSource};
use pageio::{Device, Simulator};
use tokio::runtime::Builder;

use crate::heaps::number;
use crate::postgres::{Cluster, Server, Settings};
use crate::subject::{self, NAME};
use crate::table::time;
use crate::{Contest, Judge, Sample, Table, Target, measure, verdict};

const ROWS: u32 = 10_000_000;
const KEYS: usize = 10_000;
const ONE_BY_ONE: &str = "one by one";
const COLD_POOL_MIB: usize = 256;
/// Room for the table and its index.
const CACHE_MIB: usize = 1792;
/// Look-ups on `cloud` must be this many times as fast together as one by one.
const CLOUD_SPEEDUP: f64 = 12.0;

/// The table `indexed`, and its index whose keys are in random order.
#[derive(Clone)]
struct Indexed {
    heap: Heap,
    index: BTree,
    snapshot: Snapshot,
    value: Field,
}

impl Indexed {
    fn open(cluster: &Cluster, pool: &Pool) -> Result<Self> {
        let cluster = pgdata::Cluster::open(pool, cluster.directory(), Caching::Auto)?;
        let mut database = cluster.database("postgres")?;
        let table = database.table("indexed")?;
        Ok(Self {
            heap: database.open_heap(&table)?,
            index: database.open_index(&table, "indexed_key")?,
            snapshot: cluster.snapshot().clone(),
            value: table.schema().field(table.column("value")?.position()),
        })
    }

    fn emptied(&self) -> Result<&Self> {
        self.heap.file().invalidate(..)?;
        self.index.file().invalidate(..)?;
        Ok(self)
    }

    fn scan<'k>(&self, keys: &'k [u32]) -> IndexScan<ReadOnly, btree::Lookups<'k>> {
        let (ranges, options) =
            (keys.iter().map(|&key| (KeyRange::all().equal(key), ())), ScanOptions::default());
        self.heap.index_scan(self.index.look_up(ranges, &options), &self.snapshot, &options)
    }

    fn sum(&self, scan: &mut IndexScan<ReadOnly, impl TidSource>) -> Result<u64> {
        let mut sum = 0;
        while let Some(row) = scan.next_row(Forward)? {
            sum += number(&self.value, row)?;
        }
        Ok(sum)
    }

    fn together(&self, keys: &[u32]) -> Result<u64> {
        self.sum(&mut self.scan(keys))
    }

    async fn together_async(self, keys: Vec<u32>) -> Result<u64> {
        let (mut scan, mut sum) = (self.scan(&keys), 0);
        while let Some(row) = scan.next_row_async(Forward).await? {
            sum += number(&self.value, row)?;
        }
        Ok(sum)
    }

    /// One scan, with read-ahead on, that is rescanned for each key.
    fn one_by_one(&self, keys: &[u32]) -> Result<u64> {
        let options = ScanOptions::default();
        let source = self.index.range(KeyRange::all(), &options)?;
        let mut scan = self.heap.index_scan(source, &self.snapshot, &options);
        keys.iter().try_fold(0, |sum, &key| {
            scan.rescan(|source| source.set_range(KeyRange::all().equal(key)))?;
            Ok(sum + self.sum(&mut scan)?)
        })
    }
}

fn keys(seed: u64) -> Vec<u32> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..KEYS).map(|_| rng.u32(1..=ROWS)).collect()
}

/// Times the server on an empty cache, once it has shown that its plan has `node`.
fn on_server(server: &Server, sql: &str, node: &str) -> Result<Sample> {
    let is_bitmap = node.starts_with("Bitmap");
    server.query(&format!(
        "SET enable_bitmapscan = {is_bitmap}; SET enable_indexscan = {}; SET enable_seqscan = off; \
         SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_memoize = off",
        !is_bitmap
    ))?;
    let plan = server.query(&format!("EXPLAIN {sql}"))?;
    ensure!(plan.contains(node), "PostgreSQL chose another plan:\n{plan:.500}");
    server.evict(&["indexed", "indexed_key"])?;
    server.time_query(sql)
}

/// On the disk, cached, and on each simulated device.
pub fn run(judge: &mut dyn Judge) -> Result<()> {
    let Some(cluster) = &Cluster::find()? else { return Ok(()) };
    cold(judge, cluster)?;
    cached(judge, cluster)?;
    simulated(judge, cluster)
}

fn cold(judge: &mut dyn Judge, cluster: &Cluster) -> Result<()> {
    let (table, keys) = (Indexed::open(cluster, &subject::pool(COLD_POOL_MIB)?)?, keys(0));
    // Like the server's buffers, the frames are faulted in beforehand.
    table.together(&keys)?;
    let servers = Server::start_each_method(
        cluster,
        Settings { buffers_mib: COLD_POOL_MIB as u64, ..Settings::default() },
    )?;
    let list =
        format!("'{{{}}}'::int[]", Vec::from_iter(keys.iter().map(u32::to_string)).join(","));
    let join =
        format!("SELECT sum(value) FROM unnest({list}) AS wanted JOIN indexed ON key = wanted");
    let any = format!("SELECT sum(value) FROM indexed WHERE key = ANY ({list})");
    let on_cold = |work: fn(&Indexed, &[u32]) -> Result<u64>| {
        let table = table.emptied()?;
        measure(|| work(table, &keys))
    };
    let contest = Contest::new("Cold", KEYS, "key")
        .subject(NAME, || on_cold(Indexed::together))
        .peer(ONE_BY_ONE, Target::None, || on_cold(Indexed::one_by_one))
        .peer_at_best("PostgreSQL 18, nested loop", Target::Speedup(4.0), &servers, |server| {
            on_server(server, &join, "Nested Loop")
        })
        // It drops repeated keys, and gives the rows in the table's order.
        .peer_at_best("PostgreSQL 18, bitmap", Target::None, &servers, |server| {
            on_server(server, &any, "Bitmap Heap Scan").map(Sample::unchecked)
        });
    judge.run(contest)?;
    let runtime = Builder::new_multi_thread().build()?;
    let contest = Contest::new("Cold, in a task", KEYS, "key")
        .rounds(7)
        .subject(NAME, || {
            let task = table.emptied()?.clone().together_async(keys.clone());
            measure(|| runtime.block_on(runtime.spawn(task))?)
        })
        .peer("blocking", Target::Within(1.1), || on_cold(Indexed::together));
    judge.run(contest)
}

fn cached(judge: &mut dyn Judge, cluster: &Cluster) -> Result<()> {
    let (table, options) =
        (Indexed::open(cluster, &subject::pool(CACHE_MIB)?)?, ScanOptions::default());
    TidBitmap::from_source(&mut table.index.range(KeyRange::all(), &options)?)?;
    let mut scan = table.heap.scan(&table.snapshot, Forward, &options);
    while scan.next_batch()?.is_some() {}
    ensure!(table.together(&keys(0))? == table.one_by_one(&keys(0))?, "the sums differ");
    // Each run has keys of its own, so that none finds its rows in the CPU's cache.
    let seed = Cell::new(0);
    let on_new_keys = |work: &dyn Fn(Vec<u32>) -> Result<u64>| {
        let keys = keys(seed.replace(seed.get() + 1) + 1);
        measure(|| work(keys)).map(Sample::unchecked)
    };
    let together = || on_new_keys(&|keys| table.together(&keys));
    let contest = Contest::new("Cached", KEYS, "key").rounds(31).subject(NAME, together).peer(
        ONE_BY_ONE,
        Target::Speedup(2.0),
        || on_new_keys(&|keys| table.one_by_one(&keys)),
    );
    judge.run(contest)?;
    let runtime = Builder::new_current_thread().build()?;
    let contest = Contest::new("Cached, in a task", KEYS, "key")
        .rounds(31)
        .subject(NAME, || on_new_keys(&|keys| runtime.block_on(table.clone().together_async(keys))))
        .peer("blocking", Target::Within(1.1), together);
    judge.run(contest)
}

fn simulated(judge: &mut dyn Judge, cluster: &Cluster) -> Result<()> {
    let mut report =
        Table::new(&["Cold, simulated", "Together", "One by one", "Speed-up", "Target", "Met"]);
    for (name, device) in Device::NAMED {
        let run = |work: fn(&Indexed, &[u32]) -> Result<u64>| {
            let pool = Pool::builder()
                .memory(COLD_POOL_MIB << 20)
                .engine(Arc::new(Simulator::new(device)))
                .build()?;
            let (table, start_ns) = (Indexed::open(cluster, &pool)?, pool.now_ns());
            anyhow::Ok((work(&table, &keys(0))?, (pool.now_ns() - start_ns) as f64 / KEYS as f64))
        };
        let ((sum, together_ns), (expected, alone_ns)) =
            (run(Indexed::together)?, run(Indexed::one_by_one)?);
        ensure!(sum == expected, "the sums differ on {name}");
        let speedup = alone_ns / together_ns;
        let [target, met] = match name {
            "cloud" => {
                [Target::Speedup(CLOUD_SPEEDUP).to_string(), verdict(speedup >= CLOUD_SPEEDUP)]
            }
            _ => Default::default(),
        };
        report.row(vec![
            format!("`{name}`"),
            time(together_ns),
            time(alone_ns),
            format!("{speedup:.1}x"),
            target,
            met,
        ]);
    }
    judge.show(report);
    Ok(())
}
