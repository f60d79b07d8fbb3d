//! What is run, and in which pool.

use std::hint::black_box;

use anyhow::Result;
use bufmgr::{File, Pool, PoolBuilder, ReadStats};
use read_stream::{Depth, Options, Order, Pages, ReadStream};
use replay::{Fit, Pattern, Workload};

/// A named pattern or a user's block list.
#[derive(Clone, Debug)]
pub struct Case {
    /// The pattern's name, or the list's path.
    pub name: String,
    /// Its blocks.
    pub workload: Workload,
    /// How they are asked for.
    pub asked: Asked,
}

/// How a case's blocks are asked for, which decides whether it can be held to the floor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Asked {
    /// In the order of a list whose neighbours are near each other.
    InOrder,
    /// In the order of a list that only sorting it whole could bring to the floor.
    Scattered,
    /// All at once, to be delivered in any order.
    AsBatch,
}

/// The pool, and the stream's policy.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    /// Bytes in a page.
    pub page_size: usize,
    /// Bytes in the pool.
    pub pool_bytes: usize,
    /// The stream's depth.
    pub depth: Depth,
}

impl Setup {
    pub(crate) fn pool(&self) -> PoolBuilder {
        Pool::builder().page_size(self.page_size).memory(self.pool_bytes)
    }
}

impl Case {
    /// A pattern, in its own order.
    pub fn new(name: &str, pattern: Pattern, fit: Fit) -> Case {
        let asked = if pattern.is_scattered() { Asked::Scattered } else { Asked::InOrder };
        Case { name: name.to_owned(), workload: pattern.workload(fit), asked }
    }

    /// A user's list.
    pub fn list(name: String, blocks: Vec<u64>) -> Case {
        Case { name, workload: Workload { blocks, warm: Vec::new() }, asked: Asked::InOrder }
    }

    /// Every named pattern.
    pub fn patterns(fit: Fit) -> Vec<Case> {
        Pattern::NAMED.map(|(name, pattern)| Case::new(name, pattern, fit)).into()
    }

    /// The case, and then the same as a batch if it is scattered.
    pub fn and_as_batch(self) -> impl Iterator<Item = Case> {
        let batch = (self.asked == Asked::Scattered).then(|| Case {
            name: format!("{}, as a batch", self.name),
            asked: Asked::AsBatch,
            ..self.clone()
        });
        [self].into_iter().chain(batch)
    }

    /// The pages that a file needs to hold it.
    pub fn file_pages(&self) -> u64 {
        let blocks = self.workload.blocks.iter().chain(&self.workload.warm);
        blocks.max().map_or(0, |last| last.saturating_add(1))
    }

    /// Tells whether a baseline's case of this name had the same blocks.
    pub(crate) fn checksum(&self) -> u32 {
        let mut checksum = crc32fast::Hasher::new();
        for block in self.workload.blocks.iter().chain(&self.workload.warm) {
            checksum.update(&block.to_le_bytes());
        }
        checksum.finalize()
    }

    /// Reads a byte of each of its blocks through a stream.
    pub(crate) fn stream(&self, file: &File, depth: Depth) -> Result<ReadStats> {
        let pages = Pages::new(self.workload.blocks.iter().map(|&block| (file.page(block), ())));
        let order = if self.asked == Asked::AsBatch { Order::Completion } else { Order::Source };
        let options = Options::default().depth(depth).order(order);
        let mut stream = ReadStream::with_options(file.pool(), pages, options);
        if self.asked == Asked::AsBatch {
            stream.expect_pages(u64::MAX);
        }
        while let Some((page, ())) = stream.next_page()? {
            black_box(page[0]);
        }
        Ok(stream.stats())
    }
}

/// Reads a byte of each of `blocks`, pinning it when it is needed.
pub(crate) fn pin_each(file: &File, blocks: &[u64]) -> Result<ReadStats> {
    let pins = replay::Replay { read_ahead: None, ..replay::Replay::default() };
    Ok(pins.run(file, blocks.iter().copied(), |_| {})?.stats)
}
