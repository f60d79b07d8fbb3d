//! Many users of one disk: single misses from threads and from tasks, and idle streams.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use bufmgr::{File, FileOptions};
use tokio::runtime::{Builder, Runtime};

use super::cached::in_parallel;
use super::cold::{POOL_MIB, RANDOM_PAGES, against_both_ceilings};
use crate::data::{GIB_PAGES, draws, forward, probe, random_file, scattered};
use crate::input::Input;
use crate::peers::direct;
use crate::subject::{self, NAME};
use crate::{Contest, Judge, Sample, Target, measure};

const TASKS: usize = 1000;
const IDLE_STREAMS: usize = 10_000;
/// An idle stream has this many pages to read, and stops after this many, with more read ahead.
const IDLE_LENGTH: usize = 64;
const IDLE_AFTER: usize = 8;

/// The file in a pool whose frames, like the peers' buffers, have been faulted in.
fn open_warmed(path: &Path) -> Result<File> {
    let file = subject::open(path, POOL_MIB)?;
    subject::stream(&file, &forward(GIB_PAGES))?;
    Ok(file)
}

/// Times `work` with none of `file` in its pool.
fn cold(file: &File, work: impl FnOnce() -> Result<u64>) -> Result<Sample> {
    file.invalidate(..)?;
    measure(work)
}

/// Threads that each pin one missing page after another.
pub fn point_misses(judge: &mut dyn Judge) -> Result<()> {
    let path = &Input::find()?.path;
    let (file, blocks) = (&open_warmed(path)?, &scattered(8192, GIB_PAGES));
    for threads in [1, 2, 16, 64] {
        let name = format!("Misses on {threads} thread{}", if threads == 1 { "" } else { "s" });
        let pin = || in_parallel(threads, blocks, |it| subject::pin(file, it));
        let contest = Contest::new(name, blocks.len(), "page")
            .rounds(9)
            .cpu_within(1.2)
            .subject(NAME, || cold(file, pin))
            .peer("direct `pread`", Target::Speedup(1.0), || direct::read(path, blocks, threads));
        judge.run(contest)?;
    }
    Ok(())
}

fn pin_in_tasks(runtime: &Runtime, file: &File, blocks: &Arc<[u64]>) -> Result<u64> {
    let spawn = |first| {
        let (file, blocks) = (file.clone(), blocks.clone());
        runtime.spawn(async move {
            let mut sum = 0;
            for index in (first..blocks.len()).step_by(TASKS) {
                sum += probe(&file.pool().pin_async(file.page(blocks[index])).await?);
            }
            anyhow::Ok(sum)
        })
    };
    let tasks: Vec<_> = (0..TASKS).map(spawn).collect();
    runtime.block_on(async {
        let mut sum = 0;
        for task in tasks {
            sum += task.await??;
        }
        Ok(sum)
    })
}

/// Tasks that each await one missing page after another.
pub fn task_misses(judge: &mut dyn Judge) -> Result<()> {
    let path = &Input::find()?.path;
    let runtime = Builder::new_multi_thread().build()?;
    let (file, blocks) = (open_warmed(path)?, Arc::from(scattered(RANDOM_PAGES, GIB_PAGES)));
    let contest = Contest::new("Misses from 1,000 tasks", RANDOM_PAGES as usize, "page")
        .rounds(9)
        .subject(NAME, || cold(&file, || pin_in_tasks(&runtime, &file, &blocks)));
    judge.run(against_both_ceilings(contest, path, &blocks))
}

/// A cold scan in a pool with many streams that stand still, against one in a pool with none.
pub fn idle_streams(judge: &mut dyn Judge) -> Result<()> {
    let path = &Input::find()?.path;
    let (crowded, alone) = (open_warmed(path)?, open_warmed(path)?);
    let other = crowded.pool().open(random_file(512)?, FileOptions::read_only())?;
    let lists = draws(IDLE_STREAMS * IDLE_LENGTH, other.page_count(), 1);
    let mut idle = Vec::new();
    for list in lists.chunks(IDLE_LENGTH) {
        let mut stream = subject::open_stream(&other, list);
        (0..IDLE_AFTER).try_for_each(|_| stream.next_page().map(drop))?;
        idle.push(stream);
    }
    let scans = [
        ("Sequential scan", forward(GIB_PAGES)),
        ("Random scan", scattered(RANDOM_PAGES, GIB_PAGES)),
    ];
    for (name, blocks) in &scans {
        let scan = |file| cold(file, || subject::stream(file, blocks));
        let contest = Contest::new(*name, blocks.len(), "page")
            .rounds(9)
            .subject("beside 10,000 idle streams", || scan(&crowded))
            .peer("alone", Target::Speedup(0.9), || scan(&alone));
        judge.run(contest)?;
    }
    Ok(())
}
