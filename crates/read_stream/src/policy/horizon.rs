//! How far ahead a stream plans.
//!
//! Two rules. Planning stays a *combine distance* beyond the next read, to see that read's
//! neighbours. And it holds no more pages than the pool has room for and the ramp can pay for. So
//! any planned page may come along with any read: it will be used before it needs to be evicted,
//! and it takes nothing from a page that is wanted sooner.

/// The page ids that a stream may hold without asking its pool for the memory. They keep a device
/// of 20 ms busy with long reads, or with one miss in 64 pages.
pub(crate) const OWN_IDS: usize = 1 << 14;
/// So many of them may serve to find neighbours, which few lists need more for.
const OWN_COMBINE_DISTANCE: usize = 1 << 10;
/// A longer one finds few more neighbours, for ever more memory.
const LONGEST_COMBINE_DISTANCE: usize = 1 << 16;
/// After losing pages to eviction, the stream wins back one page of room for each this many used.
const USES_PER_PAGE_REGAINED: usize = 8;

/// How far short of the end of `planned` ids a short read must stay. A plan that cannot reach the
/// combine distance is split evenly between finding neighbours and reading, unless it finds none.
pub(crate) fn margin(combine_distance: usize, planned: usize, has_neighbours: bool) -> usize {
    combine_distance.min(if has_neighbours { planned / 2 } else { planned / 8 })
}

#[derive(Debug)]
pub(crate) struct Horizon {
    combine_distance: usize,
    /// Room for pages, times `USES_PER_PAGE_REGAINED`, as learnt from evictions.
    room: usize,
}

impl Horizon {
    pub(crate) fn new() -> Self {
        Self { combine_distance: 0, room: usize::MAX }
    }

    /// How many ids planning stays beyond a read, if reads may be of `longest` pages.
    pub(crate) fn combine_distance(&self, longest: u64) -> usize {
        self.combine_distance.max(2 * longest as usize)
    }

    /// The consumer has had to wait while reads were coming out short, with `planned` ids in the
    /// plan. If those were all that the combine distance asked for, it doubles. `reserve` asks the
    /// pool for so many ids beyond the stream's own, and says how many there are.
    pub(crate) fn widen(
        &mut self,
        longest: u64,
        planned: usize,
        reserve: impl FnOnce(usize) -> usize,
    ) {
        let distance = self.combine_distance(longest);
        if planned >= distance {
            let wanted = (2 * distance).min(LONGEST_COMBINE_DISTANCE);
            let reserved = reserve(wanted.saturating_sub(OWN_COMBINE_DISTANCE));
            self.combine_distance = wanted.min(OWN_COMBINE_DISTANCE + reserved);
        }
    }

    /// The reserved ids have been given back.
    pub(crate) fn narrow(&mut self) {
        self.combine_distance = self.combine_distance.min(OWN_COMBINE_DISTANCE);
    }

    /// The most pages that the plan may hold, if the pool offers `share`.
    pub(crate) fn room(&self, share: usize) -> usize {
        share.min(self.room / USES_PER_PAGE_REGAINED).max(1)
    }

    /// One of the plan's `held` pages was evicted before its turn.
    pub(crate) fn note_evicted(&mut self, held: usize) {
        self.room = held / 2 * USES_PER_PAGE_REGAINED;
    }

    #[inline]
    pub(crate) fn note_use(&mut self) {
        self.room = self.room.saturating_add(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_combine_distance_doubles_as_far_as_it_is_used_and_has_memory() {
        let mut horizon = Horizon::new();
        let mut widened = |planned, reserved: usize| {
            (0..20).for_each(|_| horizon.widen(32, planned, |wanted| wanted.min(reserved)));
            horizon.combine_distance(32)
        };
        assert_eq!([widened(10, 0), widened(200, 0), widened(1 << 20, 0)], [64, 256, 1024]);
        assert_eq!([widened(1 << 20, 500), widened(1 << 20, 1 << 20)], [1524, 1 << 16]);
    }

    #[test]
    fn an_eviction_halves_the_room_and_uses_win_it_back() {
        let mut horizon = Horizon::new();
        horizon.note_evicted(100);
        assert_eq!([horizon.room(1000), horizon.room(10), horizon.room(0)], [50, 10, 1]);
        (0..80).for_each(|_| horizon.note_use());
        assert_eq!(horizon.room(1000), 60);
    }
}
