//! A quantity against time, in a fixed amount of memory however long the run is.

use std::ops::Range;

/// The area under a quantity in each bucket. Adding a stretch takes constant time whatever its
/// length: it is noted as a step up and a step down, with a correction in each end's bucket.
pub(crate) struct Series {
    buckets: Vec<Bucket>,
    /// Buckets are `1 << shift` ns wide, and double whenever the run outgrows them.
    shift: u32,
}

#[derive(Clone, Copy, Default)]
struct Bucket {
    /// A change of level from this bucket's start onwards.
    step: f64,
    area: f64,
}

impl Series {
    pub(crate) fn new(buckets: usize) -> Self {
        Self { buckets: vec![Bucket::default(); buckets], shift: 0 }
    }

    pub(crate) fn add(&mut self, time: &Range<u64>, level: u64) {
        if level == 0 || time.is_empty() {
            return;
        }
        self.reach(time.end);
        for (at, step) in [(time.start, level as f64), (time.end, -(level as f64))] {
            let bucket = &mut self.buckets[(at >> self.shift) as usize];
            bucket.step += step;
            bucket.area -= step * (at & ((1 << self.shift) - 1)) as f64;
        }
    }

    fn areas(&self) -> impl Iterator<Item = f64> {
        self.buckets.iter().scan(0.0, move |level, bucket| {
            *level += bucket.step;
            Some(*level * (1u64 << self.shift) as f64 + bucket.area)
        })
    }

    /// Widens the buckets until they reach `end_ns`, and gives their width.
    pub(crate) fn reach(&mut self, end_ns: u64) -> u64 {
        let len = self.buckets.len();
        if end_ns >> self.shift >= len as u64 {
            let shift = (self.shift..).find(|shift| end_ns >> shift < len as u64).unwrap_or(63);
            let mut wider = Self { shift, ..Self::new(len) };
            for (index, area) in self.areas().enumerate() {
                wider.buckets[index >> (shift - self.shift)].area += area;
            }
            *self = wider;
        }
        1 << self.shift
    }

    /// The mean in each bucket, of a run in which nothing was added past `end_ns`.
    pub(crate) fn means(&mut self, end_ns: u64) -> Vec<f32> {
        let bucket_ns = self.reach(end_ns);
        (self.areas().zip((0..end_ns).step_by(bucket_ns as usize)))
            .map(|(area, start)| area / bucket_ns.min(end_ns - start) as f64)
            .map(|mean| ((mean * 1000.0).round() / 1000.0).max(0.0) as f32)
            .collect()
    }
}
