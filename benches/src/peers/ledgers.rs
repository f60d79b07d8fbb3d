//! The conventional ways to keep count of a client's pins.

use rustc_hash::FxHashMap;

const VACANT: u32 = u32::MAX;

/// Eight counts searched one by one until the first match, and a hash table for the rest.
#[derive(Debug)]
pub struct EarlyExit {
    /// Frame and count.
    entries: [(u32, u32); 8],
    overflow: FxHashMap<u32, u32>,
    next_victim: usize,
}

impl Default for EarlyExit {
    fn default() -> Self {
        EarlyExit { entries: [(VACANT, 0); 8], overflow: FxHashMap::default(), next_victim: 0 }
    }
}

impl EarlyExit {
    #[inline]
    fn find(&self, frame: u32) -> Option<usize> {
        self.entries.iter().position(|entry| entry.0 == frame)
    }

    /// Counts a pin, and says whether it is the frame's first.
    #[inline]
    pub fn acquire(&mut self, frame: u32) -> bool {
        let count = match self.find(frame) {
            Some(index) => Some(&mut self.entries[index].1),
            None => self.overflow.get_mut(&frame),
        };
        if let Some(count) = count {
            *count += 1;
            return false;
        }
        let index = self.find(VACANT).unwrap_or_else(|| {
            self.next_victim = (self.next_victim + 1) % self.entries.len();
            let (victim, count) = self.entries[self.next_victim];
            self.overflow.insert(victim, count);
            self.next_victim
        });
        self.entries[index] = (frame, 1);
        true
    }

    /// Counts a release of a pinned frame, and says whether it is the last.
    #[inline]
    pub fn release(&mut self, frame: u32) -> bool {
        let index = self.find(frame);
        let count = match index {
            Some(index) => &mut self.entries[index].1,
            None => self.overflow.get_mut(&frame).expect("the frame is pinned"),
        };
        *count -= 1;
        let is_last = *count == 0;
        match index {
            Some(index) if is_last => self.entries[index].0 = VACANT,
            None if is_last => drop(self.overflow.remove(&frame)),
            _ => {}
        }
        is_last
    }
}

/// A list of pins that forgets one by searching from the newest, and moving the last into its place.
#[derive(Debug, Default)]
pub struct SearchAndSwap(Vec<u32>);

impl SearchAndSwap {
    /// Adds a pin.
    #[inline]
    pub fn remember(&mut self, frame: u32) {
        self.0.push(frame);
    }

    /// Removes a remembered pin, and returns it.
    #[inline]
    pub fn forget(&mut self, frame: u32) -> u32 {
        let index = self.0.iter().rposition(|&held| held == frame);
        self.0.swap_remove(index.expect("the pin is remembered"))
    }
}
