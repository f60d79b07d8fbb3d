//! For how long more urgent requests are expected, once some have come.
//!
//! A short queue costs scans up to half their speed on a fast disk, and a long one costs a point
//! read dozens of times its latency. Every scan begins with a few misses, so a burst must not
//! shorten the queue for long; and a service with ten misses a second must find it short. So the
//! next is awaited for twice the longest pause between those so far.
//!
//! A parallel query that is run again and again would look like such a service, since each of its
//! scans begins with misses. So a burst is taken back once the stream that began it reads ahead.

use super::{flow::Flow, model::Mode};

/// Two requests make one pause, which may be chance. This many make a pattern.
const PATTERN_FROM: u32 = 3;
/// A pause this long ends a pattern: one slow read in so much time is worth a fast scan.
const LONGEST_PAUSE_NS: u64 = 500_000_000;
/// On a slow device it is this many latencies, since a reader that waits for each of its misses
/// comes back only when the queue has drained.
const LONGEST_PAUSE_IN_LATENCIES: u64 = 64;

/// A scan misses fewer pages than this while it descends its index and begins to look ahead.
const MORE_THAN_A_SCAN_S: u32 = 16;

/// Whose I/O an urgent request has found on the device.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Met {
    Others,
    /// A scan would only lose by keeping the queue short for its own misses.
    PerhapsItsOwn,
}

#[derive(Debug, Default)]
pub(super) struct Urgency {
    pattern: Pattern,
    /// The stream that began the last burst, and the pattern before that. A miss from outside any
    /// stream makes the burst final.
    before_burst: Option<(u64, Pattern)>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Pattern {
    expected_until_ns: u64,
    /// Urgent requests with no long pause between them: how many, the last, and their longest pause.
    in_a_row: u32,
    last_ns: u64,
    longest_pause_ns: u64,
}

impl Urgency {
    pub(super) fn mode(&self, now_ns: u64) -> Mode {
        if now_ns < self.pattern.expected_until_ns { Mode::Shared } else { Mode::Alone }
    }

    /// An urgent request of `flow` has met I/O that will keep the device busy for `queue_ns`.
    pub(super) fn note(
        &mut self,
        flow: u64,
        met: Met,
        latency_ns: u64,
        queue_ns: u64,
        now_ns: u64,
    ) {
        let served_ns = queue_ns.saturating_add(latency_ns);
        let pause_ns = now_ns.saturating_sub(self.pattern.last_ns);
        let begins_burst = pause_ns > served_ns.saturating_mul(2);
        if flow == Flow::MISS.id {
            self.before_burst = None;
        } else if begins_burst && self.before_burst.is_none_or(|(first, _)| first != flow) {
            self.before_burst = Some((flow, self.pattern));
        }
        self.pattern.note(met, latency_ns, served_ns, now_ns);
    }

    /// `flow` has made a request that is not urgent.
    pub(super) fn note_read_ahead(&mut self, flow: u64) {
        if let Some((_, before)) = self.before_burst.take_if(|(first, _)| *first == flow) {
            self.pattern = before;
        }
    }
}

impl Pattern {
    fn note(&mut self, met: Met, latency_ns: u64, served_ns: u64, now_ns: u64) {
        let most_ns = LONGEST_PAUSE_NS.max(latency_ns.saturating_mul(LONGEST_PAUSE_IN_LATENCIES));
        let pause_ns = now_ns.saturating_sub(std::mem::replace(&mut self.last_ns, now_ns));
        (self.in_a_row, self.longest_pause_ns) = if self.in_a_row > 0 && pause_ns <= most_ns {
            (self.in_a_row.saturating_add(1), self.longest_pause_ns.max(pause_ns))
        } else {
            (1, 0)
        };
        if met == Met::PerhapsItsOwn && self.in_a_row < MORE_THAN_A_SCAN_S {
            return;
        }
        // Whatever the pattern, this one's thread could be back as soon as it has been served.
        let pattern_ns = if self.in_a_row >= PATTERN_FROM { self.longest_pause_ns } else { 0 };
        let wait_ns = served_ns.max(pattern_ns).saturating_mul(2).min(most_ns);
        self.expected_until_ns = self.expected_until_ns.max(now_ns.saturating_add(wait_ns));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;
    const POINT_READ: u64 = Flow::MISS.id;

    fn miss(urgency: &mut Urgency, flow: u64, ms: u64) {
        urgency.note(flow, Met::Others, MS, MS, ms * MS);
    }

    /// For how many ms from `now_ms` the queue is kept short.
    fn shared_ms(urgency: &Urgency, now_ms: u64) -> usize {
        (now_ms..).take_while(|ms| urgency.mode(ms * MS) == Mode::Shared).count()
    }

    /// The same, from the last of these point reads.
    fn awaited_ms(times_ms: &[u64]) -> usize {
        let mut urgency = Urgency::default();
        times_ms.iter().for_each(|&ms| miss(&mut urgency, POINT_READ, ms));
        shared_ms(&urgency, times_ms[times_ms.len() - 1])
    }

    /// Three streams start together every 200 ms, with a miss each.
    fn awaited_after_queries(go_on_to_scan: bool) -> usize {
        let mut urgency = Urgency::default();
        for query in 1..=4 {
            let streams = 10 * query..10 * query + 3;
            streams.clone().for_each(|flow| miss(&mut urgency, flow, 200 * query));
            streams.filter(|_| go_on_to_scan).for_each(|flow| urgency.note_read_ahead(flow));
        }
        shared_ms(&urgency, 800)
    }

    #[test]
    fn misses_that_begin_scans_make_no_pattern_but_those_of_short_streams_do() {
        assert_eq!([true, false].map(awaited_after_queries), [0, 400]);
    }

    #[test]
    fn a_scan_that_begins_takes_no_point_read_back() {
        let mut urgency = Urgency::default();
        [100, 200, 300].into_iter().for_each(|ms| miss(&mut urgency, POINT_READ, ms));
        miss(&mut urgency, 1, 350);
        urgency.note_read_ahead(1);
        assert_eq!(shared_ms(&urgency, 350), 150);

        miss(&mut urgency, 2, 399);
        miss(&mut urgency, POINT_READ, 400);
        urgency.note_read_ahead(2);
        assert_eq!(shared_ms(&urgency, 400), 200);
    }

    #[test]
    fn a_burst_is_soon_forgotten_and_a_slow_pattern_is_awaited() {
        assert_eq!(awaited_ms(&[100]), 4);
        assert_eq!(awaited_ms(&[100, 101, 102, 103, 104, 105]), 4);
        assert_eq!(awaited_ms(&[100, 200]), 4);
        assert_eq!(awaited_ms(&[100, 200, 210]), 200);
        assert_eq!(awaited_ms(&[100, 500, 900]), 500);
        assert_eq!(awaited_ms(&[100, 200, 300, 900]), 4);
    }
}
