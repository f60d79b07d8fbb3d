//! The files that benchmarks read: made once, and kept in the data directory.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
pub use bench_harness::data::{directory, wake_free_memory};
use replay::{Fit, Pattern, uncache};
use tempfile::{NamedTempFile, TempDir};

/// Bytes in a page, unless a benchmark says otherwise.
pub const PAGE: usize = 8192;

/// Pages in a gibibyte, which is also a segment of a PostgreSQL table.
pub const GIB_PAGES: u64 = (1 << 30) / PAGE as u64;

/// The byte of each page that contenders read and add up. In PostgreSQL's pages it is part of the
/// checksum, so a wrong page changes the sum.
pub const PROBE: usize = 8;

/// The probe byte of a page.
#[inline]
pub fn probe(page: &[u8]) -> u64 {
    page[PROBE].into()
}

/// The sum of the probe bytes of adjacent pages.
pub fn probe_all(pages: &[u8]) -> u64 {
    pages.chunks(PAGE).map(probe).sum()
}

/// A directory on the measured disk that is removed when dropped.
pub fn scratch() -> Result<TempDir> {
    Ok(TempDir::with_prefix_in("scratch-", directory()?)?)
}

/// A file of `mib` mebibytes of seeded random bytes.
pub fn random_file(mib: u64) -> Result<PathBuf> {
    let path = directory()?.join(format!("random-{mib}MiB"));
    if !path.exists() {
        eprintln!("writing {}", path.display());
        let file = NamedTempFile::new_in(directory()?)?;
        fill(file.path(), mib)?;
        file.persist(&path)?;
    }
    Ok(path)
}

/// Writes `mib` mebibytes of seeded random bytes, and leaves them on the disk alone.
pub fn fill(path: &Path, mib: u64) -> Result<()> {
    let mut file = File::create(path)?;
    let mut rng = fastrand::Rng::with_seed(mib);
    let mut chunk = vec![0; 1 << 20];
    for _ in 0..mib {
        rng.fill(&mut chunk);
        file.write_all(&chunk)?;
    }
    Ok(uncache(path)?)
}

/// `count` blocks below `pages`, each drawn afresh.
pub fn draws(count: usize, pages: u64, seed: u64) -> Vec<u64> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| rng.u64(..pages)).collect()
}

/// Every block below `pages`, in order.
pub fn forward(pages: u64) -> Vec<u64> {
    (0..pages).collect()
}

/// `count` blocks below `pages` in random order, none repeated and no two adjacent.
pub fn scattered(count: u64, pages: u64) -> Vec<u64> {
    Pattern::Random { run: 1 }.blocks(Fit::file(pages).at_most(count).seed(1)).collect()
}
