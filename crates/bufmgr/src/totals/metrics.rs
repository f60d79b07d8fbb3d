//! Totals for the `metrics` crate.

use metrics::{Label, counter, describe_counter, describe_gauge, gauge};

use super::Totals;
use crate::observe::Cause;

/// The labels of a series.
#[derive(Clone)]
struct Series(Vec<Label>);

impl Series {
    fn with(&self, key: &'static str, value: &str) -> Self {
        // Prometheus's exporter takes a backslash to begin an escape, which would make two labels one.
        let label = Label::new(key, value.replace('\\', r"\\"));
        Self(self.0.iter().cloned().chain([label]).collect())
    }

    fn count(&self, name: &'static str, help: &'static str, count: u64) {
        describe_counter!(name, help);
        counter!(name, self.0.iter()).absolute(count);
    }

    fn level(&self, name: &'static str, help: &'static str, level: f64) {
        describe_gauge!(name, help);
        gauge!(name, self.0.iter()).set(level);
    }
}

impl Totals {
    /// Gives these totals to the recorder of the [`metrics`] crate, with the label `pool`. Call it
    /// before each scrape, or on a timer. It needs the cargo feature `metrics`.
    pub fn publish(&self, pool: &str) {
        let pool = Series(Vec::new()).with("pool", pool);
        pool.level("foreread_frames", "Pages that the pool can hold", self.frames as f64);
        pool.level("foreread_dirty_pages", "Pages with unwritten changes", self.dirty_pages as f64);
        let unused = self.all.pages_unused() as f64;
        pool.level("foreread_unused_pages", "Pages read and not used so far", unused);
        pool.count("foreread_evictions_total", "Pages evicted", self.stats.evictions);

        for (label, activity) in &self.labels {
            let label = pool.with("label", label.name());
            label.count("foreread_hits_total", "Pins that cost no read", activity.hits);
            label.count("foreread_misses_total", "First pins of pages", activity.misses);
            label.count("foreread_pages_read_total", "Pages read", activity.pages_read);
            for cause in Cause::ALL {
                let (cause, waits) = (label.with("cause", cause.name()), activity.waits(cause));
                cause.count("foreread_waits_total", "Waits that have ended", waits.count);
                cause.count("foreread_wait_nanoseconds_total", "Their length", waits.ns);
            }
        }

        for totals in &self.devices {
            let (device, traffic) = (pool.with("device", &totals.name), totals.traffic);
            device.level("foreread_device_depth", "Requests in flight", traffic.in_flight as f64);
            device.level("foreread_device_queued", "Requests held back", traffic.queued as f64);
            if let Some(latency) = totals.unloaded_latency {
                let help = "What a read takes when none is ahead of it";
                device.level("foreread_device_latency_seconds", help, latency.as_secs_f64());
            }
            for (direction, served) in [("read", traffic.reads), ("write", traffic.writes)] {
                let it = device.with("direction", direction);
                it.count("foreread_device_requests_total", "Requests finished", served.requests);
                it.count("foreread_device_bytes_total", "Their size", served.bytes);
                let help = "Their time in flight";
                it.count("foreread_device_request_nanoseconds_total", help, served.latency_ns);
            }
        }
    }
}
