//! The pool under load: eviction, write-back beside reads, and more users than frames.

#[path = "../../../crates/bufmgr/tests/support/s3fifo.rs"]
mod s3fifo;

use std::path::Path;
use std::sync::{Arc, Barrier};
use std::time::Instant;

use anyhow::Result;
use bufmgr::{FileOptions, Pool, WritePolicy};
use pageio::{Device, Simulator};

use self::s3fifo::{Load, Void, pool_misses, s3_fifo_misses};
use super::median;
use crate::data::{PAGE, draws, fill, forward, scattered, scratch};
use crate::table::time;
use crate::{Judge, Table, subject, verdict};

/// Eviction may cause this many times S3-FIFO's misses.
const MISSES_WITHIN: f64 = 1.1;
/// A scan in a pool that is mostly held may take this many times as long.
const SCAN_WITHIN: f64 = 1.2;
/// Among updates, a get's 99.9th percentile may be this many times what it is among gets.
const TAIL_WITHIN: f64 = 2.0;

/// Misses beside S3-FIFO's, on parameters that no test has.
pub fn eviction(judge: &mut dyn Judge) -> Result<()> {
    const CASES: u64 = 30;
    let mut table = Table::new(&["Load", "Least", "Median", "Most", "Within 1.1x", "Met"]);
    let mut random = fastrand::Rng::with_seed(2027);
    let kinds = [
        "Zipf",
        "Zipf beside a scan",
        "Loops and strides",
        "Shifting loops",
        "Shifting sets",
        "A sliding window",
    ];
    for (kind, name) in kinds.into_iter().enumerate() {
        let ratio = |seed| {
            let (load, frames) = (Load::random(kind, &mut random), random.usize(200..4000));
            let blocks = load.blocks(frames, seed);
            let theirs = s3_fifo_misses(&blocks, frames, 1).min(s3_fifo_misses(&blocks, frames, 2));
            pool_misses(&blocks, frames) as f64 / theirs as f64
        };
        let mut ratios: Vec<f64> = (0..CASES).map(ratio).collect();
        ratios.sort_by(f64::total_cmp);
        let within = ratios.partition_point(|&it| it <= MISSES_WITHIN);
        let figures =
            [0, ratios.len() / 2, ratios.len() - 1].map(|at| format!("{:.2}x", ratios[at]));
        let outcome = [format!("{within} of {CASES}"), verdict(within == ratios.len())];
        table.row([name.to_owned()].into_iter().chain(figures).chain(outcome));
    }
    judge.show(table);
    Ok(())
}

/// The virtual time of a scan in a warm pool of 256 MiB, of which `percent` is pinned.
fn scan_beside_pins(device: Device, path: &Path, percent: u64, blocks: &[u64]) -> Result<u64> {
    let pool = Pool::builder().page_size(PAGE).engine(Arc::new(Simulator::new(device))).build()?;
    let (other, frames) = (pool.attach(Void, FileOptions::read_only())?, pool.frames() as u64);
    (0..3 * frames).try_for_each(|nth| pool.pin(other.page(nth % frames)).map(drop))?;
    let held = (frames..frames + frames * percent / 100).map(|block| pool.pin(other.page(block)));
    let _held = held.collect::<bufmgr::Result<Vec<_>>>()?;
    let start_ns = pool.now_ns();
    subject::stream(&pool.open(path, FileOptions::read_only())?, blocks)?;
    Ok(pool.now_ns() - start_ns)
}

/// Scans in a pool that is partly held, in virtual time.
pub fn held_pool(judge: &mut dyn Judge) -> Result<()> {
    let directory = scratch()?;
    let path = &directory.path().join("sparse");
    std::fs::File::create(path)?.set_len(1 << 40)?;
    let mut table =
        Table::new(&["Device (simulated)", "Scan", "None held", "26%", "50%", "75%", "Met"]);
    for (name, device) in Device::PROFILES {
        for (scan, blocks) in
            [("sequential", forward(1 << 16)), ("random", scattered(20_000, 1 << 27))]
        {
            let free = scan_beside_pins(device, path, 0, &blocks)? as f64;
            let held = [26, 50, 75]
                .map(|it| Ok(scan_beside_pins(device, path, it, &blocks)? as f64 / free));
            let ratios = held.into_iter().collect::<Result<Vec<_>>>()?;
            let is_met = verdict(ratios.iter().all(|&it| it <= SCAN_WITHIN));
            let ratios = ratios.iter().map(|it| format!("{it:.2}x"));
            table.row(
                [name.to_owned(), scan.to_owned(), time(free)]
                    .into_iter()
                    .chain(ratios)
                    .chain([is_met]),
            );
        }
    }
    judge.show(table);
    Ok(())
}

/// A get's median, 99th and 99.9th percentiles in a pool a fifth of the file's size. Each other
/// operation is an update, or none is.
fn time_gets(path: &Path, mib: usize, has_updates: bool, seed: u64) -> Result<[f64; 3]> {
    let file = subject::pool(mib)?.open(path, FileOptions::writable(WritePolicy::Steal))?;
    let (client, frames) = (file.pool().client(), file.pool().frames());
    let (warm_up, mut times) = (2 * frames, Vec::new());
    for (nth, block) in draws(warm_up + 30_000, 5 * frames as u64, seed).into_iter().enumerate() {
        let start = Instant::now();
        let page = client.pin(file.page(block))?;
        if has_updates && nth % 2 == 1 {
            page.write()?[100] = nth as u8;
        } else if nth >= warm_up {
            std::hint::black_box(page.read()[0]);
            times.push(start.elapsed().as_nanos() as f64);
        }
    }
    times.sort_by(f64::total_cmp);
    Ok([500, 990, 999].map(|thousandths| times[times.len() * thousandths / 1000]))
}

