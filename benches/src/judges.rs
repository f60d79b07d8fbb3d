//! The two ways to run a contest: side by side, or under criterion.

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;
use criterion::{Criterion, SamplingMode, Throughput};

use crate::table::time;
use crate::{Contest, Judge, Sample, Table, verdict};

/// Alternates the contenders, so that a drifting machine treats them alike, and tabulates medians.
#[derive(Debug)]
pub struct SideBySide {
    timings: Table,
    others: Vec<Table>,
}

impl Default for SideBySide {
    fn default() -> Self {
        let header =
            ["Work", "Contender", "Wall", "CPU", "Peak memory", "First is", "Target", "Met"];
        SideBySide { timings: Table::new(&header), others: Vec::new() }
    }
}

/// A contender's medians, with times in nanoseconds for one unit of work.
pub(crate) struct Medians {
    pub wall_ns: f64,
    pub cpu_ns: f64,
    pub peak_bytes: u64,
}

fn median<T: Ord + Copy>(samples: &[Sample], field: impl Fn(&Sample) -> T) -> T {
    let mut values: Vec<_> = samples.iter().map(field).collect();
    *values.select_nth_unstable(samples.len() / 2).1
}

/// Runs the rounds of a contest, each starting one contender further on than the last.
pub(crate) fn alternate(contest: &mut Contest<'_>) -> Result<Vec<Medians>> {
    let count = contest.contenders.len();
    let mut samples = vec![Vec::new(); count];
    for round in 0..contest.rounds {
        for turn in 0..count {
            let index = (round + turn) % count;
            samples[index].push(contest.sample(index)?);
        }
    }
    let per_unit = |time: Duration| time.as_nanos() as f64 / contest.units as f64;
    let medians = samples.iter().map(|samples| Medians {
        wall_ns: per_unit(median(samples, |sample| sample.wall)),
        cpu_ns: per_unit(median(samples, |sample| sample.cpu)),
        peak_bytes: median(samples, |sample| sample.peak_bytes),
    });
    Ok(medians.collect())
}

impl Judge for SideBySide {
    fn run(&mut self, mut contest: Contest<'_>) -> Result<()> {
        let medians = alternate(&mut contest)?;
        let results: Vec<_> = contest.contenders.iter().zip(&medians).collect();
        let subject_ns = medians[0].wall_ns;
        for (place, settings) in results.chunk_by(|a, b| a.0.name == b.0.name).enumerate() {
            let fastest = settings.iter().min_by(|a, b| a.1.wall_ns.total_cmp(&b.1.wall_ns));
            let (contender, medians) = fastest.expect("a chunk is never empty");
            let (work, speedup) = match place {
                0 => (format!("{}, per {}", contest.work, contest.unit), String::new()),
                _ => (String::new(), format!("{:.2}x", medians.wall_ns / subject_ns)),
            };
            self.timings.row([
                work,
                contender.label(),
                time(medians.wall_ns),
                time(medians.cpu_ns),
                ByteSize(medians.peak_bytes).to_string(),
                speedup,
                contender.target.to_string(),
                contender
                    .target
                    .is_met(subject_ns, medians.wall_ns)
                    .map(verdict)
                    .unwrap_or_default(),
            ]);
        }
        Ok(())
    }

    fn show(&mut self, table: Table) {
        self.others.push(table);
    }
}

impl fmt::Display for SideBySide {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut tables = [&self.timings].into_iter().chain(&self.others);
        tables.try_for_each(|table| if table.is_empty() { Ok(()) } else { writeln!(f, "{table}") })
    }
}

/// The fewest samples that criterion takes.
const SAMPLES: u32 = 10;

impl Judge for Criterion {
    fn run(&mut self, mut contest: Contest<'_>) -> Result<()> {
        let mut group = self.benchmark_group(&contest.work);
        group.throughput(Throughput::Elements(contest.units));
        group.sampling_mode(SamplingMode::Flat).sample_size(SAMPLES as usize).nresamples(10_000);
        // A run is already a long loop, so one warms up and one makes a sample.
        group.warm_up_time(Duration::from_nanos(1));
        for index in 0..contest.contenders.len() {
            group.measurement_time(contest.sample(index)?.wall * (SAMPLES + 2));
            group.bench_function(contest.contenders[index].label(), |bencher| {
                let mut wall = || contest.sample(index).expect("the first run succeeded").wall;
                bencher.iter_custom(|runs| (0..runs).map(|_| wall()).sum());
            });
        }
        group.finish();
        Ok(())
    }

    fn show(&mut self, table: Table) {
        println!("{table}");
    }
}

/// The whole of a criterion benchmark's `main`.
pub fn with_criterion(sections: &[fn(&mut dyn Judge) -> Result<()>]) -> Result<()> {
    let mut criterion = Criterion::default().configure_from_args();
    sections.iter().try_for_each(|section| section(&mut criterion))?;
    criterion.final_summary();
    Ok(())
}
