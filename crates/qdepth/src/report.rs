//! What a trace adds up to, as data and as the rows that the text and the page both show.

use std::io::Read;

use serde::Serialize;

use crate::analysis::Analysis;
use crate::event::{Counters, Stop};
use crate::histogram::Bin;
use crate::timeline::Timeline;
use crate::trace::{Error, TraceReader};
use crate::units::{bytes, count, duration, megabytes_per_second, percent, ratio};
use crate::verdict::Verdict;

/// The analysis of one trace. It serialises to what `foreread report --json` prints.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// What limited the run.
    #[serde(flatten)]
    pub verdict: Verdict,
    /// The share of the consumers' time that they waited for pages, from 0 to 1.
    pub wait_share: f64,
    /// The share that they spent finding frames for reads and handing them to the engine.
    pub submit_share: f64,
    /// Reads in flight, over all clients, weighted by time.
    pub avg_depth: f64,
    /// The most reads in flight at once.
    pub max_depth: u64,
    /// The time during which any client was open.
    pub elapsed_ns: u64,
    /// Totals over all clients. Pages, hits and unused pages leave out unfinished clients.
    #[serde(flatten)]
    pub counters: Counters,
    /// The size of all reads.
    pub bytes_read: u64,
    /// Reads that ended in an error.
    pub reads_failed: u64,
    /// From a read's issue to its collection.
    pub latency: Latency,
    /// Time by the reason that look-ahead had stopped.
    pub stops: Vec<StopTime>,
    /// Time by reads in flight.
    pub depth_time_ns: Vec<Bin>,
    /// Reads by their number of pages.
    pub read_pages: Vec<Bin>,
    /// Submits by their number of reads.
    pub reads_per_submit: Vec<Bin>,
    /// Reads by their latency in microseconds.
    pub latency_us: Vec<Bin>,
    /// The pools that ran; at most eight kinds.
    pub engines: Vec<EngineUse>,
    /// The six files that were read most.
    pub files: Vec<FileUse>,
    /// Files read with direct I/O, among the first 10,000 read.
    pub direct_files: u64,
    /// Files read through the kernel's cache, among the first 10,000 read.
    pub buffered_files: u64,
    /// Streams and plain clients.
    pub clients: u64,
    /// Those that were still open when the trace ended.
    pub clients_unfinished: u64,
    /// Times that a stream was reset.
    pub resets: u64,
    /// Events in the trace.
    pub events: u64,
    /// Events that the recorder had no room for.
    pub events_dropped: u64,
    /// The file stops before the trace's end.
    pub cut_short: bool,
    #[serde(skip)]
    pub(crate) timeline: Timeline,
}

/// Percentiles of latency, to three figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Latency {
    /// The median.
    pub p50_ns: u64,
    /// The 90th percentile.
    pub p90_ns: u64,
    /// The 99th percentile.
    pub p99_ns: u64,
    /// The longest.
    pub max_ns: u64,
}

/// The clients' time under one reason for stopping.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct StopTime {
    /// Why look-ahead had stopped.
    pub reason: Stop,
    /// For how long.
    pub time_ns: u64,
    /// The waits that ended meanwhile.
    pub wait_ns: u64,
}

/// An engine and the pool on it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct EngineUse {
    /// The engine's name.
    pub name: String,
    /// Its time is virtual.
    pub simulated: bool,
    /// Bytes in a page.
    pub page_size: u32,
    /// Frames in the pool.
    pub frames: u64,
}

/// A file that was read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct FileUse {
    /// Its path.
    pub path: String,
    /// It was read with direct I/O.
    pub direct: bool,
    /// How often.
    pub reads: u64,
}

/// A titled histogram whose bars are shares of 1.
#[derive(Serialize)]
pub(crate) struct Distribution {
    pub(crate) title: &'static str,
    pub(crate) bars: Vec<Bar>,
}

#[derive(Serialize)]
pub(crate) struct Bar {
    /// Bars of two reports line up by this.
    pub(crate) order: u64,
    pub(crate) label: String,
    pub(crate) share: f64,
}

impl Report {
    /// Reads a whole trace. One that was cut short is reported as far as it goes.
    pub fn read(input: impl Read) -> Result<Self, Error> {
        let (mut trace, mut analysis) = (TraceReader::new(input)?, Analysis::default());
        while let Some(record) = trace.next_record()? {
            analysis.add(&record)?;
        }
        Ok(analysis.finish())
    }

