//! A list of blocks, and the least time in which a device could serve it.

use std::time::Duration;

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
    ///
    /// `channel_time` says how long a read of so many bytes holds the device's channel.
    pub fn floor(
        &self,
        page_size: usize,
        work: Duration,
        channel_time: impl Fn(usize) -> Duration,
    ) -> Duration {
        let reading: Duration = self
            .missing()
            .chunk_by(|left, right| left + 1 == *right)
            .flat_map(|run| run.chunks((JOINED_BYTES / page_size).max(1)))
            .map(|read| channel_time(read.len() * page_size))
            .sum();
        reading.max(Duration::from_nanos_u128(work.as_nanos() * self.blocks.len() as u128))
    }
}
