//! Holding results to a baseline.

use std::fmt::Write;

use anyhow::{Result, bail};
use qdepth::units::{count, duration, ratio};
use serde_json::json;

use crate::results::{Measured, Results};

/// How much slower than its baseline a row may be, as a share of 1.
#[derive(Clone, Copy, Debug)]
pub struct Tolerance {
    /// On a simulated device.
    pub simulated: f64,
    /// On a real file.
    pub real: f64,
}

/// Results, each beside its row of the baseline.
#[derive(Debug)]
pub struct Outcome {
    /// What was measured.
    pub results: Results,
    /// What was left out, a sentence each.
    pub notes: Vec<String>,
    baselines: Vec<Option<Measured>>,
    /// The baseline's rows that were not run.
    pub(crate) not_run: Vec<Measured>,
    tolerance: Tolerance,
}

fn change(now: &Measured, then: &Measured) -> String {
    format!("{:+.1}%", (ratio(now.elapsed_ns, then.elapsed_ns) - 1.0) * 100.0)
}

impl Outcome {
    /// The heads of [`rows`](Self::rows).
    pub const HEADINGS: [&str; 10] = [
        "Case",
        "Device",
        "Time",
        "Reads",
        "Floor",
        "No read-ahead",
        "18 model",
        "19 model",
        "Baseline",
        "Change",
    ];

    pub(crate) fn new(results: Results, tolerance: Tolerance) -> Self {
        Self { results, notes: Vec::new(), baselines: Vec::new(), not_run: Vec::new(), tolerance }
    }

    pub(crate) fn push(&mut self, row: Measured, baseline: Option<Measured>) {
        self.results.rows.push(row);
        self.baselines.push(baseline);
    }

    fn is_slower(&self, now: &Measured, then: &Measured) -> bool {
        let slowdown = now.elapsed_ns as f64 / then.elapsed_ns as f64;
        if now.simulated {
            return slowdown > 1.0 + self.tolerance.simulated;
        }
        // A machine that is slower today slows the plain pins too.
        let drift = ratio(now.no_read_ahead_ns, then.no_read_ahead_ns).max(1.0);
        slowdown / drift > 1.0 + self.tolerance.real
    }

    fn pairs(&self) -> impl Iterator<Item = (&Measured, Option<&Measured>)> {
        self.results.rows.iter().zip(self.baselines.iter().map(Option::as_ref))
    }

    fn slower(&self) -> impl Iterator<Item = (&Measured, &Measured)> {
        let pairs = self.pairs().filter_map(|(now, then)| Some((now, then?)));
        pairs.filter(|(now, then)| self.is_slower(now, then))
    }

    /// A table's cells. Those that do not apply are empty.
    pub fn rows(&self) -> impl Iterator<Item = [String; 10]> {
        let time = |ns: Option<u64>| ns.map(duration).unwrap_or_default();
        self.pairs().map(move |(now, then)| {
            let flag = |then| if self.is_slower(now, then) { " SLOWER" } else { "" };
            [
                now.case.clone(),
                now.device.clone(),
                duration(now.elapsed_ns),
                count(now.reads),
                time(now.floor_ns),
                duration(now.no_read_ahead_ns),
                time(now.model_18_ns),
                time(now.model_19_ns),
                time(then.map(|then| then.elapsed_ns)),
                then.map(|then| change(now, then) + flag(then)).unwrap_or_default(),
            ]
        })
    }

    /// The results as one line of JSON, with `baseline_ns` and `slower` in rows that have a baseline.
    pub fn to_json(&self) -> String {
        let mut json = json!(self.results);
        for (place, (now, then)) in self.pairs().enumerate() {
            if let Some(then) = then {
                json["rows"][place]["baseline_ns"] = then.elapsed_ns.into();
                json["rows"][place]["slower"] = self.is_slower(now, then).into();
            }
        }
        format!("{json}\n")
    }

    /// The results, and the old baseline's rows that were not run. So a run of a few cases that
    /// replaces its baseline does not take the others out of the gate.
    pub fn next_baseline(&self) -> Results {
        let mut results = self.results.clone();
        results.rows.extend_from_slice(&self.not_run);
        results
    }

    /// The gate.
    ///
    /// # Errors
    /// If any row is slower than its baseline by more than the tolerance. The message names each.
    pub fn check(&self) -> Result<()> {
        let mut lines = String::new();
        for (now, then) in self.slower() {
            let (time, before) = (duration(now.elapsed_ns), duration(then.elapsed_ns));
            let (case, device, change) = (now.case.escape_debug(), &now.device, change(now, then));
            write!(lines, "\n  {case} on {device}: {time} against {before} ({change})")?;
        }
        match (self.slower().count(), self.baselines.iter().flatten().count()) {
            (0, _) => Ok(()),
            (slower, all) => bail!("{slower} of {all} got slower than the baseline allows:{lines}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_real_row_is_slower_only_beyond_the_drift_of_plain_pins() {
        let outcome = Outcome::new(Results::new(1, 1), Tolerance { simulated: 0.0, real: 0.25 });
        let row = |elapsed_ns, no_read_ahead_ns| Measured {
            elapsed_ns,
            no_read_ahead_ns,
            ..<_>::default()
        };
        let rows = [row(124, 1000), row(126, 1000), row(240, 2000), row(260, 2000), row(110, 500)];
        assert_eq!(
            rows.map(|it| outcome.is_slower(&it, &row(100, 1000))),
            [false, true, false, true, false]
        );
    }
}
