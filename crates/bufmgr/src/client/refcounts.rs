//! How often one client has each frame pinned, so that only the first pin and the last release
//! touch shared memory.
//!
//! A frame hashes to one group of ids, a cache line that is searched in one step. Groups double as
//! more pins are held, so a search costs the same for one pin as for thousands. The rare frame
//! whose group is full goes to a hash table.

use rustc_hash::FxHashMap;

use super::simd::{LANES, matches};

/// The last lane's room holds `Group::state`.
const WAYS: usize = LANES - 1;
const FULL: u32 = (1 << WAYS) - 1;
const ONE_SPILLED: u32 = 1 << LANES;
/// A wide load stalls on a narrow store that is still under way, so successive pins should seldom
/// meet in one group.
const FEWEST_GROUPS: usize = 16;
/// Groups double when they average more ids than this.
const LOAD: usize = 2;
const SPREAD: u32 = 0x9e37_79b9;

#[derive(Clone, Default)]
#[repr(C, align(64))]
struct Group {
    ids: [u32; LANES],
    counts: [u32; WAYS],
    /// A bit for each lane in use, plus `ONE_SPILLED` for each frame in the overflow table.
    state: u32,
}

impl Group {
    #[inline(always)]
    fn lanes_of(&self, frame: u32) -> u32 {
        matches(&self.ids, frame) & self.state
    }

    /// Says whether that was the lane's last pin.
    #[inline(always)]
    fn release(&mut self, lane: usize) -> bool {
        self.counts[lane] -= 1;
        let last = self.counts[lane] == 0;
        if last {
            self.state &= !(1 << lane);
        }
        last
    }
}

/// A count's lane, and the `shift` when it was put there. It spares the release a search, unless
/// the groups have doubled since.
#[derive(Clone, Copy, Debug)]
pub struct Place(u32);

const ELSEWHERE: Place = Place(0);

/// Counts by frame number.
pub struct RefCounts {
    groups: Box<[Group]>,
    /// Takes a hash down to a group's index.
    shift: u32,
    overflow: FxHashMap<u32, u32>,
    /// Pins that found their group crowded, since the load was last measured.
    crowded: usize,
}

impl Default for RefCounts {
    fn default() -> Self {
        Self::with_groups(FEWEST_GROUPS)
    }
}

impl RefCounts {
    fn with_groups(groups: usize) -> Self {
        Self {
            groups: vec![Group::default(); groups].into(),
            shift: 32 - groups.trailing_zeros(),
            overflow: FxHashMap::default(),
            crowded: 0,
        }
    }

    #[inline(always)]
    fn index_of(&self, frame: u32) -> usize {
        (frame.wrapping_mul(SPREAD) >> self.shift) as usize
    }

    fn frames(&self) -> usize {
        let in_groups = self.groups.iter().map(|group| (group.state & FULL).count_ones() as usize);
        in_groups.sum::<usize>() + self.overflow.len()
    }

    /// Counts one more pin of `frame`, and says whether it is the first.
    #[inline(always)]
    pub fn acquire(&mut self, frame: u32) -> (Place, bool) {
        let group = &mut self.groups[self.index_of(frame)];
        let state = group.state;
        if state >= FULL {
            return self.acquire_crowded(frame);
        }
        let held = group.lanes_of(frame);
        // The caller branches on this anyway, and the stores need not wait for the search.
        let lane = if held == 0 {
            let lane = state.trailing_ones() as usize % LANES;
            (group.ids[lane], group.counts[lane]) = (frame, 1);
            group.state = state | (state + 1);
            lane
        } else {
            let lane = held.trailing_zeros() as usize;
            group.counts[lane] += 1;
            lane
        };
        (Place(self.shift << 8 | lane as u32), held == 0)
    }

    #[cold]
    fn acquire_crowded(&mut self, frame: u32) -> (Place, bool) {
        self.crowded += 1;
        if self.crowded >= self.groups.len() / 64 {
            self.crowded = 0;
            if self.frames() > LOAD * self.groups.len() {
                self.double();
            }
        }
        let group = &mut self.groups[self.index_of(frame)];
        let lane = group.lanes_of(frame).trailing_zeros() as usize;
        let count = group.counts.get_mut(lane).or_else(|| self.overflow.get_mut(&frame));
        let first = count.map(|count| *count += 1).is_none();
        if first {
            self.insert(frame, 1);
        }
        (ELSEWHERE, first)
    }

    fn double(&mut self) {
        let old = std::mem::replace(self, Self::with_groups(2 * self.groups.len()));
        let lanes = old.groups.iter().flat_map(|group| group.ids.into_iter().zip(group.counts));
        for (frame, count) in lanes.filter(|&(_, count)| count > 0).chain(old.overflow) {
            self.insert(frame, count);
        }
    }

    fn insert(&mut self, frame: u32, count: u32) {
        let group = &mut self.groups[self.index_of(frame)];
        let lane = group.state.trailing_ones() as usize;
        if lane < WAYS {
            (group.ids[lane], group.counts[lane]) = (frame, count);
            group.state |= 1 << lane;
        } else {
            group.state += ONE_SPILLED;
            self.overflow.insert(frame, count);
        }
    }

    /// Counts one pin of `frame` less, and says whether it was the last. `place` is that pin's.
    #[inline(always)]
    pub fn release(&mut self, frame: u32, place: Place) -> bool {
        let lane = (place.0 ^ self.shift << 8) as usize;
        if lane >= WAYS {
            return self.release_elsewhere(frame);
        }
        self.groups[self.index_of(frame)].release(lane)
    }

    #[inline(never)]
    fn release_elsewhere(&mut self, frame: u32) -> bool {
        let group = &mut self.groups[self.index_of(frame)];
        let lane = group.lanes_of(frame).trailing_zeros() as usize;
        if lane < WAYS {
            return group.release(lane);
        }
        let count = self.overflow.get_mut(&frame).expect("released more often than pinned");
        *count -= 1;
        let last = *count == 0;
        if last {
            self.overflow.remove(&frame);
            group.state -= ONE_SPILLED;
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
            let colliding = (0..).filter(|frame: &u32| frame.wrapping_mul(SPREAD) < 1 << 18);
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
            assert_eq!(counts.frames(), model.values().filter(|&&count| count > 0).count());
        }
    }
}
