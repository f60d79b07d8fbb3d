//! A verdict's reason, advice and findings, in sentences.

use super::{Evidence, Limit};
use crate::event::Stop;
use crate::units::{bytes, count, duration, percent, ratio};

/// A share of time or of pages that is worth a word, though it is not the limit.
const MUCH: f64 = 0.25;

impl Evidence<'_> {
    fn unused(&self) -> String {
        let (share, read) = (percent(self.unused_share()), count(self.counters.pages_read));
        format!("{share} of the {read} pages read were never used.")
    }

    fn neighbours(&self) -> String {
        self.neighbour.map_or("others".into(), |(device, filler)| {
            format!("others on {}, chiefly {}", device.name, filler.name())
        })
    }

    pub(super) fn explain(&self, limit: Limit, stop: Stop) -> (String, &'static str) {
        let Self { avg_depth, max_cap, queueing, counters, lost, .. } = self;
        let depth = format!("{avg_depth:.1} reads in flight on average");
        match (limit, stop) {
            (Limit::Unknown, _) if self.is_idle() => (
                "No client pinned or read a page, and no wait ended. A trace has no hits of \
                 `pool.pin`, nor a flush that outlasts it."
                    .into(),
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
                     or cache more, or use a faster device or a higher rate limit."
                } else {
                    "Read less, cache more, or use a faster device or a higher rate limit."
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

    pub(super) fn findings(&self, limit: Limit, losses: &[(Limit, Stop, u64)]) -> Vec<String> {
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
        if limit != Limit::Consumer && self.lone_share > 0.5 {
            findings.push(
                "It waited in lone calls, such as `pool.pin` or a flush. The trace has neither the \
                 hits nor the time between them, so their thread may wait for far less of its time."
                    .into(),
            );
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
