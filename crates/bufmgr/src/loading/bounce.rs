//! Memory for reads that span a gap.
//!
//! Such a read lands here whole, and its wanted pages are then copied to their frames. Reading
//! straight into the frames, with spare memory for each gap, would hand the device many small
//! pieces: every other page then takes 1.6 times as long as all of them.
#![allow(unsafe_code)]

use std::{collections::BTreeMap, ptr::NonNull, sync::Arc};

use pageio::{AfterFork, Buffer, Mapping};

use crate::{
    cgroup::Reservation,
    sync::unmodelled::{Mutex, lock},
};

/// The arena is at most the pool's size divided by this.
const POOL_DIVISOR: usize = 4;
/// Twice what a store of 30 ms and 1,000 MB/s has in flight.
const MOST_BYTES: usize = 64 << 20;

/// Hands out buffers from an arena that is mapped when it is first needed.
#[derive(Default)]
pub(crate) struct Bounce(Mutex<Mapped>);

#[derive(Default)]
struct Mapped {
    /// The size that was last tried.
    bytes: usize,
    /// `None` if there was no room for it.
    arena: Option<Arc<Arena>>,
}

struct Arena {
    mapping: Mapping,
    /// The length of each free stretch, by where it starts. No two are adjacent.
    free: Mutex<BTreeMap<usize, usize>>,
    _reservation: Reservation,
}

/// The part of an arena that is set aside for one read, until this is dropped.
pub(super) struct Space {
    arena: Arc<Arena>,
    start: usize,
    len: usize,
}

impl Bounce {
    /// How much a pool of `pool_bytes` has.
    pub(crate) fn capacity(pool_bytes: usize) -> usize {
        (pool_bytes / POOL_DIVISOR).min(MOST_BYTES)
    }

    /// The arena for a pool of `pool_bytes`. One of another size goes when its last buffer does.
    pub(super) fn sized_for(&self, pool_bytes: usize) -> Option<Lender> {
        let bytes = Self::capacity(pool_bytes);
        let mut mapped = lock(&self.0);
        if std::mem::replace(&mut mapped.bytes, bytes) != bytes {
            // Mapping takes system calls. Meanwhile others do without.
            let old = mapped.arena.take();
            drop((mapped, old));
            let arena = Arena::new(bytes).map(Arc::new);
            mapped = lock(&self.0);
            mapped.arena = arena;
        }
        mapped.arena.clone().map(Lender)
    }

    /// Lets go of an arena that no longer suits a pool of `pool_bytes`.
    pub(crate) fn note_resized(&self, pool_bytes: usize) {
        let mut mapped = lock(&self.0);
        let is_unsuited = mapped.bytes != Self::capacity(pool_bytes);
        let _old = is_unsuited.then(|| std::mem::take(&mut *mapped));
        drop(mapped);
    }
}

impl Arena {
    fn new(bytes: usize) -> Option<Self> {
        Some(Self {
            _reservation: Reservation::take(bytes).ok()?,
            mapping: Mapping::new(bytes, AfterFork::Absent).ok()?,
            free: Mutex::new(BTreeMap::from([(0, bytes)])),
        })
    }
}

/// An arena to borrow from.
pub(super) struct Lender(Arc<Arena>);

impl Lender {
    /// The lowest `len` free bytes, so that no more is ever touched than is in use at once.
    pub(super) fn lend(self, len: usize) -> Option<Space> {
        let mut free = lock(&self.0.free);
        let (start, free_len) = free.extract_if(.., |_, free_len| *free_len >= len).next()?;
        if free_len > len {
            free.insert(start + len, free_len - len);
        }
        drop(free);
        Some(Space { arena: self.0, start, len })
    }
}

impl Space {
    /// A buffer over its first `len` bytes.
    pub(super) fn into_buffer(self, len: usize) -> Buffer {
        assert!(len <= self.len, "a read outgrew its space");
        self.arena.mapping.prepare(self.start + len);
        // SAFETY: free stretches lie inside the mapping.
        let start = unsafe { self.arena.mapping.start().add(self.start) };
        // SAFETY: the mapping began as zeroes. The space keeps it alive, and keeps these bytes off
        // the free list, until the buffer is dropped.
        unsafe { Buffer::from_raw([NonNull::slice_from_raw_parts(start, len)], Arc::new(self)) }
    }
}

impl Drop for Space {
    fn drop(&mut self) {
        let mut free = lock(&self.arena.free);
        let len = self.len + free.remove(&(self.start + self.len)).unwrap_or(0);
        match free.range_mut(..self.start).next_back() {
            Some((start, before)) if start + *before == self.start => *before += len,
            _ => drop(free.insert(self.start, len)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_arena_goes_with_a_resize_once_its_last_read_has_ended() {
        let bounce = Bounce::default();
        let read = bounce.sized_for(1 << 20).unwrap().lend(512).unwrap();
        let arena = Arc::downgrade(&read.arena);
        bounce.note_resized(1 << 20);
        assert_eq!(arena.strong_count(), 2);
        bounce.note_resized(1 << 19);
        drop(read);
        assert_eq!(arena.strong_count(), 0);
    }

    #[test]
    fn buffers_never_overlap_and_all_of_the_arena_comes_back() {
        const BYTES: usize = 64 << 10;
        let (bounce, mut rng) = (Bounce::default(), fastrand::Rng::with_seed(1));
        let lend = |len| bounce.sized_for(POOL_DIVISOR * BYTES)?.lend(len);
        let mut held: Vec<Buffer> = Vec::new();
        for _ in 0..2000 {
            let len = 512 * rng.usize(1..20);
            let Some(new) = lend(len).map(|space| space.into_buffer(len)) else {
                held.swap_remove(rng.usize(..held.len()));
                continue;
            };
            let is_before = |a: &Buffer, b: &Buffer| a.address() + a.len() <= b.address();
            assert!(held.iter().all(|old| is_before(old, &new) || is_before(&new, old)));
            held.push(new);
        }
        held.clear();
        assert!(lend(BYTES + 512).is_none() && lend(BYTES).is_some());
    }
}
