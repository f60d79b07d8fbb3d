//! The `foreread` command as a contender.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::Sample;
use crate::measure::status_bytes;

/// What tables call it.
pub const NAME: &str = "`foreread` command";

/// A release build of the command.
#[derive(Debug)]
pub struct Foreread(PathBuf);

impl Foreread {
    /// The program that `FOREREAD_BIN` names, or else the one that cargo builds now.
    pub fn find() -> Result<Foreread> {
        if let Some(path) = std::env::var_os("FOREREAD_BIN") {
            return Ok(Foreread(path.into()));
        }
        let output = Command::new(env!("CARGO"))
            .args([
                "build",
                "--release",
                "-p",
                "foreread",
                "--message-format=json-render-diagnostics",
            ])
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .stderr(Stdio::inherit())
            .output()?;
        ensure!(output.status.success(), "the command did not build");
        let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
        let path = messages.flatten().find_map(|message: serde_json::Value| {
            message["executable"].as_str().map(PathBuf::from)
        });
        path.map(Foreread).context("cargo built no program")
    }

    /// The command line `foreread VERB PATH ARGUMENTS...`. Its output is kept as the answer.
    pub fn line(&self, verb: &str, path: &Path, arguments: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new(&self.0);
        command.arg(verb).arg(path).args(arguments).stdout(Stdio::piped());
        command
    }
}

/// Times a process from start to exit. A lone number that it prints is its answer.
pub fn time_process(command: &mut Command) -> Result<Sample> {
    let cpu_before = children_cpu_time()?;
    let start = Instant::now();
    let child = command.stderr(Stdio::piped()).spawn().context("starting the command")?;
    let pid = child.id().to_string();
    // The kernel's figure for a finished child includes its parent's memory, so we watch instead.
    let (running, finished) = channel::<()>();
    let watcher = std::thread::spawn(move || {
        let mut peak = 0;
        while finished.recv_timeout(Duration::from_millis(10)) == Err(RecvTimeoutError::Timeout) {
            peak = status_bytes(&pid, "VmHWM").unwrap_or(peak);
        }
        peak
    });
    let output = child.wait_with_output()?;
    let wall = start.elapsed();
    drop(running);
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(Sample {
        wall,
        cpu: Some(children_cpu_time()? - cpu_before),
        peak_bytes: watcher.join().expect("the watcher does not panic"),
        answer: String::from_utf8(output.stdout)?.lines().last().and_then(|line| line.parse().ok()),
    })
}

/// Times the last of three runs in one process, which finds its pages cached, by the command's
/// own `--stats`.
pub fn time_cached_run(command: &mut Command) -> Result<Sample> {
    let stats = tempfile::NamedTempFile::new()?;
    let sample = time_process(command.args(["--repeat", "3", "--stats"]).arg(stats.path()))?;
    let runs = std::fs::read_to_string(stats.path())?;
    let last: serde_json::Value = serde_json::from_str(runs.lines().last().unwrap_or_default())?;
    ensure!(last["reads"] == 0, "the last run was not cached: {last}");
    let elapsed_ns = last["elapsed_ns"].as_u64().context("--stats has no elapsed_ns")?;
    Ok(Sample { wall: Duration::from_nanos(elapsed_ns), cpu: None, ..sample })
}

fn children_cpu_time() -> Result<Duration> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok(Duration::from_micros((usage.user_time() + usage.system_time()).num_microseconds() as u64))
}
