//! `foreread mix`.

use std::num::NonZeroU64;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bufmgr::{File, FileOptions, Priority, RateLimit, Writable, WritePolicy};
use clap::{Args, ValueEnum, value_parser};
use pageio::{Device, Simulator};
use qdepth::units::{bytes, count, duration, percent};
use replay::{MixOutcome, Phase, PhaseWork, ScanOrder, Stage};

use crate::Usage;
use crate::options::{Setup, parse_size};
use crate::output::{self, Appears, is_standard_output, note, print};
use crate::place::is_url;
use crate::runs::Trace;
use crate::scratch::Scratch;
use crate::table::{printable, push_table};
use crate::workload::uncache;

/// On a real disk each scan is a thread.
const MAX_SCANS: i64 = 256;
/// With only a few frames for each scan, the actors wait for frames instead of for the device.
const FRAMES_PER_SCAN: u64 = 16;
/// Every simulated request is really made, so on a faster device a phase would take too long.
const MAX_IOPS: u64 = 10_000_000;
const MAX_MB_PER_SECOND: u64 = 100_000;
/// Each idle stream reads some pages before anything is measured.
const MAX_IDLE_STREAMS: i64 = 100_000;
/// The latency of every point read is kept, so memory grows with the time.
const MAX_TIME: Duration = Duration::from_secs(600);
const MIN_TIME: Duration = Duration::from_millis(1);
const DEFAULT_TIME: Duration = Duration::from_secs(1);
/// A phase with fewer point reads than this has no 99th percentile to speak of.
const ENOUGH_POINT_READS: usize = 100;

/// Run point reads beside scans or a checkpoint, and show what each side keeps of its speed
///
/// There are three phases: the point reads alone, the others alone, and all together. Each has half
/// of --time to settle, and is then measured for --time.
#[derive(Args)]
#[command(after_help = "\
Examples:
  foreread mix table.db --scans 4 --order random
  foreread mix table.db --scans 0 --checkpoint --priority background
  foreread mix table.db --scans 64 --device gp3 --max-rate 50MB")]
pub struct Mix {
    /// Any file at least twice as large as the pool. It is only read
    file: PathBuf,
    /// How many scans, up to 256. They start in turn, and go round the file
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u32).range(..=MAX_SCANS))]
    scans: u32,
    /// The order in which a scan takes the pages
    #[arg(long, value_name = "ORDER", default_value = "sequential")]
    order: Order,
    /// Also change and flush a scratch file, of half the pool's size, again and again
    #[arg(long)]
    checkpoint: bool,
    /// Where the scratch file is made, and removed; the default is FILE's folder
    #[arg(long, value_name = "DIR", requires = "checkpoint")]
    scratch_dir: Option<PathBuf>,
    /// Streams that have read ahead and then stand still through all phases, up to 100,000
    #[arg(long, value_name = "N", default_value_t = 0)]
    #[arg(value_parser = value_parser!(u32).range(..=MAX_IDLE_STREAMS))]
    idle: u32,
    /// The priority of the scans and the checkpoint
    #[arg(long, value_name = "PRIORITY", default_value = "normal")]
    priority: PriorityName,
    /// Hold all reads and writes to this many bytes a second, as 50MB
    #[arg(long, value_name = "SIZE", value_parser = parse_rate)]
    max_rate: Option<NonZeroU64>,
    /// Hold them to this many requests a second
    #[arg(long, value_name = "N")]
    max_iops: Option<NonZeroU64>,
    /// How long each phase is measured for; the default is 1s, or what suits a simulated device
    #[arg(long, value_name = "DURATION", value_parser = parse_time)]
    time: Option<Duration>,
    /// Another draw of the pages, and of a simulated device's slow requests
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// A power of two from 512B to 64KiB
    #[arg(long, value_name = "SIZE", default_value = "8KiB", value_parser = parse_size)]
    page_size: usize,
    /// Record all three phases for `foreread report`, dropping nothing
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    #[command(flatten)]
    setup: Setup,
}

#[derive(Clone, Copy, ValueEnum)]
enum Order {
    Sequential,
    Random,
}

#[derive(Clone, Copy, ValueEnum)]
enum PriorityName {
    Background,
    Normal,
    Urgent,
}

fn parse_rate(text: &str) -> Result<NonZeroU64, &'static str> {
    let rate = parse_size(text.strip_suffix("/s").unwrap_or(text)).ok();
    rate.and_then(|rate| NonZeroU64::new(rate as u64))
        .ok_or("expected bytes a second, above zero, such as 800KB or 50MB")
}

