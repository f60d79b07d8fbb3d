//! Whether a stream can afford to start looking ahead.
//!
//! A read that nobody wants costs the time to submit it. On most devices that is nothing beside a
//! wait, but on a fast virtual disk it is as much as a whole one, and a short scan would lose by it. So a
//! stream begins once one such loss would be small beside the time that it has run. Later losses
//! are paid for by the waits that it has saved.

use std::time::Duration;

/// One read in vain may cost this part of the stream's time.
const PARTS: u64 = 32;
/// Submits hardly ever take longer, so beside a latency of `PARTS` times this none need be timed.
const LONGEST_SUBMIT: Duration = Duration::from_micros(50);
/// Timing a submit takes two system calls, so only this many are. The first finds all caches cold.
const TIMED_SUBMITS: u8 = 2;

#[derive(Clone, Copy, Debug)]
pub(crate) enum HoldBack {
    /// No read has been timed yet.
    Unknown,
    /// Pages are read one at a time.
    Holding {
        /// When the first read began, and the least time that a submit has taken.
        since_ns: u64,
        submit_ns: u64,
        timed: u8,
        /// The pages that have come so far, and the last of them.
        arrived: u64,
        last_block: u64,
    },
    /// The stream may look ahead.
    Over,
}

impl HoldBack {
    #[inline]
    pub(crate) fn is_over(&self) -> bool {
        matches!(self, Self::Over)
    }

    /// `block` is about to be read, from a device of this `latency` if that is known. Adjacent
    /// misses promise reads that combine, where a page in vain costs little.
    pub(crate) fn note_miss(&mut self, block: u64, latency: Option<Duration>) {
        let is_adjacent =
            matches!(*self, Self::Holding { last_block, .. } if block.abs_diff(last_block) == 1);
        if is_adjacent || latency >= Some(LONGEST_SUBMIT * PARTS as u32) {
            *self = Self::Over;
        }
    }

    /// Whether the next submit should be timed.
    pub(crate) fn wants_timing(&self) -> bool {
        matches!(self, Self::Unknown | Self::Holding { timed: ..TIMED_SUBMITS, .. })
    }

    /// A submit began at `start_ns`, and shows that one for a read ahead would take `took_ns`.
    pub(crate) fn note_submit(&mut self, start_ns: u64, took_ns: u64) {
        match self {
            Self::Unknown => {
                *self = Self::Holding {
                    since_ns: start_ns,
                    submit_ns: took_ns,
                    timed: 1,
                    arrived: 0,
                    last_block: 0,
                }
            }
            Self::Holding { submit_ns, timed, .. } => {
                (*submit_ns, *timed) = (took_ns.min(*submit_ns), *timed + 1);
            }
            Self::Over => {}
        }
    }

    /// `block` has come, without look-ahead.
    pub(crate) fn note_arrival(&mut self, block: u64) {
        if let Self::Holding { arrived, last_block, .. } = self {
            (*arrived, *last_block) = (*arrived + 1, block);
        }
    }

    /// Weighs a submit against the time that has passed. One that seems to cost more than a whole
    /// wait was timed with cold caches, and counts as a wait.
    pub(crate) fn judge(&mut self, now_ns: u64) {
        if let Self::Holding { since_ns, submit_ns, arrived, .. } = *self
            && (submit_ns <= now_ns.saturating_sub(since_ns) / PARTS || arrived >= PARTS)
        {
            *self = Self::Over;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many scattered pages are read alone, if each takes 100 us and its submit `submit_ns`.
    fn read_alone(submit_ns: u64, latency: Option<Duration>, step: u64) -> usize {
        let mut hold_back = HoldBack::Unknown;
        let is_alone = |&nth: &u64| {
            hold_back.note_miss(nth * step, latency);
            let is_alone = !hold_back.is_over();
            hold_back.note_submit(nth * 100_000, submit_ns);
            hold_back.note_arrival(nth * step);
            hold_back.judge((nth + 1) * 100_000);
            is_alone
        };
        (0..).take_while(is_alone).count()
    }

    #[test]
    fn it_lasts_until_a_submit_is_small_beside_the_time_gone() {
        let submits_ns = [1_000, 30_000, 500_000];
        assert_eq!(submits_ns.map(|submit_ns| read_alone(submit_ns, None, 10)), [1, 10, 32]);
    }

    #[test]
    fn adjacent_misses_or_a_slow_device_end_it_at_once() {
        assert_eq!(read_alone(30_000, None, 1), 1);
        assert_eq!(read_alone(30_000, Some(Duration::from_millis(20)), 10), 0);
    }
}
