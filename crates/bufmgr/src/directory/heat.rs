//! Which pages are hot: those that are used again soon enough to be worth a frame.
//!
//! Time is counted in first uses, which is about the same as in misses. Each page has a stamp: the
//! time of its first use while it is cold, and afterwards the last time that it was seen in use.
//!
//! 1. A cold page turns hot when it is used again. A burst of uses counts as one.
//! 2. An ageing hand goes round in groups of frames, and stamps the hot pages that were used since
//!    it last came by. While too few frames are cold, it cools the oldest idle page of each
//!    group, with those of its neighbours in the file that are as old.
//! 3. A page that comes back after its eviction starts hot only if there is room, or if it was last
//!    used after the hot page that it would displace. So a loop that is larger than the pool keeps
//!    the same pages from one pass to the next, while a new working set displaces an old one.
//! 4. The cold part grows for look-ahead, and for each page that comes back within the time
//!    for which hot pages have lain idle. It shrinks for each other page that comes back.
//! 5. While most new pages turn hot, keeping them on probation filters nothing out, and only loses
//!    those whose second use comes late. The cold part then grows to most of the pool, unless the
//!    pages that are cooled for it turn hot again.
//! 6. Frames that eviction cannot have are left out of all these sums. A census finds how many.
//!
//! All of this only steers eviction, so it is Relaxed, takes no lock, and may lose an update.

use crossbeam_utils::CachePadded;
use smallvec::SmallVec;

use crate::{
    frame::{FrameId, Frames, Header, State},
    sync::{
        Relaxed,
        advice::{AtomicU32, AtomicUsize},
    },
};

/// The cold part is at least one frame in this many. A loop misses on all of it in every pass.
const FRAMES_PER_COLD_FRAME: usize = 25;
/// The least that read-ahead can work in, and about what the upper levels of a few indexes take.
const FEW_FRAMES: usize = 64;
/// The frames that the ageing hand compares. The oldest of so many is nearly always an idle one.
const GROUP: usize = 16;
/// The frames that the ageing hand passes for each miss, so that stamps stay fresh.
const AGEING_PER_MISS: usize = 8;
/// Rule 5: the cold frames that are lost for each new page and each that was cooled in vain, and
/// those won when a new page turns hot. They balance when about every other new page does.
const COLD_LOST: usize = 4;
const COLD_WON: usize = 12;
/// A census of a larger pool looks at this many frames, and is right to about 1% of the pool.
const CENSUS_SAMPLE: usize = 2048;

#[derive(Default)]
pub(crate) struct Heat {
    frames: AtomicUsize,
    /// Uses of a page with at most this many first uses of others between them count as one.
    burst: AtomicU32,
    first_uses: CachePadded<AtomicU32>,
    hot: CachePadded<AtomicUsize>,
    steering: CachePadded<Steering>,
}

#[derive(Default)]
struct Steering {
    /// How many frames should be cold, before the bounds of `cold_target`.
    cold_wanted: AtomicUsize,
    /// The same by rule 5.
    cold_earned: AtomicUsize,
    /// When a new page last turned hot.
    last_promotion: AtomicU32,
    /// The stamp of the oldest hot page in the last group.
    oldest_hot: AtomicU32,
    ageing_hand: AtomicUsize,
    /// Frames that the ageing hand has yet to pass for earlier misses.
    ageing_owed: AtomicUsize,
    /// What the last census found: frames that eviction cannot have, and the hot ones among them.
    stuck: AtomicUsize,
    stuck_and_hot: AtomicUsize,
}

/// A hot page that the ageing hand has just passed.
struct Aged<'a> {
    header: &'a Header,
    stamp: u32,
    /// Since the hand last came by.
    was_used: bool,
}

impl Aged<'_> {
    /// Whether it is cooled when `oldest` is its group's oldest. A gap in what a scan has left would
    /// cost the next scan one more read.
    fn goes_with(&self, oldest: &Self) -> bool {
        let (own, other) = (self.header.key(), oldest.header.key());
        let is_neighbour = own.file == other.file && own.block.abs_diff(other.block) < GROUP as u64;
        !self.was_used && self.stamp == oldest.stamp && is_neighbour
    }
}

impl Heat {
    pub(super) fn set_frames(&self, frames: usize) {
        self.frames.store(frames, Relaxed);
        self.burst.store((frames / 128).min(1024) as u32, Relaxed);
    }

    pub(super) fn now(&self) -> u32 {
        self.first_uses.load(Relaxed)
    }

    /// How long ago `stamp` was. One that another thread has just made can lie in the future.
    fn age_of(&self, stamp: u32) -> u32 {
        let age = self.now().wrapping_sub(stamp);
        if age > u32::MAX - (1 << 16) { 0 } else { age }
    }

    #[inline]
    fn hot(&self) -> usize {
        // A demotion can be counted just before the promotion that it undoes.
        self.hot.load(Relaxed).cast_signed().max(0).cast_unsigned()
    }

    /// The frames that eviction could have, hot or cold.
    #[inline]
    pub(super) fn usable(&self) -> usize {
        self.frames.load(Relaxed).saturating_sub(self.steering.stuck.load(Relaxed))
    }

