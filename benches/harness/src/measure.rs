//! Wall time, CPU time and peak memory of one run.

use std::fs;
use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::time::{ClockId, clock_gettime};

/// What one run of one contender cost.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// Elapsed time.
    pub wall: Duration,
    /// User and system time of all the contender's threads and processes, where it is known.
    pub cpu: Option<Duration>,
    /// The most resident memory that the run added to this process, or a child process's peak.
    pub peak_bytes: u64,
    /// What the work came to. Contenders that give an answer must all give the same one.
    pub answer: Option<u64>,
}

impl Sample {
    /// The same sample, for a contender whose work has another answer than its rivals'.
    pub fn unchecked(self) -> Sample {
        Sample { answer: None, ..self }
    }
}

/// Runs `work`, which returns its answer, in this process.
pub fn measure(work: impl FnOnce() -> Result<u64>) -> Result<Sample> {
    // proc_pid_clear_refs(5): "5" resets the peak to the present size.
    fs::write("/proc/self/clear_refs", "5").context("resetting the peak of resident memory")?;
    let resident = status_bytes("self", "VmHWM")?;
    let cpu_before = cpu_time()?;
    let start = Instant::now();
    let answer = black_box(work()?);
    let wall = start.elapsed();
    let cpu = Some(cpu_time()? - cpu_before);
    let peak_bytes = status_bytes("self", "VmHWM")?.saturating_sub(resident);
    Ok(Sample { wall, cpu, peak_bytes, answer: Some(answer) })
}

/// Does `work` on each of `shares`, each on a thread of its own, and adds up the answers.
pub fn on_threads<T: Send>(
    shares: impl Iterator<Item = T>,
    work: impl Fn(T) -> Result<u64> + Sync,
) -> Result<u64> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = shares.map(|share| scope.spawn(|| work(share))).collect();
        threads.into_iter().map(|thread| thread.join().expect("a contender panicked")).sum()
    })
}

fn cpu_time() -> Result<Duration> {
    Ok(clock_gettime(ClockId::ProcessCPUTime).try_into()?)
}

/// A size from `/proc/<process>/status`.
pub fn status_bytes(process: &str, field: &str) -> Result<u64> {
    let path = format!("/proc/{process}/status");
    let status = fs::read_to_string(&path).with_context(|| format!("reading {path}"))?;
    let kib = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1))
        .with_context(|| format!("{path} has no {field}"))?;
    Ok(kib.parse::<u64>()? << 10)
}
