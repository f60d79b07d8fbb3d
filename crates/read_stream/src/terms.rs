//! Turning what a device allows into a stream's depth and prices.

use bufmgr::ahead::DeviceLimits;

use crate::{
    Depth,
    policy::{Prices, USUAL_READ_BYTES},
    trace::Stop,
};

/// A read waits until there is room for all of it, so the room for one is idle on average.
const READS_PER_ROOM: usize = 4;

/// What one device allows a stream just now.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    /// The most reads in flight, and what to report when there are that many.
    pub(crate) depth: usize,
    pub(crate) at_depth: Stop,
    pub(crate) prices: Prices,
    /// Other prices that the device's model wants to have tried.
    pub(crate) trial: Option<Prices>,
}

impl Terms {
    pub(crate) fn new(limits: DeviceLimits, depth: Depth, page_size: usize, room: usize) -> Self {
        let usual_pages = (USUAL_READ_BYTES / page_size).min(room / READS_PER_ROOM);
        let request_ns = limits.costs.map_or(0.0, |costs| costs.request.as_nanos() as f64);
        let prices = |free_bytes: f64| {
            Prices::new(free_bytes / page_size as f64, request_ns, usual_pages)
                .at_most(limits.longest_read)
                .with_gaps_at_most(limits.longest_with_gaps)
        };
        let (depth, at_depth) = match depth {
            Depth::Auto if limits.reads < limits.max_depth => (limits.reads, Stop::Device),
            Depth::Auto => (limits.max_depth, Stop::Depth),
            Depth::Fixed(depth) => (depth.clamp(1, limits.max_depth), Stop::Depth),
        };
        Self {
            depth,
            at_depth,
            prices: prices(limits.costs.map_or(0.0, |costs| costs.free_bytes)),
            trial: limits.costs.and_then(|costs| costs.trial_bytes).map(prices),
        }
    }

    pub(crate) fn longest(&self) -> u64 {
        self.trial.map_or(0, Prices::longest).max(self.prices.longest())
    }
}
