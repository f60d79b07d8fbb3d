//! How long reads took, and how much of that was spent queueing.

use crate::event::Grow;
use crate::histogram::Histogram;
use crate::report::Latency;
use crate::units::ratio;

/// The latencies of reads of about one size.
#[derive(Clone, Copy)]
struct SizeClass {
    reads: u64,
    total_ns: u64,
    least_ns: u64,
}

pub(super) struct Latencies {
    all: hdrhistogram::Histogram<u64>,
    pub(super) microseconds: Histogram,
    by_size: [SizeClass; Histogram::BINS],
}

impl Default for Latencies {
    fn default() -> Self {
        Self {
            all: hdrhistogram::Histogram::new_with_max(u64::MAX, 3).expect("the bounds are valid"),
            microseconds: Histogram::default(),
            by_size: [SizeClass { reads: 0, total_ns: 0, least_ns: u64::MAX }; Histogram::BINS],
        }
    }
}

impl Latencies {
    pub(super) fn add(&mut self, pages: u32, latency_ns: u64) {
        self.all.saturating_record(latency_ns);
        self.microseconds.add(latency_ns.div_ceil(1000), 1);
        let class = &mut self.by_size[Histogram::bin_of(pages.into())];
        class.reads += 1;
        class.total_ns.grow(latency_ns);
        class.least_ns = class.least_ns.min(latency_ns);
    }

    /// How many times longer reads took than the quickest of their size did.
    pub(super) fn queueing(&self) -> f64 {
        let (mut total_ns, mut unloaded_ns) = (0, 0);
        for class in self.by_size {
            total_ns.grow(class.total_ns);
            unloaded_ns.grow(class.least_ns.saturating_mul(class.reads));
        }
        ratio(total_ns, unloaded_ns)
    }

    pub(super) fn percentiles(&self) -> Latency {
        let at = |quantile| self.all.value_at_quantile(quantile);
        Latency { p50_ns: at(0.5), p90_ns: at(0.9), p99_ns: at(0.99), max_ns: self.all.max() }
    }
}
