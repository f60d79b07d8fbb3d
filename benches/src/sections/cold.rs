//! A gibibyte on the disk, through a pool an eighth of its size.

use std::fs;
use std::path::Path;

use anyhow::Result;
use bufmgr::{File, FileOptions};
use replay::uncache;

use crate::data::{GIB_PAGES, PAGE, draws, forward, random_file, scattered, wake_free_memory};
use crate::input::Input;
use crate::peers::kernel_cache::{self, Hint};
use crate::peers::{Tuning, ceiling};
use crate::postgres::{Server, Settings};
use crate::subject::{self, NAME};
use crate::{Contest, Judge, Sample, Target, measure};

pub(super) const POOL_MIB: usize = 128;

/// Pages in a random run: twice the pool.
pub(super) const RANDOM_PAGES: u64 = GIB_PAGES / 4;

/// Streams `blocks` through a new pool, whose page faults are part of the time.
pub(super) fn fresh(path: &Path, blocks: &[u64]) -> Result<Sample> {
    let file = subject::open(path, POOL_MIB)?;
    wake_free_memory(2 * POOL_MIB)?;
    measure(|| subject::stream(&file, blocks))
}

/// Reads random pages of a file, a quarter of which are used again and again.
fn churn(other: &File, seed: u64) -> Result<()> {
    let pages = other.page_count();
    let (once, often) = (draws(12_000, pages, seed), draws(4_000, pages, 0));
    let mixed = once.iter().zip(often.iter().cycle()).flat_map(|(&a, &b)| [a, b]);
    subject::stream(other, &mixed.collect::<Vec<_>>()).map(drop)
}

/// A contender that streams `blocks` through a pool that random reads have churned, and do again
/// before each run.
fn churned<'a>(path: &Path, blocks: &'a [u64]) -> Result<impl FnMut() -> Result<Sample> + use<'a>> {
    let other = subject::open(&random_file(512)?, POOL_MIB)?;
    let file = other.pool().open(path, FileOptions::read_only())?;
    let mut seed = 2;
    (1..=seed).try_for_each(|seed| churn(&other, seed))?;
    Ok(move || {
        seed += 1;
        file.invalidate(0..GIB_PAGES)?;
        churn(&other, seed)?;
        measure(|| subject::stream(&file, blocks))
    })
}

/// Adds the bare io_uring loop, where there is io_uring.
pub(super) fn against_ceiling<'a>(
    contest: Contest<'a>,
    target: Target,
    path: &'a Path,
    blocks: &'a [u64],
) -> Contest<'a> {
    let tunings = Tuning::for_blocks(blocks);
    contest.peer_at_best("ceiling", target, tunings, |&tuning| ceiling::read(path, blocks, tuning))
}

/// Adds that loop with its target, and the same with as much memory to go round as the pool has.
pub(super) fn against_both_ceilings<'a>(
    contest: Contest<'a>,
    path: &'a Path,
    blocks: &'a [u64],
) -> Contest<'a> {
    let spread = Tuning::for_blocks(blocks).pop().map(|tuning| tuning.spread_over(POOL_MIB));
    let contest = against_ceiling(contest, Target::Speedup(0.85), path, blocks);
    contest.peer_at_best("ceiling into 128 MiB", Target::None, spread, |&tuning| {
        ceiling::read(path, blocks, tuning)
    })
}

/// PostgreSQL is faster when it has nothing to evict, so it gets room for the whole input.
fn servers(input: &Input) -> Result<Vec<Server>> {
    input.servers(Settings { buffers_mib: 1088, ..Input::SETTINGS })
}

fn postgres(server: &Server, blocks: &[u64]) -> Result<Sample> {
    server.evict(&[Input::TABLE])?;
    server.time_stream(Input::TABLE, blocks)
}

/// Runs a peer that fills the kernel's cache, with that cache empty before and after.
fn uncached(path: &Path, read: impl FnOnce(&fs::File) -> Result<Sample>) -> Result<Sample> {
    let file = fs::File::open(path)?;
    uncache(path)?;
    wake_free_memory(1200)?;
    let sample = read(&file)?;
    uncache(path)?;
    Ok(sample)
}

fn against_ceiling_when_churned(
    judge: &mut dyn Judge,
    name: &str,
    path: &Path,
    blocks: &[u64],
) -> Result<()> {
    let contest = Contest::new(format!("{name}, churned pool"), blocks.len(), "page")
        .subject(NAME, churned(path, blocks)?);
    judge.run(against_both_ceilings(contest, path, blocks))
}

/// Every page in order.
pub fn sequential(judge: &mut dyn Judge) -> Result<()> {
    let input = Input::find()?;
    let (path, blocks) = (&input.path, &forward(GIB_PAGES));
    let servers = servers(&input)?;
    let pread =
        |&hint: &Hint| uncached(path, |file| kernel_cache::pread(file, blocks, 128 << 10, hint));
    let mmap = |&hint: &Hint| uncached(path, |file| kernel_cache::mmap(file, blocks, hint));
    let contest = Contest::new("Sequential, fresh pool", blocks.len(), "page")
        .rounds(3)
        .subject(NAME, || fresh(path, blocks));
    let contest = against_ceiling(contest, Target::Speedup(0.85), path, blocks)
        .peer_at_best("PostgreSQL 18", Target::Speedup(2.0), &servers, |server| {
            postgres(server, blocks)
        })
        .peer_at_best("`pread`", Target::Speedup(1.0), [Hint::None, Hint::Sequential], pread)
        .peer_at_best("mmap", Target::Speedup(1.0), [Hint::Sequential, Hint::HugePages], mmap);
    judge.run(contest)?;
    against_ceiling_when_churned(judge, "Sequential", path, blocks)
}

/// Pages far apart.
pub fn random(judge: &mut dyn Judge) -> Result<()> {
    let input = Input::find()?;
    let (path, blocks) = (&input.path, &scattered(RANDOM_PAGES, GIB_PAGES));
    let servers = servers(&input)?;
    let pread = |&hint: &Hint| uncached(path, |file| kernel_cache::pread(file, blocks, PAGE, hint));
    let mmap = |&hint: &Hint| uncached(path, |file| kernel_cache::mmap(file, blocks, hint));
    let contest = Contest::new("Random, fresh pool", blocks.len(), "page")
        .subject(NAME, || fresh(path, blocks));
    let contest = against_ceiling(contest, Target::Speedup(0.85), path, blocks)
        .peer_at_best("PostgreSQL 18", Target::None, &servers, |server| postgres(server, blocks))
        .peer_at_best("plain `pread`", Target::None, [Hint::None], pread)
        .peer_at_best("`pread`", Target::None, [Hint::WillNeed], pread)
        .peer_at_best("mmap", Target::None, [Hint::WillNeed], mmap);
    judge.run(contest)?;
    against_ceiling_when_churned(judge, "Random", path, blocks)
}
