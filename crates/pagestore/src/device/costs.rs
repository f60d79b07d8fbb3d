//! What a device's reads, or its writes, cost.

use std::time::Duration;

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
}

impl Costs {
    pub(super) fn new(latency_ns: f64, request_ns: f64, byte_ns: f64) -> Self {
        Self { latency_ns, request_ns, byte_ns, shortest_full_bytes: f64::INFINITY }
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
        self.request_ns = self.request_ns.min(elapsed_ns / requests as f64);
        self.byte_ns = self.byte_ns.min(elapsed_ns / bytes as f64);
    }

    /// Which of the two costs has risen is unknown, so their quotient is in doubt again.
    pub(super) fn slow_down(&mut self, factor: f64) {
        self.shortest_full_bytes = f64::INFINITY;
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
