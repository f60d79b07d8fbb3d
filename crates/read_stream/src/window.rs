//! How far ahead the consumer needs the stream to be.
//!
//! The window counts reads that are issued and that the consumer has not reached. Real waits
//! widen it, and hits have no say at all, so no mix of hits and misses can collapse it.

/// The window narrows after this many times its length, in reads, without a wait.
const WINDOWS_TO_SHRINK: usize = 4;
/// The window widens to this many reads for batching alone. More saves no further system calls.
const BATCHING_READS: usize = 64;
/// A small window would otherwise narrow between two waits that come only a few reads apart.
const FEWEST_READS_TO_SHRINK: usize = 64;

#[derive(Debug)]
pub(crate) struct Window {
    reads: usize,
    /// Reads still to be reached that were issued before the last widening.
    stale: usize,
    reads_since_wait: usize,
    /// The fewest finished reads that lay ahead at any time during those.
    slack: usize,
}

impl Window {
    pub(crate) fn new() -> Self {
        Self { reads: 1, stale: 0, reads_since_wait: 0, slack: usize::MAX }
    }

    #[inline]
    pub(crate) fn reads(&self) -> usize {
        self.reads
    }

    pub(crate) fn widen_to(&mut self, reads: usize) {
        self.reads = self.reads.max(reads);
    }

    /// Reads that finish inside their submit, as from the kernel's cache, never make the consumer
    /// wait. They need a window all the same, to share the cost of a system call.
    pub(crate) fn widen_for_batching(&mut self) {
        self.reads += usize::from(self.reads < BATCHING_READS);
    }

    /// The consumer has to wait, with `ahead` reads issued beyond its page. `was_limit` says
    /// whether the window is why there are no more.
    pub(crate) fn note_wait(&mut self, ahead: usize, was_limit: bool) {
        (self.reads_since_wait, self.slack) = (0, usize::MAX);
        if was_limit && self.stale == 0 {
            self.reads = self.reads.saturating_mul(2);
            self.stale = ahead;
        }
    }

    /// The consumer has reached a read, with `finished` more lying ready beyond it.
    pub(crate) fn note_reached(&mut self, finished: usize) {
        self.stale = self.stale.saturating_sub(1);
        self.slack = self.slack.min(finished);
        self.reads_since_wait += 1;
        if self.reads_since_wait
            >= self.reads.saturating_mul(WINDOWS_TO_SHRINK).max(FEWEST_READS_TO_SHRINK)
        {
            self.reads = self.reads.saturating_sub(self.slack / 2).max(1);
            (self.reads_since_wait, self.slack) = (0, usize::MAX);
        }
    }

    /// The reads ahead have been given up.
    pub(crate) fn restart(&mut self) {
        self.stale = 0;
    }
}
