//! How often one client has each frame pinned, so that only the first pin and the last release
//! touch shared memory.
//!
//! A frame hashes to one group of ids, as in a set-associative cache, and each place in a group is
//! a *way*. A group is searched in one step. Groups double as more pins
//! are held, so a search costs the same for one pin as for thousands. The rare frame whose group is
//! full goes to a hash table.
//!
//! Most pins are their frame's only one. Such a pin keeps a pointer to its way's status, so that
//! releasing it is one comparison and one store.

mod generations;
mod simd;

use std::{
    cell::{Cell, RefCell},
    num::NonZero,
};

use rustc_hash::FxHashMap;

use self::{
    generations::Generations,
    simd::{LANES, VACANT, matches},
};

/// The last SIMD lane has no frame. Its status says whether the group has spilled into the table.
const WAYS: usize = LANES - 1;
const SPILLED: u8 = 0x80;
/// The status of a way whose frame has one pin, the one that has its [`Sole`].
const SOLE: u8 = 1;
/// The status of any other way in use: its count says how many pins the frame has.
const COUNTED: u8 = 0;
/// A wide load stalls on a narrow store that is still under way, so successive pins should seldom
/// meet in one group.
const FEWEST_GROUPS: usize = 16;
const SPREAD: u32 = 0x9e37_79b9;

#[repr(C, align(64))]
struct Group {
    ids: Cell<[u32; LANES]>,
    statuses: Cell<[u8; LANES]>,
    counts: [Cell<u32>; WAYS],
    /// How many of its frames are in the overflow table.
    spilled: Cell<u32>,
}

/// A frame's place in a group.
pub struct Way<'a> {
    group: &'a Group,
    index: usize,
}

/// The status of the way that a pin had to itself when it was taken.
#[derive(Clone, Copy)]
pub struct Sole<'a>(&'a Cell<u8>);

/// What one step of searching found for a frame.
pub enum Search<'a> {
    /// It has pins.
    Held(Way<'a>),
    /// It has none, and may have this way.
    Vacant(Way<'a>),
    /// Its group is full or has spilled, so it takes [`RefCounts::acquire`].
    Crowded,
}

/// Counts by frame number.
pub struct RefCounts {
    groups: Generations<Group>,
    overflow: RefCell<FxHashMap<u32, u32>>,
}

impl Group {
    fn array(len: usize) -> Box<[Self]> {
        let empty = |_| Self {
            ids: Cell::new([u32::MAX; LANES]),
            statuses: Cell::new(std::array::from_fn(|way| if way < WAYS { VACANT } else { 0 })),
            counts: Default::default(),
            spilled: Cell::new(0),
        };
        (0..len).map(empty).collect()
    }

    #[inline(always)]
    fn way_of(&self, frame: u32) -> Option<Way<'_>> {
        let found = matches(&self.ids.get(), &self.statuses.get(), frame);
        (found != 0).then(|| Way { group: self, index: found.trailing_zeros() as usize })
    }

    /// It comes from the statuses alone, so that stores to it need not wait for a search.
    #[inline(always)]
    fn vacant_way(&self) -> Option<Way<'_>> {
        let ways = u64::from_le_bytes([VACANT; LANES]) >> 8;
        let vacant = u64::from_le_bytes(self.statuses.get()) & ways;
        let index = NonZero::new(vacant)?.trailing_zeros() as usize / 8;
        Some(Way { group: self, index })
    }

    fn ways_in_use(&self) -> impl Iterator<Item = Way<'_>> {
        let ways = (0..WAYS).map(|index| Way { group: self, index });
        ways.filter(|way| way.status().get() != VACANT)
    }

    #[inline(always)]
    fn has_spilled(&self) -> bool {
        u64::from_le_bytes(self.statuses.get()) >> (8 * WAYS) & u64::from(SPILLED) != 0
    }

    fn add_spilled(&self, frames: i32) {
        self.spilled.update(|spilled| spilled.strict_add_signed(frames));
        let status = if self.spilled.get() > 0 { SPILLED } else { 0 };
        self.statuses.as_array_of_cells()[WAYS].set(status);
    }
}

impl<'a> Way<'a> {
    #[inline(always)]
    fn status(&self) -> &'a Cell<u8> {
        &self.group.statuses.as_array_of_cells()[self.index]
    }

    #[inline(always)]
    fn id(&self) -> &'a Cell<u32> {
        &self.group.ids.as_array_of_cells()[self.index]
    }

    /// Gives a vacant way to the first pin of `frame`.
    #[inline(always)]
    pub fn occupy(self, frame: u32) -> Sole<'a> {
        self.id().set(frame);
        self.status().set(SOLE);
        Sole(self.status())
    }

    /// Counts one more pin of the way's frame.
    #[inline(always)]
    pub fn count_again(self) {
        self.set_count(self.count() + 1);
    }

    #[inline(always)]
    fn count(&self) -> u32 {
        if self.status().get() == SOLE { 1 } else { self.group.counts[self.index].get() }
    }

    #[inline(always)]
    fn set_count(&self, count: u32) {
        self.group.counts[self.index].set(count);
        let status = if count == 0 { VACANT } else { COUNTED };
        // A needless store would stall the next search of this group.
        if self.status().get() != status {
            self.status().set(status);
        }
    }
}

