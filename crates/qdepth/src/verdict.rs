//! What limited a run, and what to change.

use std::fmt;

use serde::Serialize;

use crate::event::{Counters, Grow, Stop};
use crate::report::{EngineUse, StopTime};
use crate::units::{bytes, percent, ratio};

/// A consumer that waits for less than this share of its time hardly waits.
const HARDLY: f64 = 0.1;
/// Submits that take this share of its time are worth a word.
const MUCH: f64 = 0.3;
/// Reads that take this many times their least latency are queueing in the device. A real one
/// needs the wider margin, because its latency varies when it is idle too.
const QUEUEING_SIMULATED: f64 = 1.25;
const QUEUEING_REAL: f64 = 4.0;

/// What kept a run from going faster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Limit {
    /// The consumer hardly waited.
    Consumer,
    /// More depth would not help.
    Device,
    /// The cap on reads in flight.
    Depth,
    /// The pool had no more frames to give.
    Pins,
    /// There were no page ids to look ahead at.
    Source,
}

/// A run's limit, in a word and in sentences.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// The limit.
    pub limited_by: Limit,
    /// The share of time spent waiting, and the limit.
    pub headline: String,
    /// What shows that this was the limit.
    pub reason: String,
    /// What to change.
    pub advice: String,
}

pub(crate) struct Evidence<'a> {
    pub(crate) wait_share: f64,
    pub(crate) submit_share: f64,
    pub(crate) buffered: bool,
    pub(crate) avg_depth: f64,
    pub(crate) max_cap: u64,
    pub(crate) queueing: f64,
    pub(crate) counters: &'a Counters,
    pub(crate) stops: &'a [StopTime],
    pub(crate) engines: &'a [EngineUse],
}

impl Evidence<'_> {
    fn device_is_full(&self) -> bool {
        let simulated = self.engines.iter().all(|engine| engine.simulated);
        let threshold = if simulated { QUEUEING_SIMULATED } else { QUEUEING_REAL };
        // A read can queue only behind others: slow reads at a low depth have another cause.
        self.queueing.min(self.avg_depth) >= threshold
    }

    /// The limit behind a wait, given why look-ahead had stopped.
    fn blame(&self, stop: Stop) -> Limit {
        match stop {
            Stop::Device => Limit::Device,
            Stop::Pins => Limit::Pins,
            _ if self.device_is_full() => Limit::Device,
            Stop::Source | Stop::None => Limit::Source,
            Stop::Depth | Stop::Ramp | Stop::Consumer => Limit::Depth,
        }
    }

    /// The limit that is to blame for most of the waiting, and its chief reason for stopping.
    fn limit(&self) -> (Limit, Stop) {
        let weight = |stop: &&StopTime| {
            let mut limit_ns = 0;
            let alike = |other: &&StopTime| self.blame(other.reason) == self.blame(stop.reason);
            self.stops.iter().filter(alike).for_each(|other| limit_ns.grow(other.wait_ns));
            (limit_ns, stop.wait_ns)
        };
        match self.stops.iter().max_by_key(weight) {
            Some(stop) if self.wait_share >= HARDLY => (self.blame(stop.reason), stop.reason),
            _ => (Limit::Consumer, Stop::Consumer),
        }
    }

    fn explain(&self, limit: Limit, stop: Stop) -> (String, &'static str) {
        let Self { avg_depth, max_cap, queueing, counters, .. } = self;
        let depth = format!("{avg_depth:.1} reads in flight on average");
        match (limit, stop) {
            (Limit::Consumer, _) if counters.reads == 0 => (
                "Nothing was read from the device.".into(),
                "Nothing about I/O; to go faster, spend less on each page.",
            ),
            (Limit::Consumer, _) if self.submit_share >= MUCH => (
                format!(
                    "Pages were ready, but the consumer's thread spent {} of its time starting reads.",
                    percent(self.submit_share)
                ),
                if self.buffered {
                    "The kernel copies its cached pages inside the submit: use more threads, a pool \
                     that holds the data, or direct I/O (--direct)."
                } else {
                    "That is CPU time, page faults of a fresh pool among it: reuse the pool, or use \
                     more threads."
                },
            ),
            (Limit::Consumer, _) => (
                format!("Pages were ready when they were wanted, with {depth}."),
                "Nothing about depth; to go faster, spend less on each page or use more threads.",
            ),
            (Limit::Device, _) => (
                format!(
                    "With {depth}, a read took {queueing:.1} times as long as the quickest of its \
                     size; more depth would only add latency."
                ),
                if ratio(counters.pages_read, counters.reads) < 2.0 {
                    "Reads are small, so keep pages that are wanted together next to each other; \
                     or cache more, or use a faster device."
                } else {
                    "Read less, cache more, or use a faster device."
                },
            ),
            (Limit::Pins, _) => {
                let pool = self.engines.first().map_or(String::new(), |engine| {
                    let size = bytes(engine.frames.saturating_mul(engine.page_size.into()));
                    format!(" of {} frames ({size})", engine.frames)
                });
                (
                    format!("The pool{pool} had no more to give look-ahead, leaving {depth}."),
                    "Give the pool more memory (--pool), hold fewer pins, or run fewer streams at once.",
                )
            }
            (Limit::Source, Stop::None) => (
                format!("Each page was read only when it was needed, leaving {depth}."),
                "Give the page ids to a read stream (leave out --no-readahead), unless the scan is \
                 too short to look ahead in.",
            ),
            (Limit::Source, _) => (
                format!("The stream had no more page ids to look ahead at, leaving {depth}."),
                "Have the source name pages earlier, or more of them at a time.",
            ),
            (Limit::Depth, Stop::Depth) if self.engines.iter().any(|used| used.name == "sync") => (
                "The sync engine does one read at a time.".into(),
                "Use another engine (--io auto).",
            ),
            (Limit::Depth, Stop::Depth) => (
                format!(
                    "Reads in flight were capped at {max_cap}, with no sign that the device was full."
                ),
                "Let the stream choose (--depth auto), or raise the cap; `foreread sweep` shows how far.",
            ),
            (Limit::Depth, Stop::Ramp) => (
                format!("Scans were too short for look-ahead to grow, leaving {depth}."),
                "Tell the stream how many pages will be wanted (`expect_pages`), or fetch them as a batch.",
            ),
            (Limit::Depth, _) => (
                format!("The stream judged {depth} to be enough, yet pages came late."),
                "Try a higher fixed depth (--depth); `foreread sweep` shows whether it pays.",
            ),
        }
    }
}

impl Verdict {
    pub(crate) fn new(evidence: &Evidence<'_>) -> Self {
        let (limited_by, stop) = evidence.limit();
        let (reason, advice) = evidence.explain(limited_by, stop);
        let limit = match limited_by {
            Limit::Consumer => "the consumer",
            Limit::Device => "the device",
            Limit::Depth => "the depth allowed",
            Limit::Pins => "the pool's pins",
            Limit::Source => "the source of page ids",
        };
        let waited = percent(evidence.wait_share);
        let headline = format!("Waited {waited} of the time; limited by {limit}.");
        Self { limited_by, headline, reason, advice: advice.into() }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}\n{}\nWhat to change: {}", self.headline, self.reason, self.advice)
    }
}
