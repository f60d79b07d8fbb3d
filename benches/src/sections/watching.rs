//! What it costs to watch a running service: counting, reading the totals, and recording.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use bufmgr::internals::Tally;
use bufmgr::{File, FileOptions, Label, Writable, WritePolicy};
use qdepth::{Report, WhenBehind};
use tracing_subscriber::prelude::*;

use crate::data::{GIB_PAGES, PAGE, draws, forward, probe, random_file, scattered, scratch};
use crate::{Contest, Judge, Sample, Target, measure, subject};

const CLIENTS: usize = 100;
const WRITTEN_PAGES: u64 = 8192;

/// Pins each block, and also calls `each`.
fn pins(file: &File, blocks: &[u64], each: impl Fn()) -> Result<Sample> {
    let client = file.pool().client();
    measure(|| {
        let mut sum = 0;
        for &block in blocks {
            sum += probe(&client.pin(file.page(block))?);
            each();
        }
        Ok(sum)
    })
}

/// Counting cannot be turned off, so its cost is that of counting once more.
fn counting(judge: &mut dyn Judge, file: &File) -> Result<()> {
    let (blocks, tally) = (&draws(4_000_000, 1000, 1), &Tally::default());
    subject::stream(file, blocks)?;
    let count = || {
        black_box(tally).add(1);
    };
    let plain = || pins(file, blocks, || {});
    let watched = || {
        let is_over = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    black_box(file.pool().totals());
                    thread::sleep(Duration::from_millis(1));
                }
            });
            let sample = plain();
            is_over.store(true, Relaxed);
            sample
        })
    };
    let hits = |name| Contest::new(name, blocks.len(), "page").rounds(15);
    let twice = hits("Counting a hit").subject("Counted twice", || pins(file, blocks, count));
    judge.run(twice.peer("Once", Target::WithinNs(1.0), plain))?;
    let watched = hits("A hit while the totals are read").subject("1,000 times a second", watched);
    judge.run(watched.peer("Never", Target::WithinNs(1.0), plain))?;

    let _clients = Vec::from_iter((0..CLIENTS).map(|_| file.pool().client()));
    let totals = || measure(|| Ok((0..1000).map(|_| file.pool().totals().all.hits).sum()));
    judge.run(Contest::new("Totals of 100 clients", 1000, "call").subject(subject::NAME, totals))
}

/// Two threads of point reads, a random scan, and updates that are flushed in hundreds, all cold.
fn mixed_load(file: &File, written: &File<Writable>) -> Result<Sample> {
    file.invalidate(..)?;
    written.invalidate(..)?;
    let blocks = scattered(28_000, GIB_PAGES);
    let (points, scan) = blocks.split_at(8_000);
    let update = || {
        let client = written.pool().client();
        for batch in scattered(2_000, WRITTEN_PAGES).chunks(100) {
            for &block in batch {
                client.pin(written.page(block))?.write()?[0] ^= 1;
            }
            written.flush()?;
        }
        anyhow::Ok(0)
    };
    let parts: [(&str, &(dyn Fn() -> Result<u64> + Sync)); 4] = [
        ("gets", &|| subject::pin(file, &points[..4_000])),
        ("gets", &|| subject::pin(file, &points[4_000..])),
        ("scan", &|| subject::stream(file, scan)),
        ("updates", &update),
    ];
    measure(|| {
        thread::scope(|scope| {
            let threads =
                parts.map(|(label, work)| scope.spawn(move || Label::new(label).scope(work)));
            threads.into_iter().map(|thread| thread.join().expect("it does not panic")).sum()
        })
    })
}

/// Hits with and without counting, and a mixed load with and without a recording.
pub fn run(judge: &mut dyn Judge) -> Result<()> {
    let file = &subject::open(&random_file(1024)?, 128)?;
    counting(judge, file)?;

    let (layer, recorder) = qdepth::on_demand();
    tracing_subscriber::registry().with(layer).try_init()?;
    let directory = scratch()?;
    let [trace, path] = ["trace", "written"].map(|name| directory.path().join(name));
    std::fs::write(&path, vec![1; WRITTEN_PAGES as usize * PAGE])?;
    let written = &file.pool().open(path, FileOptions::writable(WritePolicy::Steal))?;
    written.sync()?;
    subject::stream(file, &forward(GIB_PAGES / 4))?;
    let recorded = || {
        let recording = recorder.start(std::fs::File::create(&trace)?, WhenBehind::Wait)?;
        let sample = mixed_load(file, written)?;
        recording.finish()?;
        Ok(sample)
    };
    judge.run(
        Contest::new("Mixed load", 30_000, "page").rounds(41).subject("Recording", recorded).peer(
            "Between recordings",
            Target::Within(1.05),
            || mixed_load(file, written),
        ),
    )?;
    let report = Report::read(std::fs::File::open(trace)?)?;
    ensure!(report.labels.len() == 3 && report.writes > 0, "the trace lacks part of the load");
    Ok(())
}
