//! Totals for the `metrics` crate.

use std::collections::{BTreeMap, BTreeSet};

use metrics::{Label, counter, describe_counter, describe_gauge, gauge};

use super::{DeviceTotals, Totals};
use crate::{
    observe::Cause,
    sync::unmodelled::{Mutex, lock},
};

/// A recorder keeps every series for good, and a store that shares no device brings a new name each
/// time it is attached. So only this many of a pool's devices ever get series of their own.
const NAMED_DEVICES: usize = 64;
const OTHER_DEVICES: &str = "(other devices)";

/// The devices that have series, by the name of their pool.
static PUBLISHED: Mutex<BTreeMap<String, BTreeSet<String>>> = Mutex::new(BTreeMap::new());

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

    /// The requests that `devices` have now, between them.
    fn queue(&self, devices: &[&DeviceTotals]) {
        let in_flight: usize = devices.iter().map(|it| it.traffic.in_flight).sum();
        let queued: usize = devices.iter().map(|it| it.traffic.queued).sum();
        self.level("foreread_device_depth", "Requests in flight", in_flight as f64);
        self.level("foreread_device_queued", "Requests held back", queued as f64);
    }

    fn service(&self, device: &DeviceTotals) {
        if let Some(latency) = device.unloaded_latency {
            let help = "What a read takes when none is ahead of it";
            self.level("foreread_device_latency_seconds", help, latency.as_secs_f64());
        }
        let traffic = device.traffic;
        for (direction, served) in [("read", traffic.reads), ("write", traffic.writes)] {
            let it = self.with("direction", direction);
            it.count("foreread_device_requests_total", "Requests finished", served.requests);
            it.count("foreread_device_bytes_total", "Their size", served.bytes);
            let help = "Their time in flight";
            it.count("foreread_device_request_nanoseconds_total", help, served.latency_ns);
        }
    }
}

impl Totals {
    /// Gives these totals to the recorder of the [`metrics`] crate, with the label `pool`. Call it
    /// before each scrape, or on a timer. It needs the cargo feature `metrics`.
    pub fn publish(&self, pool: &str) {
        let devices = self.devices_by_series(pool);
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

        for (name, devices) in devices {
            let series = pool.with("device", &name);
            series.queue(&devices);
            // A sum over the others would fall whenever one of them went, which no counter may.
            devices.iter().filter(|it| it.name == name).for_each(|it| series.service(it));
        }
    }

    /// The devices behind each name that `pool` has published or will now. One that has gone leaves
    /// its name with none, so that its depth falls to zero.
    fn devices_by_series(&self, pool: &str) -> BTreeMap<String, Vec<&DeviceTotals>> {
        let mut published = lock(&PUBLISHED);
        let names = published.entry(pool.to_owned()).or_default();
        let mut series = BTreeMap::from_iter(names.iter().map(|name| (name.clone(), Vec::new())));
        for device in &self.devices {
            let has_own = names.len() < NAMED_DEVICES || names.contains(&device.name);
            let name = if has_own { &device.name } else { OTHER_DEVICES };
            names.insert(name.to_owned());
            series.entry(name.to_owned()).or_default().push(device);
        }
        series
    }
}
