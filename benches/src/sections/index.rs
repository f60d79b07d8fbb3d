//! Index workloads, with read-ahead against without.

use std::hint::black_box;

use anyhow::{Context, Result, ensure};
use bufmgr::{EngineKind, Pool};
use heapam::ReadAhead;
use pageio::Device;

use crate::heaps::Store;
use crate::heaps::workloads::{self, Rig, Warmth, simulate};
use crate::judges::alternate;
use crate::table::time;
use crate::{Contest, Judge, Table, Target, cachegrind, measure, subject, verdict};

const ROWS: u32 = 1_000_000;

/// Read-ahead may take this many times as long as the same scan without it.
pub const TOLERANCE: f64 = 1.03;

/// A cached workload is repeated until a run has had this many rows, or this many repeats.
const CACHED_ROWS: u64 = 20_000;
const CACHED_REPEATS: u64 = 20;

/// The median times of one query, with read-ahead and without.
fn race(rig: &Rig<'_>, warmth: Warmth) -> Result<[f64; 2]> {
    rig.prepare(Warmth::Cached)?;
    let rows = rig.run(ReadAhead::Off)?.rows;
    let (rounds, repeats) = match warmth {
        Warmth::Cached => (41, (CACHED_ROWS / rows).clamp(1, CACHED_REPEATS)),
        Warmth::Cold | Warmth::Half => (if rows > 600 { 3 } else { 15 }, 1),
    };
    let run = |read_ahead| {
        move || {
            rig.prepare(warmth)?;
            measure(|| (0..repeats).try_fold(0, |_, _| Ok(rig.run(read_ahead)?.digest)))
        }
    };
    let mut contest = Contest::new("", 1, "query")
        .rounds(rounds)
        .subject("on", run(ReadAhead::default()))
        .peer("off", Target::Within(TOLERANCE), run(ReadAhead::Off));
    let standings = alternate(&mut contest)?;
    Ok([0, 1].map(|place| standings[place].median.wall.as_nanos() as f64 / repeats as f64))
}

/// Every workload, cold, half cached and cached, on the simulated devices and the disk.
pub fn run(judge: &mut dyn Judge) -> Result<()> {
    let (store, pool) = (Store::new(ROWS)?, subject::pool(256)?);
    let devices = Device::NAMED.map(|(name, _)| format!("`{name}`, simulated"));
    let mut header = vec!["Speed-up from read-ahead: cold / half cached"];
    header.extend(devices.iter().map(String::as_str).chain([
        "Disk",
        "Cached",
        "Cached, per row",
        "Within 3%",
    ]));
    let mut table = Table::new(&header);
    for workload in workloads::all() {
        let mut times = Vec::new();
        for (_, device) in Device::NAMED {
            for warmth in [Warmth::Cold, Warmth::Half] {
                let runs = simulate(&workload, &store, device, warmth)?;
                ensure!(
                    runs[0].seen == runs[1].seen,
                    "{}: read-ahead changed the rows",
                    workload.name
                );
                times.push(runs.map(|run| run.elapsed_ns as f64));
            }
        }
        let rig = Rig::open(&workload, &store, &pool)?;
        for warmth in [Warmth::Cold, Warmth::Half, Warmth::Cached] {
            times.push(race(&rig, warmth)?);
        }
        let speedup = |&[on, off]: &[f64; 2]| format!("{:.2}", off / on);
        let mut row = vec![workload.name.clone()];
        row.extend(
            times.chunks(2).map(|pair| Vec::from_iter(pair.iter().map(speedup)).join(" / ")),
        );
        row.push(time(times[times.len() - 1][0] / rig.run(ReadAhead::Off)?.rows as f64));
        row.push(verdict(times.iter().all(|&[on, off]| on <= off * TOLERANCE)));
        table.row(row);
    }
    judge.show(table);
    Ok(())
}

/// Instructions and simulated branch misses of cached scans, if valgrind is installed. For
/// `compare` alone.
pub fn branches(judge: &mut dyn Judge) -> Result<()> {
    let (store, workloads) = (Store::new(ROWS)?, workloads::all());
    let pool = Pool::builder().memory(64 << 20).io(EngineKind::Sync).build()?;
    let settings = [("on", ReadAhead::default()), ("off", ReadAhead::Off)];
    if let Some([workload, setting]) = cachegrind::choice()? {
        let rig = Rig::open(workloads.get(workload).context("no such workload")?, &store, &pool)?;
        rig.run(ReadAhead::Off)?;
        black_box(settings.get(setting).map(|&(_, read_ahead)| rig.run(read_ahead)).transpose()?);
        return Ok(());
    }
    if !cachegrind::is_installed() {
        return Ok(());
    }
    let mut table =
        Table::new(&["Cached, per row", "Read-ahead", "Instructions", "Simulated branch misses"]);
    let chosen = ["Range in heap order", "Range jittered by 8", "Range at random"];
    for (index, workload) in
        workloads.iter().enumerate().filter(|(_, workload)| chosen.contains(&&*workload.name))
    {
        let rows = Rig::open(workload, &store, &pool)?.run(ReadAhead::Off)?.rows;
        let names = settings.map(|(name, _)| name);
        cachegrind::add_rows(&mut table, ("index-branches", index), &workload.name, &names, rows)?;
    }
    judge.show(table);
    Ok(())
}
