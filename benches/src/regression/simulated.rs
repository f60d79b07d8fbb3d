//! The half in virtual time, whose figures are the same on every machine.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bufmgr::{File, FileOptions, Pool, ReadStats};
use pageio::{Device, Simulator};
use replay::{Direction, Fit, Pattern, Workload};
use tempfile::NamedTempFile;

use super::disk::{Timing, channel_time};
use super::policy::Policy;
use super::{Asked, Case, POOL_MIB, Row};
use crate::data::PAGE;
use crate::subject;

/// Distinct pages in a full-size run.
pub const PAGES: u64 = 50_000;

/// Every named pattern over about `pages` distinct pages, and the scattered ones as batches too.
pub fn patterns(pages: u64, seed: u64) -> Vec<Case> {
    Case::patterns(Fit::file(pages * 5).at_most(pages).seed(seed))
        .into_iter()
        .flat_map(Case::and_as_batch)
        .collect()
}

/// Patterns with other parameters than the named ones have, over about `pages` distinct pages.
pub fn variations(pages: u64, seed: u64) -> Vec<Case> {
    use Direction::{Backward, Forward};
    let fit = Fit::file(pages * 20).at_most(pages).seed(seed);
    let stride = |name, step, direction| Case::new(name, Pattern::Stride { step, direction }, fit);
    let sample = |name, percent| Case::new(name, Pattern::Sample { percent }, fit);
    // To be read in long pieces, these runs would all have to be in the pool at once.
    let runs = Case::new("500 interleaved runs", Pattern::Interleaved { runs: 500 }, fit);
    let sorted = [
        stride("stride of 3", 3, Forward),
        stride("stride of 8, down", 8, Backward),
        stride("stride of 16", 16, Forward),
        sample("sample of 1%", 1),
        sample("sample of 5%", 5),
        sample("sample of 50%", 50),
    ];
    sorted.into_iter().chain(Case { asked: Asked::Scattered, ..runs }.and_as_batch()).collect()
}

/// Forward scans that are over before the pool has learnt much.
pub fn short_scans() -> Vec<Case> {
    let forward = Pattern::Sequential(Direction::Forward);
    [8, 64, 1024].map(|it| Case::new(&format!("{it} pages"), forward, Fit::file(it))).into()
}

/// A sparse file in a new pool on a simulated device.
pub fn open(device: Device, pages: u64) -> Result<(File, Arc<Simulator>)> {
    let sparse = NamedTempFile::new()?;
    let sized = sparse.as_file().set_len(pages.saturating_mul(PAGE as u64));
    sized.with_context(|| format!("making a sparse file of {pages} pages"))?;
    let simulator = Arc::new(Simulator::new(device));
    let pool = Pool::builder().page_size(PAGE).memory(POOL_MIB << 20).engine(simulator.clone());
    Ok((pool.build()?.open(sparse.path(), FileOptions::read_only())?, simulator))
}

/// The least time in which a device can serve a workload.
pub fn floor(workload: &Workload, device: Device) -> Duration {
    workload.floor(device, PAGE, Duration::ZERO)
}

/// Runs one case on one device. Also returns our stream's counters.
pub fn run(case: &Case, (name, device): (&str, Device)) -> Result<(Row, ReadStats)> {
    let workload = &case.workload;
    let missing = workload.missing().len() as u32;
    ensure!(missing > 0, "{} has no page to read", case.name);

    let (file, _) = open(device, case.file_pages())?;
    subject::pin(&file, &workload.warm)?;
    let start_ns = file.pool().now_ns();
    let (_, stats) = match case.asked {
        Asked::AsBatch => subject::batch_with_stats(&file, &workload.blocks)?,
        Asked::InOrder | Asked::Scattered => subject::stream_with_stats(&file, &workload.blocks)?,
    };
    let elapsed_ns = file.pool().now_ns() - start_ns;

    let model = |policy: Policy| {
        let mut timing = Timing::new(device);
        policy.run(workload, &mut timing).map(|()| timing)
    };
    let model_18 = model(Policy::V18)?;
    let mut model_19 = Duration::MAX;
    for concurrency in [16, 64, 256, 1000] {
        model_19 = model_19.min(model(Policy::v19(concurrency))?.now);
    }

    let floor = floor(workload, device);
    let depth_18 = model_18.in_flight.div_duration_f64(model_18.now);
    let row = Row {
        case: case.name.clone(),
        device: format!("{name} (simulated)"),
        floor,
        no_read_ahead: (channel_time(device, PAGE) + device.latency) * missing,
        model_18: Some(model_18.now),
        model_19: Some(model_19),
        postgres: None,
        foreread: Duration::from_nanos(elapsed_ns),
        depths: Some((depth_18, stats.depth_ns as f64 / elapsed_ns as f64)),
        limit: (case.asked != Asked::Scattered).then(|| floor.mul_f64(1.3) + device.latency * 25),
    };
    Ok((row, stats))
}

/// Runs each case on each device. A full set is followed by its geometric mean.
pub fn rows(cases: &[Case], devices: &[(&str, Device)]) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for &device in devices {
        for case in cases {
            rows.push(run(case, device)?.0);
        }
    }
    if devices == Device::NAMED && cases.len() > Pattern::NAMED.len() {
        rows.push(geometric_mean(&rows));
    }
    Ok(rows)
}

/// The geometric mean of the simulated rows that are held to the floor. Its target is 1.2 times that.
pub fn geometric_mean(rows: &[Row]) -> Row {
    let rows = Vec::from_iter(rows.iter().filter(|row| row.limit.is_some()));
    let mean = |time: fn(&Row) -> Option<Duration>| {
        let logs: f64 =
            rows.iter().copied().filter_map(time).map(|time| time.as_secs_f64().ln()).sum();
        Duration::from_secs_f64((logs / rows.len() as f64).exp())
    };
    let floor = mean(|row| Some(row.floor));
    Row {
        case: "geometric mean".to_owned(),
        device: "all above".to_owned(),
        floor,
        no_read_ahead: mean(|row| Some(row.no_read_ahead)),
        model_18: Some(mean(|row| row.model_18)),
        model_19: Some(mean(|row| row.model_19)),
        foreread: mean(|row| Some(row.foreread)),
        limit: Some(floor.mul_f64(1.2)),
        ..Row::default()
    }
}
