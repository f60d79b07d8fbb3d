//! What recording a run costs, and reporting on a long one.

use std::fs::File;
use std::path::Path;

use anyhow::{Result, ensure};
use bufmgr::{FileOptions, Pool};
use bytesize::ByteSize;
use pageio::{Caching, Device, Simulator};
use qdepth::{Report, WhenBehind};
use read_stream::{Depth, Options};
use replay::Replay;
use tracing_subscriber::prelude::*;

use crate::data::{GIB_PAGES, draws, forward, scattered, scratch};
use crate::input::Input;
use crate::{Contest, Judge, Table, Target, measure, subject, verdict};

const LONG_TRACE_EVENTS: u64 = 10_000_000;

/// Runs `work` with its events recorded in `trace`.
fn recorded<T>(trace: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let (layer, recording) = qdepth::record(File::create(trace)?, WhenBehind::Wait)?;
    let result =
        tracing::subscriber::with_default(tracing_subscriber::registry().with(layer), work);
    recording.finish()?;
    // Otherwise the libraries would go on building events for a subscriber that has gone.
    tracing::callsite::rebuild_interest_cache();
    result
}

/// Streams with and without a recording, and the report on ten million events.
pub fn run(judge: &mut dyn Judge) -> Result<()> {
    let directory = scratch()?;
    let trace = &directory.path().join("trace");
    let path = &Input::find()?.path;
    let mut table = Table::new(&["Case", "Measured", "Target", "Met"]);

    // A stream passes the same events with no subscriber as with one, only more cheaply, so this
    // bounds what tracing costs when it is off.
    let file = subject::open(path, 128)?;
    let blocks = draws(4_000_000, 1000, 1);
    subject::stream(&file, &blocks)?;
    let cached = || measure(|| subject::stream(&file, &blocks));
    judge.run(
        Contest::new("Cached stream, traced", blocks.len(), "page")
            .rounds(15)
            .subject("Recording", || recorded(trace, cached))
            .peer("No subscriber", Target::Within(1.01), cached),
    )?;
    let events = Report::read(File::open(trace)?)?.events;
    table.row([
        format!("Events of a cached stream of {} pages", blocks.len()),
        events.to_string(),
        String::new(),
        String::new(),
    ]);

    for (name, blocks) in
        [("sequential", forward(GIB_PAGES / 2)), ("random", scattered(16_384, GIB_PAGES))]
    {
        let cold = || {
            let file = subject::open(path, 128)?;
            measure(|| subject::stream(&file, &blocks))
        };
        judge.run(
            Contest::new(format!("Cold {name} stream, traced"), blocks.len(), "page")
                .rounds(15)
                .subject("Recording", || recorded(trace, cold))
                .peer("No subscriber", Target::Within(1.05), cold),
        )?;
    }

    recorded(trace, || long_run(path))?;
    let (mut events, mut page) = (0, Vec::new());
    let sample = measure(|| {
        let report = Report::read(File::open(trace)?)?;
        events = report.events;
        qdepth::write_html(&[("trace".into(), report)], &mut page)?;
        Ok(events)
    })?;
    ensure!(events >= LONG_TRACE_EVENTS, "the long trace has only {events} events");
    let mut row = |case: &str, measured: String, target: &str, met| {
        table.row([
            format!("Report on {events} events: {case}"),
            measured,
            target.into(),
            verdict(met),
        ]);
    };
    row("time", format!("{:.2?}", sample.wall), "5 s", sample.wall.as_secs() < 5);
    row(
        "memory",
        ByteSize(sample.peak_bytes).to_string(),
        "200 MB",
        sample.peak_bytes < 200_000_000,
    );
    row("page", ByteSize(page.len() as u64).to_string(), "3 MB", page.len() < 3_000_000);
    judge.show(table);
    Ok(())
}

/// Small random reads of a simulated device at depth 1, which emit four events each.
fn long_run(path: &Path) -> Result<()> {
    let device = std::sync::Arc::new(Simulator::new(Device::NVME));
    let pool = Pool::builder().page_size(512).memory(64 << 10).engine(device).build()?;
    let file = pool.open(path, FileOptions::read_only().caching(Caching::Buffered))?;
    let blocks =
        scattered(4096, 1 << 16).into_iter().cycle().take(LONG_TRACE_EVENTS as usize / 4 * 21 / 20);
    let read_ahead = Some(Options::default().depth(Depth::Fixed(1)));
    Replay { read_ahead, ..Replay::default() }.run(&file, blocks, |_| {})?;
    Ok(())
}
