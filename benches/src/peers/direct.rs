//! `pread` and `pwrite` with direct I/O.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result};
use rustix::fs::{Mode, OFlags};

use super::slots::slots;
use crate::data::{PAGE, probe};
use crate::measure::on_threads;
use crate::{Sample, measure};

fn open(path: &Path, flags: OFlags) -> Result<File> {
    let fd = rustix::fs::open(path, flags | OFlags::DIRECT | OFlags::CLOEXEC, Mode::from(0o644));
    Ok(fd.with_context(|| format!("opening {} for direct I/O", path.display()))?.into())
}

pub(super) fn open_to_read(path: &Path) -> Result<File> {
    open(path, OFlags::RDONLY)
}

pub(super) fn open_to_write(path: &Path) -> Result<File> {
    open(path, OFlags::RDWR | OFlags::CREATE)
}

/// Times reading `blocks` one by one, shared among `threads` that each have one buffer.
pub fn read(path: &Path, blocks: &[u64], threads: usize) -> Result<Sample> {
    let (file, mut pages) = (open_to_read(path)?, slots(threads, PAGE)?);
    let pages = pages.iter_mut().map(|slot| &mut slot[..]);
    let shares = blocks.chunks(blocks.len().div_ceil(threads)).zip(pages);
    measure(|| {
        on_threads(shares, |(blocks, page)| {
            let mut sum = 0;
            for block in blocks {
                file.read_exact_at(page, block * PAGE as u64)?;
                sum += probe(page);
            }
            Ok(sum)
        })
    })
}

/// Reads `blocks` one by one, again and again, until `is_done`. Gives the reads a second.
pub fn read_until(path: &Path, blocks: &[u64], is_done: impl Fn() -> bool) -> Result<f64> {
    let (file, page) = (open_to_read(path)?, &mut slots(1, PAGE)?[0]);
    let (start, mut reads) = (Instant::now(), 0);
    for block in blocks.iter().cycle().take_while(|_| !is_done()) {
        file.read_exact_at(page, block * PAGE as u64)?;
        reads += 1;
    }
    Ok(f64::from(reads) / start.elapsed().as_secs_f64())
}

/// Times reading, changing and writing each of `blocks`, then syncing the file. The answer is the
/// sum of what `change` returns.
pub fn update(path: &Path, blocks: &[u64], change: impl Fn(&mut [u8]) -> u64) -> Result<Sample> {
    let file = open_to_write(path)?;
    let page = &mut slots(1, PAGE)?[0];
    measure(|| {
        let mut sum = 0;
        for offset in blocks.iter().map(|block| block * PAGE as u64) {
            file.read_exact_at(page, offset)?;
            sum += change(page);
            file.write_all_at(page, offset)?;
        }
        file.sync_data()?;
        Ok(sum)
    })
}
