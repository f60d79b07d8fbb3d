//! The histograms that the text and the page both show.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::event::Stop;
use crate::histogram::Bin;
use crate::report::{Report, StopTime};
use crate::units::{duration, ratio};

pub(crate) const KINDS: usize = 7;

/// A titled histogram whose bars are shares of 1.
#[derive(Serialize)]
pub(crate) struct Distribution {
    pub(crate) title: &'static str,
    pub(crate) bars: Vec<Bar>,
}

#[derive(Serialize)]
pub(crate) struct Bar {
    /// Bars of two reports line up by this.
    pub(crate) order: u64,
    pub(crate) label: String,
    pub(crate) share: f64,
}

impl Report {
    /// Histograms; every report has the same titles.
    pub(crate) fn distributions(&self) -> [Distribution; KINDS] {
        let stops = |title, weight: fn(&StopTime) -> u64| {
            let label = |stop: Stop| format!("{}: {}", stop.name(), stop.meaning());
            let bars = self.stops.iter().map(|s| (s.reason as u64, label(s.reason), weight(s)));
            Distribution::new(title, bars.collect())
        };
        let binned = |title, bins: &[Bin], label: fn(&Bin) -> String| {
            Distribution::new(
                title,
                bins.iter().map(|bin| (bin.to, label(bin), bin.weight)).collect(),
            )
        };
        let range = |bin: &Bin| match bin.to - bin.from {
            0 => bin.to.to_string(),
            _ => format!("{}-{}", bin.from, bin.to),
        };
        let causes = (0..).zip(self.lost.named()).filter(|(_, (_, ns))| *ns > 0);
        let causes = causes.map(|(order, (name, ns))| (order, name.to_owned(), ns));
        [
            Distribution::new("Time lost, by cause", causes.collect()),
            stops("Clients' time, by why look-ahead had stopped", |stop| stop.time_ns),
            stops("Waiting for reads, by why look-ahead had stopped", |stop| stop.wait_ns),
            binned("Time, by reads in flight", &self.depth_time_ns, range),
            binned("Reads, by size in pages", &self.read_pages, range),
            binned("Submits, by number of reads", &self.reads_per_submit, range),
            binned("Reads, by latency", &self.latency_us, |bin| {
                format!("up to {}", duration(bin.to.saturating_mul(1000)))
            }),
        ]
    }
}

impl Distribution {
    fn new(title: &'static str, weights: Vec<(u64, String, u64)>) -> Self {
        let total = weights.iter().fold(0u64, |total, bar| total.saturating_add(bar.2));
        let bar = |(order, label, weight)| Bar { order, label, share: ratio(weight, total) };
        Self { title, bars: weights.into_iter().map(bar).collect() }
    }

    /// Gives each of several reports' histograms the bars that only the others have.
    pub(crate) fn aligned<'a>(reports: impl Iterator<Item = &'a Report>) -> Vec<[Self; KINDS]> {
        let mut all: Vec<[Self; KINDS]> = reports.map(Report::distributions).collect();
        for kind in 0..KINDS {
            let labels: BTreeMap<u64, String> = (all.iter())
                .flat_map(|report| &report[kind].bars)
                .map(|bar| (bar.order, bar.label.clone()))
                .collect();
            for report in &mut all {
                let own = std::mem::take(&mut report[kind].bars);
                report[kind].bars.extend(labels.iter().map(|(&order, label)| {
                    let found = own.iter().find(|bar| bar.order == order);
                    Bar { order, label: label.clone(), share: found.map_or(0.0, |bar| bar.share) }
                }));
            }
        }
        all
    }
}
