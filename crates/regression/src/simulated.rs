//! Runs in virtual time, whose figures are the same on every machine.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bufmgr::{File, FileOptions, ReadStats};
use pageio::{Device, Simulator};
use replay::Fit;
use tempfile::NamedTempFile;

use crate::case::{Case, Setup, pin_each};
use crate::model::{Policy, Timing, channel_time};

/// Every named pattern over about `pages` distinct pages, and the scattered ones as batches too.
pub fn patterns(pages: u64, seed: u64) -> Vec<Case> {
    let cases = Case::patterns(Fit::file(pages * 5).at_most(pages).seed(seed));
    cases.into_iter().flat_map(Case::and_as_batch).collect()
}

/// What a case took on a simulated device, beside what it would take otherwise.
#[derive(Clone, Copy, Debug)]
pub struct Simulated {
    /// Through the stream.
    pub elapsed: Duration,
    /// The stream's counters.
    pub stats: ReadStats,
    /// The least time possible.
    pub floor: Duration,
    /// Reading each page once, when it is needed.
    pub no_read_ahead: Duration,
    /// Under the model of PostgreSQL 18.
    pub model_18: Duration,
    /// That model's reads in flight, on average.
    pub depth_18: f64,
    /// Under the model of PostgreSQL 19 at its best setting.
    pub model_19: Duration,
}

impl Setup {
    /// A sparse file in a new pool on a simulated device.
    pub fn open_simulated(&self, device: Device, pages: u64) -> Result<(File, Arc<Simulator>)> {
        let simulator = Arc::new(Simulator::new(device));
        let pool = self.pool().engine(simulator.clone()).build()?;
        let sparse = NamedTempFile::new()?;
        let sized = sparse.as_file().set_len(pages.saturating_mul(self.page_size as u64));
        sized.with_context(|| {
            let (last, folder) = (pages.saturating_sub(1), std::env::temp_dir());
            format!("a sparse file in {} (TMPDIR) cannot reach block {last}", folder.display())
        })?;
        Ok((pool.open(sparse.path(), FileOptions::read_only())?, simulator))
    }
}

/// Runs one case on one device.
pub fn simulate(case: &Case, device: Device, setup: &Setup) -> Result<Simulated> {
    let workload = &case.workload;
    let missing = u32::try_from(workload.missing().len())?;
    ensure!(missing > 0, "there is no page to read");

    let (file, _) = setup.open_simulated(device, case.file_pages())?;
    pin_each(&file, &workload.warm)?;
    let start_ns = file.pool().now_ns();
    let stats = case.stream(&file, setup.depth)?;
    let elapsed = Duration::from_nanos(file.pool().now_ns() - start_ns);

    let model = |policy: Policy| {
        let mut timing = Timing::new(device, setup.page_size);
        policy.run(workload, &mut timing).map(|()| timing)
    };
    let model_18 = model(Policy::V18)?;
    let mut model_19 = Duration::MAX;
    for concurrency in [16, 64, 256, 1000] {
        model_19 = model_19.min(model(Policy::v19(concurrency))?.now);
    }
    Ok(Simulated {
        elapsed,
        stats,
        floor: workload.floor(device, setup.page_size, Duration::ZERO),
        no_read_ahead: (channel_time(device, setup.page_size) + device.latency) * missing,
        model_18: model_18.now,
        depth_18: model_18.in_flight.div_duration_f64(model_18.now),
        model_19,
    })
}
