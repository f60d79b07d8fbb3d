//! What is kept of each run: its summary, its line of `--stats`, and its events in `--trace`.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use bufmgr::{File, Pool, ReadStats};
use qdepth::units::{count, duration, megabytes_per_second, percent, ratio};
use qdepth::{Recording, WhenBehind};
use read_stream::Depth;
use serde::Serialize;
use tracing::Dispatch;
use tracing::subscriber::DefaultGuard;
use tracing_subscriber::prelude::*;

use crate::options::{RunOptions, route};
use crate::output::{self, Appears, Output, cannot_write, is_closed_pipe, note};
use crate::place::is_object;

/// What one run did.
pub struct Run<'a> {
    pub elapsed_ns: u64,
    pub stats: ReadStats,
    /// The first file that it read, if it had any to read.
    pub file: Option<&'a File>,
    pub rows: Option<u64>,
    pub crc32: Option<u32>,
}

/// A line of `--stats`.
#[derive(Serialize)]
struct Line {
    engine: &'static str,
    direct: bool,
    simulated: bool,
    elapsed_ns: u64,
    pages: u64,
    hits: u64,
    reads: u64,
    pages_read: u64,
    pages_unused: u64,
    waits: u64,
    wait_ns: u64,
    submits: u64,
    avg_depth: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    rows: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    crc32: Option<u32>,
}

/// Records events until it is finished.
pub struct Trace<'a> {
    /// The subscriber, if it is this thread's alone.
    subscriber: Option<DefaultGuard>,
    recording: Recording,
    output: Output<'a>,
}

impl<'a> Trace<'a> {
    /// Records this thread's events.
    pub fn start(output: Output<'a>) -> Result<Self> {
        let (subscriber, recording) = Self::record(&output)?;
        Ok(Self { subscriber: Some(subscriber.set_default()), recording, output })
    }

    /// Records the events of every thread, which a process can do only once.
    pub fn start_on_all_threads(output: Output<'a>) -> Result<Self> {
        let (subscriber, recording) = Self::record(&output)?;
        subscriber.try_init()?;
        Ok(Self { subscriber: None, recording, output })
    }

    fn record(output: &Output<'_>) -> Result<(Dispatch, Recording)> {
        let started =
            output.file.try_clone().and_then(|file| qdepth::record(file, WhenBehind::Wait));
        let (layer, recording) = started.with_context(|| cannot_write(output.path))?;
        Ok((tracing_subscriber::registry().with(layer).into(), recording))
    }

    /// Ends the trace, and gives its output back to be published.
    pub fn finish(self) -> Result<Output<'a>> {
        drop(self.subscriber);
        self.recording.finish().with_context(|| cannot_write(self.output.path))?;
        Ok(self.output)
    }
}

/// The runs of one command. Make each run's streams and clients after this, and drop them before
/// [`Runs::finish`], so that the trace has them whole.
pub struct Runs<'a> {
    options: &'a RunOptions,
    stats: Option<Output<'a>>,
    trace: Option<Trace<'a>>,
    recorded: u32,
}

impl<'a> Runs<'a> {
    /// Opens `--stats` and `--trace`, which may not be one of `inputs`.
    pub fn start(options: &'a RunOptions, inputs: &[&Path]) -> Result<Self> {
        let paths = [options.stats.as_deref(), options.trace.as_deref()];
        let [stats, trace] = output::create(paths, inputs, Appears::AtOnce)?;
        Ok(Self { options, stats, trace: trace.map(Trace::start).transpose()?, recorded: 0 })
    }

    pub fn record(&mut self, pool: &Pool, run: &Run<'_>) -> Result<()> {
        let (engine, stats) = (pool.engine(), run.stats);
        if self.recorded == 0 {
            self.explain(pool, run);
        }
        self.recorded += 1;
        let line = Line {
            engine: if run.file.is_some_and(is_object) { "objects" } else { engine.name },
            direct: run.file.is_some_and(File::is_direct),
            simulated: engine.simulated,
            elapsed_ns: run.elapsed_ns,
            pages: stats.pages,
            hits: stats.hits,
            reads: stats.reads,
            pages_read: stats.pages_read,
            pages_unused: stats.pages_unused,
            waits: stats.waits,
            wait_ns: stats.wait_ns,
            submits: stats.submits,
            avg_depth: ratio(stats.depth_ns, run.elapsed_ns),
            rows: run.rows,
            crc32: run.crc32,
        };
        if let Some(out) = &mut self.stats {
            let json = serde_json::to_string(&line)? + "\n";
            let written = out.write(|file| file.write_all(json.as_bytes()));
            self.pass_on(written)?;
        }
        let via = match engine.simulated {
            true => "a simulated device, virtual time".into(),
            false => route(pool, run.file),
        };
        note(line.summary(&via, pool.page_size()));
        Ok(())
    }

    fn explain(&self, pool: &Pool, run: &Run<'_>) {
        self.options.setup.explain(pool, run.file);
        let (engine, Depth::Fixed(depth)) = (pool.engine(), self.options.depth) else { return };
        if self.options.no_readahead {
            note("note: --depth has no effect with --no-readahead");
        } else if depth > engine.max_depth && !run.file.is_some_and(is_object) {
            note(format_args!("note: {} goes no deeper than {}", engine.name, engine.max_depth));
        }
    }

    /// Returns `written`, the result of printing. A closed pipe ends the command with success, so
    /// the runs so far are published first.
    pub fn pass_on(&mut self, written: Result<()>) -> Result<()> {
        if written.as_ref().is_err_and(is_closed_pipe) {
            self.publish()?;
        }
        written
    }

    pub fn finish(mut self) -> Result<()> {
        self.publish()
    }

    fn publish(&mut self) -> Result<()> {
        let trace = self.trace.take().map(Trace::finish).transpose()?;
        output::publish([self.stats.take(), trace])
    }
}

impl Line {
    fn summary(&self, via: &str, page_size: usize) -> String {
        let rows = self.rows.map_or(String::new(), |rows| format!("{} rows from ", count(rows)));
        format!(
            "{rows}{} pages in {} ({via}): {} hits, {} reads at {:.0} MB/s, depth {:.1}, waited {}",
            count(self.pages),
            duration(self.elapsed_ns),
            count(self.hits),
            count(self.reads),
            megabytes_per_second(self.pages_read * page_size as u64, self.elapsed_ns),
            self.avg_depth,
            percent(ratio(self.wait_ns, self.elapsed_ns)),
        )
    }
}
