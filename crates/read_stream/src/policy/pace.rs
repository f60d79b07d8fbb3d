//! How far ahead the consumer needs its reads to be.
//!
//! A read must start one round trip before its page is wanted. So the *look-ahead distance* is the
//! pages that the consumer gets through in a round trip, hits and misses alike, and in one more
//! latency as a margin. A consumer that works for 100 us on each page, over a device of 1 ms, needs
//! 20 pages. Time that it spends waiting does not count, so a wait cannot make the distance shrink.
//!
//! Falling short costs a wait, and going too far costs next to nothing. So a faster consumer or a
//! slower read is believed at once, and the opposite only by degrees.
//!
//! Handing reads to the pool's thread can take longer than a fast device does. The margin is then
//! counted in hand-offs instead, so that each carries many reads, and none is waited for.

use std::time::Duration;

/// Looking at a page id takes a fair part of this, so no consumer counts as faster. The search for
/// the next miss then stays cheap beside the miss itself.
const LEAST_PAGE_NS: f64 = 64.0;
/// The most that one sample moves an estimate towards a shorter distance. It then halves in 44.
const DECAY: f64 = 1.0 / 64.0;
/// A turn of looking ahead costs several hits, so one serves this part of the distance.
const TURNS_PER_DISTANCE: usize = 8;
/// A consumer may slow down at any time, so no more pages than this go without a turn.
const LONGEST_STRIDE: usize = 32;
/// The least margin, in hand-offs.
const HAND_OFFS_PER_MARGIN: f64 = 32.0;
/// Where that is the margin, the stride is this many times as long. The consumer then works for
/// several hand-offs between two, and the pool's thread can sleep meanwhile.
const BATCHED_STRIDES: usize = 4;

#[derive(Debug, Default)]
pub(crate) struct Pace {
    /// The consumer's own time for a page, once that has been seen.
    page_ns: Option<f64>,
    latency_ns: f64,
    round_trip_ns: f64,
    least_margin_ns: f64,
    /// When the consumer last got a page from a turn, unless it has gone another way since.
    resumed_ns: Option<u64>,
    /// Pages that it has had since then, and that it may have before the next turn.
    taken: usize,
    stride: usize,
}

impl Pace {
    /// For a pool in which passing reads on takes `hand_off`.
    pub(crate) fn new(hand_off: Duration) -> Self {
        let least_margin_ns = HAND_OFFS_PER_MARGIN * hand_off.as_nanos() as f64;
        Self { least_margin_ns, ..Self::default() }
    }

    /// The look-ahead distance, in page ids.
    pub(crate) fn distance(&self) -> usize {
        let round_trip_ns = self.round_trip_ns.max(self.latency_ns);
        let lead_ns = round_trip_ns + self.latency_ns.max(self.least_margin_ns);
        match self.page_ns {
            Some(page_ns) if round_trip_ns > 0.0 => (lead_ns / page_ns).ceil() as usize,
            _ => usize::MAX,
        }
    }

    /// What a read takes on an idle device.
    pub(crate) fn note_latency(&mut self, latency_ns: u64) {
        self.latency_ns = latency_ns as f64;
    }

    /// What one of the stream's reads took, queueing included.
    pub(crate) fn note_round_trip(&mut self, took_ns: u64) {
        self.round_trip_ns = (took_ns as f64).max(self.round_trip_ns * (1.0 - DECAY));
    }

    /// Whether one more page may go without a turn.
    #[inline(always)]
    pub(crate) fn allows_skip(&self) -> bool {
        self.taken < self.stride
    }

    #[inline(always)]
    pub(crate) fn note_skip(&mut self) {
        self.taken += 1;
    }

    /// Learns from the consumer's work since the last turn ended.
    pub(crate) fn begin_turn(&mut self, now_ns: u64) {
        if let Some(resumed_ns) = self.resumed_ns {
            let seen_ns = now_ns.saturating_sub(resumed_ns) as f64 / self.taken as f64;
            let most_ns = self.page_ns.map_or(f64::INFINITY, |it| it * (1.0 + DECAY));
            self.page_ns = Some(seen_ns.min(most_ns).max(LEAST_PAGE_NS));
        }
        self.pause();
    }

    /// The turn has given the consumer a page.
    pub(crate) fn end_turn(&mut self, now_ns: u64) {
        (self.resumed_ns, self.taken) = (Some(now_ns), 1);
        let stride = (self.distance() / TURNS_PER_DISTANCE).min(LONGEST_STRIDE);
        let strides = if self.latency_ns < self.least_margin_ns { BATCHED_STRIDES } else { 1 };
        self.stride = self.page_ns.map_or(0, |_| strides * stride);
    }

    /// The time from here to the next turn says nothing of the consumer's pace.
    pub(crate) fn pause(&mut self) {
        (self.resumed_ns, self.stride) = (None, 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    /// Takes `pages`, with a long wait for each and `work_ns` after it, and gives the distance.
    fn distance_after(pace: &mut Pace, pages: u64, work_ns: u64) -> usize {
        pace.note_latency(MS);
        for page in 0..pages {
            pace.end_turn(page * 1000 * MS);
            pace.begin_turn(page * 1000 * MS + work_ns);
        }
        pace.distance()
    }

    #[test]
    fn the_distance_follows_the_consumer_s_work_and_not_its_waits() {
        let mut pace = Pace::default();
        assert_eq!(distance_after(&mut pace, 0, 0), usize::MAX);
        assert_eq!(distance_after(&mut pace, 10, MS / 10), 20);
        assert_eq!(distance_after(&mut pace, 1, MS / 100), 200);
        assert!(distance_after(&mut pace, 1, MS) > 190);
        assert_eq!(distance_after(&mut pace, 400, MS), 2);
    }

    #[test]
    fn on_a_fast_device_each_hand_off_carries_many_pages() {
        let distance_and_stride = |hand_off_us, latency_ns| {
            let mut pace = Pace::new(Duration::from_micros(hand_off_us));
            pace.note_latency(latency_ns);
            pace.end_turn(0);
            pace.begin_turn(10_000);
            pace.end_turn(10_000);
            (pace.distance(), pace.stride)
        };
        assert_eq!(distance_and_stride(0, 20_000), (4, 0));
        assert_eq!(distance_and_stride(30, 20_000), (98, 48));
        assert_eq!(distance_and_stride(30, MS), distance_and_stride(0, MS));
    }

    #[test]
    fn a_slow_read_lengthens_the_distance_for_a_while() {
        let mut pace = Pace::default();
        pace.note_round_trip(9 * MS);
        assert_eq!(distance_after(&mut pace, 1, MS / 10), 100);
        (0..200).for_each(|_| pace.note_round_trip(MS));
        assert_eq!(pace.distance(), 20);
    }
}
