//! The B+tree of the `kv` example: its cached gets beside other trees', and YCSB's workloads.

use std::hint::black_box;
use std::path::Path;
use std::sync::atomic::{
    AtomicBool, AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};
use std::sync::{Barrier, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use bufmgr::Pool;
use hdrhistogram::Histogram;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rand_distr::Zipf;
use tempfile::TempDir;

use crate::data::{self, draws};
use crate::kv::store::Store;
use crate::kv::tree::{Session, descend};
use crate::kv::{self, PAGE_SIZE, node};
use crate::peers::trees::{Lmdb, PageArray, Redb};
use crate::subject::NAME;
use crate::table::time;
use crate::{Contest, Judge, Table, Target, measure, verdict};

const RECORDS: u64 = 1_000_000;
const ROOMY_POOL_BYTES: usize = 256 << 20;
const ZIPF_EXPONENT: f64 = 0.99;
const LONGEST_SCAN: usize = 100;

/// Records are numbered in the order of their insertion, and strewn over the keys.
fn key_of(record: u64) -> u64 {
    record.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn pairs() -> impl Iterator<Item = (u64, u64)> {
    (0..RECORDS).map(|record| (key_of(record), record))
}

fn checked<T>(result: kv::Result<T>) -> Result<T> {
    result.map_err(|error| anyhow!(error))
}

/// A store on the measured disk.
struct Loaded {
    store: Store,
    records: AtomicU64,
    /// Inserts take turns, so that every record below the count is there to be read.
    inserting: Mutex<()>,
    folder: TempDir,
}

impl Loaded {
    /// In a pool that holds it all, or else in one that is `times_the_pool` smaller.
    fn new(times_the_pool: Option<u64>) -> Result<Self> {
        let folder = data::scratch()?;
        let open = |bytes| {
            let pool = Pool::builder().page_size(PAGE_SIZE).memory(bytes).build()?;
            checked(Store::open(&pool, folder.path()))
        };
        let mut store = open(ROOMY_POOL_BYTES)?;
        let session = Session::new(&store);
        checked(pairs().try_for_each(|(key, value)| session.put(key, value)))?;
        ensure!(checked(session.get_many(&[key_of(7)]))? == [Some(7)], "the load was lost");
        drop(session);
        checked(store.checkpoint())?;
        if let Some(times) = times_the_pool {
            drop(store);
            store = open((tree_file(folder.path()).metadata()?.len() / times) as usize)?;
        }
        Ok(Self { store, records: RECORDS.into(), inserting: Mutex::default(), folder })
    }
}

fn tree_file(folder: &Path) -> std::path::PathBuf {
    folder.join("tree")
}

/// Adds up the values of `keys`. If `in_turn`, a get cannot begin before the last has its value.
#[inline(always)]
fn sum(keys: &[u64], in_turn: bool, get: impl Fn(u64) -> Result<u64>) -> Result<u64> {
    if !in_turn {
        return keys.iter().map(|&key| get(key)).sum();
    }
    let zero = black_box(0);
    keys.iter().try_fold(0, |sum, &key| Ok(sum + get(key ^ (sum & zero))?))
}

/// Cached gets of uniform keys on one thread.
pub fn gets(judge: &mut dyn Judge) -> Result<()> {
    let loaded = Loaded::new(None)?;
    let (session, folder) = (Session::new(&loaded.store), loaded.folder.path());
    let array = PageArray::new(&std::fs::read(tree_file(folder))?, PAGE_SIZE)?;
    let (redb, lmdb) = (Redb::load(folder, pairs())?, Lmdb::load(folder, pairs())?);
    let keys: &Vec<u64> = &draws(300_000, RECORDS, 1).into_iter().map(key_of).collect();
    let found = |value: Option<u64>| value.context("a key is missing");
    let ours = |key| found(checked(session.get(key))?);
    let locked = |key| found(node::get(&descend(key, 0, |it| Ok(array.read(it)))?, key));
    let unlocked = |key| found(node::get(descend(key, 0, |it| Ok(array.unlocked(it)))?, key));
    // Pages that were just written take some hundreds of pins to count as quiet.
    (0..6).try_for_each(|_| sum(keys, false, ours).map(drop))?;
    for (name, in_turn) in
        [("Each get waits for the last", true), ("Gets may overlap in the CPU", false)]
    {
        let contest = Contest::new(name, keys.len(), "get")
            .rounds(15)
            .subject(NAME, || measure(|| sum(keys, in_turn, ours)))
            .peer("an array with `RwLock`s", Target::Within(1.05), || {
                measure(|| sum(keys, in_turn, locked))
            })
            .peer("an array, no locks", Target::Within(1.05), || {
                measure(|| sum(keys, in_turn, unlocked))
            })
            .peer("redb", Target::Speedup(2.0), || {
                measure(|| redb.read(|get| sum(keys, in_turn, get))?)
            })
            .peer("LMDB", Target::None, || measure(|| lmdb.read(|get| sum(keys, in_turn, get))?));
        judge.run(contest)?;
    }
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Workload {
    /// Half gets and half updates.
    A,
    /// One in twenty is an update.
    B,
    /// Gets alone.
    C,
    /// One in twenty is an insert, and Zipf's gets favour the newest records.
    D,
    /// One in twenty is an insert, and the rest are short scans.
    E,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Keys {
    Uniform,
    Zipf,
}

#[derive(Clone, Copy)]
struct Run {
    workload: Workload,
    keys: Keys,
    threads: u64,
    /// Otherwise changes become durable as the log fills, or as their pages are written.
    commits_each: bool,
    length: Duration,
}

/// The times that operations took, in nanoseconds.
struct Outcome {
    reads: Histogram<u64>,
    changes: Histogram<u64>,
    wall: Duration,
    cpu: Duration,
}

impl Run {
    fn operate(
        self,
        loaded: &Loaded,
        session: &Session<'_>,
        record: u64,
        is_change: bool,
        random: &mut SmallRng,
    ) -> kv::Result<()> {
        match (self.workload, is_change) {
            (Workload::E, false) => {
                let pairs = session
                    .scan(key_of(record)..=u64::MAX, random.random_range(1..=LONGEST_SCAN))?;
                assert_eq!(pairs[0].0, key_of(record));
            }
            (_, false) => {
                assert_eq!(session.get(key_of(record))?.map(|it| it as u32), Some(record as u32))
            }
            (Workload::D | Workload::E, true) => {
                let _turn = loaded.inserting.lock().expect("a thread panicked");
                let record = loaded.records.load(Relaxed);
                session.put(key_of(record), record)?;
                loaded.records.store(record + 1, Release);
            }
            (_, true) => session.put(key_of(record), random.random::<u64>() << 32 | record)?,
        }
        if is_change && self.commits_each { loaded.store.commit() } else { Ok(()) }
    }

    /// One thread's part: the times of its reads and of its changes.
    fn work(
        self,
        loaded: &Loaded,
        seed: u64,
        start: &Barrier,
        stop: &AtomicBool,
    ) -> Result<[Histogram<u64>; 2]> {
        let (session, mut random) = (Session::new(&loaded.store), SmallRng::seed_from_u64(seed));
        let zipf = Zipf::new(RECORDS as f64, ZIPF_EXPONENT).expect("the parameters are valid");
        let mut times = [(); 2].map(|()| Histogram::new(2).expect("the precision is valid"));
        let changes = match self.workload {
            Workload::A => 0.5,
            Workload::C => 0.0,
            Workload::B | Workload::D | Workload::E => 0.05,
        };
        start.wait();
        while !stop.load(Relaxed) {
            let records = loaded.records.load(Acquire);
            let record = match (self.keys, self.workload) {
                (Keys::Uniform, _) => random.random_range(0..records),
                (Keys::Zipf, Workload::D) => records - random.sample(zipf) as u64,
                (Keys::Zipf, _) => random.sample(zipf) as u64 - 1,
            };
            let (is_change, began) = (random.random_bool(changes), Instant::now());
            checked(self.operate(loaded, &session, record, is_change, &mut random))?;
            times[usize::from(is_change)].record(began.elapsed().as_nanos() as u64)?;
        }
        Ok(times)
    }

    fn on(self, loaded: &Loaded) -> Result<Outcome> {
        static RUNS: AtomicU64 = AtomicU64::new(0);
        let first_seed = RUNS.fetch_add(1, Relaxed) << 32;
        let (start, stop) = (&Barrier::new(self.threads as usize + 1), &AtomicBool::new(false));
        let (mut reads, mut changes) = (Histogram::new(2)?, Histogram::new(2)?);
        let sample = std::thread::scope(|scope| {
            let spawn = |it| scope.spawn(move || self.work(loaded, first_seed + it, start, stop));
            let threads: Vec<_> = (0..self.threads).map(spawn).collect();
            measure(|| {
                start.wait();
                std::thread::sleep(self.length);
                stop.store(true, Relaxed);
                for thread in threads {
                    let [own_reads, own_changes] = thread.join().expect("a thread panicked")?;
                    reads.add(own_reads).and(changes.add(own_changes))?;
                }
                Ok(0)
            })
        })?;
        Ok(Outcome { reads, changes, wall: sample.wall, cpu: sample.cpu.unwrap_or_default() })
    }
}

const COLUMNS: [&str; 10] = [
    "Workload",
    "Threads",
    "Operations a second",
    "CPU each",
    "Read p50",
    "p99",
    "p99.9",
    "Worst",
    "Change p99",
    "Worst change",
];

fn quantile(times: &Histogram<u64>, quantile: f64) -> String {
    if times.is_empty() { String::new() } else { time(times.value_at_quantile(quantile) as f64) }
}

fn add_row(table: &mut Table, run: Run, loaded: &Loaded) -> Result<()> {
    let Outcome { reads, changes, wall, cpu } = run.on(loaded)?;
    let operations = (reads.len() + changes.len()) as f64;
    let commits = if run.commits_each { ", each committed" } else { "" };
    let first = [
        format!("{:?}, {:?}{commits}", run.workload, run.keys),
        run.threads.to_string(),
        format!("{:.0}k", operations / wall.as_secs_f64() / 1e3),
        time(cpu.as_nanos() as f64 / operations),
    ];
    let reads = [0.5, 0.99, 0.999, 1.0].map(|it| quantile(&reads, it));
    table.row(first.into_iter().chain(reads).chain([0.99, 1.0].map(|it| quantile(&changes, it))));
    Ok(())
}

const PLAIN: Run = Run {
    workload: Workload::C,
    keys: Keys::Uniform,
    threads: 1,
    commits_each: false,
    length: Duration::from_millis(300),
};

fn matrix(judge: &mut dyn Judge, loaded: &Loaded) -> Result<()> {
    use Workload::*;
    let mut table = Table::new(&COLUMNS);
    let plain = [A, B, C, D, E].into_iter().flat_map(|workload| {
        [Keys::Uniform, Keys::Zipf].map(|keys| Run { workload, keys, ..PLAIN })
    });
    for run in plain.chain([Run { workload: A, keys: Keys::Zipf, commits_each: true, ..PLAIN }]) {
        // Each workload starts with no dirty page, and runs once unseen to bring its own pages in.
        checked(loaded.store.checkpoint())?;
        Run { threads: 2, ..run }.on(loaded)?;
        for threads in [1, 2, 16, 64] {
            add_row(&mut table, Run { threads, ..run }, loaded)?;
        }
    }
    judge.show(table);
    Ok(())
}

/// Every workload, in a pool that holds the tree.
pub fn cached(judge: &mut dyn Judge) -> Result<()> {
    matrix(judge, &Loaded::new(None)?)
}

/// Every workload, on a tree of five times the pool.
pub fn large(judge: &mut dyn Judge) -> Result<()> {
    matrix(judge, &Loaded::new(Some(5))?)
}

/// What updates do to the slowest gets, on a tree of five times the pool. The two loads alternate.
pub fn targets(judge: &mut dyn Judge) -> Result<()> {
    let loaded = Loaded::new(Some(5))?;
    let mut table =
        Table::new(&["Keys", "Threads", "A get's p99.9 in C", "In A", "Times", "Within 2x"]);
    for (keys, threads) in
        [Keys::Uniform, Keys::Zipf].into_iter().flat_map(|it| [1, 2, 16].map(|n| (it, n)))
    {
        let mut gets = [Histogram::<u64>::new(2)?, Histogram::new(2)?];
        for _ in 0..4 {
            for (gets, workload) in gets.iter_mut().zip([Workload::C, Workload::A]) {
                checked(loaded.store.checkpoint())?;
                gets.add(Run { workload, keys, threads, ..PLAIN }.on(&loaded)?.reads)?;
            }
        }
        let [alone, mixed] = gets.map(|it| it.value_at_quantile(0.999) as f64);
        let times = format!("{:.2}x", mixed / alone);
        table.row([
            format!("{keys:?}"),
            threads.to_string(),
            time(alone),
            time(mixed),
            times,
            verdict(mixed <= 2.0 * alone),
        ]);
    }
    judge.show(table);
    Ok(())
}
