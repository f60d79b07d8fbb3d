//! A list of blocks, and the least time in which a device could serve it.

use std::time::Duration;

use pageio::Device;

/// The longest read that a floor assumes.
const LONGEST_READ_BYTES: usize = 8 << 20;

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

    /// The least time in which a channel that is never idle could read every missing page, in any
    /// order, with reads of up to 8 MiB that may span gaps; or `work` for each block, if that is longer.
    pub fn floor(&self, device: Device, page_size: usize, work: Duration) -> Duration {
        let reading_ps = cheapest_cover_ps(&self.missing(), device, page_size);
        let working_ns = work.as_nanos() * self.blocks.len() as u128;
        Duration::from_nanos_u128(working_ns.max(reading_ps / 1000))
    }
}

/// It tries every start for the last read of each prefix of the ascending `blocks`. No read need be
/// longer than twice the one that costs two of the shortest, since that could be split at no cost.
fn cheapest_cover_ps(blocks: &[u64], device: Device, page_size: usize) -> u128 {
    let cost = |pages: usize| device.channel_ps(pages * page_size);
    let spans = 1..=(LONGEST_READ_BYTES / page_size).max(1);
    let costs: Vec<_> = spans.take_while(|&it| cost(it / 2) <= 2 * cost(1)).map(cost).collect();
    let mut least = vec![0];
    for (index, last) in blocks.iter().enumerate() {
        let with_read_from = |start: usize| {
            Some(least[start] + costs.get(usize::try_from(last - blocks[start]).ok()?)?)
        };
        let cheapest = (0..=index).rev().map_while(with_read_from).min();
        least.push(cheapest.expect("a page can be read alone"));
    }
    least[blocks.len()]
}
