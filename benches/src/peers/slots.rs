//! Buffers for direct I/O: adjacent, on huge pages, and faulted in before any timing.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;

use anyhow::Result;
use memmap2::{Advice, MmapMut};
use pageio::Buffer;
use tokio_uring::buf::{IoBuf, IoBufMut};

const HUGE_PAGE: usize = 2 << 20;

/// One buffer's share of a mapping. No two slots overlap.
pub struct Slot {
    bytes: NonNull<[u8]>,
    mapping: Arc<MmapMut>,
}

// SAFETY: a shared slot gives only shared bytes.
unsafe impl Sync for Slot {}

/// `count` slots of `len` bytes. No page of them is all zeros, which a disk might treat specially.
pub fn slots(count: usize, len: usize) -> Result<Vec<Slot>> {
    let mut mapping = MmapMut::map_anon((count * len).next_multiple_of(HUGE_PAGE) + HUGE_PAGE)?;
    mapping.advise(Advice::HugePage)?;
    let start = mapping.as_ptr().align_offset(HUGE_PAGE);
    let memory = &mut mapping[start..][..count * len];
    memory.iter_mut().step_by(4096).for_each(|byte| *byte = 1);
    let parts: Vec<_> = memory.chunks_mut(len).map(NonNull::from).collect();
    let mapping = Arc::new(mapping);
    Ok(parts.into_iter().map(|bytes| Slot { bytes, mapping: mapping.clone() }).collect())
}

impl Slot {
    /// Gives up its first `len` bytes as an engine's buffer, if it has that many.
    pub fn split_off(&mut self, len: usize) -> Option<Buffer> {
        let (front, rest) = self.split_at_mut_checked(len)?;
        let (front, rest) = (NonNull::from(front), NonNull::from(rest));
        self.bytes = rest;
        // SAFETY: the slot no longer covers `front`, and the buffer keeps the mapping alive.
        Some(unsafe { Buffer::from_raw([front], self.mapping.clone()) })
    }
}

impl Deref for Slot {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the slot keeps the mapping alive, and nothing else refers to its part of it.
        unsafe { self.bytes.as_ref() }
    }
}

impl DerefMut for Slot {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`.
        unsafe { self.bytes.as_mut() }
    }
}

// SAFETY: the bytes are in the mapping, so they stay put when the slot moves; all are initialised.
unsafe impl IoBuf for Slot {
    fn stable_ptr(&self) -> *const u8 {
        self.bytes.as_ptr().cast()
    }

    fn bytes_init(&self) -> usize {
        self.bytes.len()
    }

    fn bytes_total(&self) -> usize {
        self.bytes.len()
    }
}

// SAFETY: as for `IoBuf`, and the slot alone may write to its bytes.
unsafe impl IoBufMut for Slot {
    fn stable_mut_ptr(&mut self) -> *mut u8 {
        self.bytes.as_ptr().cast()
    }

    unsafe fn set_init(&mut self, _: usize) {}
}
