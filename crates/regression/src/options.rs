//! The benchmark's arguments, and the run that they ask for.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bufmgr::ReadStats;
use clap::{Args, value_parser};
use pageio::Device;
use read_stream::Depth;
use replay::Fit;

use crate::baseline::Baseline;
use crate::case::{Case, Setup};
use crate::gate::{Outcome, Tolerance};
use crate::real::{RealFile, Start};
use crate::results::{Measured, Results};
use crate::simulated::{patterns, simulate};

/// No engine keeps more reads in flight.
const MAX_DEPTH: usize = 4096;

/// What to run, and what to hold it to.
#[derive(Args, Clone, Debug)]
#[group(skip)]
pub struct Options {
    /// Only patterns whose name contains this
    #[arg(conflicts_with = "blocks")]
    filter: Option<String>,
    /// Run your own list of blocks instead of the patterns. May be repeated
    #[arg(long, value_name = "LIST")]
    blocks: Vec<PathBuf>,
    /// Distinct pages of each pattern
    #[arg(long, value_name = "N", default_value_t = 20_000, conflicts_with = "blocks")]
    #[arg(value_parser = value_parser!(u64).range(16..=1_000_000))]
    pages: u64,
    /// Another draw of the patterns' random choices
    #[arg(long, value_name = "N", default_value_t = 0, conflicts_with = "blocks")]
    seed: u64,
    #[arg(long, value_name = "DEVICE", value_parser = parse_places, help = device_help())]
    device: Vec<Places>,
    /// A real file for the devices disk and cached. It is only read
    #[arg(long, value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// A power of two from 512B to 64KiB
    #[arg(long, value_name = "SIZE", default_value = "8KiB", value_parser = parse_size)]
    page_size: usize,
    /// Pool memory
    #[arg(long, value_name = "SIZE", default_value = "512MiB", value_parser = parse_size)]
    pool: usize,
    /// Keep exactly N reads in flight, or let the stream choose
    #[arg(long, value_name = "N|auto", default_value = "auto", value_parser = parse_depth)]
    depth: Depth,
    /// Print JSON instead of the table
    #[arg(long)]
    pub json: bool,

    /// Store the results, unless they fail --baseline
    #[arg(long, value_name = "FILE", help_heading = "Gate")]
    pub save_baseline: Option<PathBuf>,
    /// Exit with 1, and name what got slower than these stored results
    #[arg(long, value_name = "FILE", help_heading = "Gate")]
    baseline: Option<PathBuf>,
    /// How much slower a simulated run may be
    #[arg(long, value_name = "PERCENT", default_value = "2%", value_parser = parse_percent)]
    #[arg(help_heading = "Gate", requires = "baseline")]
    tolerance: f64,
    /// How much slower a run on the real file may be, beyond what plain pins have slowed by
    #[arg(long, value_name = "PERCENT", default_value = "25%", value_parser = parse_percent)]
    #[arg(help_heading = "Gate", requires = "baseline")]
    real_tolerance: f64,
}

/// Arguments that parse but cannot be right.
#[derive(Debug)]
pub struct Misuse(String);

impl fmt::Display for Misuse {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Misuse {}

/// Where a case runs.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Place {
    Simulated(Device),
    Real(Start),
}

#[derive(Clone, Debug)]
struct Places(Vec<Place>);

impl Place {
    const REAL: [Self; 2] = [Self::Real(Start::Cold), Self::Real(Start::Cached)];

    fn name(self) -> String {
        match self {
            Self::Simulated(device) => device.to_string(),
            Self::Real(Start::Cold) => "disk".into(),
            Self::Real(Start::Cached) => "cached".into(),
        }
    }
}

fn device_help() -> String {
    let names = Device::NAMED.map(|(name, _)| name).join(", ");
    format!(
        "Only these: {names}, LATENCY,IOPS,MB/s as in 2ms,8000,500, or with --file disk and cached. \
         May be repeated"
    )
}

