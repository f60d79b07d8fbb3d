//! Reading through the kernel's cache: buffered `pread`, and a memory map.
#![allow(unsafe_code)]

use std::fmt;
use std::fs::File;
use std::num::NonZero;
use std::os::unix::fs::FileExt;

use anyhow::Result;
use memmap2::Mmap;
use rustix::fs::{Advice, fadvise};

use super::extents;
use super::slots::slots;
use crate::data::{PAGE, probe, probe_all};
use crate::{Sample, measure};

/// How many requests early [`Hint::WillNeed`] announces each.
const AHEAD: usize = 128;

/// What the kernel is told about the order of reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    /// Nothing.
    None,
    /// That the file is read in order.
    Sequential,
    /// That the order is random, and each request some time before it is made.
    WillNeed,
    /// That a map is to be filled a huge page at a time. `pread` has no such hint.
    HugePages,
}

impl fmt::Display for Hint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Hint::None => "no hint",
            Hint::Sequential => "SEQUENTIAL",
            Hint::WillNeed => "WILLNEED",
            Hint::HugePages => "HUGEPAGE",
        })
    }
}

/// Times `pread` of `blocks`, with ascending neighbours joined up to `request_bytes`.
pub fn pread(file: &File, blocks: &[u64], request_bytes: usize, hint: Hint) -> Result<Sample> {
    let advice = match hint {
        Hint::None | Hint::HugePages => Advice::Normal,
        Hint::Sequential => Advice::Sequential,
        Hint::WillNeed => Advice::Random,
    };
    fadvise(file, 0, None, advice)?;
    let extents = extents(blocks, request_bytes);
    let mut buffer = vec![1; request_bytes];
    measure(|| {
        let mut sum = 0;
        for (index, extent) in extents.iter().enumerate() {
            if let (Hint::WillNeed, Some(next)) = (hint, extents.get(index + AHEAD)) {
                fadvise(file, next.offset, NonZero::new(next.len as u64), Advice::WillNeed)?;
            }
            file.read_exact_at(&mut buffer[..extent.len], extent.offset)?;
            sum += probe_all(&buffer[..extent.len]);
        }
        Ok(sum)
    })
}

/// Times `pread` of each of `blocks` into the next of `mib` mebibytes of frames, as a cache must.
pub fn pread_into_frames(file: &File, blocks: &[u64], mib: usize) -> Result<Sample> {
    let mut frames = slots((mib << 20) / PAGE, PAGE)?;
    let turns = (0..frames.len()).cycle();
    measure(|| {
        let mut sum = 0;
        for (&block, frame) in blocks.iter().zip(turns) {
            file.read_exact_at(&mut frames[frame], block * PAGE as u64)?;
            sum += probe(&frames[frame]);
        }
        Ok(sum)
    })
}

/// Times touching `blocks` through a new map of the file.
pub fn mmap(file: &File, blocks: &[u64], hint: Hint) -> Result<Sample> {
    // SAFETY: the benchmarks' input files are written once, before anything maps them.
    let map = unsafe { Mmap::map(file)? };
    map.advise(match hint {
        Hint::None => memmap2::Advice::Normal,
        Hint::Sequential => memmap2::Advice::Sequential,
        Hint::WillNeed => memmap2::Advice::Random,
        Hint::HugePages => memmap2::Advice::HugePage,
    })?;
    measure(|| {
        let mut sum = 0;
        for (index, &block) in blocks.iter().enumerate() {
            if let (Hint::WillNeed, Some(&next)) = (hint, blocks.get(index + AHEAD)) {
                map.advise_range(memmap2::Advice::WillNeed, next as usize * PAGE, PAGE)?;
            }
            sum += probe(&map[block as usize * PAGE..]);
        }
        Ok(sum)
    })
}
