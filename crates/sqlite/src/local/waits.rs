//! Whether SQLite's own reads have come to wait so often that reading ahead would pay.

use std::{ops::Range, time::Duration};

use crate::reader::Speed;

/// The kernel copies a cached page in a microsecond or two, and few devices answer in under 15.
const SLOW_READ: Duration = Duration::from_micros(15);
/// A read counts as slow only beyond this for each kibibyte too, which is a copy at 2 GB/s.
const SLOW_COPY_PER_KIB: Duration = Duration::from_nanos(500);
/// A wait costs about as much as reading this many pages ahead. So while fewer than one read in so
/// many is slow, the kernel's cache or its own read-ahead is doing better than we would.
const QUICK_READS_PER_WAIT: u32 = 16;
/// One or two slow reads may only mean that the thread was interrupted.
const WAITS_IGNORED: u32 = 2;
/// The kernel reads ahead of a run of adjacent reads by itself, but takes some waits to get going.
const WAITS_IGNORED_IN_A_RUN: u32 = 8;
/// Starting a pool and touching its first memory takes about this long. A connection that has not
/// yet waited as much in all could only lose by it.
const POOL_START: Duration = Duration::from_millis(3);

#[derive(Default)]
pub(super) struct Waits {
    /// Each wait adds `QUICK_READS_PER_WAIT` to this, and each quick read takes one off.
    debt: u32,
    /// Where the last read ended, and the waits since a read last began elsewhere.
    end: u64,
    in_run: u32,
    total: Duration,
}

impl Waits {
    /// The speed of the recent reads.
    pub(super) fn speed(&self) -> Speed {
        if self.debt > WAITS_IGNORED * QUICK_READS_PER_WAIT { Speed::Slow } else { Speed::Quick }
    }

    /// Gives `Slow` if this read waited, and so have enough others for reading ahead to pay.
    pub(super) fn note_read(&mut self, bytes: Range<u64>, took: Duration) -> Speed {
        let is_adjacent = std::mem::replace(&mut self.end, bytes.end) == bytes.start;
        let kibibytes = ((bytes.end - bytes.start) >> 10) as u32;
        let has_waited = took >= SLOW_READ + SLOW_COPY_PER_KIB * kibibytes;
        self.in_run = if is_adjacent { self.in_run.saturating_add(has_waited.into()) } else { 0 };
        if !has_waited || (is_adjacent && self.in_run <= WAITS_IGNORED_IN_A_RUN) {
            self.debt = self.debt.saturating_sub(1);
            return Speed::Quick;
        }
        let most = 2 * WAITS_IGNORED * QUICK_READS_PER_WAIT;
        self.debt = most.min(self.debt + QUICK_READS_PER_WAIT);
        self.total += took;
        if self.total < POOL_START { Speed::Quick } else { self.speed() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first of 1,000 reads, `stride` pages apart, that is slow, if one in `period` waits.
    fn first_slow(stride: u64, period: u64, wait_micros: u64) -> Option<u64> {
        let mut waits = Waits::default();
        (1..=1000).find(|nth| {
            let (start, micros) =
                (nth * stride * 4096, if nth % period == 0 { wait_micros } else { 1 });
            waits.note_read(start..start + 4096, Duration::from_micros(micros)) == Speed::Slow
        })
    }

    #[test]
    fn only_frequent_waits_count_and_a_run_is_first_left_to_the_kernel() {
        assert_eq!([1, 4, 20].map(|period| first_slow(7, period, 2000)), [Some(3), Some(12), None]);
        assert_eq!([1, 32].map(|period| first_slow(1, period, 2000)), [Some(11), None]);
        assert_eq!(first_slow(7, 1, 100), Some(30));
    }
}
