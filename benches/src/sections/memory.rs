//! What Foreread takes beyond the pages that it caches.

use anyhow::Result;
use bufmgr::File;
use bytesize::ByteSize;
use read_stream::ReadStream;

use crate::data::{GIB_PAGES, PAGE, draws, forward, scratch};
use crate::input::Input;
use crate::{Judge, Table, measure, subject, verdict};

/// The resident memory that making a pool of `mib` and streaming `blocks` adds, and the bytes of
/// the pages that it then holds.
fn footprint(path: &std::path::Path, mib: usize, blocks: &[u64]) -> Result<(u64, u64)> {
    let mut kept = None;
    let sample = measure(|| subject::stream(kept.insert(subject::open(path, mib)?), blocks))?;
    let frames = kept.map_or(0, |file| file.pool().frames());
    Ok((sample.peak_bytes, (frames.min(blocks.len()) * PAGE) as u64))
}

/// The resident memory that a stream of `len` random pages adds to a pool that is full already.
fn stream_growth(file: &File, len: usize) -> Result<u64> {
    let mut rng = fastrand::Rng::with_seed(1);
    // One page in 256 misses.
    let block = |index| if index % 256 == 0 { rng.u64(..GIB_PAGES) } else { rng.u64(..1000) };
    let mut stream =
        ReadStream::new(file.pool(), (0..len).map(block).map(|block| (file.page(block), ())));
    let sample = measure(|| {
        while stream.next_page()?.is_some() {}
        Ok(stream.stats().pages)
    })?;
    Ok(sample.peak_bytes)
}

/// Bookkeeping, a sparse file, and a long stream.
pub fn run(judge: &mut dyn Judge) -> Result<()> {
    let mut table = Table::new(&["Case", "Pages cached", "Other resident memory", "Target", "Met"]);
    let mut row = |case: &str, (resident, cached): (u64, u64), target: &str, limit: u64| {
        let other = resident.saturating_sub(cached);
        let [cached, size] = [cached, other].map(|bytes| ByteSize(bytes).to_string());
        table.row([case.to_owned(), cached, size, target.to_owned(), verdict(other <= limit)]);
    };
    let path = &Input::find()?.path;
    row(
        "A full pool of 1 GiB",
        footprint(path, 1024, &forward(GIB_PAGES))?,
        "2% of the pool",
        (1 << 30) / 50,
    );

    let directory = scratch()?;
    let sparse = directory.path().join("sparse");
    std::fs::File::create(&sparse)?.set_len(1 << 40)?;
    for count in [1000, 50_000] {
        let case = format!("{count} random pages of a sparse 1 TiB file, pool of 1 GiB");
        let (resident, cached) = footprint(&sparse, 1024, &draws(count, 1024 * GIB_PAGES, 1))?;
        row(&case, (resident, cached), "no more than the pages", cached);
    }

    let file = subject::open(path, 64)?;
    subject::stream(&file, &forward(GIB_PAGES))?;
    // One bound for every length: it has room for the longest plan that a stream keeps.
    for millions in [1, 20] {
        let growth = stream_growth(&file, millions * 1_000_000)?;
        row(&format!("A stream of {millions}M pages"), (growth, 0), "4 MiB", 4 << 20);
    }
    judge.show(table);
    Ok(())
}
