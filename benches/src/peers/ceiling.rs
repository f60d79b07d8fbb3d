//! The ceiling: a bare io_uring loop with direct I/O, which caches nothing and keeps no order.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::mem::ManuallyDrop;
use std::os::fd::AsRawFd;
use std::path::Path;

use anyhow::{Result, ensure};
use io_uring::{IoUring, opcode, types::Fd};

use super::slots::slots;
use super::{Extent, Tuning, direct, extents};
use crate::data::{PAGE, probe_all};
use crate::{Sample, measure};

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Read,
    Write,
}

/// Whether this machine lets us use io_uring.
pub fn is_available() -> bool {
    IoUring::new(1).is_ok()
}

/// Times reading `blocks`.
pub fn read(path: &Path, blocks: &[u64], tuning: Tuning) -> Result<Sample> {
    read_extents(path, extents(blocks, tuning.request_bytes), tuning)
}

/// Times reading `extents`, none of which may be longer than the tuning's requests.
pub fn read_extents(path: &Path, extents: Vec<Extent>, tuning: Tuning) -> Result<Sample> {
    transfer(&direct::open_to_read(path)?, Direction::Read, extents, tuning)
}

/// Prepares the ceiling of a cached scan: reading a word of each cache line of a file's bytes, from
/// huge pages.
pub fn cache_lines(path: &Path) -> Result<impl Fn() -> Result<Sample> + use<>> {
    let mut file = File::open(path)?;
    let mut memory = slots(1, file.metadata()?.len() as usize)?.remove(0);
    file.read_exact(&mut memory)?;
    replay::uncache(path)?;
    let words = |line: &[u8; 64]| u64::from_ne_bytes(line.as_chunks().0[0]);
    Ok(move || {
        let read = || Ok(memory.as_chunks().0.iter().map(words).fold(0, u64::wrapping_add));
        Ok(measure(read)?.unchecked())
    })
}

/// Times writing `blocks` and syncing the file. The file is given its length first, because a
/// direct write that extends a file is not asynchronous.
pub fn write(path: &Path, blocks: &[u64], tuning: Tuning) -> Result<Sample> {
    let file = direct::open_to_write(path)?;
    let end = blocks.iter().max().map_or(0, |last| (last + 1) * PAGE as u64);
    file.set_len(end.max(file.metadata()?.len()))?;
    Ok(transfer(&file, Direction::Write, extents(blocks, tuning.request_bytes), tuning)?
        .unchecked())
}

fn transfer(
    file: &File,
    direction: Direction,
    extents: Vec<Extent>,
    tuning: Tuning,
) -> Result<Sample> {
    let mut ring = IoUring::new(tuning.depth.next_power_of_two() as u32)?;
    // After an error requests may still be in flight, so the memory is freed on success alone.
    let mut slots = ManuallyDrop::new(slots(tuning.buffers, tuning.request_bytes)?);
    let mut extents = extents.into_iter();
    let mut free: VecDeque<_> = (0..tuning.buffers).collect();
    let mut lens = vec![0; tuning.buffers];
    let fd = Fd(file.as_raw_fd());
    let sample = measure(|| {
        let mut sum = 0;
        while extents.len() > 0 || free.len() < tuning.buffers {
            while tuning.buffers - free.len() < tuning.depth
                && let Some(extent) = extents.next()
            {
                let slot = free.pop_front().expect("fewer are in flight than there are buffers");
                lens[slot] = extent.len;
                let (memory, len) = (slots[slot].as_mut_ptr(), extent.len as u32);
                let entry = match direction {
                    Direction::Read => {
                        opcode::Read::new(fd, memory, len).offset(extent.offset).build()
                    }
                    Direction::Write => {
                        opcode::Write::new(fd, memory, len).offset(extent.offset).build()
                    }
                };
                // SAFETY: the slot holds `len` bytes, and is neither touched nor freed until this
                // request's completion has been seen.
                unsafe { ring.submission().push(&entry.user_data(slot as u64))? };
            }
            // Waiting for an eighth of them makes the next submit a batch.
            match ring.submit_and_wait((tuning.buffers - free.len()).div_ceil(8)) {
                Err(error) if error.kind() != io::ErrorKind::Interrupted => {
                    return Err(error.into());
                }
                _ => {}
            }
            for completion in ring.completion() {
                let (slot, result) = (completion.user_data() as usize, completion.result());
                ensure!(result >= 0, io::Error::from_raw_os_error(-result));
                ensure!(result as usize == lens[slot], "moved {result} of {} bytes", lens[slot]);
                sum += probe_all(&slots[slot][..lens[slot]]);
                free.push_back(slot);
            }
        }
        if direction == Direction::Write {
            file.sync_data()?;
        }
        Ok(sum)
    })?;
    drop(ManuallyDrop::into_inner(slots));
    Ok(sample)
}
