//! A list of blocks, and the least time in which a device could serve it.

use std::time::Duration;

use pageio::Device;

/// The longest read that a floor assumes.
const JOINED_BYTES: usize = 128 << 10;

/// Blocks to ask for, and the ones that are cached beforehand.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Workload {
    /// The blocks in the order that they are wanted, repeats included.
    pub blocks: Vec<u64>,
    /// Blocks to read first, without counting them.
    pub warm: Vec<u64>,
}

impl Workload {
    /// Each block that has to be read, once, in ascending order.
    pub fn missing(&self) -> Vec<u64> {
        let mut warm = self.warm.clone();
        warm.sort_unstable();
        let mut missing = self.blocks.clone();
        missing.sort_unstable();
        missing.dedup();
        missing.retain(|block| warm.binary_search(block).is_err());
        missing
    }

    /// The time to read each missing page once, neighbours joined up to 128 KiB, on a channel
    /// that is never idle; or `work` for each block, if that is longer.
    pub fn floor(&self, device: Device, page_size: usize, work: Duration) -> Duration {
        let reading_ps: u128 = self
            .missing()
            .chunk_by(|left, right| left + 1 == *right)
            .flat_map(|run| run.chunks((JOINED_BYTES / page_size).max(1)))
            .map(|read| device.channel_ps(read.len() * page_size))
            .sum();
        let working_ns = work.as_nanos() * self.blocks.len() as u128;
        Duration::from_nanos_u128(working_ns.max(reading_ps / 1000))
    }
}
