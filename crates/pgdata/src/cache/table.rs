//! A bounded hash table: open addressing, linear probing, no tombstones, clock eviction.

use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;

/// Slots for each entry. A probe past the first slot is a mispredicted branch, which costs more
/// than the rest of a hit, so the table is kept sparse.
const SPARSENESS: usize = 4;

pub(super) struct Table<K, V> {
    /// A power of two in length.
    slots: Vec<Option<Entry<K, V>>>,
    len: usize,
    capacity: usize,
    /// Where the search for an entry to evict goes on from.
    hand: usize,
}

struct Entry<K, V> {
    key: K,
    value: V,
    used: bool,
}

impl<K: Hash + Eq, V> Table<K, V> {
    pub(super) fn new(capacity: usize) -> Self {
        Self { slots: vacant(16), len: 0, capacity, hand: 0 }
    }

    #[inline]
    fn wrap(&self, slot: usize) -> usize {
        slot & (self.slots.len() - 1)
    }

    #[inline]
    fn home(&self, key: &K) -> usize {
        // The slot comes from the top bits, which one more multiplication mixes well.
        let hash = FxBuildHasher.hash_one(key).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
        ((hash * self.slots.len() as u64) >> 32) as usize
    }

    /// The slot that holds `key`, which now counts as used.
    #[inline]
    pub(super) fn find(&mut self, key: &K) -> Option<usize> {
        let mut slot = self.home(key);
        loop {
            let entry = self.slots[slot].as_mut()?;
            if entry.key == *key {
                entry.used = true;
                return Some(slot);
            }
            slot = self.wrap(slot + 1);
        }
    }

    #[inline]
    pub(super) fn value(&self, slot: usize) -> &V {
        &self.slots[slot].as_ref().expect("the slot was just found or filled").value
    }

    /// Adds a key that is not in the table, and returns its slot.
    pub(super) fn insert(&mut self, key: K, value: V) -> usize {
        if self.len == self.capacity {
            self.evict();
        } else if self.len * SPARSENESS >= self.slots.len() {
            let larger = vacant(self.slots.len() * 2);
            for entry in std::mem::replace(&mut self.slots, larger).into_iter().flatten() {
                self.place(entry);
            }
        }
        self.len += 1;
        self.place(Entry { key, value, used: false })
    }

    pub(super) fn remove(&mut self, key: &K) {
        if let Some(slot) = self.find(key) {
            self.vacate(slot);
        }
    }

    fn place(&mut self, entry: Entry<K, V>) -> usize {
        let mut slot = self.home(&entry.key);
        while self.slots[slot].is_some() {
            slot = self.wrap(slot + 1);
        }
        self.slots[slot] = Some(entry);
        slot
    }

    fn evict(&mut self) {
        // An odd stride visits every slot. A stride of one would empty the table behind the hand
        // and leave long chains in front of it.
        let stride = (self.slots.len() as f64 * 0.618) as usize | 1;
        loop {
            self.hand = self.wrap(self.hand + stride);
            if let Some(entry) = &mut self.slots[self.hand]
                && !std::mem::take(&mut entry.used)
            {
                return self.vacate(self.hand);
            }
        }
    }

    /// Empties `hole`, and moves back the entries whose probes passed over it.
    fn vacate(&mut self, mut hole: usize) {
        self.slots[hole] = None;
        self.len -= 1;
        let mut slot = self.wrap(hole + 1);
        while let Some(entry) = &self.slots[slot] {
            let probed = self.wrap(slot.wrapping_sub(self.home(&entry.key)));
            if probed >= self.wrap(slot.wrapping_sub(hole)) {
                self.slots.swap(hole, slot);
                hole = slot;
            }
            slot = self.wrap(slot + 1);
        }
    }
}

fn vacant<T>(len: usize) -> Vec<Option<T>> {
    std::iter::repeat_with(|| None).take(len).collect()
}
