//! A run against time, in a fixed amount of memory however long it is.

use std::ops::Range;

use fastrand::Rng;
use serde::Serialize;

const BUCKETS: usize = 8192;
const MAX_SAMPLES: usize = 20_000;

/// The quantities that are drawn, summed over clients.
#[derive(Clone, Copy, Default)]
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
    /// Buckets are `1 << shift` ns wide, and double whenever the run outgrows them.
    shift: u32,
    depth: Series,
    cap: Series,
    distance: Series,
    waiting: Series,
    samples: Vec<Sample>,
    reads: u64,
    rng: Rng,
}

impl Default for TimelineBuilder {
    fn default() -> Self {
        Self {
            shift: 0,
            depth: Series::default(),
            cap: Series::default(),
            distance: Series::default(),
            waiting: Series::default(),
            samples: Vec::new(),
            reads: 0,
            rng: Rng::with_seed(0),
        }
    }
}

impl TimelineBuilder {
    pub(crate) fn hold(&mut self, time: Range<u64>, levels: Levels) {
        while time.end >> self.shift >= BUCKETS as u64 {
            for series in [&mut self.depth, &mut self.cap, &mut self.distance, &mut self.waiting] {
                series.halve(self.shift);
            }
            self.shift += 1;
        }
        self.depth.add(&time, levels.depth, self.shift);
        self.cap.add(&time, levels.cap, self.shift);
        self.distance.add(&time, levels.distance, self.shift);
    }

    /// `time` ends no later than the last call of `hold` did.
    pub(crate) fn wait(&mut self, time: Range<u64>) {
        self.waiting.add(&time, 1, self.shift);
    }

    /// Reservoir sampling: keeping every nth read would hide patterns with a period.
    pub(crate) fn read(&mut self, sample: Sample) {
        self.reads += 1;
        if self.samples.len() < MAX_SAMPLES {
            self.samples.push(sample);
        } else if let Some(slot) = self.samples.get_mut(self.rng.u64(..self.reads) as usize) {
            *slot = sample;
        }
    }

    pub(crate) fn finish(mut self, elapsed_ns: u64) -> Timeline {
        let bucket_ns = 1 << self.shift;
        let means = |series: &Series| {
            let starts = (0..elapsed_ns).step_by(bucket_ns as usize);
            (series.areas(self.shift).zip(starts))
                .map(|(area, start)| area / bucket_ns.min(elapsed_ns - start) as f64)
                .map(|mean| ((mean * 1000.0).round() / 1000.0) as f32)
                .collect()
        };
        self.samples.sort_by_key(|sample| sample.at_ns);
        Timeline {
            bucket_ns,
            depth: means(&self.depth),
            cap: means(&self.cap),
            distance: means(&self.distance),
            waiting: means(&self.waiting),
            samples: self.samples,
        }
    }
}

/// The area under a quantity in each bucket. Adding a stretch takes constant time whatever its
/// length: it is noted as a step up and a step down, with a correction in each end's bucket.
struct Series(Vec<Bucket>);

#[derive(Clone, Copy, Default)]
struct Bucket {
    /// A change of level from this bucket's start onwards.
    step: f64,
    area: f64,
}

impl Default for Series {
    fn default() -> Self {
        Self(vec![Bucket::default(); BUCKETS])
    }
}

impl Series {
    fn add(&mut self, time: &Range<u64>, level: u64, shift: u32) {
        for (at, step) in [(time.start, level as f64), (time.end, -(level as f64))] {
            let bucket = &mut self.0[(at >> shift) as usize];
            bucket.step += step;
            bucket.area -= step * (at & ((1 << shift) - 1)) as f64;
        }
    }

    fn areas(&self, shift: u32) -> impl Iterator<Item = f64> {
        self.0.iter().scan(0.0, move |level, bucket| {
            *level += bucket.step;
            Some(*level * (1u64 << shift) as f64 + bucket.area)
        })
    }

    fn halve(&mut self, shift: u32) {
        let mut halved = Self::default();
        for (index, area) in self.areas(shift).enumerate() {
            halved.0[index / 2].area += area;
        }
        *self = halved;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn means_survive_the_doubling_of_buckets() {
        let mut builder = TimelineBuilder::default();
        builder.hold(0..1_000, Levels { depth: 2, ..Levels::default() });
        builder.hold(1_000..65_004, Levels { depth: 6, ..Levels::default() });
        builder.wait(4..20);
        let timeline = builder.finish(65_004);
        assert_eq!((timeline.bucket_ns, timeline.depth.len()), (8, 8_126));
        assert!(timeline.depth[..125].iter().all(|&depth| depth == 2.0));
        assert!(timeline.depth[125..].iter().all(|&depth| depth == 6.0));
        assert_eq!(timeline.waiting[..4], [0.5, 1.0, 0.5, 0.0]);
    }
}
