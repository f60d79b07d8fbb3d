//! What a trace holds. The order of variants and fields here is the file format: changing it
//! calls for a new version in `trace.rs`.

use serde::{Deserialize, Serialize};

/// One event of a trace.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Record<'a> {
    pub(crate) client: u64,
    pub(crate) now_ns: u64,
    #[serde(borrow)]
    pub(crate) event: Event<'a>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Event<'a> {
    Opened { thread: u64, engine: &'a str, simulated: bool, page_size: u32, frames: u64 },
    File { path: &'a str, direct: bool },
    Issued { read: u64, block: u64, pages: u32, depth: u32, distance: u32 },
    Submitted { reads: u32, submit_ns: u64 },
    Completed { read: u64, pages: u32, latency_ns: u64, depth: u32, ok: bool },
    Waited { wait_ns: u64, block: u64 },
    Depth { window: u32, cap: u32 },
    Stopped { reason: Stop },
    Reset,
    Finished(Counters),
    // The recorder's own records, which have no client and no time.
    Dropped { events: u64 },
    End,
}

/// Why look-ahead went no further.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Stop {
    /// It was far enough ahead of the consumer.
    Consumer,
    /// The scan was too young to read more.
    Ramp,
    /// More depth only added latency.
    Device,
    /// It had reached a fixed depth, or the engine's limit.
    Depth,
    /// The pool had no more frames to give.
    Pins,
    /// The source had no more page ids.
    Source,
    /// Nothing was looking ahead.
    #[default]
    None,
}

impl Stop {
    pub(crate) const ALL: [Self; 7] = [
        Self::Consumer,
        Self::Ramp,
        Self::Device,
        Self::Depth,
        Self::Pins,
        Self::Source,
        Self::None,
    ];

    /// The name in events and in JSON.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Consumer => "consumer",
            Self::Ramp => "ramp",
            Self::Device => "device",
            Self::Depth => "depth",
            Self::Pins => "pins",
            Self::Source => "source",
            Self::None => "none",
        }
    }

    pub(crate) fn meaning(self) -> &'static str {
        match self {
            Self::Consumer => "far enough ahead",
            Self::Ramp => "scan still young",
            Self::Device => "more would queue",
            Self::Depth => "at the cap",
            Self::Pins => "no more frames",
            Self::Source => "no more page ids",
            Self::None => "no look-ahead",
        }
    }
}

/// What clients did, under the names of the pool's own counters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counters {
    /// Pages delivered.
    pub pages: u64,
    /// Pages delivered that were cached already.
    pub hits: u64,
    /// Reads issued.
    pub reads: u64,
    /// Pages in those reads.
    pub pages_read: u64,
    /// Pages read and never delivered.
    pub pages_unused: u64,
    /// Times that a consumer waited for a page.
    pub waits: u64,
    /// The length of those waits.
    pub wait_ns: u64,
    /// Batches of reads handed to the engine.
    pub submits: u64,
    /// Reads in flight, integrated over time.
    pub depth_ns: u64,
}

impl Counters {
    pub(crate) fn add(&mut self, other: Self) {
        self.pages.grow(other.pages);
        self.hits.grow(other.hits);
        self.reads.grow(other.reads);
        self.pages_read.grow(other.pages_read);
        self.pages_unused.grow(other.pages_unused);
        self.waits.grow(other.waits);
        self.wait_ns.grow(other.wait_ns);
        self.submits.grow(other.submits);
        self.depth_ns.grow(other.depth_ns);
    }
}

/// `+=` for sums of a file's numbers, which may be anything.
pub(crate) trait Grow {
    fn grow(&mut self, by: u64);
}

impl Grow for u64 {
    fn grow(&mut self, by: u64) {
        *self = self.saturating_add(by);
    }
}
