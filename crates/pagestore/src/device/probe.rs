//! When to shorten a device's queue on purpose, to see its latency.
//!
//! Under load, a device that has become slower looks like a longer queue, and the queue hides one
//! that has become faster. So now and then the budget is *cut* a little, which costs almost
//! nothing. On any suspicion the queue is *drained*, which costs two round trips and shows the
//! latency itself.

use super::{model::Mode, round::Round};

/// A cut costs about half a round of throughput, so this keeps it near one per cent.
const ROUNDS_BETWEEN_PROBES: u32 = 32;
/// A device whose rates keep falling is drained no more often than this.
const ROUNDS_BETWEEN_DRAINS: u32 = 4;
/// A round's samples mostly began in the round before, so a probe shows only in its second.
const PROBE_ROUNDS: u32 = 2;
/// A long queue is drained to this many requests, so that one round trip gives a round's samples.
const DRAINED_REQUESTS: usize = 4;
/// With more in flight than this, as from many urgent readers, a queue explains too much.
const MOST_AHEAD: usize = 2 * DRAINED_REQUESTS;
/// Latencies that differ by less than this factor may differ by chance.
pub(super) const LATENCY_NOISE: f64 = 1.2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Probe {
    Cut,
    /// To this many requests.
    Drain(usize),
}

/// How far the model doubts the latency that it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Doubt {
    None,
    /// A cut would not settle it, so the next probe should drain.
    Slight,
    /// It cannot wait for the next probe.
    Strong,
}

/// What the model makes of a round that has ended.
pub(super) struct Findings {
    pub(super) mode: Mode,
    pub(super) doubt: Doubt,
    /// The latencies of reads and writes, added up so that a fall in either shows.
    pub(super) latency_ns: f64,
    /// Requests in flight that count against the budget.
    pub(super) in_flight: usize,
}

#[derive(Debug, Default)]
pub(super) struct Prober {
    probe: Option<Probe>,
    rounds_left: u32,
    /// The time for each request just before the probe. None can delay another by more.
    period_ns: f64,
    /// The round before this one was part of a probe.
    has_probed: bool,
    /// Rounds since the last probe in which the budget held a request back.
    limited_rounds: u32,
    /// The highest latency since the last drain.
    highest_latency_ns: f64,
    was_shared: bool,
}

impl Prober {
    pub(super) fn probe(&self) -> Option<Probe> {
        self.probe
    }

    /// Whether this round had less than the usual budget, or still shows the gap that left.
    pub(super) fn has_disturbed(&self) -> bool {
        self.probe.is_some() || self.has_probed
    }

    /// The least that a request of `round` would have taken alone, if a probe lets that be said.
    pub(super) fn without_queue_ns(&self, round: &Round, latency_ns: f64) -> Option<f64> {
        let ahead =
            Some(round.most_ahead()).filter(|&it| self.probe.is_some() && it <= MOST_AHEAD)?;
        Some((latency_ns - ahead as f64 * self.period_ns).max(latency_ns / (ahead + 1) as f64))
    }

    /// Moves a probe on, or starts one.
    pub(super) fn end_round(&mut self, round: &Round, found: Findings) {
        let is_shared = found.mode == Mode::Shared;
        // So far the latency may have been learnt from long requests only.
        let has_become_shared = !std::mem::replace(&mut self.was_shared, is_shared) && is_shared;
        self.has_probed = self.probe.is_some();
        self.highest_latency_ns = self.highest_latency_ns.max(found.latency_ns);
        match self.probe {
            Some(Probe::Drain(requests)) => {
                self.highest_latency_ns = found.latency_ns;
                self.rounds_left -= u32::from(found.in_flight <= requests);
            }
            Some(Probe::Cut) if !has_become_shared => self.rounds_left -= 1,
            _ => return self.start_if_due(round, &found, has_become_shared),
        }
        self.probe.take_if(|_| self.rounds_left == 0);
    }

    fn start_if_due(&mut self, round: &Round, found: &Findings, has_become_shared: bool) {
        self.limited_rounds += u32::from(round.was_limited);
        let has_waited = |rounds| round.was_limited && self.limited_rounds >= rounds;
        // If a lower latency has come to light, the queue may be hiding a still lower one.
        let has_sped_up = LATENCY_NOISE * found.latency_ns < self.highest_latency_ns;
        let drains = has_become_shared
            || (has_sped_up && round.was_limited)
            || (found.doubt == Doubt::Strong && has_waited(ROUNDS_BETWEEN_DRAINS))
            || (found.doubt == Doubt::Slight && has_waited(ROUNDS_BETWEEN_PROBES));
        if drains || has_waited(ROUNDS_BETWEEN_PROBES) {
            let requests = (round.most_ahead() / DRAINED_REQUESTS).clamp(1, DRAINED_REQUESTS);
            self.probe = Some(if drains { Probe::Drain(requests) } else { Probe::Cut });
            self.period_ns = round.period_ns();
            (self.rounds_left, self.limited_rounds) = (PROBE_ROUNDS, 0);
        }
    }
}
