//! Runs on a real file. Its speed drifts, so the stream and plain pins take turns.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bufmgr::{File, FileOptions, ReadStats};

use crate::case::{Case, Setup, pin_each};

/// What the pool holds when a run begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Start {
    Cold,
    Cached,
}

pub(crate) struct RealFile {
    path: PathBuf,
    pub(crate) file: File,
    setup: Setup,
}

/// Medians.
pub(crate) struct Timed {
    pub(crate) elapsed: Duration,
    pub(crate) stats: ReadStats,
    pub(crate) no_read_ahead: Duration,
}

impl RealFile {
    pub(crate) fn open(path: &Path, setup: Setup) -> Result<Self> {
        let file = setup.pool().build()?.open(path, FileOptions::read_only())?;
        Ok(Self { path: path.into(), file, setup })
    }

    /// Whether the pool has room for every page of a case.
    pub(crate) fn holds(&self, case: &Case) -> bool {
        case.workload.missing().len() + case.workload.warm.len() <= self.file.pool().frames()
    }

    fn time(
        &self,
        case: &Case,
        start: Start,
        run: impl Fn() -> Result<ReadStats>,
    ) -> Result<(Duration, ReadStats)> {
        if start == Start::Cold {
            self.file.invalidate(..)?;
            if !self.file.is_direct() {
                replay::uncache(&self.path).context("cannot drop it from the kernel's cache")?;
            }
            pin_each(&self.file, &case.workload.warm)?;
        }
        let began = Instant::now();
        let stats = run()?;
        Ok((began.elapsed(), stats))
    }

    pub(crate) fn run(&self, case: &Case, start: Start) -> Result<Timed> {
        ensure!(!case.workload.blocks.is_empty(), "there is no page to read");
        let stream = || self.time(case, start, || case.stream(&self.file, self.setup.depth));
        let pins = || self.time(case, start, || pin_each(&self.file, &case.workload.blocks));
        // This faults the frames in, and brings the pages for cached runs.
        self.time(case, Start::Cold, || case.stream(&self.file, self.setup.depth))?;
        let rounds = if start == Start::Cold { 3 } else { 21 };
        let (mut streams, mut pinned) = (Vec::new(), Vec::new());
        for _ in 0..rounds {
            streams.push(stream()?);
            pinned.push(pins()?);
        }
        let [(elapsed, stats), (no_read_ahead, _)] = [streams, pinned].map(|mut runs| {
            runs.sort_by_key(|run| run.0);
            runs[rounds / 2]
        });
        Ok(Timed { elapsed, stats, no_read_ahead })
    }
}
