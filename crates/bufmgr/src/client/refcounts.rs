//! How often one client has each frame pinned, so that only the first pin and the last release
//! touch shared memory.
//!
//! A frame hashes to one group of eight ids, which is searched in one step. Groups double as more
//! pins are held, so a search costs the same for one pin as for thousands. The rare frame whose
//! group is full goes to a hash table.

use rustc_hash::FxHashMap;

use super::simd::{LANES, matches};

const VACANT: u32 = u32::MAX;
/// Groups double when they average this many ids.
const LOAD: usize = 2;

#[derive(Clone)]
#[repr(align(64))]
struct Group {
    ids: [u32; LANES],
    counts: [u32; LANES],
}

const EMPTY: Group = Group { ids: [VACANT; LANES], counts: [0; LANES] };

/// Where a count was when it was last seen. It spares a search, and is checked before use.
#[derive(Clone, Copy, Debug)]
pub struct Place(u32);

/// Counts by frame number, which must be below `u32::MAX`.
pub struct RefCounts {
    groups: Box<[Group]>,
    frames: usize,
    overflow: FxHashMap<u32, u32>,
    /// For each group, how many of its frames are in `overflow`. Empty until one is.
    spilled: Vec<u32>,
}

impl Default for RefCounts {
    fn default() -> Self {
        Self::with_groups(2)
    }
}

impl RefCounts {
    fn with_groups(groups: usize) -> Self {
        Self {
            groups: vec![EMPTY; groups].into(),
            frames: 0,
            overflow: FxHashMap::default(),
            spilled: Vec::new(),
        }
    }

    #[inline(always)]
    fn group_of(&self, frame: u32) -> usize {
        ((u64::from(frame.wrapping_mul(0x9e37_79b9)) * self.groups.len() as u64) >> 32) as usize
    }

    /// Counts one more pin of `frame`, and says whether it is the first.
    #[inline(always)]
    pub fn acquire(&mut self, frame: u32) -> (Place, bool) {
        let index = self.group_of(frame);
        let group = &mut self.groups[index];
        let (held, vacant) = (matches(&group.ids, frame), matches(&group.ids, VACANT));
        // The frame's own lane if it has one, else the first vacant lane, whose count is zero.
        let lane = ((held | vacant << LANES).trailing_zeros() as usize) % LANES;
        let spilled = self.spilled.get(index).is_some_and(|&frames| frames > 0);
        if (held | vacant == 0) | spilled | (self.frames > LOAD * self.groups.len()) {
            return self.acquire_slowly(frame);
        }
        let group = &mut self.groups[index];
        group.ids[lane] = frame;
        group.counts[lane] += 1;
        self.frames += usize::from(held == 0);
        (Place((index * LANES + lane) as u32), held == 0)
    }

    #[cold]
    fn acquire_slowly(&mut self, frame: u32) -> (Place, bool) {
        if self.frames > LOAD * self.groups.len() {
            let old = std::mem::replace(self, Self::with_groups(2 * self.groups.len()));
            let lanes = old.groups.iter().flat_map(|group| group.ids.into_iter().zip(group.counts));
            for (frame, count) in lanes.filter(|&(frame, _)| frame != VACANT).chain(old.overflow) {
                self.insert(frame, count);
            }
        }
        let first = match self.count_mut(frame) {
            Some(count) => {
                *count += 1;
                false
            }
            None => {
                self.insert(frame, 1);
                true
            }
        };
        (Place(u32::MAX), first)
    }

    fn insert(&mut self, frame: u32, count: u32) {
        self.frames += 1;
        let index = self.group_of(frame);
        let group = &mut self.groups[index];
        let lane = matches(&group.ids, VACANT).trailing_zeros() as usize;
        if lane < LANES {
            (group.ids[lane], group.counts[lane]) = (frame, count);
        } else {
            self.spilled.resize(self.groups.len(), 0);
            self.spilled[index] += 1;
            self.overflow.insert(frame, count);
        }
    }

    fn count_mut(&mut self, frame: u32) -> Option<&mut u32> {
        let group = &mut self.groups[self.group_of(frame)];
        let lane = matches(&group.ids, frame).trailing_zeros() as usize;
        group.counts.get_mut(lane).or_else(|| self.overflow.get_mut(&frame))
    }

    /// Counts one pin of `frame` less, and says whether it was the last.
    ///
    /// # Panics
    /// If it has none.
    #[inline(always)]
    pub fn release(&mut self, frame: u32, place: Place) -> bool {
        let (index, lane) = (place.0 as usize / LANES, place.0 as usize % LANES);
        match self.groups.get(index) {
            Some(group) if group.ids[lane] == frame => self.release_lane(index, lane),
            _ => self.release_slowly(frame),
        }
    }

    #[inline(always)]
    fn release_lane(&mut self, index: usize, lane: usize) -> bool {
        let group = &mut self.groups[index];
        group.counts[lane] -= 1;
        let last = group.counts[lane] == 0;
        group.ids[lane] |= u32::from(last).wrapping_neg();
        self.frames -= usize::from(last);
        last
    }

    #[cold]
    fn release_slowly(&mut self, frame: u32) -> bool {
        let index = self.group_of(frame);
        let lane = matches(&self.groups[index].ids, frame).trailing_zeros() as usize;
        if lane < LANES {
            return self.release_lane(index, lane);
        }
        let count = self.overflow.get_mut(&frame).expect("released more often than pinned");
        *count -= 1;
        let last = *count == 0;
        if last {
            self.overflow.remove(&frame);
            self.spilled[index] -= 1;
            self.frames -= 1;
        }
        last
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn agrees_with_a_map_through_growth_and_overflow() {
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut counts = RefCounts::default();
            // Half of the frames fall in the first group at every size reached here.
            let colliding = (0..).filter(|frame: &u32| frame.wrapping_mul(0x9e37_79b9) < 1 << 20);
            let frames: Vec<u32> = colliding.take(40).chain(1..=40 * seed as u32).collect();
            let (mut model, mut held, mut overflowed) = (HashMap::new(), Vec::new(), false);
            for step in 0..6000 {
                if held.is_empty() || random.u32(..100) < if step < 3000 { 65 } else { 35 } {
                    let frame = frames[random.usize(..frames.len())];
                    let (place, first) = counts.acquire(frame);
                    let count = model.entry(frame).or_insert(0);
                    *count += 1;
                    assert_eq!(first, *count == 1, "seed {seed}");
                    held.push((frame, place));
                } else {
                    let (frame, place) = held.swap_remove(random.usize(..held.len()));
                    let count = model.get_mut(&frame).unwrap();
                    *count -= 1;
                    assert_eq!(counts.release(frame, place), *count == 0, "seed {seed}");
                }
                overflowed |= !counts.overflow.is_empty();
            }
            assert!(overflowed, "seed {seed}");
            assert_eq!(counts.frames, model.values().filter(|&&count| count > 0).count());
        }
    }
}
