//! What limited a run, and what to change.

mod evidence;
mod limit;
mod wording;

use std::fmt;

use serde::Serialize;

pub(crate) use self::evidence::Evidence;
pub use self::limit::Limit;
use crate::event::Stop;
use crate::text::printable;
use crate::units::percent;

/// A consumer that waits for less than this share of its time hardly waits.
pub(crate) const HARDLY: f64 = 0.1;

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
