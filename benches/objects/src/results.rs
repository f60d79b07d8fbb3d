//! Timings, with the requests and bytes that would be billed beside them.

use std::{cell::RefCell, collections::HashMap};

use anyhow::Result;
use bench_harness::{
    Contest, Sample, Table,
    judges::{Standing, alternate},
    measure,
    table::time,
    verdict,
};
use bytesize::ByteSize;
use object_rig::{Counts, Proxy};

/// Measures runs, and keeps what the proxy saw of each contender's.
pub struct Meter<'p> {
    proxy: &'p Proxy,
    seen: RefCell<HashMap<String, Vec<Counts>>>,
}

impl<'p> Meter<'p> {
    pub fn new(proxy: &'p Proxy) -> Self {
        Self { proxy, seen: RefCell::default() }
    }

    /// `label` is the contender's name, with its setting in parentheses if it has one.
    pub fn measure(&self, label: &str, work: impl FnOnce() -> Result<u64>) -> Result<Sample> {
        self.measure_part(label, 1, work)
    }

    /// For a contender that is too slow to wait for: `work` is one of `parts` like parts.
    pub fn measure_part(
        &self,
        label: &str,
        parts: u32,
        work: impl FnOnce() -> Result<u64>,
    ) -> Result<Sample> {
        self.proxy.take_counts();
        let sample = measure(work)?;
        let (Counts { requests, bytes }, times) = (self.proxy.take_counts(), u64::from(parts));
        let counts = Counts { requests: requests * times, bytes: bytes * times };
        self.seen.borrow_mut().entry(label.into()).or_default().push(counts);
        let answer = sample.answer.filter(|_| parts == 1);
        Ok(Sample { wall: sample.wall * parts, answer, ..sample })
    }

    /// The medians of the runs of `label` since the last call.
    pub fn take(&self, label: &str) -> [String; 2] {
        let runs = self.seen.borrow_mut().remove(label).expect("the contender has run");
        let median = |field: fn(&Counts) -> u64| {
            let mut values: Vec<_> = runs.iter().map(field).collect();
            *values.select_nth_unstable(runs.len() / 2).1
        };
        [median(|it| it.requests).to_string(), ByteSize(median(|it| it.bytes)).to_string()]
    }
}

/// A table with a row for each contender of each contest.
pub struct Results(pub Table);

impl Results {
    pub fn new() -> Self {
        Self(Table::new(&[
            "Work",
            "Contender",
            "Wall",
            "Requests",
            "Bytes",
            "Speed-up",
            "Target",
            "Met",
        ]))
    }

    /// Runs `contest`, whose contenders use `meter`, and gives the speed-up over each peer.
    pub fn run(
        &mut self,
        work: &str,
        mut contest: Contest<'_>,
        meter: &Meter<'_>,
    ) -> Result<Vec<f64>> {
        let standings = alternate(&mut contest)?;
        let wall_ns = |standing: &Standing| standing.median.wall.as_nanos() as f64;
        let (subject_ns, mut speedups) = (wall_ns(&standings[0]), Vec::new());
        for (place, standing) in standings.iter().enumerate() {
            let (ns, [requests, bytes]) = (wall_ns(standing), meter.take(&standing.label));
            speedups.extend((place > 0).then_some(ns / subject_ns));
            self.0.row([
                if place == 0 { work.into() } else { String::new() },
                standing.label.clone(),
                time(ns),
                requests,
                bytes,
                speedups.last().map(|times| format!("{times:.2}x")).unwrap_or_default(),
                standing.target.to_string(),
                standing.target.is_met(subject_ns, ns).map(verdict).unwrap_or_default(),
            ]);
        }
        Ok(speedups)
    }
}
