//! What limited a run, and what to change.

use std::fmt;

use serde::Serialize;

use crate::event::{Counters, Grow, Stop};
use crate::lost::Lost;
use crate::report::{DeviceUse, EngineUse, Filler, StopTime};
use crate::text::printable;
use crate::units::{bytes, count, duration, percent, ratio};

/// A consumer that waits for less than this share of its time hardly waits.
pub(crate) const HARDLY: f64 = 0.1;
/// A share of time or of pages that is worth a word, though it is not the limit.
const MUCH: f64 = 0.25;
/// With this share of its pages unused, a run that waits for reads should first read less.
const WASTEFUL: f64 = 0.4;
/// Fewer unused pages than this are the tail of any scan that stops early.
const FEW_PAGES: u64 = 64;
/// Reads that take this many times their least latency are queueing in the device. A real one
/// needs the wider margin, because its latency varies when it is idle too.
const QUEUEING_SIMULATED: f64 = 1.25;
const QUEUEING_REAL: f64 = 4.0;

/// What kept a run from going faster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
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
    /// Writes, or other labels' reads, on the same device.
    Neighbours,
    /// Pages' latches.
    Latches,
    /// Its own flushes, or the writes that eviction needed.
    WriteBack,
    /// The user's hooks.
    Hooks,
    /// Reading pages that were never used.
    Unused,
    /// The trace cannot tell.
    Unknown,
}

impl Limit {
    pub(crate) fn meaning(self) -> &'static str {
        match self {
            Self::Consumer => "the consumer",
            Self::Device => "the device",
            Self::Depth => "the depth allowed",
            Self::Pins => "the pool's pins",
            Self::Source => "the source of page ids",
            Self::Neighbours => "others on the device",
            Self::Latches => "latches",
            Self::WriteBack => "write-back",
            Self::Hooks => "hooks",
            Self::Unused => "reads that were never used",
            Self::Unknown => "something that the trace does not show",
        }
    }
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
    /// What else is worth knowing, and what the trace cannot tell, a sentence each.
    pub findings: Vec<String>,
}

pub(crate) struct Evidence<'a> {
    pub(crate) wait_share: f64,
    pub(crate) submit_share: f64,
    pub(crate) buffered: bool,
    pub(crate) avg_depth: f64,
    pub(crate) max_cap: u64,
    pub(crate) queueing: f64,
    pub(crate) counters: &'a Counters,
    pub(crate) lost: &'a Lost,
    pub(crate) neighbour: Option<(&'a DeviceUse, &'a Filler)>,
    /// With the waits that were not neighbours' doing.
    pub(crate) stops: &'a [StopTime],
    pub(crate) engines: &'a [EngineUse],
    /// The trace is of a version that records no other stall.
    pub(crate) has_only_page_waits: bool,
}