fn parse_places(text: &str) -> Result<Places, pageio::Error> {
    let place = |name: &str| match Place::REAL.into_iter().find(|it| it.name() == name.trim()) {
        Some(real) => Ok(real),
        None => name.parse().map(Place::Simulated),
    };
    // Commas separate names, or the figures of one device.
    let is_one = text.trim_start().starts_with(|first: char| !first.is_alphabetic());
    text.split(|it| it == ',' && !is_one).map(place).collect::<Result<_, _>>().map(Places)
}

fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim().trim_end_matches('%').parse::<f64>().ok();
    let percent = percent.filter(|percent| percent.is_finite() && *percent >= 0.0);
    percent.map(|percent| percent / 100.0).ok_or("expected a percentage such as 0, 2.5% or 10%")
}

/// Parses an argument such as `64MiB`.
pub fn parse_size(text: &str) -> Result<usize, String> {
    let size = text.trim().parse::<bytesize::ByteSize>().ok();
    size.and_then(|size| size.as_u64().try_into().ok())
        .ok_or_else(|| "expected a size such as 512B, 256KiB, 64MiB or 2GiB".into())
}

/// Parses an argument that is a number of reads, or `auto`.
pub fn parse_depth(text: &str) -> Result<Depth, String> {
    match text.parse() {
        Ok(depth @ 1..=MAX_DEPTH) => Ok(Depth::Fixed(depth)),
        _ if text == "auto" => Ok(Depth::Auto),
        _ => Err(format!("expected auto, or a number from 1 to {MAX_DEPTH}")),
    }
}

/// Drops what is in `items` twice.
fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut distinct = Vec::new();
    for item in items {
        if !distinct.contains(&item) {
            distinct.push(item);
        }
    }
    distinct
}

impl Options {
    /// The files that the saved baseline may not replace.
    pub fn inputs(&self) -> Vec<&Path> {
        self.blocks.iter().chain(&self.file).map(PathBuf::as_path).collect()
    }

    /// Whether it would run on a real file, given one.
    pub fn wants_a_file(&self) -> bool {
        let mut places = self.device.iter().flat_map(|it| &it.0);
        self.device.is_empty() || places.any(|place| Place::REAL.contains(place))
    }

    fn places(&self) -> Result<Vec<Place>> {
        let named = distinct(self.device.iter().flat_map(|it| it.0.iter().copied()));
        if named.is_empty() {
            let real = Place::REAL.into_iter().filter(|_| self.file.is_some());
            return Ok(Device::NAMED.iter().map(|it| Place::Simulated(it.1)).chain(real).collect());
        }
        if self.wants_a_file() && self.file.is_none() {
            bail!(Misuse("--device disk and cached need a --file".into()));
        }
        Ok(named)
    }

    fn setup(&self) -> Result<Setup> {
        let setup = Setup { page_size: self.page_size, pool_bytes: self.pool, depth: self.depth };
        let Err(error) = setup.open_simulated(Device::NVME, 0) else { return Ok(setup) };
        Err(match error.downcast_ref() {
            Some(bufmgr::Error::PageSize { .. }) => Misuse(format!("--page-size: {error}")).into(),
            Some(bufmgr::Error::PoolSize { .. }) => Misuse(format!("--pool: {error}")).into(),
            _ => error,
        })
    }

    /// The user's lists, or else those of `patterns` that pass the filter.
    fn choose(&self, lists: &[Case], patterns: impl FnOnce() -> Vec<Case>) -> Result<Vec<Case>> {
        let filter = self.filter.as_deref().unwrap_or_default();
        let mut cases = if lists.is_empty() { patterns() } else { lists.to_vec() };
        cases.retain(|case| case.name.contains(filter));
        ensure!(!cases.is_empty(), Misuse(format!("no pattern's name contains {filter:?}")));
        Ok(cases)
    }

