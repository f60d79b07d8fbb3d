//! Cached pages of a writable file: lock coupling, repeat pins, and waits for a latch.

use std::hint::black_box;
use std::ops::Deref;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::Result;
use bufmgr::pagestore::MemoryStore;
use bufmgr::{File, FileOptions, Writable, WritePolicy};
use hdrhistogram::Histogram;

use super::cached::in_parallel;
use crate::data::{PAGE, draws, probe};
use crate::peers::trees::PageArray;
use crate::subject::{self, NAME};
use crate::table::time;
use crate::{Contest, Judge, Table, Target, measure, verdict};

const FAN_OUT: u64 = 32;
const LEAVES: u64 = FAN_OUT * FAN_OUT;

/// A tree of three levels, whose pages begin with the blocks of their children.
fn tree() -> Vec<u8> {
    let page = |block: u64| {
        let children = (1..=FAN_OUT).flat_map(move |index| (block * FAN_OUT + index).to_le_bytes());
        children.chain(std::iter::repeat(0)).take(PAGE)
    };
    (0..1 + FAN_OUT + LEAVES).flat_map(page).collect()
}

fn attach(bytes: Vec<u8>) -> Result<File<Writable>> {
    let options = FileOptions::writable(WritePolicy::Steal);
    Ok(subject::pool(64)?.attach(MemoryStore::new("tree", bytes), options)?)
}

/// Goes down to each of `leaves`, taking a child's latch before releasing its parent's.
#[inline(always)]
fn descend<G: Deref<Target = [u8]>>(
    leaves: &[u64],
    read: impl Fn(u64) -> bufmgr::Result<G>,
) -> Result<u64> {
    let word = |page: &[u8], index: u64| u64::from_le_bytes(page.as_chunks().0[index as usize]);
    let mut sum = 0;
    for &leaf in leaves {
        let (mut block, mut path, mut page) = (0, leaf, None);
        for _ in 0..3 {
            let page = page.insert(read(block)?);
            (block, path) = (word(page, path % FAN_OUT), path / FAN_OUT);
        }
        sum += block;
    }
    Ok(sum)
}

/// A descent of three levels with nothing else to do, on one thread and on two.
pub fn coupling(judge: &mut dyn Judge) -> Result<()> {
    let (file, array) = (&attach(tree())?, &PageArray::new(&tree(), PAGE)?);
    for (name, leaves) in [("to any leaf", LEAVES), ("all to one leaf", 1)] {
        let leaves = &draws(4_000_000, leaves, 1);
        let in_pool = |share: &[u64]| {
            let client = file.pool().client();
            descend(share, |block| client.pin(file.page(block))?.into_read())
        };
        let in_array = |share: &[u64]| descend(share, |block| Ok(array.read(block)));
        let ours = |threads| move || measure(|| in_parallel(threads, leaves, in_pool));
        let locks = |threads| move || measure(|| in_parallel(threads, leaves, in_array));
        let contest =
            |threads| Contest::new(format!("{threads}, {name}"), leaves.len(), "descent").rounds(7);
        judge.run(contest("One thread").subject(NAME, ours(1)).peer(
            "`RwLock`s",
            Target::Speedup(1.0),
            locks(1),
        ))?;
        judge.run(
            contest("Two threads")
                .subject(NAME, ours(2))
                .peer("`RwLock`s", Target::Speedup(2.0), locks(2))
                .peer("Foreread, 1 thread", Target::Speedup(1.8), ours(1)),
        )?;
    }
    Ok(())
}

/// A first pin beside the other kinds. Each is latched and read.
pub fn repeats(judge: &mut dyn Judge) -> Result<()> {
    const PAGES: u64 = 4;
    let (file, blocks) = (&attach(tree())?, &draws(1_000_000, PAGES, 2));
    // A thread has room to announce 16 pins, so with more than that held its next are counted.
    for (name, others) in [("Announced pins", 0), ("Counted pins", 32)] {
        let client = &file.pool().client();
        let hold = |blocks: std::ops::Range<u64>| {
            let blocks = Vec::from_iter(blocks);
            subject::pin(file, &blocks.repeat(1000))?;
            blocks.iter().map(|&it| Ok(client.pin(file.page(it))?)).collect::<Result<Vec<_>>>()
        };
        let _others = hold(PAGES..PAGES + others)?;
        macro_rules! each_block {
            ($block:ident => $byte:expr) => {{
                let mut sum = 0;
                for &$block in blocks {
                    sum += $byte;
                }
                Ok(sum)
            }};
        }
        let first = || measure(|| each_block!(it => probe(&client.pin(file.page(it))?.read())));
        let contest = Contest::new(name, blocks.len(), "pin")
            .rounds(11)
            .subject("a first pin", first)
            .peer("a repeat", Target::AtMost(1.3), || hold(0..PAGES).and_then(|_held| first()))
            .peer("in a scope", Target::AtMost(1.3), || {
                measure(|| {
                    client
                        .scope(|scope| each_block!(it => probe(&scope.pin(file.page(it))?.read())))
                })
            })
            .peer("each in its own scope", Target::AtMost(1.3), || {
                let read =
                    |block| client.scope(|it| it.pin(file.page(block)).map(|it| probe(&it.read())));
                measure(|| each_block!(it => read(it)?))
            })
            .peer("`pool.pin`", Target::None, || {
                measure(|| each_block!(it => probe(&file.pool().pin(file.page(it))?.read())))
            });
        judge.run(contest)?;
    }
    Ok(())
}

