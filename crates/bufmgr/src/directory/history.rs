//! A short memory of evicted pages, and of when each was last used.
//!
//! It is a hash table of fingerprints in buckets of four, where a new entry replaces the oldest.
//! It only steers eviction, so a rare false match does no harm.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::id::PageKey;

/// This many neighbouring blocks have neighbouring buckets, so that a scan reads the table in order.
const NEIGHBOURS: u64 = 64;
/// Times are kept in units of which a pool's worth of misses has at least this many.
const TICKS_PER_POOL: usize = 256;

#[derive(Clone, Copy, Default)]
struct Entry {
    /// Zero if the entry is empty.
    fingerprint: u16,
    tick: u16,
}

#[derive(Default)]
pub(super) struct History {
    /// Empty until a page is evicted.
    buckets: Vec<[Entry; 4]>,
    /// A tick is two to this power of misses.
    tick_shift: u32,
    /// A page is forgotten this many misses after its last use.
    span: u32,
}

impl History {
    /// What it takes for each frame of the pool: two entries.
    pub(super) const BYTES_PER_FRAME: usize = 2 * size_of::<Entry>();

    pub(super) fn new(frames: usize) -> Self {
        Self {
            buckets: vec![Default::default(); frames.div_ceil(2)],
            tick_shift: (frames / TICKS_PER_POOL).max(1).ilog2(),
            span: (2 * frames + frames / 2) as u32,
        }
    }

    pub(super) fn is_missing(&self) -> bool {
        self.buckets.is_empty()
    }

    fn place_of(&self, key: PageKey) -> (usize, u16) {
        // Without the random half of the file's id, so that a simulated run repeats.
        let mixed = FxBuildHasher.hash_one((key.file as u32, key.block / NEIGHBOURS));
        let hash = (mixed ^ mixed >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let (first, offset) = ((hash >> 32) as u32 >> 1, (key.block % NEIGHBOURS) as u32);
        let fingerprint = ((hash >> 16) as u16).wrapping_add(offset as u16).max(1);
        (((first + offset) % self.buckets.len() as u32) as usize, fingerprint)
    }

    fn age_of(&self, entry: Entry, now: u32) -> u32 {
        match entry.fingerprint {
            0 => u32::MAX,
            _ => u32::from(((now >> self.tick_shift) as u16).wrapping_sub(entry.tick))
                .saturating_mul(1 << self.tick_shift),
        }
    }

    /// Notes that `key`, last used at `stamp`, has been evicted.
    pub(super) fn record(&mut self, key: PageKey, stamp: u32, now: u32) {
        if now.wrapping_sub(stamp) < self.span {
            let (index, fingerprint) = self.place_of(key);
            let bucket = &self.buckets[index];
            let own = bucket.iter().position(|it| it.fingerprint == fingerprint);
            let oldest = own.or_else(|| (0..4).max_by_key(|&way| self.age_of(bucket[way], now)));
            self.buckets[index][oldest.expect("a bucket has entries")] =
                Entry { fingerprint, tick: (stamp >> self.tick_shift) as u16 };
        }
    }

    /// Forgets `key`, and gives how long ago it was last used, if that was remembered.
    pub(super) fn recall(&mut self, key: PageKey, now: u32) -> Option<u32> {
        if self.is_missing() {
            return None;
        }
        let (index, fingerprint) = self.place_of(key);
        let entry = self.buckets[index].iter_mut().find(|it| it.fingerprint == fingerprint)?;
        let entry = std::mem::take(entry);
        Some(self.age_of(entry, now)).filter(|&age| age < self.span)
    }
}
