//! The figures that a verdict rests on, and the limit that each loss is put down to.

use super::Limit;
use crate::event::{Counters, Grow, Stop};
use crate::lost::Lost;
use crate::report::{DeviceUse, EngineUse, Filler, StopTime};
use crate::units::ratio;

/// With this share of its pages unused, a run that waits for reads should first read less.
const WASTEFUL: f64 = 0.4;
/// Fewer unused pages than this are the tail of any scan that stops early.
const FEW_PAGES: u64 = 64;
/// Reads that take this many times their least latency are queueing in the device. A real one
/// needs the wider margin, because its latency varies when it is idle too.
const QUEUEING_SIMULATED: f64 = 1.25;
const QUEUEING_REAL: f64 = 4.0;

pub(crate) struct Evidence<'a> {
    pub(crate) wait_share: f64,
    /// The share of the lost time that was in calls that no lasting client made.
    pub(crate) lone_share: f64,
    pub(crate) submit_share: f64,
    pub(crate) buffered: bool,
    pub(crate) avg_depth: f64,
    pub(crate) max_cap: u64,
    pub(crate) queueing: f64,
    pub(crate) counters: &'a Counters,
    pub(crate) lost: &'a Lost,
    pub(crate) neighbour: Option<(&'a DeviceUse, &'a Filler)>,
    /// With the waits that were not neighbours' doing.
    pub(crate) stops: &'a [StopTime],
    pub(crate) engines: &'a [EngineUse],
    /// The trace is of a version that records no other stall.
    pub(crate) has_only_page_waits: bool,
}

impl Evidence<'_> {
    fn device_is_full(&self) -> bool {
        let simulated = self.engines.iter().all(|engine| engine.simulated);
        let threshold = if simulated { QUEUEING_SIMULATED } else { QUEUEING_REAL };
        // A read can queue only behind others: slow reads at a low depth have another cause.
        self.queueing.min(self.avg_depth) >= threshold
    }

    pub(super) fn unused_share(&self) -> f64 {
        let Counters { pages_unused, pages_read, .. } = *self.counters;
        if pages_unused < FEW_PAGES { 0.0 } else { ratio(pages_unused, pages_read) }
    }

    /// The limit behind a wait for a read, given why look-ahead had stopped.
    fn blame(&self, stop: Stop) -> Limit {
        let limit = match stop {
            Stop::Device => Limit::Device,
            Stop::Pins => Limit::Pins,
            _ if self.device_is_full() => Limit::Device,
            Stop::Source | Stop::None => Limit::Source,
            Stop::Depth | Stop::Ramp | Stop::Consumer => Limit::Depth,
        };
        // Unused pages cost time only where they take the place of wanted ones.
        let is_crowded_out = limit == Limit::Device || stop == Stop::Depth;
        if is_crowded_out && self.unused_share() >= WASTEFUL { Limit::Unused } else { limit }
    }

    /// The time lost to each limit, with its chief reason for stopping. The greatest is first.
    pub(super) fn losses(&self) -> Vec<(Limit, Stop, u64)> {
        let mut stops = self.stops.to_vec();
        stops.sort_by_key(|stop| std::cmp::Reverse(stop.wait_ns));
        let reads = stops.iter().map(|it| (self.blame(it.reason), it.reason, it.wait_ns));
        let others = [
            (Limit::Neighbours, self.lost.neighbours_ns),
            (Limit::Latches, self.lost.latches_ns),
            (Limit::Pins, self.lost.frames_ns),
            (Limit::WriteBack, self.lost.write_back_ns),
            (Limit::Hooks, self.lost.hooks_ns),
            (Limit::Unknown, self.lost.unknown_ns),
        ];
        let mut losses: Vec<(Limit, Stop, u64)> = Vec::new();
        for loss in reads.chain(others.map(|(limit, ns)| (limit, Stop::None, ns))) {
            match losses.iter_mut().find(|it| it.0 == loss.0) {
                Some(same) => same.2.grow(loss.2),
                None => losses.push(loss),
            }
        }
        losses.sort_by_key(|loss| std::cmp::Reverse(loss.2));
        losses
    }

    pub(super) fn is_idle(&self) -> bool {
        self.counters.pages == 0 && self.counters.reads == 0 && self.lost.total_ns() == 0
    }
}
