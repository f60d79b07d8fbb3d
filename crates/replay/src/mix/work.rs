//! How long a phase must last on a simulated device.

use std::num::NonZeroU64;
use std::time::Duration;

use bufmgr::RateLimit;
use pageio::Device;

/// What a phase must have time for, so that its figures mean something.
#[derive(Clone, Copy, Debug)]
pub struct PhaseWork {
    /// Point reads, one after another.
    pub point_reads: u64,
    /// Requests of the scans, at the device's full rate.
    pub requests: u64,
    /// Bytes of the scans, at the device's full rate.
    pub bytes: u64,
}

impl PhaseWork {
    /// The time that the longest of the three takes on `device`, under `limit`.
    pub fn time_on(self, device: Device, limit: RateLimit) -> Duration {
        let limited = |rate: u64, limit: Option<NonZeroU64>| {
            limit.map_or(rate, |limit| rate.min(limit.get())) as f64
        };
        let iops = limited(device.iops, limit.requests_per_second);
        let full_rate = device.megabytes_per_second.saturating_mul(1_000_000);
        let point_reads = self.point_reads as f64 * (device.latency.as_secs_f64() + 1.0 / iops);
        let requests = self.requests as f64 / iops;
        let bytes = self.bytes as f64 / limited(full_rate, limit.bytes_per_second);
        Duration::try_from_secs_f64(point_reads.max(requests).max(bytes)).unwrap_or(Duration::MAX)
    }
}
