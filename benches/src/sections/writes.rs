//! Loading, checkpoints and updates. Every contender ends with its data synced.

use std::path::Path;

use anyhow::Result;
use bufmgr::{File, FileOptions, Writable, WritePolicy};

use crate::data::{PAGE, draws, fill, forward, probe, scattered, scratch, wake_free_memory};
use crate::peers::{Tuning, ceiling, direct};
use crate::subject::{self, NAME};
use crate::{Contest, Judge, Sample, Target, measure};

const FILE_MIB: usize = 320;
const FILE_PAGES: u64 = ((FILE_MIB << 20) / PAGE) as u64;

fn open(path: &Path, pool_mib: usize) -> Result<File<Writable>> {
    Ok(subject::pool(pool_mib)?.open(path, FileOptions::writable(WritePolicy::Steal).create())?)
}

/// An update. It leaves the probe byte alone, so that every run has the same answer.
fn change(page: &mut [u8]) -> u64 {
    page[100] = page[100].wrapping_add(1);
    probe(page)
}

fn against_ceiling<'a>(
    contest: Contest<'a>,
    blocks: &[u64],
    write: impl Fn(&Tuning) -> Result<Sample> + Clone + 'a,
) -> Contest<'a> {
    contest.peer_at_best("ceiling", Target::Speedup(0.8), Tuning::for_blocks(blocks), write)
}

/// Fills a new file through a pool a tenth of its size.
fn load(judge: &mut dyn Judge) -> Result<()> {
    let blocks = &forward(FILE_PAGES);
    let mut image = vec![0; PAGE];
    fastrand::Rng::with_seed(0).fill(&mut image);
    let contest = Contest::new("Bulk load", blocks.len(), "page").subject(NAME, || {
        let directory = scratch()?;
        let file = open(&directory.path().join("loaded"), FILE_MIB / 10)?;
        let client = file.pool().client();
        wake_free_memory(FILE_MIB / 2)?;
        measure(|| {
            file.extend(FILE_PAGES)?;
            for &block in blocks {
                drop(client.overwrite(file.page(block), |page| page.copy_from_slice(&image))?);
            }
            file.checkpoint()?;
            Ok(0)
        })
    });
    judge.run(against_ceiling(contest, blocks, |&tuning| {
        ceiling::write(&scratch()?.path().join("loaded"), blocks, tuning)
    }))
}

/// Writes out pages that are dirty in a pool which holds them all.
fn checkpoint(judge: &mut dyn Judge, name: &str, path: &Path, blocks: &[u64]) -> Result<()> {
    let file = open(path, FILE_MIB + 64)?;
    let client = file.pool().client();
    let contest = Contest::new(name, blocks.len(), "page").subject(NAME, || {
        for &block in blocks {
            drop(client.overwrite(file.page(block), |page| page.fill(block as u8 | 1))?);
        }
        measure(|| Ok(file.checkpoint().map(|_| 0)?))
    });
    let mut sorted = blocks.to_vec();
    sorted.sort_unstable();
    judge.run(against_ceiling(contest, &sorted, |&tuning| ceiling::write(path, &sorted, tuning)))
}

/// Changes random pages of a file ten times the pool's size.
fn update(judge: &mut dyn Judge, path: &Path) -> Result<()> {
    let blocks = &draws(15_000, FILE_PAGES, 1);
    let ours = || {
        let file = open(path, FILE_MIB / 10)?;
        measure(|| {
            let mut stream = subject::open_stream(&file, blocks);
            let mut sum = 0;
            while let Some((page, ())) = stream.next_page()? {
                sum += change(&mut page.write()?);
            }
            file.checkpoint()?;
            Ok(sum)
        })
    };
    let contest = Contest::new("Random updates", blocks.len(), "page")
        .rounds(3)
        .subject(NAME, ours)
        .peer("direct `pread` and `pwrite`", Target::Speedup(2.0), || {
            direct::update(path, blocks, change)
        });
    judge.run(contest)
}

/// All of them.
pub fn run(judge: &mut dyn Judge) -> Result<()> {
    load(judge)?;
    let directory = scratch()?;
    let path = &directory.path().join("updated");
    fill(path, FILE_MIB as u64)?;
    update(judge, path)?;
    checkpoint(judge, "Checkpoint, every page", path, &forward(FILE_PAGES))?;
    checkpoint(judge, "Checkpoint, scattered pages", path, &scattered(10_000, FILE_PAGES))
}
