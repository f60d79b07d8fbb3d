//! A run against time, in a fixed amount of memory however long it is.

use std::ops::Range;

use fastrand::Rng;
use serde::Serialize;

use crate::series::Series;

/// How much of a run is kept for its charts.
#[derive(Clone, Copy)]
pub(crate) struct Detail {
    pub(crate) buckets: usize,
    samples: usize,
}

impl Detail {
    pub(crate) const WHOLE_RUN: Self = Self { buckets: 8192, samples: 20_000 };
    /// A run may have hundreds of labels.
    pub(crate) const LABEL: Self = Self { buckets: 512, samples: 500 };
}

/// The quantities that are drawn, summed over clients.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Levels {
    pub(crate) depth: u64,
    pub(crate) cap: u64,
    pub(crate) distance: u64,
}

/// A read, as a point on the chart of blocks against time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Sample {
    #[serde(rename = "t")]
    pub(crate) at_ns: u64,
    #[serde(rename = "b")]
    pub(crate) block: u64,
    #[serde(rename = "n")]
    pub(crate) pages: u32,
    #[serde(rename = "f")]
    pub(crate) file: Option<usize>,
}

/// Each quantity's mean in each bucket of time, and a fair sample of the reads.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Timeline {
    bucket_ns: u64,
    depth: Vec<f32>,
    cap: Vec<f32>,
    distance: Vec<f32>,
    waiting: Vec<f32>,
    pub(crate) samples: Vec<Sample>,
}

pub(crate) struct TimelineBuilder {
    depth: Series,
    cap: Series,
    distance: Series,
    waiting: Series,
    samples: Vec<Sample>,
    most_samples: usize,
    reads: u64,
    rng: Rng,
}

impl TimelineBuilder {
    pub(crate) fn new(detail: Detail) -> Self {
        let [depth, cap, distance, waiting] = [(); 4].map(|()| Series::new(detail.buckets));
        let (samples, rng) = (Vec::new(), Rng::with_seed(0));
        Self { depth, cap, distance, waiting, samples, most_samples: detail.samples, reads: 0, rng }
    }

    pub(crate) fn hold(&mut self, time: Range<u64>, levels: Levels) {
        self.depth.add(&time, levels.depth);
        self.cap.add(&time, levels.cap);
        self.distance.add(&time, levels.distance);
    }

    pub(crate) fn wait(&mut self, time: &Range<u64>) {
        self.waiting.add(time, 1);
    }

    /// Reservoir sampling: keeping every nth read would hide patterns with a period.
    pub(crate) fn read(&mut self, sample: Sample) {
        self.reads += 1;
        if self.samples.len() < self.most_samples {
            self.samples.push(sample);
        } else if let Some(slot) = self.samples.get_mut(self.rng.u64(..self.reads) as usize) {
            *slot = sample;
        }
    }

    pub(crate) fn finish(mut self, end_ns: u64) -> Timeline {
        self.samples.sort_by_key(|sample| sample.at_ns);
        Timeline {
            bucket_ns: self.depth.reach(end_ns),
            depth: self.depth.means(end_ns),
            cap: self.cap.means(end_ns),
            distance: self.distance.means(end_ns),
            waiting: self.waiting.means(end_ns),
            samples: self.samples,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn means_survive_the_doubling_of_buckets() {
        let mut builder = TimelineBuilder::new(Detail::WHOLE_RUN);
        builder.hold(0..1_000, Levels { depth: 2, ..Levels::default() });
        builder.hold(1_000..65_004, Levels { depth: 6, ..Levels::default() });
        builder.wait(&(4..20));
        let timeline = builder.finish(65_004);
        assert_eq!((timeline.bucket_ns, timeline.depth.len()), (8, 8_126));
        assert!(timeline.depth[..125].iter().all(|&depth| depth == 2.0));
        assert!(timeline.depth[125..].iter().all(|&depth| depth == 6.0));
        assert_eq!(timeline.waiting[..4], [0.5, 1.0, 0.5, 0.0]);
    }
}