const THREADS: usize = 64;
const WAIT_WITHIN: f64 = 2.0;
const ROUND: Duration = Duration::from_millis(400);
const ROUNDS: usize = 5;

/// What each holder does: about as much as a search of a node.
fn work(page: &[u8]) {
    black_box(black_box(page)[..1024].iter().step_by(4).fold(0u8, |a, &b| a.rotate_left(1) ^ b));
}

/// One lock, as one thread uses it.
trait Contended {
    fn read(&self) -> Result<()>;
    /// Gives the time at which it had the lock.
    fn write(&self) -> Result<Instant>;
}

impl Contended for (bufmgr::Client, bufmgr::PageId<Writable>) {
    fn read(&self) -> Result<()> {
        work(&self.0.pin(self.1)?.read());
        Ok(())
    }

    fn write(&self) -> Result<Instant> {
        let (mut page, now) = (self.0.pin(self.1)?.into_write()?, Instant::now());
        page[0] ^= 1;
        work(&page);
        Ok(now)
    }
}

impl Contended for &parking_lot::RwLock<Vec<u8>> {
    fn read(&self) -> Result<()> {
        work(&parking_lot::RwLock::read(self));
        Ok(())
    }

    fn write(&self) -> Result<Instant> {
        let (mut page, now) = (parking_lot::RwLock::write(self), Instant::now());
        page[0] ^= 1;
        work(&page);
        Ok(now)
    }
}

/// Has all threads use one lock for a round, writing once in `one_in` times. Adds the writers'
/// waits to `waits`, and gives the count of uses.
fn contend<C: Contended>(
    one_in: u32,
    lock: impl Fn() -> C + Sync,
    waits: &mut Histogram<u64>,
) -> Result<u64> {
    let (start, stop) = (Barrier::new(THREADS + 1), AtomicBool::new(false));
    let run = |seed| -> Result<(u64, Vec<Duration>)> {
        let (lock, mut random) = (lock(), fastrand::Rng::with_seed(seed));
        let (mut uses, mut waits) = (0, Vec::new());
        start.wait();
        while !stop.load(Relaxed) {
            if random.u32(..one_in) == 0 {
                let asked = Instant::now();
                waits.push(lock.write()? - asked);
            } else {
                lock.read()?;
            }
            uses += 1;
        }
        Ok((uses, waits))
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS as u64).map(|it| scope.spawn(move || run(it))).collect();
        start.wait();
        std::thread::sleep(ROUND);
        stop.store(true, Relaxed);
        threads.into_iter().try_fold(0, |sum, thread| {
            let (uses, own) = thread.join().expect("a contender panicked")?;
            own.into_iter().try_for_each(|wait| waits.record(wait.as_nanos() as u64))?;
            Ok(sum + uses)
        })
    })
}

/// A writer's wait among 64 threads on one page, and the cost of a latch that many tasks wait for.
pub fn waits(judge: &mut dyn Judge) -> Result<()> {
    let (file, theirs) = (&attach(vec![0; PAGE])?, &parking_lot::RwLock::new(vec![0; PAGE]));
    let mut table = Table::new(&[
        "Writes",
        "Lock",
        "Uses a second",
        "Mean wait",
        "p50",
        "p99",
        "p99.9",
        "Worst",
        "Mean within 2x",
    ]);
    for one_in in [10_000, 100, 2] {
        let (mut uses, mut waits) = ([0; 2], [Histogram::new(2)?, Histogram::new(2)?]);
        for _ in 0..ROUNDS {
            uses[0] += contend(one_in, || (file.pool().client(), file.page(0)), &mut waits[0])?;
            uses[1] += contend(one_in, || theirs, &mut waits[1])?;
        }
        let met = [verdict(waits[0].mean() <= WAIT_WITHIN * waits[1].mean()), String::new()];
        for (index, name) in [NAME, "parking_lot"].into_iter().enumerate() {
            let rate = uses[index] as f64 / (ROUND * ROUNDS as u32).as_secs_f64();
            let at = |quantile| time(waits[index].value_at_quantile(quantile) as f64);
            let first = [
                format!("1 in {one_in}"),
                name.into(),
                format!("{:.2}M", rate / 1e6),
                time(waits[index].mean()),
            ];
            table.row(
                first
                    .into_iter()
                    .chain([0.5, 0.99, 0.999, 1.0].map(at))
                    .chain([met[index].clone()]),
            );
        }
    }
    judge.show(table);

    const LATCHES: usize = 60_000;
    let runtime = &tokio::runtime::Builder::new_current_thread().build()?;
    let take_turns = |tasks: usize| {
        let task = move |file: File<Writable>| async move {
            for _ in 0..LATCHES / tasks {
                let mut page =
                    file.pool().pin_async(file.page(0)).await?.into_write_async().await?;
                tokio::task::yield_now().await;
                page[0] ^= 1;
            }
            bufmgr::Result::Ok((LATCHES / tasks) as u64)
        };
        move || {
            let all = async {
                let tasks: tokio::task::JoinSet<_> =
                    (0..tasks).map(|_| task(file.clone())).collect();
                Ok(tasks.join_all().await.into_iter().sum::<bufmgr::Result<u64>>()?)
            };
            measure(|| runtime.block_on(all))
        }
    };
    let contest = Contest::new("Tasks that yield under one write latch", LATCHES, "latch")
        .subject("30 tasks", take_turns(30))
        .peer("3,000 tasks", Target::None, take_turns(3000))
        .peer("30,000 tasks", Target::None, take_turns(30_000));
    judge.run(contest)
}
