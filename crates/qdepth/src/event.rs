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
    Opened(#[serde(borrow)] Opened<'a>),
    File {
        path: &'a str,
        direct: bool,
        device: &'a str,
    },
    Issued(#[serde(borrow)] Issued<'a>),
    Submitted {
        reads: u32,
        submit_ns: u64,
    },
    Completed {
        read: u64,
        pages: u32,
        latency_ns: u64,
        depth: u32,
        ok: bool,
    },
    Waited(Waited),
    Depth {
        window: u32,
        cap: u32,
    },
    Stopped {
        reason: Stop,
    },
    Reset,
    Finished(Counters),
    /// `used` is the client's count of pages.
    Stalled {
        cause: Cause,
        stall_ns: u64,
        used: u64,
    },
    /// The recorder has looked at a client's counts, perhaps for the last time.
    Counted {
        used: Used,
        is_last: bool,
    },
    // These two have no client.
    ThreadStalled {
        thread: u64,
        simulated: bool,
        label: &'a str,
        cause: Cause,
        stall_ns: u64,
    },
    Written(#[serde(borrow)] Written<'a>),
    // The recorder's own records, which have no client and no time.
    Dropped {
        events: u64,
    },
    End,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Opened<'a> {
    pub(crate) thread: u64,
    pub(crate) engine: &'a str,
    pub(crate) simulated: bool,
    pub(crate) page_size: u32,
    pub(crate) frames: u64,
    pub(crate) label: &'a str,
    /// What it had done when the trace began, if it is older than that.
    pub(crate) before: Option<Used>,
}

/// A client's pages and hits since it was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Used {
    pub(crate) pages: u64,
    pub(crate) hits: u64,
    /// Pages that it brought in without a read: new ones, and those to be overwritten.
    pub(crate) blank: u64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Issued<'a> {
    pub(crate) read: u64,
    pub(crate) block: u64,
    pub(crate) pages: u32,
    pub(crate) gap_pages: u32,
    /// If there are gaps, a bit for each block from `block` on, set if it is wanted.
    pub(crate) wanted: &'a [u8],
    pub(crate) depth: u32,
    pub(crate) distance: u32,
    /// The requests of all the pool's users that the device had already.
    pub(crate) ahead: u32,
    /// The device's latency with no queue, or 0 if that is unknown.
    pub(crate) unloaded_ns: u64,
}

/// A wait for a page. What its parts leave of `wait_ns` was for a read.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Waited {
    pub(crate) wait_ns: u64,
    pub(crate) block: u64,
    /// The client's count of pages, or 0 if that is unknown.
    pub(crate) used: u64,
    pub(crate) frame_ns: u64,
    pub(crate) write_back_ns: u64,
    pub(crate) hook_ns: u64,
}

impl Waited {
    pub(crate) fn parts(&self) -> [(Cause, u64); 4] {
        let mut left_ns = self.wait_ns;
        [
            (Cause::Frame, self.frame_ns),
            (Cause::WriteBack, self.write_back_ns),
            (Cause::Hook, self.hook_ns),
            (Cause::Read, u64::MAX),
        ]
        .map(|(cause, ns)| {
            let ns = ns.min(left_ns);
            left_ns -= ns;
            (cause, ns)
        })
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Written<'a> {
    pub(crate) device: &'a str,
    pub(crate) simulated: bool,
    /// `None` for eviction.
    pub(crate) label: Option<&'a str>,
    pub(crate) bytes: u64,
    pub(crate) latency_ns: u64,
    pub(crate) ok: bool,
}

/// The pool's [`bufmgr::Cause`], as the file has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Cause {
    Read,
    Frame,
    WriteBack,
    Hook,
    Latch,
    /// One that this version does not know.
    Other,
}

impl From<bufmgr::Cause> for Cause {
    fn from(cause: bufmgr::Cause) -> Self {
        match cause {
            bufmgr::Cause::Read => Self::Read,
            bufmgr::Cause::Frame => Self::Frame,
            bufmgr::Cause::WriteBack => Self::WriteBack,
            bufmgr::Cause::Hook => Self::Hook,
            bufmgr::Cause::Latch => Self::Latch,
            _ => Self::Other,
        }
    }
}

impl Cause {
    pub(crate) fn named(name: &str) -> Self {
        let known = bufmgr::Cause::ALL.into_iter().find(|cause| cause.name() == name);
        known.map_or(Self::Other, Self::from)
    }

    pub(crate) fn name(self) -> &'static str {
        let known = bufmgr::Cause::ALL.into_iter().find(|&cause| Self::from(cause) == self);
        known.map_or("other", bufmgr::Cause::name)
    }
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
