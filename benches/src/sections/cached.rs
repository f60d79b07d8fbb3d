//! Pages that are already in the pool: pins, streams and threads.

use anyhow::Result;
use bufmgr::File;

use crate::data::{GIB_PAGES, draws, forward};
use crate::input::Input;
use crate::measure::on_threads;
use crate::peers::bare::Bare;
use crate::peers::quick::QuickCache;
use crate::postgres::Settings;
use crate::subject::{self, NAME};
use crate::{Contest, Judge, Target, measure};

/// Room for the whole input.
const POOL_MIB: usize = 1088;

const HOT_PAGES: u64 = 1000;

fn load(input: &Input) -> Result<File> {
    let file = subject::open(&input.path, POOL_MIB)?;
    subject::stream(&file, &forward(GIB_PAGES))?;
    Ok(file)
}

/// One thread's pins and streams.
pub fn run(judge: &mut dyn Judge) -> Result<()> {
    let input = Input::find()?;
    let file = load(&input)?;
    let quick = QuickCache::load(&input.path, GIB_PAGES)?;
    let bare = Bare::load(&input.path, GIB_PAGES)?;
    let server = input.server(Settings { buffers_mib: POOL_MIB as u64, ..Input::SETTINGS })?;
    if let Some(server) = &server {
        server.time_stream(Input::TABLE, &forward(GIB_PAGES))?;
    }
    let hot = ("1,000 hot pages", draws(1_000_000, HOT_PAGES, 1));
    let random = ("random over 1 GiB", draws(500_000, GIB_PAGES, 2));
    let sequential = ("sequential over 1 GiB", forward(GIB_PAGES).repeat(4));

    for (name, blocks) in [&hot, &random] {
        let contest = Contest::new(format!("Pin, {name}"), blocks.len(), "page")
            .subject(NAME, || measure(|| subject::pin(&file, blocks)))
            .peer("an array and two atomics", Target::None, || measure(|| Ok(bare.read(blocks))))
            .peer("quick_cache", Target::Speedup(2.0), || measure(|| quick.read(blocks)))
            .peer_at_best("PostgreSQL 18", Target::Speedup(4.0), &server, |server| {
                server.time_pins(Input::TABLE, blocks)
            });
        judge.run(contest)?;
    }
    let allowances = [Target::WithinNs(5.0), Target::None, Target::None];
    for ((name, blocks), allowance) in [&hot, &sequential, &random].into_iter().zip(allowances) {
        let contest = Contest::new(format!("Stream, {name}"), blocks.len(), "page")
            .subject(NAME, || measure(|| subject::stream(&file, blocks)))
            .peer("our plain loop", allowance, || measure(|| subject::pin(&file, blocks)))
            .peer_at_best("PostgreSQL 18", Target::Speedup(5.0), &server, |server| {
                server.time_stream(Input::TABLE, blocks)
            });
        judge.run(contest)?;
    }
    Ok(())
}

/// Shares `blocks` out among `threads` threads.
pub(super) fn in_parallel(
    threads: usize,
    blocks: &[u64],
    read: impl Fn(&[u64]) -> Result<u64> + Sync,
) -> Result<u64> {
    on_threads(blocks.chunks(blocks.len().div_ceil(threads)), read)
}

/// The same work shared among 1, 2 and 64 threads.
pub fn threads(judge: &mut dyn Judge) -> Result<()> {
    let input = Input::find()?;
    let file = &load(&input)?;
    let quick = QuickCache::load(&input.path, GIB_PAGES)?;
    let bare = Bare::load(&input.path, GIB_PAGES)?;
    let (hot, random) = (draws(2_000_000, HOT_PAGES, 3), draws(2_000_000, GIB_PAGES, 4));
    type Read = fn(&File, &[u64]) -> Result<u64>;
    let cases: [(_, _, Read, _); 3] = [
        ("Pin, random over 1 GiB", &random, subject::pin, Target::Speedup(1.8)),
        ("Stream, random over 1 GiB", &random, subject::stream, Target::Speedup(1.8)),
        ("Pin, 1,000 hot pages", &hot, subject::pin, Target::None),
    ];
    for (name, blocks, read, target) in cases {
        let ours =
            |threads| move || measure(|| in_parallel(threads, blocks, |share| read(file, share)));
        let contest = Contest::new(format!("{name}, shared"), blocks.len(), "page")
            .subject("Foreread, 2 threads", ours(2))
            .peer("Foreread, 1 thread", target, ours(1))
            .peer("Foreread, 64 threads", Target::None, ours(64))
            .peer("quick_cache, 2 threads", Target::None, || {
                measure(|| in_parallel(2, blocks, |share| quick.read(share)))
            });
        judge.run(contest)?;
    }
    // How far the hardware lets any shared count of pins scale.
    let (bare, random) = (&bare, &random);
    let limit =
        |threads| move || measure(|| in_parallel(threads, random, |share| Ok(bare.read(share))));
    let contest = Contest::new("An array and two atomics, random, shared", random.len(), "page")
        .subject("2 threads", limit(2))
        .peer("1 thread", Target::None, limit(1));
    judge.run(contest)
}
