//! The stream in a task, against the blocking call and a hand-written tokio-uring loop.

use std::sync::Arc;

use anyhow::Result;
use bufmgr::File;
use tokio::runtime::{Builder, Runtime};

use super::cold::{POOL_MIB, RANDOM_PAGES};
use crate::data::{GIB_PAGES, draws, forward, scattered};
use crate::input::Input;
use crate::peers::{Tuning, tokio_loop};
use crate::{Contest, Judge, Sample, Target, measure, subject};

const NAME: &str = "Foreread in a tokio task";

fn in_task(runtime: &Runtime, file: &File, blocks: &Arc<[u64]>) -> Result<Sample> {
    let (file, blocks) = (file.clone(), blocks.clone());
    let scan = async move { subject::stream_async(&file, &blocks).await };
    measure(|| runtime.block_on(runtime.spawn(scan))?)
}

/// Cold and cached streams on a multi-thread runtime.
pub fn run(judge: &mut dyn Judge) -> Result<()> {
    let path = &Input::find()?.path;
    let runtime = Builder::new_multi_thread().build()?;
    let file = subject::open(path, POOL_MIB)?;
    let (sequential, random) =
        (Arc::from(forward(GIB_PAGES)), scattered(RANDOM_PAGES, GIB_PAGES).into());
    // Like the peer's buffers, the frames are faulted in beforehand.
    subject::stream(&file, &sequential)?;
    for (name, blocks) in [("Cold sequential", &sequential), ("Cold random", &random)] {
        let emptied = || file.invalidate(0..GIB_PAGES).map(|_| &file);
        let tunings = Tuning::for_blocks(blocks);
        let contest = Contest::new(name, blocks.len(), "page")
            .subject(NAME, || in_task(&runtime, emptied()?, blocks))
            .peer("Foreread, blocking", Target::Within(1.1), || {
                let file = emptied()?;
                measure(|| subject::stream(file, blocks))
            })
            .peer_at_best("tokio-uring loop", Target::Speedup(1.0), tunings, |&tuning| {
                tokio_loop::read(path, blocks, tuning)
            });
        judge.run(contest)?;
    }

    let (file, blocks) = (subject::open(path, POOL_MIB)?, Arc::from(draws(2_000_000, 10_000, 1)));
    subject::stream(&file, &blocks)?;
    let contest = Contest::new("Cached random", blocks.len(), "page")
        .rounds(11)
        .subject(NAME, || in_task(&runtime, &file, &blocks))
        .peer("Foreread, blocking", Target::Within(1.1), || {
            measure(|| subject::stream(&file, &blocks))
        });
    judge.run(contest)
}
