//! Holding a device to a rate that the user has set.

use std::num::NonZero;

/// The most that a pool asks of a device. The default is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RateLimit {
    /// Reads and writes a second.
    pub requests_per_second: Option<NonZero<u64>>,
    /// Bytes a second, read and written together.
    pub bytes_per_second: Option<NonZero<u64>>,
}

/// Unused rate is kept for this long, so that a timer that fires late loses none.
const LONGEST_CREDIT_NS: u64 = 20_000_000;
/// Urgent requests may run this far ahead of the rate, and the others then wait for longer.
const URGENT_OVERDRAFT_NS: u64 = 100_000_000;

#[derive(Debug, Default)]
pub(super) struct Pacer {
    pub(super) limit: RateLimit,
    /// When the requests so far will have been paid for.
    paid_at_ns: u64,
}

impl Pacer {
    pub(super) fn new(limit: RateLimit, now_ns: u64) -> Self {
        Self { limit, paid_at_ns: now_ns }
    }

    /// When the next request may begin.
    pub(super) fn next_ns(&self, is_urgent: bool) -> u64 {
        if self.limit == RateLimit::default() {
            return 0;
        }
        self.paid_at_ns.saturating_sub(if is_urgent { URGENT_OVERDRAFT_NS } else { 0 })
    }

    pub(super) fn charge(&mut self, bytes: usize, now_ns: u64) {
        let time_ns = |count: u64, rate: Option<NonZero<u64>>| {
            rate.map_or(0, |rate| count.saturating_mul(1_000_000_000).div_ceil(rate.get()))
        };
        let RateLimit { requests_per_second, bytes_per_second } = self.limit;
        let cost_ns = time_ns(1, requests_per_second).max(time_ns(bytes as u64, bytes_per_second));
        self.paid_at_ns =
            self.paid_at_ns.max(now_ns.saturating_sub(LONGEST_CREDIT_NS)).saturating_add(cost_ns);
    }
}
