//! The half in virtual time, whose figures are the same on every machine.

use std::time::Duration;

use anyhow::Result;
use bufmgr::ReadStats;
use pageio::Device;
use read_stream::Depth;
use regression::{Asked, Case, Setup, simulate};
use replay::{Direction, Fit, Pattern};

use super::{POOL_MIB, Row};
use crate::data::PAGE;

/// Distinct pages in a full-size run.
pub const PAGES: u64 = 50_000;

/// The pool and the stream that the targets are set for.
pub const SETUP: Setup = Setup { page_size: PAGE, pool_bytes: POOL_MIB << 20, depth: Depth::Auto };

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

/// Runs one case on one device. Also returns our stream's counters.
pub fn run(case: &Case, (name, device): (&str, Device)) -> Result<(Row, ReadStats)> {
    let run = simulate(case, device, &SETUP)?;
    let limit = run.floor.mul_f64(1.3) + device.latency * 25;
    let row = Row {
        case: case.name.clone(),
        device: format!("{name} (simulated)"),
        floor: run.floor,
        no_read_ahead: run.no_read_ahead,
        model_18: Some(run.model_18),
        model_19: Some(run.model_19),
        postgres: None,
        foreread: run.elapsed,
        depths: Some((run.depth_18, run.stats.depth_ns as f64 / run.elapsed.as_nanos() as f64)),
        limit: (case.asked != Asked::Scattered).then_some(limit),
    };
    Ok((row, run.stats))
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
