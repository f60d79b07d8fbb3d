//! For how long more urgent requests are expected, once some have come.
//!
//! A short queue costs scans up to half their speed on a fast disk, and a long one costs a point
//! read dozens of times its latency. Every scan begins with a few misses, so a burst must not
//! shorten the queue for long; and a service with ten misses a second must find it short. So the
//! next is awaited for twice the longest pause between those so far.

use super::model::Mode;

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
    expected_until_ns: u64,
    /// Urgent requests with no long pause between them: how many, the last, and their longest pause.
    in_a_row: u32,
    last_ns: u64,
    longest_pause_ns: u64,
}

impl Urgency {
    pub(super) fn mode(&self, now_ns: u64) -> Mode {
        if now_ns < self.expected_until_ns { Mode::Shared } else { Mode::Alone }
    }

    /// An urgent request has met I/O that will keep the device busy for `queue_ns`.
    pub(super) fn note(&mut self, met: Met, latency_ns: u64, queue_ns: u64, now_ns: u64) {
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
        let served_ns = queue_ns.saturating_add(latency_ns);
        let pattern_ns = if self.in_a_row >= PATTERN_FROM { self.longest_pause_ns } else { 0 };
        let wait_ns = served_ns.max(pattern_ns).saturating_mul(2).min(most_ns);
        self.expected_until_ns = self.expected_until_ns.max(now_ns.saturating_add(wait_ns));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For how many ms after the last of these requests the queue is kept short.
    fn awaited_ms(times_ms: &[u64]) -> usize {
        const MS: u64 = 1_000_000;
        let mut urgency = Urgency::default();
        times_ms.iter().for_each(|ms| urgency.note(Met::Others, MS, MS, ms * MS));
        (times_ms[times_ms.len() - 1]..)
            .take_while(|ms| urgency.mode(ms * MS) == Mode::Shared)
            .count()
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
