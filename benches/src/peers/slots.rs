//! Buffers for direct I/O: adjacent, on huge pages, and faulted in before any timing.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::rc::Rc;

use anyhow::Result;
use memmap2::{Advice, MmapMut};
use tokio_uring::buf::{IoBuf, IoBufMut};

const HUGE_PAGE: usize = 2 << 20;

/// One buffer's share of a mapping. No two slots overlap.
pub struct Slot {
    bytes: NonNull<[u8]>,
    _mapping: Rc<MmapMut>,
}

/// `count` slots of `len` bytes, filled with random bytes.
pub fn slots(count: usize, len: usize) -> Result<Vec<Slot>> {
    let mut mapping = MmapMut::map_anon((count * len).next_multiple_of(HUGE_PAGE) + HUGE_PAGE)?;
    mapping.advise(Advice::HugePage)?;
    let start = mapping.as_ptr().align_offset(HUGE_PAGE);
    let memory = &mut mapping[start..][..count * len];
    fastrand::Rng::with_seed(0).fill(memory);
    let parts: Vec<_> = memory.chunks_mut(len).map(NonNull::from).collect();
    let mapping = Rc::new(mapping);
    Ok(parts.into_iter().map(|bytes| Slot { bytes, _mapping: mapping.clone() }).collect())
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
