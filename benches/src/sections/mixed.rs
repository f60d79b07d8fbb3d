//! Point reads beside scans and checkpoints, on the simulated devices and on the disk.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bufmgr::{File, FileOptions, Pool, WritePolicy};
use pageio::{Device, Simulator};
use replay::{Mix, MixOutcome, Phase, PhaseWork, ScanOrder, Stage};
use tempfile::TempDir;

use super::cold::POOL_MIB;
use super::median;
use crate::data::{self, GIB_PAGES, PAGE, forward, scattered};
use crate::input::Input;
use crate::peers::{Tuning, ceiling, direct};
use crate::table::time;
use crate::{Judge, Sample, Table, subject, verdict};

/// A point read's median and 99th percentile may be this many times what they are alone.
const P50_WITHIN: f64 = 2.0;
const P99_WITHIN: f64 = 3.0;
/// A simulated device must be busy for this share of the time.
const LEAST_BUSY: f64 = 0.85;
/// The fastest of equal scans may be this many times as fast as the slowest.
const EVEN_WITHIN: f64 = 1.3;
/// On the disk, each side must keep this share of its speed alone.
const LEAST_KEPT: f64 = 0.4;

/// The disk's figures are medians of this many runs, whose phases are each this long.
const ROUNDS: usize = 5;
const PHASE: Duration = Duration::from_millis(250);
/// What a phase has time for on a simulated device.
const SIMULATED_PHASE: PhaseWork =
    PhaseWork { point_reads: 100, requests: 4000, bytes: 500_000_000 };

/// What runs beside the point reads.
#[derive(Clone, Copy)]
enum Load {
    Scans(usize, ScanOrder),
    Checkpoint,
}

impl Load {
    const SINGLE: [Load; 3] = [
        Load::Scans(1, ScanOrder::Sequential),
        Load::Scans(1, ScanOrder::Random),
        Load::Checkpoint,
    ];

    fn name(self) -> String {
        let Load::Scans(scans, order) = self else { return "a checkpoint".into() };
        let order = format!("{order:?}").to_lowercase();
        if scans == 1 { format!("a {order} scan") } else { format!("{scans} {order} scans") }
    }

    /// A checkpoint's file is made in `folder`.
    fn mix<'a>(self, pool: &Pool, folder: &TempDir) -> Result<Mix<'a>> {
        Ok(match self {
            Load::Scans(scans, order) => Mix { scans, order, ..Mix::default() },
            Load::Checkpoint => {
                let options = FileOptions::writable(WritePolicy::Steal).create();
                let checkpoint = Some(pool.open(folder.path().join("checkpoint"), options)?);
                Mix { scans: 0, checkpoint, ..Mix::default() }
            }
        })
    }
}

