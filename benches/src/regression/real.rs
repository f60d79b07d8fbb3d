//! The half on the real disk.

use std::time::Duration;

use anyhow::{Result, ensure};
use bufmgr::File;
use pageio::EngineKind;
use regression::Case;
use regression::model::Policy;
use replay::{Fit, Workload};

use super::disk::EngineDisk;
use super::{POOL_MIB, Row};
use crate::data::{GIB_PAGES, forward};
use crate::input::Input;
use crate::judges::{Standing, alternate};
use crate::peers::{Tuning, ceiling};
use crate::postgres::{Server, Settings};
use crate::{Contest, Sample, Target, measure, subject};

/// Distinct pages in a run.
pub const PAGES: u64 = 20_000;

/// Patterns over the pages of `forward` that must come close to it, and double PostgreSQL's speed.
const LIKE_FORWARD: [&str; 4] = ["backward", "interleaved", "jitter", "revisit"];

/// Every named pattern, fitted to the input file.
pub fn patterns(seed: u64) -> Vec<Case> {
    Case::patterns(Fit::file(GIB_PAGES).at_most(PAGES).seed(seed))
}

/// A pool and, if it is installed, PostgreSQL, each with the same amount of memory.
pub struct Rig {
    input: Input,
    file: File,
    servers: Vec<Server>,
}

impl Rig {
    /// Starts them.
    pub fn start() -> Result<Rig> {
        let input = Input::find()?;
        let file = subject::open(&input.path, POOL_MIB)?;
        // As PostgreSQL's are, the frames are faulted in beforehand.
        subject::stream(&file, &forward(GIB_PAGES))?;
        let servers =
            input.servers(Settings { buffers_mib: POOL_MIB as u64, ..Input::SETTINGS })?;
        Ok(Rig { input, file, servers })
    }

    fn cold_run(
        &self,
        workload: &Workload,
        read: fn(&File, &[u64]) -> Result<u64>,
    ) -> Result<Sample> {
        self.file.invalidate(0..GIB_PAGES)?;
        subject::pin(&self.file, &workload.warm)?;
        measure(|| read(&self.file, &workload.blocks))
    }

    /// The times of a stream over each of two cold workloads, taken in alternation.
    pub fn cold_beside(&self, first: &Workload, second: &Workload) -> Result<[Duration; 2]> {
        let run = |workload| Ok(self.cold_run(workload, subject::stream)?.unchecked());
        let mut contest = Contest::new("beside", 1, "run")
            .rounds(7)
            .subject("first", || run(first))
            .peer("second", Target::None, || run(second));
        let standings = alternate(&mut contest)?;
        Ok([0, 1].map(|nth| standings[nth].median.wall))
    }

    /// A case with only its warm set cached. The floor is the bare io_uring loop over the missing
    /// pages, sorted and joined.
    pub fn cold(&self, case: &Case) -> Result<Row> {
        let (path, workload) = (&self.input.path, &case.workload);
        let missing = workload.missing();
        ensure!(!missing.is_empty(), "{} has no page to read", case.name);
        let model = |policy: &Policy| {
            let mut disk = EngineDisk::open(EngineKind::Auto.start()?, path)?;
            Ok(measure(|| policy.run(workload, &mut disk).map(|()| 0))?.unchecked())
        };
        let tunings = [Tuning::new(128, 128)].into_iter().filter(|_| ceiling::is_available());
        let in_order = Workload { blocks: missing.clone(), warm: Vec::new() };
        let like_forward = LIKE_FORWARD.contains(&&*case.name);
        let mut contest = Contest::new(&case.name, 1, "run")
            .rounds(if like_forward { 5 } else { 3 })
            .subject("ours", || self.cold_run(workload, subject::stream))
            .peer("pins", Target::None, || self.cold_run(workload, subject::pin))
            .peer_at_best("18", Target::None, [Policy::V18], model)
            .peer_at_best("19", Target::None, [Policy::v19(128)], model)
            .peer_at_best("floor", Target::None, tunings, |&tuning| {
                Ok(ceiling::read(path, &missing, tuning)?.unchecked())
            })
            .peer_at_best("postgres", Target::None, &self.servers, |server| {
                server.evict(&[Input::TABLE])?;
                server.time_pins(Input::TABLE, &workload.warm)?;
                server.time_stream(Input::TABLE, &workload.blocks)
            })
            .peer_at_best("forward", Target::None, like_forward.then_some(""), |_| {
                Ok(self.cold_run(&in_order, subject::stream)?.unchecked())
            });
        let standings = alternate(&mut contest)?;
        let mut row = row(case, "disk, cold", &standings);
        if let Some(forward) = wall(&standings, "forward") {
            let limits =
                [row.limit, Some(forward.mul_f64(1.25)), row.postgres.map(|time| time / 2)];
            row.limit = limits.into_iter().flatten().min();
        }
        Ok(row)
    }

    /// A case with every page cached. The floor is the plain loop of pins, and the stream may
    /// take 5 ns a page more.
    pub fn cached(&self, case: &Case) -> Result<Row> {
        let blocks = &case.workload.blocks;
        subject::stream(&self.file, blocks)?;
        let server = self.servers.first();
        server.map(|server| server.time_stream(Input::TABLE, blocks)).transpose()?;
        let mut contest = Contest::new(&case.name, 1, "run")
            .rounds(21)
            .subject("ours", || measure(|| subject::stream(&self.file, blocks)))
            .peer("pins", Target::None, || measure(|| subject::pin(&self.file, blocks)))
            .peer_at_best("postgres", Target::None, server, |server| {
                server.time_stream(Input::TABLE, blocks)
            });
        let row = row(case, "cached", &alternate(&mut contest)?);
        let allowance = Duration::from_nanos(5 * blocks.len() as u64);
        Ok(Row { limit: Some(row.no_read_ahead + allowance), ..row })
    }
}

fn wall(standings: &[Standing], name: &str) -> Option<Duration> {
    standings.iter().find(|standing| standing.name == name).map(|standing| standing.median.wall)
}

/// No pattern may be slower than it is without read-ahead, or under the model of PostgreSQL 19.
fn row(case: &Case, device: &str, standings: &[Standing]) -> Row {
    let no_read_ahead = standings[1].median.wall;
    Row {
        case: case.name.clone(),
        device: device.to_owned(),
        floor: wall(standings, "floor").unwrap_or(no_read_ahead),
        no_read_ahead,
        model_18: wall(standings, "18"),
        model_19: wall(standings, "19"),
        postgres: wall(standings, "postgres"),
        foreread: standings[0].median.wall,
        depths: None,
        limit: wall(standings, "19").into_iter().chain([no_read_ahead]).min(),
    }
}
