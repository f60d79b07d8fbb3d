//! What an engine would use instead of Foreread, and the hardware's ceiling.
//!
//! Each reader returns the sum of the [probe bytes](crate::data::PROBE) of the pages it read.

pub mod bare;
pub mod ceiling;
pub mod direct;
pub mod kernel_cache;
pub mod ledgers;
pub mod quick;
pub(crate) mod slots;
pub mod tokio_loop;
pub mod trees;

use crate::data::PAGE;

/// Adjacent pages that one request moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    /// Where they start in the file, in bytes.
    pub offset: u64,
    /// Their length in bytes.
    pub len: usize,
}

/// Joins each block that follows its predecessor to it, up to `max_len` bytes.
pub fn extents(blocks: &[u64], max_len: usize) -> Vec<Extent> {
    let runs = blocks.chunk_by(|a, b| a + 1 == *b).flat_map(|run| run.chunks(max_len / PAGE));
    runs.map(|run| Extent { offset: run[0] * PAGE as u64, len: run.len() * PAGE }).collect()
}

/// How a hand-written loop is tuned.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// Requests in flight.
    pub depth: usize,
    /// The most that one request moves, in bytes.
    pub request_bytes: usize,
    /// Buffers that the ceiling goes round; at least `depth`.
    pub buffers: usize,
}

impl Tuning {
    /// The settings worth trying on these blocks; none where there is no io_uring.
    pub fn for_blocks(blocks: &[u64]) -> Vec<Tuning> {
        match blocks {
            _ if !ceiling::is_available() => Vec::new(),
            [first, second, ..] if first + 1 == *second => {
                vec![Tuning::new(32, 256), Tuning::new(16, 1024)]
            }
            _ => vec![Tuning::new(64, 8), Tuning::new(256, 8)],
        }
    }

    /// `depth` requests of up to `kib` kibibytes.
    pub const fn new(depth: usize, kib: usize) -> Tuning {
        Tuning { depth, request_bytes: kib << 10, buffers: depth }
    }

    /// The same requests, spread over `mib` mebibytes as a cache's are.
    pub const fn spread_over(self, mib: usize) -> Tuning {
        Tuning { buffers: (mib << 20) / self.request_bytes, ..self }
    }
}

impl std::fmt::Display for Tuning {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} x {} KiB", self.depth, self.request_bytes >> 10)
    }
}
