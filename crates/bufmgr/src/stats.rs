//! Counters.

use std::{
    fmt,
    ops::{Add, Sub},
};

use crate::sync::{Relaxed, advice::AtomicU64};

/// What one client or stream has done. Subtract an earlier value to get an interval's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReadStats {
    /// Pages pinned or delivered.
    pub pages: u64,
    /// Those of them that cost no read. A page's first use after a read is not a hit, even if
    /// read-ahead had it ready.
    pub hits: u64,
    /// Read requests issued.
    pub reads: u64,
    /// Pages that those requests brought into the pool.
    pub pages_read: u64,
    /// Pages that they passed over, because reading across a gap cost less than another request.
    pub gap_pages: u64,
    /// Pages read, less the first uses: what look-ahead has fetched in vain so far.
    pub pages_unused: u64,
    /// Pages that had to be waited for.
    pub waits: u64,
    /// Time spent in those waits, on the engine's clock.
    pub wait_ns: u64,
    /// Batches of reads handed to the engine: for io_uring, system calls.
    pub submits: u64,
    /// Reads in flight, summed over time. Divide by the time elapsed for the average depth.
    pub depth_ns: u64,
}

impl ReadStats {
    fn combine(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            pages: combine(self.pages, other.pages),
            hits: combine(self.hits, other.hits),
            reads: combine(self.reads, other.reads),
            pages_read: combine(self.pages_read, other.pages_read),
            gap_pages: combine(self.gap_pages, other.gap_pages),
            pages_unused: combine(self.pages_unused, other.pages_unused),
            waits: combine(self.waits, other.waits),
            wait_ns: combine(self.wait_ns, other.wait_ns),
            submits: combine(self.submits, other.submits),
            depth_ns: combine(self.depth_ns, other.depth_ns),
        }
    }
}

impl Add for ReadStats {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }
}

impl Sub for ReadStats {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }
}

impl fmt::Display for ReadStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pages, hits, reads, pages_read, pages_unused, waits, .. } = self;
        let waited = std::time::Duration::from_nanos(self.wait_ns);
        write!(
            f,
            "{pages} pages ({hits} hits), {reads} reads of {pages_read} pages ({pages_unused} unused), \
             {waits} waits ({waited:.1?})"
        )
    }
}

/// What a pool has done. Hits are counted by clients, to keep them off shared memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolStats {
    /// Read requests finished.
    pub reads: u64,
    /// Pages in those requests.
    pub pages_read: u64,
    /// Write requests that succeeded.
    pub writes: u64,
    /// Pages in those requests.
    pub pages_written: u64,
    /// Pages that lost their frames to others.
    pub evictions: u64,
    /// Dirty pages that were lost because their file was dropped.
    pub pages_discarded: u64,
    /// Forgotten pins that a scope or a client had to release.
    pub pins_leaked: u64,
}

/// What a pool's frames are doing, as counts of frames.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolUsage {
    /// Holding a page.
    pub cached: usize,
    /// Holding a page that has proved to be used again.
    pub hot: usize,
    /// Pinned.
    pub pinned: usize,
    /// Changed, and not yet being written.
    pub dirty: usize,
    /// Being read or written.
    pub under_io: usize,
}

/// The running form of [`PoolStats`]. They guard no data, so Relaxed.
#[derive(Default)]
pub(crate) struct Counters {
    /// Reads and writes that have been handed to a store, and have not ended.
    in_flight: AtomicU64,
    reads: AtomicU64,
    pages_read: AtomicU64,
    writes: AtomicU64,
    pages_written: AtomicU64,
    pages_discarded: AtomicU64,
    pins_leaked: AtomicU64,
}

impl Counters {
    pub(crate) fn note_transfer_began(&self) {
        self.in_flight.fetch_add(1, Relaxed);
    }

    pub(crate) fn note_transfer_ended(&self) {
        self.in_flight.fetch_sub(1, Relaxed);
    }

    pub(crate) fn has_transfers_in_flight(&self) -> bool {
        self.in_flight.load(Relaxed) > 0
    }

    pub(crate) fn note_read(&self, pages: usize) {
        self.reads.fetch_add(1, Relaxed);
        self.pages_read.fetch_add(pages as u64, Relaxed);
    }

    pub(crate) fn note_write(&self, pages: usize) {
        self.writes.fetch_add(1, Relaxed);
        self.pages_written.fetch_add(pages as u64, Relaxed);
    }

    pub(crate) fn note_discarded(&self, pages: u64) {
        self.pages_discarded.fetch_add(pages, Relaxed);
    }

    pub(crate) fn note_leaked_pin(&self) {
        self.pins_leaked.fetch_add(1, Relaxed);
    }

    pub(crate) fn snapshot(&self, evictions: u64) -> PoolStats {
        PoolStats {
            reads: self.reads.load(Relaxed),
            pages_read: self.pages_read.load(Relaxed),
            writes: self.writes.load(Relaxed),
            pages_written: self.pages_written.load(Relaxed),
            evictions,
            pages_discarded: self.pages_discarded.load(Relaxed),
            pins_leaked: self.pins_leaked.load(Relaxed),
        }
    }
}