/// Gets among as many updates, on the disk.
pub fn gets_and_updates(judge: &mut dyn Judge) -> Result<()> {
    const ROUNDS: u64 = 3;
    let directory = scratch()?;
    let path = &directory.path().join("updated");
    fill(path, 5 * 64)?;
    let mut table = Table::new(&["Pool", "A get among", "p50", "p99", "p99.9", "Ratio", "Met"]);
    for mib in [8, 64] {
        let round =
            |seed| Ok([time_gets(path, mib, false, seed)?, time_gets(path, mib, true, seed)?]);
        let rounds = (0..ROUNDS).map(round).collect::<Result<Vec<_>>>()?;
        let figures =
            |load: usize| [0, 1, 2].map(|at| median(rounds.iter().map(|it| it[load][at])));
        let ratio = figures(1)[2] / figures(0)[2];
        let outcomes =
            [Default::default(), [format!("{ratio:.2}x"), verdict(ratio <= TAIL_WITHIN)]];
        for (load, (name, outcome)) in ["gets", "50% updates"].into_iter().zip(outcomes).enumerate()
        {
            let names = [format!("{mib} MiB"), name.to_owned()];
            table.row(names.into_iter().chain(figures(load).map(time)).chain(outcome));
        }
    }
    judge.show(table);
    Ok(())
}

/// The virtual time of a second checkpoint of 1,000 pages, no two adjacent, in so many files.
fn checkpoint_on_cloud(files: u64) -> Result<f64> {
    let directory = scratch()?;
    let pool = Pool::builder().engine(Arc::new(Simulator::new(Device::CLOUD))).build()?;
    let options = || FileOptions::writable(WritePolicy::Steal).create();
    let open = |nth: u64| pool.open(directory.path().join(nth.to_string()), options());
    let open = (0..files).map(open).collect::<bufmgr::Result<Vec<_>>>()?;
    open.iter().try_for_each(|file| file.extend(2000 / files).map(drop))?;
    pool.checkpoint()?;
    for nth in 0..1000 {
        pool.pin(open[(nth % files) as usize].page(nth / files * 2))?.write()?[0] = 1;
    }
    let start_ns = pool.now_ns();
    pool.checkpoint()?;
    Ok((pool.now_ns() - start_ns) as f64)
}

/// The time for each pin, when 1,000 threads each hold one page after another for a moment.
fn crowd() -> Result<f64> {
    const PINS: u64 = 100;
    let pool = Pool::builder().page_size(PAGE).memory(64 * PAGE).build()?;
    let (file, all) = (&pool.attach(Void, FileOptions::read_only())?, &Barrier::new(1001));
    std::thread::scope(|scope| {
        let pin = |block| file.pool().pin(file.page(block)).map(|_held| std::thread::yield_now());
        let work = move |nth: u64| {
            all.wait();
            (nth * PINS..(nth + 1) * PINS).try_for_each(pin)
        };
        let threads: Vec<_> = (0..1000).map(|nth| scope.spawn(move || work(nth))).collect();
        let start = Instant::now();
        all.wait();
        threads.into_iter().try_for_each(|thread| thread.join().expect("it does not panic"))?;
        Ok(start.elapsed().as_nanos() as f64 / (1000 * PINS) as f64)
    })
}

/// Checkpoints of many files, a crowd of threads, a miss without its I/O, and resizing.
pub fn extremes(judge: &mut dyn Judge) -> Result<()> {
    let mut table = Table::new(&["Work", "Time"]);
    let mut row = |work: &str, ns| table.row([work.to_owned(), time(ns)]);
    row("Checkpoint 1,000 pages of one file on `cloud` (simulated)", checkpoint_on_cloud(1)?);
    row("The same in 1,000 files, with a sync for each", checkpoint_on_cloud(1000)?);
    row("1,000 threads on 64 frames, per pin", crowd()?);

    let pool = subject::pool(1024)?;
    let (file, frames) = (pool.attach(Void, FileOptions::read_only())?, pool.frames() as u64);
    let timed = |work: &dyn Fn() -> Result<u64>| {
        let start = Instant::now();
        work().map(|_| start.elapsed().as_nanos() as f64)
    };
    subject::pin(&file, &forward(frames))?;
    let blocks = draws(1 << 20, 1 << 36, 1);
    let pin_all = || {
        let client = pool.client();
        blocks.iter().try_for_each(|&block| client.pin(file.page(block)).map(drop))?;
        Ok(0)
    };
    row(
        "A miss that evicts, from a store that does nothing",
        timed(&pin_all)? / blocks.len() as f64,
    );
    row("Grow a full pool from 1 GiB to 2 GiB", timed(&|| Ok(pool.resize(2 << 30).map(|()| 0)?))?);
    row("Shrink it to 64 MiB", timed(&|| Ok(pool.resize(64 << 20).map(|()| 0)?))?);
    judge.show(table);
    Ok(())
}