fn parse_time(text: &str) -> Result<Duration, &'static str> {
    let time = humantime::parse_duration(text).ok();
    time.filter(|time| (MIN_TIME..=MAX_TIME).contains(time))
        .ok_or("expected a time such as 500ms or 2s, from 1ms to 10min")
}

impl Mix {
    pub fn run(self) -> Result<()> {
        self.check_options()?;
        if is_url(&self.file) {
            bail!(Usage("mix takes a local file, not a URL".into()));
        }
        let simulator = self.setup.device.map(|it| Simulator::new(it).with_seed(self.seed));
        let stage = simulator.map(|it| Arc::new(Stage::new(Arc::new(it))));
        let pool = self.setup.build_pool(self.page_size, stage.clone().map(|it| it as _))?;
        let file = pool.open(&self.file, FileOptions::read_only().caching(self.setup.caching()))?;
        self.check_size(&file)?;
        self.setup.explain(&pool, Some(&file));
        if !file.is_direct() && stage.is_none() {
            uncache(&self.file)?;
        }
        let folder = self.checkpoint.then(|| self.scratch_folder()).transpose()?;
        let checkpoint = folder.as_ref().map(|it| self.scratch_file(&file, it)).transpose()?;

        let limit = self.rate_limit();
        file.device().set_rate_limit(limit);
        checkpoint.iter().for_each(|it| it.device().set_rate_limit(limit));
        let [trace] = output::create([self.trace.as_deref()], &[&self.file], Appears::AtOnce)?;
        let trace = trace.map(Trace::start_on_all_threads).transpose()?;
        let outcome = self.load(checkpoint, stage.as_deref()).run(&file)?;
        output::publish([trace.map(Trace::finish).transpose()?])?;

        let reads = outcome.point_reads_alone.latencies.len().min(outcome.together.latencies.len());
        if reads < ENOUGH_POINT_READS {
            note(format_args!("note: a phase had only {reads} point reads; try a longer --time"));
        }
        let mut phases = outcome.others_alone.iter().chain([&outcome.together]);
        if self.checkpoint && phases.any(|it| it.checkpoint_rate == 0.0) {
            note("note: a phase ended before any flush did; try a longer --time");
        }
        if self.trace.as_deref().is_some_and(is_standard_output) {
            return Ok(());
        }
        let via = self.setup.via(&file);
        let name = printable(&self.file.to_string_lossy());
        print(format_args!("{name} {via}\n\n{}", self.table(&outcome)))
    }

    fn check_options(&self) -> Result<(), Usage> {
        let too_fast =
            |it: Device| it.iops > MAX_IOPS || it.megabytes_per_second > MAX_MB_PER_SECOND;
        let why = if self.scans == 0 && !self.checkpoint {
            "--scans 0 leaves nothing to mix without --checkpoint".into()
        } else if self.max_rate.is_some_and(|rate| rate.get() < self.page_size as u64) {
            format!("--max-rate is less than one page of {} a second", bytes(self.page_size as u64))
        } else if self.setup.device.is_some_and(too_fast) {
            let [iops, rate] = [MAX_IOPS, MAX_MB_PER_SECOND].map(count);
            format!("--device: mix simulates at most {iops} IOPS and {rate} MB/s")
        } else {
            return Ok(());
        };
        Err(Usage(why))
    }

    /// Scans of a file that stays in the pool would not use the device.
    fn check_size(&self, file: &File) -> Result<()> {
        let (name, pages, frames) =
            (self.file.display(), file.page_count(), file.pool().frames() as u64);
        let needed = u64::from(self.scans) * FRAMES_PER_SCAN;
        if frames < needed {
            let scans = self.scans;
            bail!(Usage(format!("--pool has {frames} frames, and {scans} scans need {needed}")));
        }
        ensure!(pages > 0, "{name} has no page to read");
        let [size, pool] = [pages, frames].map(|pages| bytes(pages * self.page_size as u64));
        ensure!(
            pages >= 2 * frames,
            "{name} has {size}, and must be at least twice as large as the pool of {pool}: \
             give a larger file or a smaller --pool"
        );
        Ok(())
    }