    #[inline]
    fn usable_and_hot(&self) -> usize {
        self.hot().saturating_sub(self.steering.stuck_and_hot.load(Relaxed))
    }

    /// The frames that are cold or free now, or will be once the ageing hand has caught up.
    pub(super) fn cold(&self) -> usize {
        self.usable().saturating_sub(self.protected())
    }

    /// The most frames that hot pages give up: a quarter of the pool, and more of a tiny one. Where
    /// stuck frames leave too little for that and for the busiest pages, a quarter of the rest.
    #[inline]
    fn most_cold(&self) -> usize {
        let (frames, usable) = (self.frames.load(Relaxed), self.usable());
        let of_large_pool = (frames / 4).min(usable.saturating_sub(FEW_FRAMES));
        let of_tiny_pool =
            (frames / 2).min(FEW_FRAMES).saturating_sub(frames.saturating_sub(usable));
        usable.div_ceil(4).max(of_large_pool).max(of_tiny_pool).max(self.cold_earned())
    }

    #[inline]
    fn cold_earned(&self) -> usize {
        self.steering.cold_earned.load(Relaxed).min(self.usable() / 4 * 3)
    }

    /// Rule 5, for a cold page that was in `state`. A run of promotions with no new page between
    /// them counts once: that is a second pass over a set that fits, which must stay protected.
    fn note_promotion(&self, state: State) {
        if state.is_returning() {
            self.change_cold_earned(|it| it.saturating_sub(COLD_LOST));
        } else if self.steering.last_promotion.swap(self.now(), Relaxed) != self.now() {
            self.change_cold_earned(|it| it + COLD_WON);
        }
    }

    fn change_cold_earned(&self, change: impl FnOnce(usize) -> usize) {
        let before = self.steering.cold_earned.load(Relaxed);
        let after = change(before).min(self.usable());
        if after != before {
            self.steering.cold_earned.store(after, Relaxed);
        }
    }

    fn cold_target(&self) -> usize {
        let least = self.usable().div_ceil(FRAMES_PER_COLD_FRAME).max(self.cold_earned());
        self.steering.cold_wanted.load(Relaxed).max(least).min(self.most_cold())
    }

    fn hot_limit(&self) -> usize {
        self.usable().saturating_sub(self.cold_target())
    }

    /// How many usable frames hot pages hold and may keep.
    pub(super) fn protected(&self) -> usize {
        self.usable_and_hot().min(self.hot_limit())
    }

    /// The frames that are cold, or that look-ahead can make so.
    #[inline]
    pub(super) fn within_reach(&self) -> usize {
        self.usable().saturating_sub(self.usable_and_hot()).max(self.most_cold())
    }

    /// Whether hot pages are near enough to their limit for some to be cooled before long.
    #[inline]
    pub(crate) fn may_cool(&self) -> bool {
        2 * self.usable_and_hot() + self.most_cold() >= self.usable()
    }

    /// Asks for at least `frames` to be cold.
    pub(super) fn want_cold(&self, frames: usize) {
        if frames.min(self.most_cold()) > self.cold_target() {
            self.steering.cold_wanted.store(frames, Relaxed);
        }
    }

    /// Rule 4. Look-ahead may fill half of the cold frames, so each page asks for two. Here every
    /// page is cooled that has not been used since the hand last came by. Were it one in a group,
    /// the gaps would cut up the reads of the next scan.
    pub(super) fn make_room_ahead(&self, frames: &Frames, pages: usize) {
        self.want_cold(self.cold_target() + 2 * pages);
        let len = frames.len();
        for _ in 0..2 * len {
            if self.usable_and_hot() <= self.hot_limit() {
                return;
            }
            let header = frames
                .header(FrameId((self.steering.ageing_hand.fetch_add(1, Relaxed) % len) as u32));
            if self.restamp(header).is_some_and(|it| !it.was_used) {
                self.cool(header);
            }
        }
    }

    /// Rules 3 and 4, for a page whose stamp was `age` old when it came back.
    pub(super) fn admits_returning(&self, age: u32) -> bool {
        let cold = self.cold_target();
        let hot_age = self.age_of(self.steering.oldest_hot.load(Relaxed));
        let has_room = self.usable_and_hot() < self.hot_limit();
        let wanted = if age < hot_age { cold + 1 } else { cold.saturating_sub(1) };
        self.steering.cold_wanted.store(wanted, Relaxed);
        // Hot pages' stamps are later than their uses, so here this one is taken at its eviction.
        has_room || age.saturating_sub(cold as u32) < hot_age
    }

    /// Whether there is anything for [`age`](Self::age) to do.
    pub(super) fn has_hot_pages(&self) -> bool {
        self.hot() > 0
    }