    /// What went wrong in the run or its trace, a sentence each.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.cut_short {
            warnings.push("The trace was cut short; it is reported as far as it goes.".into());
        }
        if self.events_dropped > 0 {
            let dropped = count(self.events_dropped);
            warnings
                .push(format!("{dropped} events were dropped, so the distributions have gaps."));
        }
        if self.clients_unfinished > 0 {
            let open = count(self.clients_unfinished);
            warnings.push(format!(
                "Clients still open at the end ({open}) are left out of pages, hits and unused pages."
            ));
        }
        if self.reads_failed > 0 {
            warnings.push(format!("{} of the reads failed.", count(self.reads_failed)));
        }
        if self.clients == 0 {
            warnings.push("The trace holds no events of any client.".into());
        }
        warnings
    }

    /// Labelled figures; every report has the same labels.
    pub(crate) fn figures(&self) -> Vec<(&'static str, String)> {
        let Counters {
            pages, hits, reads, pages_read, pages_unused, waits, wait_ns, submits, ..
        } = self.counters;
        let of = |part, whole| format!("{} ({})", count(part), percent(ratio(part, whole)));
        let each_engine = |describe: fn(&EngineUse) -> String| {
            let mut descriptions: Vec<String> = self.engines.iter().map(describe).collect();
            descriptions.dedup();
            if descriptions.is_empty() { "unknown".into() } else { descriptions.join(" and ") }
        };
        let caching = match (self.direct_files, self.buffered_files) {
            (0, 0) => "no file was read".into(),
            (_, 0) => "direct".into(),
            (0, _) => "buffered".into(),
            (direct, buffered) => format!("{direct} direct, {buffered} buffered"),
        };
        let speed = megabytes_per_second(self.bytes_read, self.elapsed_ns).round() as u64;
        let Latency { p50_ns, p90_ns, p99_ns, max_ns } = self.latency;
        vec![
            ("Engine", each_engine(|engine| engine.name.clone())),
            (
                "Device",
                each_engine(|engine| {
                    if engine.simulated { "simulated, in virtual time" } else { "real" }.into()
                }),
            ),
            ("I/O", caching),
            (
                "Pool",
                each_engine(|engine| {
                    format!("{} frames of {}", count(engine.frames), bytes(engine.page_size.into()))
                }),
            ),
            ("Clients", format!("{}, with {} resets", count(self.clients), count(self.resets))),
            ("Elapsed", duration(self.elapsed_ns)),
            ("Waits", format!("{}, for {}", count(waits), duration(wait_ns))),
            ("Time in submits", percent(self.submit_share)),
            ("Depth", format!("{:.1} on average, {} at most", self.avg_depth, self.max_depth)),
            ("Pages delivered", count(pages)),
            ("Hits", of(hits, pages)),
            ("Pages read", format!("{}, at {} MB/s", count(pages_read), count(speed))),
            ("Read but never used", of(pages_unused, pages_read)),
            ("Reads", format!("{}, of {:.1} pages each", count(reads), ratio(pages_read, reads))),
            ("Reads per system call", self.reads_per_system_call(ratio(reads, submits))),
            ("Latency p50, p90", format!("{}, {}", duration(p50_ns), duration(p90_ns))),
            ("Latency p99, max", format!("{}, {}", duration(p99_ns), duration(max_ns))),
            (
                "Events",
                format!("{}, and {} dropped", count(self.events), count(self.events_dropped)),
            ),
        ]
    }

    /// A ring takes a whole submit in one call; the other engines make a call for each read.
    fn reads_per_system_call(&self, per_submit: f64) -> String {
        if self.engines.iter().any(|engine| matches!(&*engine.name, "threads" | "sync")) {
            format!("1 ({per_submit:.1} per submit)")
        } else {
            format!("{per_submit:.1}")
        }
    }

    /// Histograms; every report has the same titles.
    pub(crate) fn distributions(&self) -> [Distribution; 6] {
        let stops = |title, weight: fn(&StopTime) -> u64| {
            let label = |stop: Stop| format!("{}: {}", stop.name(), stop.meaning());
            let bars = self.stops.iter().map(|s| (s.reason as u64, label(s.reason), weight(s)));
            Distribution::new(title, bars.collect())
        };
        let binned = |title, bins: &[Bin], label: fn(&Bin) -> String| {
            Distribution::new(
                title,
                bins.iter().map(|bin| (bin.to, label(bin), bin.weight)).collect(),
            )
        };
        let range = |bin: &Bin| match bin.to - bin.from {
            0 => bin.to.to_string(),
            _ => format!("{}-{}", bin.from, bin.to),
        };
        [
            stops("Clients' time, by why look-ahead had stopped", |stop| stop.time_ns),
            stops("Waiting, by why look-ahead had stopped", |stop| stop.wait_ns),
            binned("Time, by reads in flight", &self.depth_time_ns, range),
            binned("Reads, by size in pages", &self.read_pages, range),
            binned("Submits, by number of reads", &self.reads_per_submit, range),
            binned("Reads, by latency", &self.latency_us, |bin| {
                format!("up to {}", duration(bin.to.saturating_mul(1000)))
            }),
        ]
    }
}

/// What every report says of its latencies.
pub(crate) const COLLECTION_NOTE: &str = "A completion is stamped when it is collected, so behind \
    a busy consumer latency and depth look higher than they were at the device.";

impl Distribution {
    fn new(title: &'static str, weights: Vec<(u64, String, u64)>) -> Self {
        let total = weights.iter().fold(0u64, |total, bar| total.saturating_add(bar.2));
        let bar = |(order, label, weight)| Bar { order, label, share: ratio(weight, total) };
        Self { title, bars: weights.into_iter().map(bar).collect() }
    }

    /// Gives each of several reports' histograms the bars that only the others have.
    pub(crate) fn aligned<'a>(reports: impl Iterator<Item = &'a Report>) -> Vec<[Self; 6]> {
        let mut all: Vec<[Self; 6]> = reports.map(Report::distributions).collect();
        for kind in 0..6 {
            let labels: std::collections::BTreeMap<u64, String> = (all.iter())
                .flat_map(|report| &report[kind].bars)
                .map(|bar| (bar.order, bar.label.clone()))
                .collect();
            for report in &mut all {
                let own = std::mem::take(&mut report[kind].bars);
                report[kind].bars.extend(labels.iter().map(|(&order, label)| {
                    let found = own.iter().find(|bar| bar.order == order);
                    Bar { order, label: label.clone(), share: found.map_or(0.0, |bar| bar.share) }
                }));
            }
        }
        all
    }
}
