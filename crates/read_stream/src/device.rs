//! How many reads in flight the device can use.
//!
//! By Little's law a device is kept busy by its rate times its unloaded latency; more only queues.
//! The cap is twice that. Short of saturation the rate grows with the depth, so the cap doubles
//! each round trip; at saturation the rate stops, and so does the cap.
//!
//! The unloaded latency is the least one seen. When a device gets slower that figure is stale, and
//! its latency looks like queueing. The two can be told apart: queueing follows the depth. So when
//! the depth changes and the latency does not, that latency becomes the unloaded one. Now and then
//! the cap is cut or doubled for a round, to put the question.

use bufmgr::ahead::FinishedRead;

/// Fast devices gain from more depth than their latency suggests, so this many reads are allowed;
const BATCH_READS: f64 = 64.0;
/// and a device that answers in lumps, as virtual disks do, may have so many lumps,
const BATCH_LUMPS: f64 = 4.0;
/// up to this many reads;
const MOST_BATCH_READS: f64 = 256.0;
/// as long as they drain in this time,
const BATCH_NS: f64 = 2e6;
/// and hold no more pages than this many full-length reads.
const BATCH_FULL_READS: f64 = 32.0;
/// Depths that differ by this factor are worth comparing.
const DEPTH_STEP: f64 = 1.3;
const ROUNDS_BETWEEN_PROBES: u32 = 16;
const FEWEST_READS_IN_ROUND: u32 = 4;

/// The reads that finish while one read makes its round trip.
#[derive(Debug, Default)]
struct Round {
    start_ns: u64,
    end_ns: u64,
    reads: u32,
    pages: u64,
    /// Groups of reads that were collected together.
    lumps: u32,
    latencies_ns: u64,
    least_latency_ns: u64,
    /// The cap held back a read.
    capped: bool,
    /// A read that was issued in this round has finished.
    due: bool,
}

#[derive(Clone, Copy, Debug)]
struct Load {
    depth: f64,
    latency_ns: f64,
}

#[derive(Debug)]
pub(crate) struct Device {
    cap: usize,
    longest_read: usize,
    unloaded_ns: u64,
    /// What `unloaded_ns` was after the last capped round.
    judged_ns: u64,
    round: Round,
    /// An earlier capped round, to compare with.
    anchor: Option<Load>,
    capped_rounds: u32,
    /// How many comparisons in a row have found the latency not to follow the depth.
    flat: u32,
}

impl Device {
    pub(crate) fn new(longest_read: usize) -> Self {
        Self {
            cap: BATCH_READS as usize,
            longest_read,
            unloaded_ns: u64::MAX,
            judged_ns: 0,
            round: Round::default(),
            anchor: None,
            capped_rounds: 0,
            flat: 0,
        }
    }

    #[inline]
    pub(crate) fn cap(&self) -> usize {
        self.cap
    }

    /// What one read takes, once one has finished.
    pub(crate) fn latency_ns(&self) -> Option<u64> {
        (self.unloaded_ns != u64::MAX).then_some(self.unloaded_ns)
    }

    pub(crate) fn note_capped(&mut self) {
        self.round.capped = true;
    }

    pub(crate) fn note_finished(&mut self, read: &FinishedRead) {
        if !read.ok {
            return;
        }
        let latency_ns = read.collected_ns.saturating_sub(read.issued_ns).max(1);
        self.unloaded_ns = self.unloaded_ns.min(latency_ns);
        let round = &mut self.round;
        if round.reads == 0 {
            // Time that the device stood idle before this read is not part of the round.
            round.start_ns = round.start_ns.max(read.issued_ns);
            round.least_latency_ns = latency_ns;
        }
        round.reads += 1;
        round.latencies_ns += latency_ns;
        round.least_latency_ns = round.least_latency_ns.min(latency_ns);
        round.pages += u64::from(read.pages);
        round.lumps +=
            u32::from(std::mem::replace(&mut round.end_ns, read.collected_ns) != read.collected_ns);
        round.due |= read.issued_ns >= round.start_ns;
    }

    /// Called between lumps, so that none is split over two rounds.
    #[inline]
    pub(crate) fn end_round_if_due(&mut self) {
        let Round { start_ns, end_ns, reads, due, .. } = self.round;
        if due && reads >= FEWEST_READS_IN_ROUND && end_ns > start_ns {
            let round =
                std::mem::replace(&mut self.round, Round { start_ns: end_ns, ..Round::default() });
            self.judge(&round, (end_ns - start_ns) as f64);
        }
    }

    fn judge(&mut self, round: &Round, duration_ns: f64) {
        let rate = f64::from(round.reads) / duration_ns;
        if round.capped {
            let latency_ns = round.latencies_ns as f64 / f64::from(round.reads);
            if self.latency_ignores_depth(Load { depth: rate * latency_ns, latency_ns }) {
                self.unloaded_ns = round.least_latency_ns;
            }
        }
        let per_read = |total: f64| total / f64::from(round.reads);
        let batch = (BATCH_LUMPS / per_read(f64::from(round.lumps)))
            .clamp(BATCH_READS, MOST_BATCH_READS)
            .min(rate * BATCH_NS)
            .min(BATCH_FULL_READS * self.longest_read as f64 / per_read(round.pages as f64));
        let busy = 2.0 * rate * self.unloaded_ns as f64;
        let target = (busy.max(batch) as usize)
            .saturating_add(2)
            .min(self.cap.saturating_mul(2).max(batch as usize));
        if !round.capped {
            // The device was not tried; it may do more than this, never less.
            self.cap = self.cap.max(target);
            return;
        }
        self.capped_rounds += 1;
        // The device has got faster, and the queue may be hiding by how much.
        let judged_ns = std::mem::replace(&mut self.judged_ns, self.unloaded_ns);
        let sped_up = self.unloaded_ns < judged_ns - judged_ns / 4;
        self.cap = match self.capped_rounds % (2 * ROUNDS_BETWEEN_PROBES) {
            turn if (turn == 0 || sped_up) && busy > batch => (target / 3).max(2),
            ROUNDS_BETWEEN_PROBES if target < BATCH_READS as usize => 2 * target,
            _ => target.max(self.cap - self.cap / 4 - 1),
        };
    }

    /// Whether the depth has changed since the anchor while the latency has stayed.
    fn latency_ignores_depth(&mut self, load: Load) -> bool {
        let anchor = *self.anchor.get_or_insert(load);
        let depth_change = (load.depth / anchor.depth).ln().abs();
        let latency_change = (load.latency_ns / anchor.latency_ns).ln().abs();
        if depth_change.max(latency_change) < DEPTH_STEP.ln() {
            return false;
        }
        self.anchor = Some(load);
        self.flat = if latency_change < depth_change / 3.0 { self.flat + 1 } else { 0 };
        // Once can be noise.
        self.flat >= 2
    }
}