    /// Rule 2, on behalf of `misses`.
    pub(super) fn age(&self, frames: &Frames, misses: usize) {
        let Steering { ageing_hand, ageing_owed, oldest_hot, .. } = &*self.steering;
        let len = frames.len();
        let mut owed = ageing_owed.load(Relaxed) + misses * AGEING_PER_MISS;
        let (mut groups_left, mut in_vain) = (len + 1, 0);
        while self.has_hot_pages() && groups_left > 0 && in_vain < len {
            let must_cool = self.usable_and_hot() > self.hot_limit();
            if !must_cool && owed < GROUP {
                break;
            }
            (owed, groups_left) = (owed.saturating_sub(GROUP), groups_left - 1);
            let start = ageing_hand.fetch_add(GROUP, Relaxed) % len;
            let group = (start..len).chain(0..start).take(GROUP);
            let hot: SmallVec<[Aged<'_>; GROUP]> = group
                .filter_map(|frame| self.restamp(frames.header(FrameId(frame as u32))))
                .collect();
            let Some(oldest) = hot.iter().max_by_key(|it| (self.age_of(it.stamp), !it.was_used))
            else {
                in_vain += GROUP;
                continue;
            };
            in_vain = 0;
            oldest_hot.store(oldest.stamp, Relaxed);
            if must_cool {
                hot.iter().filter(|it| it.goes_with(oldest)).for_each(|it| self.cool(it.header));
            }
        }
        ageing_owed.store(owed % GROUP, Relaxed);
    }

    /// Brings a hot page's stamp up to date, and gives it unless cooling would free nothing.
    fn restamp<'a>(&self, header: &'a Header) -> Option<Aged<'a>> {
        let state = header.state();
        if !state.is_hot() || state.is_stuck() {
            return None;
        }
        if state.is_referenced() {
            header.clear_reference();
        }
        if state.is_referenced() || state.is_expected() {
            header.first_use.store(self.now(), Relaxed);
        }
        Some(Aged {
            header,
            stamp: header.first_use.load(Relaxed),
            was_used: state.is_referenced(),
        })
    }

    /// Rule 6.
    pub(super) fn take_census(&self, frames: &Frames) {
        let len = frames.len();
        let sample = len.min(CENSUS_SAMPLE);
        let (mut stuck, mut stuck_and_hot) = (0, 0);
        for nth in 0..sample {
            // One frame of each stretch, at a place that varies so as not to fall in with a stride.
            let (start, end) = (nth * len / sample, (nth + 1) * len / sample);
            let frame = start + (nth.wrapping_mul(0x9e37_79b9) >> 16) % (end - start);
            let state = frames.header(FrameId(frame as u32)).state();
            stuck += usize::from(state.is_stuck());
            stuck_and_hot += usize::from(state.is_stuck() && state.is_hot());
        }
        self.steering.stuck.store(stuck * len / sample, Relaxed);
        self.steering.stuck_and_hot.store(stuck_and_hot * len / sample, Relaxed);
    }

    /// How many frames may be given out from one census to the next. While no frame is stuck, a
    /// sweep that meets some calls for one by itself.
    pub(super) fn census_interval(&self) -> usize {
        match self.steering.stuck.load(Relaxed) {
            0 => self.frames.load(Relaxed),
            _ => (self.usable() / 8).min(CENSUS_SAMPLE),
        }
    }

    /// Whether a sweep that passed `stuck` such frames has seen more than the last census did.
    pub(super) fn is_surprised_by(&self, stuck: usize) -> bool {
        let allowed = (self.usable() / (2 * FRAMES_PER_COLD_FRAME)).min(CENSUS_SAMPLE);
        stuck > self.steering.stuck.load(Relaxed) + allowed
    }

    pub(super) fn cool(&self, header: &Header) {
        self.note_unmapped(header.cool());
    }

    /// A page that was in `state` has left its frame.
    pub(super) fn note_unmapped(&self, state: State) {
        if state.is_hot() {
            self.hot.fetch_sub(1, Relaxed);
        }
    }

    /// A page that left its frame in `state` has come into another.
    pub(super) fn note_moved(&self, state: State) {
        self.hot.fetch_add(usize::from(state.is_hot()), Relaxed);
    }

    /// Counts a use of a pinned page that was in `state`, and says whether it was its first.
    #[inline(always)]
    pub(crate) fn note_use(&self, header: &Header, state: State) -> bool {
        !state.is_referenced() && self.note_early_use(header, state)
    }

    #[inline(never)]
    fn note_early_use(&self, header: &Header, state: State) -> bool {
        let is_first = !state.was_used();
        let turns_hot = if is_first {
            let now = self.first_uses.fetch_add(1, Relaxed).wrapping_add(1);
            header.first_use.store(now, Relaxed);
            self.change_cold_earned(|it| it.saturating_sub(COLD_LOST));
            state.is_returning()
        } else {
            let age = self.first_uses.load(Relaxed).wrapping_sub(header.first_use.load(Relaxed));
            state.is_hot() || state.was_used_often() || age > self.burst.load(Relaxed)
        };
        if header.count_use(turns_hot).is_some_and(|before| turns_hot && !before.is_hot()) {
            self.hot.fetch_add(1, Relaxed);
            if !is_first {
                self.note_promotion(state);
            }
        }
        is_first
    }
}
