//! What an urgent read takes when it has the device to itself.
//!
//! That can be far less than the device's latency, which may have been learnt from long reads that
//! pass through another thread. But beside a scan no read is alone, so the figure grows old, and
//! must not be believed of a device that has changed since.

use std::{collections::VecDeque, ops::RangeInclusive};

use super::round::{Sample, median_latency_ns};
use crate::Direction;

/// The figure is the median of this many reads, so that one odd one does not count.
const KEPT_READS: usize = 16;
/// Two latencies agree if their ratio is in this range.
const AGREEING: RangeInclusive<f64> = 0.4..=1.5;
/// Even beside a scan, one urgent read in this many finds the queue empty.
const MOST_SLOWER_READS: usize = 256;

#[derive(Debug, Default)]
pub(super) struct LoneReads {
    latest: VecDeque<Sample>,
    /// Urgent requests since the last that was about as quick as those.
    slower_reads: usize,
}

impl LoneReads {
    /// Keeps `sample` if it is such a read.
    pub(super) fn observe(&mut self, sample: Sample) {
        if sample.was_alone && sample.is_urgent && sample.direction == Direction::Read {
            if self.latest.len() == KEPT_READS {
                self.latest.pop_front();
            }
            self.latest.push_back(sample);
        }
    }

    /// Looks among the samples of a shared device for urgent ones that bear the figure out.
    pub(super) fn compare(&mut self, samples: &[Sample]) {
        let Some(lone_ns) = median_latency_ns(self.latest.iter()) else { return };
        for read in samples.iter().filter(|it| it.is_urgent) {
            let is_as_quick = AGREEING.contains(&(read.latency_ns() / lone_ns));
            self.slower_reads = if is_as_quick { 0 } else { self.slower_reads + 1 };
        }
    }

    /// The figure, if it agrees with the device's latency, or is lower and has been borne out lately.
    pub(super) fn latency_ns(&self, device_ns: f64) -> Option<f64> {
        let lone_ns = median_latency_ns(self.latest.iter())?;
        let is_borne_out = lone_ns < device_ns && self.slower_reads < MOST_SLOWER_READS;
        (is_borne_out || AGREEING.contains(&(lone_ns / device_ns))).then_some(lone_ns)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn urgent(finished_ns: u64, was_alone: bool) -> Sample {
        Sample {
            direction: Direction::Read,
            bytes: 1,
            started_ns: 0,
            finished_ns,
            is_urgent: true,
            ahead: 0,
            was_alone,
        }
    }

    #[test]
    fn a_figure_far_below_the_latency_is_believed_only_while_reads_bear_it_out() {
        let mut lone = LoneReads::default();
        lone.observe(urgent(500, false));
        assert_eq!(lone.latency_ns(100.0), None);
        lone.observe(urgent(20, true));
        assert_eq!([100.0, 10.0].map(|it| lone.latency_ns(it)), [Some(20.0), None]);

        lone.compare(&[urgent(150, false); MOST_SLOWER_READS]);
        assert_eq!([100.0, 25.0].map(|it| lone.latency_ns(it)), [None, Some(20.0)]);
        lone.compare(&[urgent(22, false)]);
        assert_eq!(lone.latency_ns(100.0), Some(20.0));
    }
}
