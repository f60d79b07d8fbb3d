//! What has gone through a device.

use crate::Direction;

/// A device's requests from one pool: those that it has now, and those that it has finished.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// Requests that stores have been given and have not finished: the device's depth.
    pub in_flight: usize,
    /// Requests that are waiting for their turn.
    pub queued: usize,
    /// The reads that have finished.
    pub reads: Served,
    /// The writes that have finished.
    pub writes: Served,
}

/// Finished requests, failed ones included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Served {
    /// How many.
    pub requests: u64,
    /// Their size.
    pub bytes: u64,
    /// Their time in flight. Over an interval, divide by the requests for the mean latency, or by
    /// the interval's length for the mean depth.
    pub latency_ns: u64,
}

impl Traffic {
    /// Requests in flight or waiting for their turn.
    pub fn outstanding(&self) -> usize {
        self.in_flight + self.queued
    }

    pub(super) fn note_finished(&mut self, direction: Direction, bytes: usize, latency_ns: u64) {
        let served = match direction {
            Direction::Read => &mut self.reads,
            Direction::Write => &mut self.writes,
        };
        served.requests += 1;
        served.bytes += bytes as u64;
        served.latency_ns = served.latency_ns.wrapping_add(latency_ns);
    }
}