    fn scratch_folder(&self) -> Result<Scratch> {
        let (path, input) = (self.file.canonicalize()?, self.file.metadata()?);
        let parent = match (&self.scratch_dir, path.parent()) {
            (Some(folder), _) => folder,
            (None, Some(folder)) if input.is_file() => folder,
            (None, _) => bail!(Usage("--checkpoint beside a device needs --scratch-dir".into())),
        };
        let name = parent.display();
        let folder = Scratch::folder(parent, "foreread-mix-")
            .with_context(|| format!("cannot make a scratch file in {name} (see --scratch-dir)"))?;
        if input.is_file() && folder.path().metadata()?.dev() != input.dev() {
            note(format_args!("note: {name} is on another file system than the file"));
        }
        Ok(folder)
    }

    fn scratch_file(&self, beside: &File, folder: &Scratch) -> Result<File<Writable>> {
        let options = FileOptions::writable(WritePolicy::Steal).create();
        let path = folder.path().join("checkpoint");
        Ok(beside.pool().open(path, options.caching(self.setup.caching()))?)
    }

    fn load<'a>(
        &self,
        checkpoint: Option<File<Writable>>,
        stage: Option<&'a Stage>,
    ) -> replay::Mix<'a> {
        let simulated = self.setup.device.map(|device| self.time_on(device));
        replay::Mix {
            scans: self.scans as usize,
            order: match self.order {
                Order::Sequential => ScanOrder::Sequential,
                Order::Random => ScanOrder::Random,
            },
            priority: match self.priority {
                PriorityName::Background => Priority::Background,
                PriorityName::Normal => Priority::Normal,
                PriorityName::Urgent => Priority::Urgent,
            },
            checkpoint,
            idle_streams: self.idle as usize,
            seed: self.seed,
            stage,
            time: self.time.or(simulated).unwrap_or(DEFAULT_TIME),
            ..replay::Mix::default()
        }
    }

    fn rate_limit(&self) -> RateLimit {
        RateLimit { requests_per_second: self.max_iops, bytes_per_second: self.max_rate }
    }

    /// Long enough for 400 point reads, and for each scan to make 60 requests and read 8 MB.
    fn time_on(&self, device: Device) -> Duration {
        let scans = u64::from(self.scans);
        // Under a limit, what the scans have queued while alone takes most of a phase to drain.
        let backlog = if self.max_rate.is_some() { 24_000_000 } else { 0 };
        let bytes = 8_000_000 * scans + backlog;
        let work = PhaseWork { point_reads: 400, requests: 60 * scans, bytes };
        work.time_on(device, self.rate_limit()).clamp(MIN_TIME, MAX_TIME)
    }

    fn table(&self, outcome: &MixOutcome) -> String {
        let (points, together) = (&outcome.point_reads_alone, &outcome.together);
        let others = outcome.others_alone.as_ref().expect("the others run first by default");
        let speed = |name: &str, alone: &Phase, rate: fn(&Phase) -> f64| {
            let rates = [alone, together].map(rate);
            let [before, after] = rates.map(|rate| count(rate.round() as u64));
            let kept =
                (rates[0] > 0.0).then(|| format!("{:.0}% kept", 100.0 * rates[1] / rates[0]));
            [name.into(), before, after, kept.unwrap_or_default()]
        };

        let mut rows = vec![speed("Point reads a second", points, Phase::point_read_rate)];
        for (name, quantile) in [("p50", 0.5), ("p99", 0.99), ("p99.9", 0.999), ("worst", 1.0)] {
            let times = [points, together].map(|it| it.latency(quantile));
            let [before, after] = times.map(|it| match it.as_nanos() as u64 {
                0 => "-".into(),
                ns => duration(ns),
            });
            let change = (!times.contains(&Duration::ZERO))
                .then(|| format!("{:.2}x", outcome.slowdown(quantile)));
            rows.push([format!("  {name}"), before, after, change.unwrap_or_default()]);
        }
        if self.scans > 0 {
            rows.push(speed("Scanned pages a second", others, |it| it.scan_rates.iter().sum()));
        }
        if self.scans > 1 {
            let [before, after] = [others, together].map(|it| match it.unevenness() {
                times if times.is_finite() => format!("{times:.2}x"),
                _ => "one stood still".into(),
            });
            rows.push(["  fastest scan / slowest".into(), before, after, String::new()]);
        }
        if self.checkpoint {
            rows.push(speed("Flushed pages a second", others, |it| it.checkpoint_rate));
        }
        if let Some((before, after)) = others.busy.zip(together.busy) {
            rows.push(["Device busy".into(), percent(before), percent(after), String::new()]);
        }
        let mut text = String::new();
        push_table(&mut text, ["", "Alone", "Together", "Change"], rows.into_iter());
        text
    }
}
