//! The two ways to run a contest: side by side, or under criterion.

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;
#[cfg(feature = "criterion")]
use criterion::{Criterion, SamplingMode, Throughput};

use crate::table::time;
use crate::{Contest, Judge, Sample, Table, Target, verdict};

/// Alternates the contenders, so that a drifting machine treats them alike, and tabulates medians.
#[derive(Debug)]
pub struct SideBySide {
    timings: Table,
    others: Vec<Table>,
}

impl Default for SideBySide {
    fn default() -> Self {
        let header =
            ["Work", "Contender", "Wall", "CPU", "Peak memory", "Speed-up", "Target", "Met"];
        SideBySide { timings: Table::new(&header), others: Vec::new() }
    }
}

/// How a contender did, at the fastest of its settings.
#[derive(Clone, Debug)]
pub struct Standing {
    /// Its name.
    pub name: String,
    /// Its name and that setting.
    pub label: String,
    /// What the subject has to achieve against it.
    pub target: Target,
    /// The medians of its runs.
    pub median: Sample,
}

/// A peer that has used this much time leaves a contest whose outcome is beyond doubt.
const LONG_ENOUGH: Duration = Duration::from_millis(200);

/// The outcome is beyond doubt if it would hold with a subject this many times slower.
const MARGIN: f64 = 2.0;

/// Runs the rounds of a contest, each starting one contender further on than the last.
pub fn alternate(contest: &mut Contest<'_>) -> Result<Vec<Standing>> {
    let count = contest.contenders.len();
    let mut samples = vec![Vec::new(); count];
    for round in 0..contest.rounds {
        for index in (0..count).map(|turn| (round + turn) % count) {
            if round == 0
                || !is_outrun(&samples[index], &samples[0], contest.contenders[index].target)
            {
                samples[index].push(contest.sample(index)?);
            }
        }
    }
    let standings = contest.contenders.iter().zip(&samples).map(|(contender, samples)| Standing {
        name: contender.name.clone(),
        label: contender.label(),
        target: contender.target,
        median: median(samples),
    });
    let standings: Vec<_> = standings.collect();
    let peers = standings.chunk_by(|a, b| a.name == b.name);
    Ok(peers.filter_map(|peer| peer.iter().min_by_key(|s| s.median.wall).cloned()).collect())
}

fn is_outrun(peer: &[Sample], subject: &[Sample], target: Target) -> bool {
    let needed = if let Target::Speedup(times) = target { times.max(1.0) } else { 1.0 };
    peer.iter().map(|sample| sample.wall).sum::<Duration>() > LONG_ENOUGH
        && median(peer).wall > median(subject).wall.mul_f64(needed * MARGIN)
}

fn median(samples: &[Sample]) -> Sample {
    fn middle<T: Ord + Copy>(samples: &[Sample], field: fn(&Sample) -> T) -> T {
        let mut values: Vec<_> = samples.iter().map(field).collect();
        *values.select_nth_unstable(samples.len() / 2).1
    }
    Sample {
        wall: middle(samples, |sample| sample.wall),
        cpu: middle(samples, |sample| sample.cpu),
        peak_bytes: middle(samples, |sample| sample.peak_bytes),
        answer: samples[0].answer,
    }
}

impl Judge for SideBySide {
    fn run(&mut self, mut contest: Contest<'_>) -> Result<()> {
        let standings = alternate(&mut contest)?;
        let per_unit = |time: Duration| time.as_nanos() as f64 / contest.units as f64;
        let subject_ns = per_unit(standings[0].median.wall);
        let subject_cpu_ns = standings[0].median.cpu.map(per_unit);
        for (place, Standing { label, target, median, .. }) in standings.into_iter().enumerate() {
            let wall_ns = per_unit(median.wall);
            let (work, speedup) = match place {
                0 => (format!("{}, per {}", contest.work, contest.unit), String::new()),
                _ => (String::new(), format!("{:.2}x", wall_ns / subject_ns)),
            };
            self.timings.row([
                work,
                label,
                time(wall_ns),
                median.cpu.map(per_unit).map(time).unwrap_or_default(),
                ByteSize(median.peak_bytes).to_string(),
                speedup,
                target.to_string(),
                target.is_met(subject_ns, wall_ns).map(verdict).unwrap_or_default(),
            ]);
            if place > 0
                && let Some((ours_ns, its_ns)) = subject_cpu_ns.zip(median.cpu.map(per_unit))
                && let Some(met) = contest.cpu_target.is_met(ours_ns, its_ns)
            {
                let (speedup, target) =
                    (format!("{:.2}x", its_ns / ours_ns), contest.cpu_target.to_string());
                let cells = ["", "the same, by CPU time", "", "", "", &speedup, &target];
                self.timings.row(cells.map(String::from).into_iter().chain([verdict(met)]));
            }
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

#[cfg(feature = "criterion")]
impl Judge for Criterion {
    fn run(&mut self, mut contest: Contest<'_>) -> Result<()> {
        let mut group = self.benchmark_group(&contest.work);
        group.throughput(Throughput::Elements(contest.units));
        group.sampling_mode(SamplingMode::Flat).sample_size(10).nresamples(10_000);
        // A run is already a long loop, so one warms up and one makes a sample, standing for
        // however many criterion asks for. The measurement time is never spent: it only keeps
        // criterion from warning that ten runs do not fit.
        group.warm_up_time(Duration::from_nanos(1)).measurement_time(Duration::from_secs(20));
        for index in 0..contest.contenders.len() {
            group.bench_function(contest.contenders[index].label(), |bencher| {
                bencher.iter_custom(|runs| match contest.sample(index) {
                    Ok(sample) => sample.wall.mul_f64(runs as f64),
                    Err(error) => panic!("{error:#}"),
                });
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
#[cfg(feature = "criterion")]
pub fn with_criterion(sections: &[fn(&mut dyn Judge) -> Result<()>]) -> Result<()> {
    let mut criterion = Criterion::default().configure_from_args();
    sections.iter().try_for_each(|section| section(&mut criterion))?;
    criterion.final_summary();
    Ok(())
}
