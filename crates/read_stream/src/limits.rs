//! Whether a missing page is read now, and with how many of its neighbours.
//!
//! 1. The page that the consumer needs is read whatever the limits say, and its neighbours with it
//!    as far as the ramp allows.
//! 2. A read that does not fit whole waits for room, rather than go out in splinters.
//! 3. Pages that came along with a neighbour may take half of the room at most, so that distant
//!    ones cannot starve the near ones.

use bufmgr::{
    Access, PageId, Pool,
    ahead::{self, Cursor, Reuse},
};

use crate::{Depth, ramp::Ramp, trace::Stop, window::Window};

/// The most page ids that a stream holds.
pub(crate) const MOST_PLANNED: usize = 1 << 16;
const LONGEST_COMBINE_DISTANCE: usize = MOST_PLANNED * 3 / 4;
/// After losing pages to eviction, the stream wins back one page of room for each this many used.
const USES_PER_PAGE_REGAINED: usize = 8;

/// What a stream has out.
#[derive(Clone, Copy)]
pub(crate) struct Load {
    pub(crate) in_flight: usize,
    /// Reads that the consumer has not reached.
    pub(crate) leading: usize,
    /// Pages read and not delivered.
    pub(crate) ahead: usize,
    /// Those of them that came along with a neighbour.
    pub(crate) far: usize,
    /// Cached pages that eviction was asked to spare.
    pub(crate) kept: usize,
}

/// The most pages that may be ahead.
#[derive(Clone, Copy)]
pub(crate) struct Room {
    /// Of pages read, by the ramp.
    earned: usize,
    /// Of pages read or kept, by the pool.
    pub(crate) share: usize,
}

/// What a stream has learnt of its consumer and its pool, and what its device allows it.
pub(crate) struct Limits {
    pub(crate) window: Window,
    depth: Depth,
    /// The most reads in flight, by the device and by the store.
    cap: usize,
    store_limit: usize,
    longest_read: usize,
    /// The length of the last read, as a guess at the next.
    last_read: usize,
    /// Pages that a hint has promised, until it is known how many reads the device allows.
    hinted: usize,
    combine_distance: usize,
    /// The last read was short for want of planned neighbours.
    lacks_neighbours: bool,
    /// Room for pages ahead, times `USES_PER_PAGE_REGAINED`, as learnt from evictions.
    room: usize,
    /// What this scan has read.
    reads: u64,
    pages: u64,
}

impl Limits {
    pub(crate) fn new(pool: &Pool, depth: Depth) -> Self {
        let longest_read = ahead::longest_read(pool);
        Self {
            window: Window::new(),
            depth,
            cap: 1,
            store_limit: 1,
            longest_read,
            last_read: 1,
            hinted: 0,
            combine_distance: 2 * longest_read,
            lacks_neighbours: false,
            room: usize::MAX,
            reads: 0,
            pages: 0,
        }
    }

    pub(crate) fn restart(&mut self) {
        self.window.restart();
        (self.reads, self.pages) = (0, 0);
    }

    /// This many pages will be wanted.
    pub(crate) fn expect(&mut self, pages: usize) {
        self.hinted = pages;
    }

    /// Asks the device of `page` what it allows just now.
    pub(crate) fn consult_device<A: Access>(&mut self, cursor: &mut Cursor<A>, page: PageId<A>) {
        let allowed = cursor.device_limits(page, self.last_read);
        (self.cap, self.store_limit) = (allowed.reads, allowed.max_depth);
        self.longest_read = allowed.longest_read;
        self.window.widen_to(std::mem::take(&mut self.hinted).min(self.cap));
    }

    /// How many entries planning stays beyond issuing.
    pub(crate) fn combine_distance(&self) -> usize {
        self.combine_distance
    }

    pub(crate) fn most_entries(&self, ramp: &Ramp) -> usize {
        if self.depth == Depth::Auto { ramp.entries().min(MOST_PLANNED) } else { MOST_PLANNED }
    }

