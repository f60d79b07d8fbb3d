//! The requests that finish during one round trip to a device, and what they show.

use crate::Direction;

/// Fewer requests than this say more about chance than about the device.
const FEWEST_SAMPLES: usize = 4;
/// A device that has become much faster must not fill memory before its round ends.
const MOST_SAMPLES: usize = 4096;
/// A request that takes less than this part of the usual latency was answered from some cache. It
/// held no place in the device's queue, so it counts for nothing.
const CACHED_BELOW: f64 = 0.25;
/// If only cached answers come for this many latencies, the device has really become that fast.
const LONGEST_ROUND_IN_LATENCIES: f64 = 2.0;

/// A round of exactly one latency is long enough, also when the sums have been rounded.
const ROUNDING: f64 = 0.99;

/// One finished request.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    pub(super) direction: Direction,
    pub(super) bytes: usize,
    pub(super) started_ns: u64,
    pub(super) finished_ns: u64,
    /// Somebody is waiting for just this request.
    pub(super) is_urgent: bool,
    /// How many others were in flight when it began.
    pub(super) ahead: usize,
    /// None was, and none began before it finished.
    pub(super) was_alone: bool,
}

impl Sample {
    pub(super) fn latency_ns(&self) -> f64 {
        self.finished_ns.saturating_sub(self.started_ns).max(1) as f64
    }

    pub(super) fn was_cached(&self, usual_latency_ns: f64) -> bool {
        self.latency_ns() < CACHED_BELOW * usual_latency_ns
    }
}

/// A round lasts until a request that began in it has finished, and at least as long as its requests
/// took. A shorter one could hold just a burst of completions, and show a rate that cannot be kept up.
#[derive(Debug, Default)]
pub(super) struct Round {
    pub(super) samples: Vec<Sample>,
    /// When the round before ended.
    boundary_ns: u64,
    /// Later than that if the device stood idle.
    start_ns: u64,
    end_ns: u64,
    /// Sums of the samples' latencies and of their squares.
    latencies: (f64, f64),
    is_due: bool,
    /// The budget has held a request back.
    pub(super) was_limited: bool,
}

impl Round {
    pub(super) fn add(&mut self, sample: Sample, usual_latency_ns: f64) {
        let started_ns = sample.started_ns.max(self.boundary_ns);
        self.start_ns =
            if self.samples.is_empty() { started_ns } else { self.start_ns.min(started_ns) };
        self.samples.push(sample);
        self.end_ns = self.end_ns.max(sample.finished_ns);
        self.latencies.0 += sample.latency_ns();
        self.latencies.1 += sample.latency_ns().powi(2);
        self.is_due |= if sample.was_cached(usual_latency_ns) {
            self.elapsed_ns() > LONGEST_ROUND_IN_LATENCIES * usual_latency_ns
        } else {
            sample.started_ns >= self.boundary_ns
        };
    }

    pub(super) fn is_over(&self) -> bool {
        let (sum, squares) = self.latencies;
        let is_long_enough = self.is_due && self.elapsed_ns() * sum >= ROUNDING * squares;
        self.samples.len() >= FEWEST_SAMPLES
            && self.end_ns > self.start_ns
            && (is_long_enough || self.is_full())
    }

    /// How long after the last sample `sample` finished.
    pub(super) fn gap_ns(&self, sample: &Sample) -> f64 {
        sample.finished_ns.saturating_sub(self.end_ns) as f64
    }

    pub(super) fn most_ahead(&self) -> usize {
        self.samples.iter().map(|it| it.ahead).max().unwrap_or(0)
    }

    pub(super) fn is_full(&self) -> bool {
        self.samples.len() >= MOST_SAMPLES
    }

    /// It errs low while there are few samples, so that one straggler does not decide it.
    pub(super) fn mean_latency_ns(&self) -> f64 {
        self.latencies.0 / self.samples.len().max(FEWEST_SAMPLES) as f64
    }

    /// The time for each request.
    pub(super) fn period_ns(&self) -> f64 {
        self.elapsed_ns() / self.samples.len().max(1) as f64
    }

    pub(super) fn end_ns(&self) -> u64 {
        self.end_ns
    }

    pub(super) fn elapsed_ns(&self) -> f64 {
        self.end_ns.saturating_sub(self.start_ns) as f64
    }

    /// Begins the next round where this one ended.
    pub(super) fn restart(&mut self) {
        self.samples.clear();
        (self.boundary_ns, self.latencies) = (self.end_ns, (0.0, 0.0));
        (self.is_due, self.was_limited) = (false, false);
    }
}

/// The latency of the request that is found in flight at a random moment: the median, with each
/// request weighted by how long it took. Unlike the least or the mean, it is moved neither by any
/// share of very fast requests nor by a rare slow one.
pub(super) fn typical_latency_ns<'a>(samples: impl Iterator<Item = &'a Sample>) -> Option<f64> {
    let mut latencies: Vec<f64> = samples.map(Sample::latency_ns).collect();
    latencies.sort_unstable_by(f64::total_cmp);
    let mut left = latencies.iter().sum::<f64>() / 2.0;
    latencies.into_iter().find(|latency| {
        left -= latency;
        left <= 0.0
    })
}

/// The plain median, and the lower of two.
pub(super) fn median_latency_ns<'a>(samples: impl Iterator<Item = &'a Sample>) -> Option<f64> {
    let mut latencies: Vec<f64> = samples.map(Sample::latency_ns).collect();
    let middle = latencies.len().checked_sub(1)? / 2;
    Some(*latencies.select_nth_unstable_by(middle, f64::total_cmp).1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn typical(latencies: &[(usize, u64)]) -> Option<f64> {
        let sample = |finished_ns| Sample {
            direction: Direction::Read,
            bytes: 1,
            started_ns: 0,
            finished_ns,
            is_urgent: false,
            ahead: 0,
            was_alone: false,
        };
        let samples: Vec<_> =
            latencies.iter().flat_map(|&(count, ns)| vec![sample(ns); count]).collect();
        typical_latency_ns(samples.iter())
    }

    #[test]
    fn the_typical_latency_ignores_cached_answers_and_rare_slow_ones() {
        assert_eq!(typical(&[]), None);
        assert_eq!(typical(&[(990, 15), (10, 25_000)]), Some(25_000.0));
        assert_eq!(typical(&[(98, 30_000), (2, 230_000)]), Some(30_000.0));
    }
}
