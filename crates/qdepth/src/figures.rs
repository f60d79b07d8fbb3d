//! The labelled figures that the text and the page both show.

use crate::event::Counters;
use crate::report::{EngineUse, Latency, Report};
use crate::units::{bytes, count, duration, megabytes_per_second, percent, ratio};

/// What every report says of its latencies.
pub(crate) const COLLECTION_NOTE: &str = "A read is timed from its issue until the pool has \
    collected it, so latency and depth include its wait for a turn on the device.";

impl Report {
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
            ("Time lost", duration(self.lost_ns)),
            ("Idle, and left out", duration(self.idle_ns)),
            ("Waits for pages", format!("{}, for {}", count(waits), duration(wait_ns))),
            ("Time in submits", percent(self.submit_share)),
            ("Depth", format!("{:.1} on average, {} at most", self.avg_depth, self.max_depth)),
            ("Pages delivered", count(pages)),
            ("Hits", of(hits, pages)),
            ("Pages read", format!("{}, at {} MB/s", count(pages_read), count(speed))),
            ("Read but never used", of(pages_unused, pages_read)),
            ("Passed over in gaps", count(self.gap_pages)),
            ("Writes", format!("{}, of {}", count(self.writes), bytes(self.bytes_written))),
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

    /// A table of labels, with its head.
    pub(crate) fn ranking(labels: &[Report]) -> Vec<[String; 7]> {
        let head = ["Label", "Time lost", "Waited", "Limited by", "Pages", "Reads", "Writes"];
        let row = |label: &Report| {
            [
                label.name().into(),
                duration(label.lost_ns),
                percent(label.wait_share),
                label.verdict.limited_by.meaning().into(),
                count(label.counters.pages),
                count(label.counters.reads),
                count(label.writes),
            ]
        };
        std::iter::once(head.map(String::from)).chain(labels.iter().map(row)).collect()
    }

    /// A ring takes a whole submit in one call; the other engines make a call for each read.
    fn reads_per_system_call(&self, per_submit: f64) -> String {
        if self.engines.iter().any(|engine| matches!(&*engine.name, "threads" | "sync")) {
            format!("1 ({per_submit:.1} per submit)")
        } else {
            format!("{per_submit:.1}")
        }
    }
}