    /// `share` is the pool's limit, and `ahead` the pages that are read and not delivered.
    pub(crate) fn room(&self, ramp: &Ramp, share: usize, ahead: usize) -> Room {
        let misses = self.pages.saturating_sub(ahead as u64);
        let earned = if self.depth == Depth::Auto { ramp.pages(misses) } else { usize::MAX };
        Room { earned, share: share.min(self.room / USES_PER_PAGE_REGAINED) }
    }

    /// The most reads that may lead, and that may be in flight.
    pub(crate) fn window_and_cap(&self) -> (usize, usize) {
        match self.depth {
            Depth::Auto => (self.window.reads(), self.cap.min(self.store_limit)),
            Depth::Fixed(depth) => (MOST_PLANNED, depth.clamp(1, self.store_limit)),
        }
    }

    /// A consumer that is not waiting can afford to let a system call's worth of room gather.
    /// A read of full length is worth a call by itself.
    pub(crate) fn allow_a_batch(&self, load: Load, room: Room) -> bool {
        let (window, cap) = self.window_and_cap();
        let reads = window.saturating_sub(load.leading).min(cap.saturating_sub(load.in_flight));
        if self.depth != Depth::Auto || !self.lacks_neighbours {
            return reads > 0;
        }
        let most = window.min(cap).min(room.share);
        reads.min(room.share.saturating_sub(load.ahead + load.kept)) > most / 4
    }

    /// What forbids one more read ahead, whatever its length.
    pub(crate) fn check_depth(&self, load: Load) -> Result<(), Stop> {
        let (window, cap) = self.window_and_cap();
        if load.in_flight >= cap {
            let by_device = self.depth == Depth::Auto && cap < self.store_limit;
            return Err(if by_device { Stop::Device } else { Stop::Depth });
        }
        if load.leading >= window { Err(Stop::Consumer) } else { Ok(()) }
    }

    /// How many pages to read of a planned `run`.
    pub(crate) fn length(
        &mut self,
        run: usize,
        load: Load,
        room: Room,
        is_needed: bool,
    ) -> Result<usize, Stop> {
        self.lacks_neighbours = run < self.longest_read;
        let share = room.share.saturating_sub(load.kept);
        let (most, stop) =
            if room.earned < share { (room.earned, Stop::Ramp) } else { (share, Stop::Pins) };
        let half = room.earned.min(room.share) / 2;
        let pages = run.min(self.longest_read).min(half.saturating_sub(load.far).max(1));
        match most.saturating_sub(load.ahead) {
            left if left >= pages => Ok(pages),
            _ if is_needed => Ok(pages.min(room.earned.saturating_sub(load.ahead)).max(1)),
            _ => Err(stop),
        }
    }

    /// A scan that has filled the whole pool with long reads will not be back soon.
    pub(crate) fn note_read(&mut self, pool: &Pool, pages: u64) -> Reuse {
        (self.reads, self.pages) = (self.reads + 1, self.pages + pages);
        self.last_read = pages as usize;
        let long_reads = 2 * self.pages >= self.reads * self.longest_read as u64;
        if long_reads && self.pages > pool.frames() as u64 {
            Reuse::Unlikely
        } else {
            Reuse::Possible
        }
    }

    /// The consumer has to wait; see [`Window::note_wait`].
    pub(crate) fn note_wait(&mut self, leading: usize, window_was_limit: bool) {
        self.window.note_wait(leading, window_was_limit);
        if self.lacks_neighbours {
            self.combine_distance = (2 * self.combine_distance).min(LONGEST_COMBINE_DISTANCE);
        }
    }

    /// Of `ahead` pages, eviction has left only `kept`.
    pub(crate) fn note_evicted(&mut self, ahead: usize, kept: usize) {
        self.room = (ahead / 2).max(kept) * USES_PER_PAGE_REGAINED;
    }

    #[inline]
    pub(crate) fn note_use(&mut self) {
        self.room = self.room.saturating_add(1);
    }
}
