//! What a trace adds up to.

use std::io::Read;

use serde::Serialize;

use crate::event::{Counters, Stop};
use crate::histogram::Bin;
use crate::timeline::Timeline;
use crate::trace::{Error, TraceReader};
use crate::units::count;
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
#[non_exhaustive]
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
#[non_exhaustive]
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
#[non_exhaustive]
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
#[non_exhaustive]
pub struct FileUse {
    /// Its path.
    pub path: String,
    /// It was read with direct I/O.
    pub direct: bool,
    /// How often.
    pub reads: u64,
}

impl Report {
    /// Reads a whole trace. One that was cut short is reported as far as it goes.
    pub fn read(input: impl Read) -> Result<Self, Error> {
        TraceReader::new(input)?.report()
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
}
