//! How many ready pages may be delivered between two turns of looking ahead.
//!
//! A turn costs several times what a hit does. It must come often enough to keep the device fed,
//! which is a matter of time: after every page for a slow consumer, seldom for a fast one.

/// Turns come at least this often in one latency, so a finished read is soon replaced.
const TURNS_PER_LATENCY: u64 = 16;
/// A consumer may slow down at any time, so no more pages than this go without a turn.
const LONGEST_STRIDE: u64 = 32;

#[derive(Debug, Default)]
pub(crate) struct Pace {
    /// When the consumer last got a page from a turn.
    resumed_ns: u64,
    /// When this turn began, and how long the consumer had worked before it.
    began_ns: u64,
    worked_ns: u64,
    stride: u64,
    taken: u64,
}

impl Pace {
    /// Whether one more page may go without a turn.
    #[inline(always)]
    pub(crate) fn allows_skip(&self) -> bool {
        self.taken < self.stride
    }

    #[inline(always)]
    pub(crate) fn note_skip(&mut self) {
        self.taken += 1;
    }

    /// Sets the next stride from the consumer's work since the last turn ended.
    pub(crate) fn begin_turn(&mut self, now_ns: u64, latency_ns: Option<u64>) {
        (self.began_ns, self.worked_ns) = (now_ns, now_ns.saturating_sub(self.resumed_ns));
        let page_ns = self.worked_ns / self.taken.max(1);
        let interval_ns = latency_ns.unwrap_or(0) / TURNS_PER_LATENCY;
        self.stride = (interval_ns / page_ns.max(1)).min(LONGEST_STRIDE);
        self.taken = self.stride;
    }

    /// Says whether the turn took longer than the consumer's work before it.
    pub(crate) fn end_turn(&mut self, now_ns: u64) -> bool {
        (self.resumed_ns, self.taken) = (now_ns, 1);
        now_ns.saturating_sub(self.began_ns) > self.worked_ns
    }
}