impl Evidence<'_> {
    fn device_is_full(&self) -> bool {
        let simulated = self.engines.iter().all(|engine| engine.simulated);
        let threshold = if simulated { QUEUEING_SIMULATED } else { QUEUEING_REAL };
        // A read can queue only behind others: slow reads at a low depth have another cause.
        self.queueing.min(self.avg_depth) >= threshold
    }

    fn unused_share(&self) -> f64 {
        let Counters { pages_unused, pages_read, .. } = *self.counters;
        if pages_unused < FEW_PAGES { 0.0 } else { ratio(pages_unused, pages_read) }
    }

    /// The limit behind a wait for a read, given why look-ahead had stopped.
    fn blame(&self, stop: Stop) -> Limit {
        let limit = match stop {
            Stop::Device => Limit::Device,
            Stop::Pins => Limit::Pins,
            _ if self.device_is_full() => Limit::Device,
            Stop::Source | Stop::None => Limit::Source,
            Stop::Depth | Stop::Ramp | Stop::Consumer => Limit::Depth,
        };
        // Unused pages cost time only where they take the place of wanted ones.
        let is_crowded_out = limit == Limit::Device || stop == Stop::Depth;
        if is_crowded_out && self.unused_share() >= WASTEFUL { Limit::Unused } else { limit }
    }

    /// The time lost to each limit, with its chief reason for stopping. The greatest is first.
    fn losses(&self) -> Vec<(Limit, Stop, u64)> {
        let mut stops = self.stops.to_vec();
        stops.sort_by_key(|stop| std::cmp::Reverse(stop.wait_ns));
        let reads = stops.iter().map(|it| (self.blame(it.reason), it.reason, it.wait_ns));
        let others = [
            (Limit::Neighbours, self.lost.neighbours_ns),
            (Limit::Latches, self.lost.latches_ns),
            (Limit::Pins, self.lost.frames_ns),
            (Limit::WriteBack, self.lost.write_back_ns),
            (Limit::Hooks, self.lost.hooks_ns),
            (Limit::Unknown, self.lost.unknown_ns),
        ];
        let mut losses: Vec<(Limit, Stop, u64)> = Vec::new();
        for loss in reads.chain(others.map(|(limit, ns)| (limit, Stop::None, ns))) {
            match losses.iter_mut().find(|it| it.0 == loss.0) {
                Some(same) => same.2.grow(loss.2),
                None => losses.push(loss),
            }
        }
        losses.sort_by_key(|loss| std::cmp::Reverse(loss.2));
        losses
    }

    fn is_idle(&self) -> bool {
        self.counters.pages == 0 && self.counters.reads == 0 && self.lost.total_ns() == 0
    }

    fn unused(&self) -> String {
        let (share, read) = (percent(self.unused_share()), count(self.counters.pages_read));
        format!("{share} of the {read} pages read were never used.")
    }

    fn neighbours(&self) -> String {
        self.neighbour.map_or("others".into(), |(device, filler)| {
            format!("others on {}, chiefly {}", device.name, filler.name())
        })
    }

    fn explain(&self, limit: Limit, stop: Stop) -> (String, &'static str) {
        let Self { avg_depth, max_cap, queueing, counters, lost, .. } = self;
        let depth = format!("{avg_depth:.1} reads in flight on average");
        match (limit, stop) {
            (Limit::Unknown, _) if self.is_idle() => (
                "No page was pinned or read, and nobody waited.".into(),
                "Record while there is work, with the target `foreread` let through at DEBUG.",
            ),
            (Limit::Unknown, _) => (
                "The events of most of the waits were dropped.".into(),
                "Record to a faster file, for a shorter time, or with `WhenBehind::Wait`.",
            ),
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
                     that holds the data, or direct I/O (`Caching::Direct`, --direct)."
                } else {
                    "That is CPU time, page faults of a fresh pool among it: reuse the pool, or use \
                     more threads."
                },
            ),
            (Limit::Consumer, _) => (
                format!("Nearly all of its time passed outside the pool, with {depth}."),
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
            (Limit::Unused, _) => (
                format!("{} They took the place of reads that were wanted.", self.unused()),
                "End the source where the scan will stop, overstate nothing to `expect_pages` or \
                 `prefetch`, and leave the depth to the stream (`Depth::Auto`, --depth auto).",
            ),
            (Limit::Neighbours, _) => (
                format!("It lost about {} to {}.", duration(lost.neighbours_ns), self.neighbours()),
                "Give the work that matters less `Priority::Background` and no fixed depth, run it \
                 at another time, or move it to another device.",
            ),
            (Limit::Latches, _) => (
                format!("It waited {} for latches that others held.", duration(lost.latches_ns)),
                "Hold latches for less time, and not across a miss or a flush; or spread what is \
                 changed most over more pages.",
            ),
            (Limit::WriteBack, _) => (
                format!(
                    "It waited {} for writes: its own flushes and syncs, or those that eviction \
                     needed for clean frames.",
                    duration(lost.write_back_ns)
                ),
                "Flush less often or on another thread; if it waits for clean frames, give the pool \
                 more memory or change fewer pages.",
            ),
            (Limit::Hooks, _) => (
                format!(
                    "It lost {} to your hooks: `verify` and `decode` on pages that it read, or \
                     `before_write` and `seal` on writes that it waited for.",
                    duration(lost.hooks_ns)
                ),
                "Make the hooks quicker. If `before_write` waits for a log, flush the log ahead of \
                 it, or give the pool more memory so that evicted pages are older.",
            ),
            (Limit::Pins, _) => {
                let pool = self.engines.first().map_or(String::new(), |engine| {
                    let size = bytes(engine.frames.saturating_mul(engine.page_size.into()));
                    format!(" of {} frames ({size})", engine.frames)
                });
                (
                    format!("The pool{pool} had no more to give, leaving {depth}."),
                    "Give the pool more memory (`PoolBuilder::memory`, --pool), hold fewer pins, or \
                     run fewer streams at once.",
                )
            }
            (Limit::Source, Stop::None) => (
                format!("Each page was read only when it was needed, leaving {depth}."),
                "Where page ids are known ahead, give them to a `ReadStream` (leave out \
                 --no-readahead). For single look-ups, cache more or run more of them at once.",
            ),
            (Limit::Source, _) => (
                format!("The stream had no more page ids to look ahead at, leaving {depth}."),
                "Have the source name pages earlier, or more of them at a time.",
            ),
            (Limit::Depth, Stop::Depth) if self.engines.iter().any(|used| used.name == "sync") => (
                "The sync engine does one read at a time.".into(),
                "Use another engine (`EngineKind::Auto`, --io auto).",
            ),
            (Limit::Depth, Stop::Depth) => (
                format!(
                    "Reads in flight were capped at {max_cap}, with no sign that the device was full."
                ),
                "Let the stream choose (`Depth::Auto`, --depth auto), or raise the cap; `foreread \
                 sweep` shows how far.",
            ),
            (Limit::Depth, Stop::Ramp) => (
                format!("Scans were too short for look-ahead to grow, leaving {depth}."),
                "Tell the stream how many pages will be wanted (`expect_pages`), or fetch them as a batch.",
            ),
            (Limit::Depth, _) => (
                format!("The stream judged {depth} to be enough, yet pages came late."),
                "Try a higher depth (`Depth::Fixed`, --depth); `foreread sweep` shows whether it pays.",
            ),
        }
    }

    fn findings(&self, limit: Limit, losses: &[(Limit, Stop, u64)]) -> Vec<String> {
        let mut findings = Vec::new();
        for &(other, _, ns) in losses.iter().filter(|_| limit != Limit::Consumer) {
            let share = ratio(ns, self.lost.total_ns());
            if other != limit && share >= MUCH {
                let what = if other == Limit::Neighbours {
                    self.neighbours()
                } else {
                    other.meaning().into()
                };
                findings.push(format!("{} of the lost time went to {what}.", percent(share)));
            }
        }
        if limit != Limit::Unused && self.unused_share() >= MUCH {
            findings.push(self.unused());
        }
        if limit == Limit::Consumer {
            findings.push(match self.has_only_page_waits {
                true => "A trace of version 1 cannot tell work from idleness, latches or hooks.",
                false => "The trace cannot tell work between pages from short pauses, or from your own I/O.",
            }.into());
        }
        findings
    }
}

impl Verdict {
    pub(crate) fn new(evidence: &Evidence<'_>) -> Self {
        let losses = evidence.losses();
        let (limited_by, stop) = match losses[0] {
            _ if evidence.is_idle() => (Limit::Unknown, Stop::None),
            (limit, stop, _) if evidence.wait_share >= HARDLY => (limit, stop),
            _ => (Limit::Consumer, Stop::Consumer),
        };
        let (reason, advice) = evidence.explain(limited_by, stop);
        let headline = if evidence.is_idle() {
            "Idle; the trace cannot tell what would limit it.".into()
        } else {
            let (waited, limit) = (percent(evidence.wait_share), limited_by.meaning());
            format!("Waited {waited} of the time; limited by {limit}.")
        };
        let findings = evidence.findings(limited_by, &losses);
        Self { limited_by, headline, reason, advice: advice.into(), findings }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for line in [&self.headline, &self.reason].into_iter().chain(&self.findings) {
            writeln!(out, "{}", printable(line))?;
        }
        write!(out, "What to change: {}", self.advice)
    }
}