/// The share of their speed alone that the point reads keep, and that the others do.
fn kept(outcome: &MixOutcome) -> [f64; 2] {
    let MixOutcome { point_reads_alone, others_alone, together, .. } = outcome;
    let others_alone = others_alone.as_ref().expect("the others run first by default");
    [
        together.point_read_rate() / point_reads_alone.point_read_rate(),
        together.others_rate() / others_alone.others_rate(),
    ]
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

fn simulate(device: Device, load: Load) -> Result<MixOutcome> {
    let folder = TempDir::new()?;
    let path = folder.path().join("sparse");
    std::fs::File::create(&path)?.set_len(1 << 40).context("making a sparse file of 1 TiB")?;
    let stage = Arc::new(Stage::new(Arc::new(Simulator::new(device))));
    // To keep `object` busy while one request is late, a stream needs hundreds of megabytes ahead.
    let mib = if device == Device::OBJECT { 1024 } else { 256 };
    let pool = Pool::builder().page_size(PAGE).memory(mib << 20).engine(stage.clone()).build()?;
    let time = SIMULATED_PHASE.time_on(device, bufmgr::RateLimit::default());
    let mix = Mix { time, stage: Some(&stage), ..load.mix(&pool, &folder)? };
    Ok(mix.run(&pool.open(&path, FileOptions::read_only())?)?)
}

/// Every named device, in virtual time.
pub fn simulated(judge: &mut dyn Judge) -> Result<()> {
    let mut table = Table::new(&[
        "Device (simulated)",
        "Point reads beside",
        "p50",
        "p99",
        "Device busy",
        "Fastest scan / slowest",
        "Others keep",
        "Met",
    ]);
    let many = [ScanOrder::Sequential, ScanOrder::Random].map(|order| Load::Scans(64, order));
    for (name, device) in Device::NAMED {
        for load in Load::SINGLE.into_iter().chain(many) {
            let outcome = simulate(device, load)?;
            let [p50, p99] = [0.5, 0.99].map(|quantile| outcome.slowdown(quantile));
            let busy = outcome.together.busy.context("a simulator says how busy it was")?;
            let (scans, uneven) =
                (outcome.together.scan_rates.len(), outcome.together.unevenness());
            let is_quick = p50 <= P50_WITHIN && p99 <= P99_WITHIN;
            table.row([
                name.to_owned(),
                load.name(),
                format!("{p50:.2}x"),
                format!("{p99:.2}x"),
                percent(busy),
                if scans > 1 { format!("{uneven:.2}x") } else { String::new() },
                percent(kept(&outcome)[1]),
                verdict(is_quick && busy >= LEAST_BUSY && uneven <= EVEN_WITHIN),
            ]);
        }
    }
    judge.show(table);
    Ok(())
}

fn run_on_disk(file: &File, load: Load) -> Result<Vec<MixOutcome>> {
    let folder = data::scratch()?;
    let mix = Mix { time: PHASE, ..load.mix(file.pool(), &folder)? };
    (0..ROUNDS as u64).map(|seed| Ok(Mix { seed, ..mix.clone() }.run(file)?)).collect()
}

/// One thread of point reads beside a thread that scans or flushes.
pub fn on_disk(judge: &mut dyn Judge) -> Result<()> {
    let path = &Input::find()?.path;
    let mut speeds = Table::new(&[
        "Point reads beside",
        "Point reads a second, alone",
        "They keep",
        "Its pages a second, alone",
        "It keeps",
        "p99",
        "Met",
    ]);
    let mut latencies = Table::new(&["A point read", "p50", "p99", "p99.9", "Worst"]);
    for load in Load::SINGLE {
        let runs = run_on_disk(&subject::open(path, POOL_MIB)?, load)?;
        let median = |figure: &dyn Fn(&MixOutcome) -> f64| median(runs.iter().map(figure));
        let [points, others] = [0, 1].map(|side| median(&|run| kept(run)[side]));
        let p99 = median(&|run| run.slowdown(0.99));
        speeds.row([
            load.name(),
            format!("{:.0}", median(&|run| run.point_reads_alone.point_read_rate())),
            percent(points),
            format!("{:.0}", median(&|run| run.others_alone.iter().map(Phase::others_rate).sum())),
            percent(others),
            format!("{p99:.2}x"),
            verdict(points.min(others) >= LEAST_KEPT && p99 <= P99_WITHIN),
        ]);
        let mut add_latencies = |name: String, phase: fn(&MixOutcome) -> &Phase| {
            let at = |quantile| time(median(&|run| phase(run).latency(quantile).as_nanos() as f64));
            latencies.row([name].into_iter().chain([0.5, 0.99, 0.999, 1.0].map(at)));
        };
        add_latencies("alone".into(), |run| &run.point_reads_alone);
        add_latencies(format!("then beside {}", load.name()), |run| &run.together);
    }
    judge.show(speeds);
    judge.show(latencies);
    Ok(())
}

/// What the disk allows, with no pool: a thread of direct `pread`s beside the ceiling's loop, which
/// is held to ever smaller requests.
pub fn ceiling(judge: &mut dyn Judge) -> Result<()> {
    type Loop<'a> = &'a (dyn Fn(Tuning) -> Result<Sample> + Sync);
    const BEST: Tuning = Tuning::new(32, 256);
    if !ceiling::is_available() {
        return Ok(());
    }
    let (path, folder) = (&Input::find()?.path, data::scratch()?);
    let written = &folder.path().join("checkpoint");
    data::fill(written, 256)?;
    let (points, run) = (&scattered(8192, GIB_PAGES), &forward(GIB_PAGES / 4));
    let read = |tuning| ceiling::read(path, run, tuning);
    let write = |tuning| ceiling::write(written, run, tuning);
    let sides: [(&str, Loop); 2] = [("sequential reads", &read), ("sequential writes", &write)];

    let mut table = Table::new(&["`pread`s beside", "In flight", "They keep", "It keeps", "Met"]);
    for (name, side) in sides {
        for (depth, kib) in [(2, 256), (1, 256), (1, 128), (2, 64), (1, 64), (1, 32)] {
            let tuning = Tuning::new(depth, kib);
            let round = |_| {
                let (side_alone, start) = (side(BEST)?.wall, Instant::now());
                let alone = direct::read_until(path, points, || start.elapsed() > PHASE / 4)?;
                thread::scope(|scope| {
                    let other = scope.spawn(|| side(tuning));
                    let beside = direct::read_until(path, points, || other.is_finished())?;
                    let took = other.join().expect("the loop panicked")?.wall;
                    Ok([beside / alone, side_alone.div_duration_f64(took)])
                })
            };
            let rounds = (0..ROUNDS).map(round).collect::<Result<Vec<_>>>()?;
            let [points, others] = [0, 1].map(|side| median(rounds.iter().map(|it| it[side])));
            table.row([
                name.to_owned(),
                tuning.to_string(),
                percent(points),
                percent(others),
                verdict(points.min(others) >= LEAST_KEPT),
            ]);
        }
    }
    judge.show(table);
    Ok(())
}
