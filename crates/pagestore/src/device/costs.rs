//! What a device's reads, or its writes, cost.

use std::time::Duration;

/// A latency that changes by less says nothing of the rates. Reads that pass through another thread
/// can take nearly this many times as long as those that do not.
const TELLING_RISE: f64 = 2.5;
/// A rate this many times the best before is more than the jitter of a full device.
const NEW_BEST: f64 = 1.1;

/// What is known of a device, or guessed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// What a request takes when none is ahead of it.
    pub latency: Duration,
    /// The most requests a second.
    pub requests_per_second: f64,
    /// The most bytes a second.
    pub bytes_per_second: f64,
}

/// What a reader needs to know of a device to choose its reads.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct ReadCosts {
    /// How long the shortest read keeps the device busy. It errs high.
    pub request: Duration,
    /// The longest read that costs no more than the shortest. Longer ones cost in proportion to
    /// their length. It errs low.
    pub free_bytes: f64,
    /// Another value of `free_bytes` that the model would like to see tried, by those who can
    /// afford it.
    pub trial_bytes: Option<f64>,
}

/// A request keeps the device busy for `request_ns`, or for `byte_ns` a byte if that is longer.
/// Both come from the highest rates seen, so they are too high until the device has been filled.
#[derive(Clone, Copy, Debug)]
pub(super) struct Costs {
    /// The typical latency with no queue.
    pub(super) latency_ns: f64,
    pub(super) request_ns: f64,
    pub(super) byte_ns: f64,
    /// The least mean length of the requests of a round in which the device was full.
    pub(super) shortest_full_bytes: f64,
    /// What it was before its latency rose, in case that turns out to have been chance.
    before_rise: Option<Former>,
}

#[derive(Clone, Copy, Debug)]
struct Former {
    latency_ns: f64,
    request_ns: f64,
    byte_ns: f64,
}

impl Costs {
    pub(super) fn new(latency_ns: f64, request_ns: f64, byte_ns: f64) -> Self {
        Self {
            latency_ns,
            request_ns,
            byte_ns,
            shortest_full_bytes: f64::INFINITY,
            before_rise: None,
        }
    }

    /// How long a request of `bytes` keeps the device busy.
    pub(super) fn of(&self, bytes: usize) -> f64 {
        self.request_ns.max(bytes as f64 * self.byte_ns)
    }

    /// The longest request that costs no more than the shortest.
    pub(super) fn free_bytes(&self) -> f64 {
        self.request_ns / self.byte_ns
    }

    /// The device has got through this much in `elapsed_ns`, so it can do at least that.
    pub(super) fn note_throughput(&mut self, requests: usize, bytes: usize, elapsed_ns: f64) {
        if NEW_BEST * elapsed_ns < self.request_ns * requests as f64 {
            // Whenever it seemed full, it had not yet hit its limit on requests.
            self.shortest_full_bytes = f64::INFINITY;
        }
        self.request_ns = self.request_ns.min(elapsed_ns / requests as f64);
        self.byte_ns = self.byte_ns.min(elapsed_ns / bytes as f64);
    }

    /// The latency is now `to_ns`. If that is far more, the rates may have fallen as much, or have
    /// been learnt from cached answers.
    pub(super) fn set_latency(&mut self, to_ns: f64) {
        let Self { latency_ns, request_ns, byte_ns, before_rise, .. } = *self;
        if to_ns > TELLING_RISE * latency_ns {
            self.slow_down(to_ns / latency_ns);
            self.before_rise = before_rise.or(Some(Former { latency_ns, request_ns, byte_ns }));
        }
        self.latency_ns = to_ns;
    }

    /// A request has taken only `latency_ns`. If that takes back a rise, the rates come back too: a
    /// short queue would never show them again, and each chance rise would lower them for good.
    pub(super) fn lower_latency(&mut self, latency_ns: f64) {
        self.latency_ns = self.latency_ns.min(latency_ns);
        let is_back = |it: &mut Former| self.latency_ns < TELLING_RISE * it.latency_ns;
        if let Some(former) = self.before_rise.take_if(is_back) {
            self.request_ns = self.request_ns.min(former.request_ns);
            self.byte_ns = self.byte_ns.min(former.byte_ns);
        }
    }

    /// Which of the two costs has risen is unknown, so their quotient is in doubt again.
    pub(super) fn slow_down(&mut self, factor: f64) {
        (self.shortest_full_bytes, self.before_rise) = (f64::INFINITY, None);
        self.request_ns *= factor;
        self.byte_ns *= factor;
    }
}

impl From<Estimate> for Costs {
    fn from(guess: Estimate) -> Self {
        // Whatever a store guesses, costs stay finite and above zero.
        let period_ns = |rate: f64| 1e9 / if rate.is_nan() { 1.0 } else { rate.clamp(1e-3, 1e15) };
        let latency_ns = (guess.latency.as_nanos() as f64).max(1.0);
        Self::new(
            latency_ns,
            period_ns(guess.requests_per_second),
            period_ns(guess.bytes_per_second),
        )
    }
}

impl From<Costs> for Estimate {
    fn from(costs: Costs) -> Self {
        Self {
            latency: Duration::from_nanos(costs.latency_ns as u64),
            requests_per_second: 1e9 / costs.request_ns,
            bytes_per_second: 1e9 / costs.byte_ns,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steep_rise_in_latency_lowers_the_rates_until_it_is_taken_back() {
        let mut costs = Costs::new(100.0, 10.0, 1.0);
        costs.set_latency(200.0);
        assert_eq!((costs.request_ns, costs.byte_ns), (10.0, 1.0));
        costs.set_latency(800.0);
        costs.lower_latency(600.0);
        assert_eq!((costs.request_ns, costs.byte_ns), (40.0, 4.0));
        costs.lower_latency(300.0);
        assert_eq!((costs.request_ns, costs.byte_ns), (10.0, 1.0));
    }
}
