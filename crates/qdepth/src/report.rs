//! What a trace adds up to.

use std::io::Read;

use serde::Serialize;

use crate::event::{Counters, Stop};
use crate::histogram::Bin;
use crate::lost::Lost;
use crate::timeline::Timeline;
use crate::trace::{Error, TraceReader};
use crate::units::count;
use crate::verdict::Verdict;

/// The analysis of one trace, or of one label in it. It serialises to what `foreread report --json` prints.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Whose figures these are. `None` for the whole trace, and for work that had no label.
    pub label: Option<String>,
    /// What limited the run. For a whole trace, it is the verdict on the label that lost most.
    #[serde(flatten)]
    pub verdict: Verdict,
    /// The share of the consumers' time that they were stalled, from 0 to 1. Idle time is left
    /// out, and so are consumers that hardly waited beside others that did.
    pub wait_share: f64,
    /// The length of all stalls, summed over threads and tasks.
    pub lost_ns: u64,
    /// The same by cause.
    pub lost: Lost,
    /// The consumers' time that was left out as idle.
    pub idle_ns: u64,
    /// The share that they spent finding frames for reads and handing them to the engine.
    pub submit_share: f64,
    /// Reads in flight, over all clients, weighted by time.
    pub avg_depth: f64,
    /// The most reads in flight at once.
    pub max_depth: u64,
    /// The time during which any client was open, or any write in flight.
    pub elapsed_ns: u64,
    /// Totals over all clients.
    #[serde(flatten)]
    pub counters: Counters,
    /// Pages that reads passed over, to save another request.
    pub gap_pages: u64,
    /// The size of all reads, gaps included.
    pub bytes_read: u64,
    /// Reads that ended in an error.
    pub reads_failed: u64,
    /// Writes that ended. A label has those of its flushes, and the whole trace eviction's too.
    pub writes: u64,
    /// Their size.
    pub bytes_written: u64,
    /// Those that ended in an error.
    pub writes_failed: u64,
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
    /// The version of the trace's format.
    pub version: u8,
    /// Events in the trace.
    pub events: u64,
    /// Events that the recorder had no room for.
    pub events_dropped: u64,
    /// The file stops before the trace's end.
    pub cut_short: bool,
    /// For a whole trace, a report on each label: the one that lost most time is first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<Report>,
    /// For a whole trace, the first sixteen devices that were used.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<DeviceUse>,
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
    /// The waits for reads that ended meanwhile.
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

/// A device's queue: its requests from their issue to their end, waiting or in flight.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct DeviceUse {
    /// Its name.
    pub name: String,
    /// Who filled it, from the most to the least.
    pub fillers: Vec<Filler>,
    #[serde(skip)]
    pub(crate) bucket_ns: u64,
}

/// One label's reads or writes on a device, or eviction's writes.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Filler {
    /// The label, if there was one.
    pub label: Option<String>,
    /// These are writes.
    pub writes: bool,
    /// The pool made them, to have clean frames.
    pub eviction: bool,
    /// How many.
    pub requests: u64,
    /// Their size.
    pub bytes: u64,
    /// How many were in the queue, on average over the run.
    pub avg_depth: f64,
    /// The same for each bucket of the run's time.
    #[serde(skip)]
    pub(crate) depths: Vec<f32>,
}

const NO_LABEL: &str = "(no label)";

impl Filler {
    pub(crate) fn name(&self) -> String {
        let kind = if self.writes { "writes" } else { "reads" };
        match &self.label {
            Some(label) => format!("{kind} of {label}"),
            None if self.eviction => "writes for eviction".into(),
            None => format!("{kind} with no label"),
        }
    }
}

impl Report {
    /// What a label's report is called.
    pub(crate) fn name(&self) -> &str {
        self.label.as_deref().unwrap_or(NO_LABEL)
    }

    /// Its labels, unless all that it has is work without one.
    pub(crate) fn named_labels(&self) -> &[Report] {
        if self.labels.iter().any(|it| it.label.is_some()) { &self.labels } else { &[] }
    }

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
        if self.version == 1 && self.clients_unfinished > 0 {
            let open = count(self.clients_unfinished);
            warnings.push(format!(
                "Clients still open at the end ({open}) are left out of pages, hits and unused pages."
            ));
        }
        if self.writes_failed > 0 {
            warnings.push(format!("{} of the writes failed.", count(self.writes_failed)));
        }
        if self.reads_failed > 0 {
            warnings.push(format!("{} of the reads failed.", count(self.reads_failed)));
        }
        if self.events == 0 {
            warnings.push("The trace holds no events of any client.".into());
        }
        warnings
    }
}
