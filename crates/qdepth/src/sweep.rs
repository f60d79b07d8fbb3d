//! Throughput against depth.

use std::fmt;
use std::num::NonZeroU32;

use serde::Serialize;

use crate::text::bar;
use crate::units::{count, duration, megabytes_per_second, percent, ratio};

/// The knee is the least depth that has this share of the best speed.
const KNEE_SHARE: f64 = 0.9;
/// Depths are tried up to here in any case, and beyond while they still pay.
const ALWAYS_UP_TO: usize = 256;
const BAR_WIDTH: usize = 32;

/// One run of a sweep.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct SweepPoint {
    /// The fixed depth, or `None` where the stream chose.
    pub depth: Option<usize>,
    /// How long the run took.
    pub elapsed_ns: u64,
    /// Pages delivered.
    pub pages: u64,
    /// Bytes read from the device.
    pub bytes_read: u64,
    /// Reads in flight, weighted by time.
    pub avg_depth: f64,
}

impl SweepPoint {
    pub(crate) fn pages_per_second(&self) -> f64 {
        ratio(self.pages, self.elapsed_ns) * 1e9
    }

    /// This run's speed as a share of another's.
    fn against(&self, other: &Self) -> f64 {
        ratio(other.elapsed_ns.max(1), self.elapsed_ns.max(1))
    }
}

/// The same work at depths 1, 2, 4, ... and at the depth that the stream chooses.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Sweep {
    /// The least depth that reaches nine tenths of the best speed.
    pub knee: usize,
    /// The speed of `auto` as a share of the best at a fixed depth.
    pub auto_share: f64,
    /// The runs at fixed depths, shallowest first.
    pub fixed: Vec<SweepPoint>,
    /// The run where the stream chose.
    pub auto: SweepPoint,
}

impl Sweep {
    /// Calls `run` for each fixed depth up to at most `max_depth`, then with `None`. Each is run
    /// `repeats` times, and the run of median length is kept.
    pub fn measure<E>(
        max_depth: usize,
        repeats: NonZeroU32,
        mut run: impl FnMut(Option<usize>) -> Result<SweepPoint, E>,
    ) -> Result<Self, E> {
        let mut run = |depth| {
            let runs = (0..repeats.get()).map(|_| run(depth));
            let mut points = runs.collect::<Result<Vec<_>, E>>()?;
            points.sort_by_key(|point| point.elapsed_ns);
            Ok(points[points.len() / 2])
        };
        let mut fixed = vec![run(Some(1))?];
        let (mut depth, mut best, mut knee) = (1, fixed[0], 1);
        while depth <= max_depth / 2 && (depth < ALWAYS_UP_TO || depth == knee) {
            depth *= 2;
            let point = run(Some(depth))?;
            best = std::cmp::min_by_key(best, point, |point| point.elapsed_ns);
            fixed.push(point);
            knee = 1 << fixed.iter().take_while(|point| point.against(&best) < KNEE_SHARE).count();
        }
        let auto = run(None)?;
        Ok(Self { knee, auto_share: auto.against(&best), fixed, auto })
    }

    /// Where the knee is and where `auto` landed.
    pub(crate) fn summary(&self) -> String {
        let deepest = self.fixed.last().unwrap_or(&self.auto);
        let knee = match deepest.depth.unwrap_or(1) {
            1 => "This engine does one read at a time.".into(),
            depth if depth == self.knee => {
                format!("More depth still paid at {depth}, the most that the engine takes.")
            }
            _ if deepest.avg_depth <= self.knee as f64 => format!(
                "More depth stops paying at {}, but no run went deeper: the pool, the blocks or \
                 the kernel's cache set this knee, not the device.",
                self.knee
            ),
            _ => format!("More depth stops paying at {}.", self.knee),
        };
        let (depth, share) = (self.auto.avg_depth, percent(self.auto_share));
        format!(
            "{knee} auto kept {depth:.1} reads in flight and ran at {share} of the best fixed \
             depth's speed."
        )
    }

    /// A line, with a bar for its speed, for each run.
    pub(crate) fn table(&self) -> String {
        let points = || self.fixed.iter().chain([&self.auto]);
        let best = points().min_by_key(|point| point.elapsed_ns).unwrap_or(&self.auto);
        let mut table = "depth  in flight    elapsed     MB/s      pages/s\n".to_owned();
        for point in points() {
            let line = format!(
                "{:>5} {:>10.1} {:>10} {:>8.1} {:>12}  {}{}",
                point.depth.map_or("auto".into(), |depth| depth.to_string()),
                point.avg_depth,
                duration(point.elapsed_ns),
                megabytes_per_second(point.bytes_read, point.elapsed_ns),
                count(point.pages_per_second().round() as u64),
                bar(point.against(best), BAR_WIDTH),
                if point.depth == Some(self.knee) { " <- knee" } else { "" },
            );
            table.extend([line.trim_end(), "\n"]);
        }
        table
    }
}

impl fmt::Display for Sweep {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{}\n{}", self.table(), self.summary())
    }
}
