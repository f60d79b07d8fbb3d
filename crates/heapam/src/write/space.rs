//! Which pages have room. Only a hint, kept in memory: a page is checked under its latch.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::format::tuple::MIN_TUPLE_SIZE;

#[derive(Default)]
pub(super) struct FreeSpace {
    by_room: BTreeSet<(usize, u32)>,
    by_block: FxHashMap<u32, usize>,
}

impl FreeSpace {
    /// The fullest page that has room for a tuple of `size`.
    pub fn find(&self, size: usize) -> Option<u32> {
        self.by_room.range((size, 0)..).next().map(|&(_, block)| block)
    }

    pub fn note(&mut self, block: u32, room: usize) {
        if self.by_block.get(&block) == Some(&room) {
            return;
        }
        if let Some(old) = self.by_block.remove(&block) {
            self.by_room.remove(&(old, block));
        }
        if room >= MIN_TUPLE_SIZE {
            self.by_block.insert(block, room);
            self.by_room.insert((room, block));
        }
    }
}