impl Sole<'_> {
    /// Releases the pin, unless the frame has had another since or the groups have
    /// doubled. Then it takes [`RefCounts::release`].
    #[inline(always)]
    pub fn try_release(self) -> bool {
        let is_sole = self.0.get() == SOLE;
        if is_sole {
            self.0.set(VACANT);
        }
        is_sole
    }
}

impl Default for RefCounts {
    fn default() -> Self {
        Self { groups: Generations::new(Group::array(FEWEST_GROUPS)), overflow: RefCell::default() }
    }
}

impl RefCounts {
    #[inline(always)]
    fn group(&self, frame: u32) -> &Group {
        self.groups.pick(frame.wrapping_mul(SPREAD))
    }

    /// Looks for `frame` in its group.
    #[inline(always)]
    pub fn search(&self, frame: u32) -> Search<'_> {
        let group = self.group(frame);
        match group.way_of(frame) {
            Some(way) => Search::Held(way),
            None if group.has_spilled() => Search::Crowded,
            None => group.vacant_way().map_or(Search::Crowded, Search::Vacant),
        }
    }

    /// Counts one more pin of `frame`, and says whether it is the first.
    #[inline(always)]
    pub fn acquire(&self, frame: u32) -> bool {
        let group = self.group(frame);
        if let Some(way) = group.way_of(frame) {
            way.count_again();
            return false;
        }
        if group.has_spilled()
            && let Some(count) = self.overflow.borrow_mut().get_mut(&frame)
        {
            *count += 1;
            return false;
        }
        if group.vacant_way().is_none() {
            self.double_if_loaded();
        }
        self.insert(frame, 1);
        true
    }

    /// A group is full. The first few tell whether that is chance or the load.
    #[cold]
    fn double_if_loaded(&self) {
        let groups = self.groups.newest();
        if groups[..FEWEST_GROUPS].iter().flat_map(Group::ways_in_use).count() <= FEWEST_GROUPS {
            return;
        }
        self.groups.replace(Group::array(2 * groups.len()));
        // Each group splits in two, so these all find ways.
        for way in groups.iter().flat_map(Group::ways_in_use) {
            self.insert(way.id().get(), way.count());
            way.set_count(0);
        }
        for (frame, count) in self.overflow.take() {
            self.insert(frame, count);
        }
    }

    #[inline(always)]
    fn insert(&self, frame: u32, count: u32) {
        let group = self.group(frame);
        let Some(way) = group.vacant_way() else {
            self.overflow.borrow_mut().insert(frame, count);
            return group.add_spilled(1);
        };
        way.id().set(frame);
        way.set_count(count);
    }

    /// Counts one pin of `frame` less, and says whether it was the last.
    #[inline(always)]
    pub fn release(&self, frame: u32) -> bool {
        let group = self.group(frame);
        if let Some(way) = group.way_of(frame) {
            let count = way.count() - 1;
            way.set_count(count);
            return count == 0;
        }
        let mut overflow = self.overflow.borrow_mut();
        let count = overflow.get_mut(&frame).expect("released more often than pinned");
        *count -= 1;
        let is_last = *count == 0;
        if is_last {
            overflow.remove(&frame);
            group.add_spilled(-1);
        }
        is_last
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
            let counts = RefCounts::default();
            // Half of the frames fall in the first group at every size reached here.
            let colliding = (0..).filter(|frame: &u32| frame.wrapping_mul(SPREAD) < 1 << 18);
            let frames: Vec<u32> = colliding.take(40).chain(1..=40 * seed as u32).collect();
            let (mut model, mut held, mut overflowed) = (HashMap::new(), Vec::new(), false);
            for step in 0..6000 {
                if held.is_empty() || random.u32(..100) < if step < 3000 { 65 } else { 35 } {
                    let frame = frames[random.usize(..frames.len())];
                    let count = model.entry(frame).or_insert(0);
                    let sole = match counts.search(frame) {
                        Search::Vacant(way) => Some(way.occupy(frame)),
                        Search::Held(_) | Search::Crowded => None,
                    };
                    let is_first = sole.is_some() || counts.acquire(frame);
                    *count += 1;
                    assert_eq!(is_first, *count == 1, "seed {seed}");
                    held.push((frame, sole));
                } else {
                    let (frame, sole) = held.swap_remove(random.usize(..held.len()));
                    let is_last = sole.is_some_and(Sole::try_release) || counts.release(frame);
                    let count = model.get_mut(&frame).unwrap();
                    *count -= 1;
                    assert_eq!(is_last, *count == 0, "seed {seed}");
                }
                overflowed |= !counts.overflow.borrow().is_empty();
            }
            assert!(overflowed, "seed {seed}");
            assert!(model.iter().all(|(&frame, &count)| counts.acquire(frame) == (count == 0)));
        }
    }
}
