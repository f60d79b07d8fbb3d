//! Timing statements in the stock shell.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
    time::Instant,
};

use anyhow::{Context, Result, bail};
use bench_harness::{Sample, measure::status_bytes};
use tempfile::NamedTempFile;

const END: &str = "end of the script";

/// A running `sqlite3`, which stops at its first error.
pub struct Shell {
    process: Child,
    output: BufReader<ChildStdout>,
}

impl Shell {
    /// Starts one that has only `variables`, and waits until it has loaded `extension`, if any.
    pub fn start(extension: Option<&Path>, variables: &[(&str, String)]) -> Result<Self> {
        let mut process = Command::new("sqlite3")
            .args(["-batch", "-bail", "-init", "/dev/null"])
            .env_clear()
            .envs(std::env::var("PATH").map(|path| ("PATH", path)))
            .envs(variables.iter().cloned())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("starting sqlite3")?;
        let output = BufReader::new(process.stdout.take().expect("it is piped"));
        let mut shell = Self { process, output };
        shell.send(&extension.map(|it| format!(".load '{}'", it.display())).unwrap_or_default())?;
        Ok(shell)
    }

    /// Runs a few `lines`, and gives a hash of what they print.
    pub fn send(&mut self, lines: &str) -> Result<u64> {
        let input = self.process.stdin.as_mut().expect("it is piped");
        input.write_all(format!("{lines}\n.print {END}\n").as_bytes())?;
        let mut hasher = DefaultHasher::new();
        for line in (&mut self.output).lines() {
            match line? {
                line if line == END => return Ok(hasher.finish()),
                line => line.hash(&mut hasher),
            }
        }
        bail!("sqlite3 has stopped at an error")
    }

    /// Times a script of any length. Its output is kept back, so that no line wakes this process.
    pub fn time(&mut self, script: &str) -> Result<Sample> {
        let (input, output) = (NamedTempFile::new()?, NamedTempFile::new()?);
        std::fs::write(&input, script)?;
        let [from, to] = [&input, &output].map(|file| file.path().display());
        let start = Instant::now();
        self.send(&format!(".output '{to}'\n.read '{from}'\n.output"))?;
        let wall = start.elapsed();
        let mut hasher = DefaultHasher::new();
        std::fs::read(&output)?.hash(&mut hasher);
        let peak_bytes = status_bytes(&self.process.id().to_string(), "VmHWM")?;
        Ok(Sample { wall, cpu: None, peak_bytes, answer: Some(hasher.finish()) })
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let _ = self.process.wait();
    }
}