    /// Runs everything. `progress` is told how many of how many rows are done. Whether they pass
    /// the baseline is for [`Outcome::check`] to say.
    pub fn run(
        &self,
        read_list: impl Fn(&Path) -> Result<Vec<u64>>,
        mut progress: impl FnMut(usize, usize),
    ) -> Result<Outcome> {
        let (places, setup) = (self.places()?, self.setup()?);
        let results = Results::new(setup.page_size, setup.pool_bytes);
        let baseline = self.baseline.as_deref().map(Results::read).transpose()?;
        let mut baseline = baseline.map(|it| Baseline::new(it, &results)).transpose()?;
        let tolerance = Tolerance { simulated: self.tolerance, real: self.real_tolerance };
        let mut outcome = Outcome::new(results, tolerance);

        let list = |path: &PathBuf| Ok(Case::list(path.display().to_string(), read_list(path)?));
        let lists = distinct(&self.blocks).into_iter().map(list).collect::<Result<Vec<_>>>()?;
        let simulated = self.choose(&lists, || patterns(self.pages, self.seed))?;
        let path = self.file.as_deref().filter(|_| self.wants_a_file());
        let file = path.map(|path| RealFile::open(path, setup)).transpose()?;
        let file_pages = file.as_ref().map_or(0, |real| real.file.page_count());
        let fit = Fit::file(file_pages).at_most(self.pages).seed(self.seed);
        let real = match file {
            Some(_) => self.choose(&lists, || Case::patterns(fit))?,
            None => Vec::new(),
        };

        let mut plan = Vec::new();
        for place in places {
            for case in if Place::REAL.contains(&place) { &real } else { &simulated } {
                let left_out = match (place, &file) {
                    (Place::Real(_), _) if case.file_pages() > file_pages => {
                        "reaches past the file"
                    }
                    (Place::Real(Start::Cached), Some(file)) if !file.holds(case) => {
                        "exceeds the pool"
                    }
                    _ => {
                        let then = baseline.as_mut().map(|it| it.take(case, &place.name()));
                        plan.push((case, place, then.transpose()?.flatten()));
                        continue;
                    }
                };
                let (name, place) = (&case.name, place.name());
                outcome.notes.push(format!("{name:?} {left_out}, so it is not run on {place}"));
            }
        }
        ensure!(!plan.is_empty(), "nothing can be run: {}", outcome.notes.join("; "));
        if let Some(baseline) = baseline {
            outcome.not_run = baseline.into_rest();
            let new = plan.iter().filter(|it| it.2.is_none()).count();
            if new == plan.len() {
                let example =
                    |it: &Measured| format!("rows such as {:?} on {:?}", it.case, it.device);
                let has = outcome.not_run.first().map_or("no rows".into(), example);
                bail!("the baseline has none of these cases on these devices: it has {has}");
            }
            let notes = [
                (new, "rows that are not in the baseline"),
                (outcome.not_run.len(), "rows of the baseline that were not run"),
            ];
            let notes = notes.into_iter().filter(|note| note.0 > 0);
            outcome.notes.extend(notes.map(|(rows, what)| format!("{what}: {rows}")));
        }

        let rows = plan.len();
        for (done, (case, place, then)) in plan.into_iter().enumerate() {
            progress(done, rows);
            let row = measure(case, place, &setup, file.as_ref());
            outcome
                .push(row.with_context(|| format!("{:?} on {}", case.name, place.name()))?, then);
        }
        Ok(outcome)
    }
}

fn measure(case: &Case, place: Place, setup: &Setup, file: Option<&RealFile>) -> Result<Measured> {
    let ns = |time: Duration| u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
    let row = |elapsed, stats: ReadStats, no_read_ahead| Measured {
        case: case.name.clone(),
        device: place.name(),
        blocks_crc32: case.checksum(),
        elapsed_ns: ns(elapsed),
        reads: stats.reads,
        pages_read: stats.pages_read,
        no_read_ahead_ns: ns(no_read_ahead),
        ..Measured::default()
    };
    Ok(match place {
        Place::Real(start) => {
            let run = file.expect("a real place has a file").run(case, start)?;
            row(run.elapsed, run.stats, run.no_read_ahead)
        }
        Place::Simulated(device) => {
            let run = simulate(case, device, setup)?;
            Measured {
                simulated: true,
                floor_ns: Some(ns(run.floor)),
                model_18_ns: Some(ns(run.model_18)),
                model_19_ns: Some(ns(run.model_19)),
                ..row(run.elapsed, run.stats, run.no_read_ahead)
            }
        }
    })
}
