//! Entering the queue's pages in the plan, and finding the next one to read.
//!
//! ```text
//!  consumer        passed                       planned          queued
//!     │ cached, or being read │ in the plan: some missing │ only ids │ ◄── source
//!                             └ the next missing page
//! ```

use std::collections::VecDeque;

use bufmgr::{
    Access, PageId, Pool, Residency,
    ahead::{Kept, keep_if_cached},
};

use crate::{
    Source,
    feed::{Entry, Feed},
    plan::{Plan, Released},
};

/// Ids are taken this many at a time, so that their look-ups overlap in the CPU.
const GROUP: usize = 32;

/// Where planning is to stop: at the first of these that it comes to.
#[derive(Clone, Copy)]
pub(crate) struct Goal {
    /// The most ids that the queue may hold.
    pub(crate) ids: usize,
    /// The most different pages that the plan may hold.
    pub(crate) room: usize,
    /// The most missing ones that the ramp could pay for.
    pub(crate) affordable: usize,
    /// This many planned ids are enough, and so are this many missing pages.
    pub(crate) enough_ids: usize,
    pub(crate) enough_unread: usize,
}

/// Why planning stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Planned {
    Enough,
    OutOfIds,
    OutOfRoom,
    OutOfCredit,
    /// The source has no more just now.
    Dry,
}

/// What [`Planner::seek`] has come to.
pub(crate) enum Sought<A> {
    Missing(PageId<A>),
    /// A page that was cached or read has been evicted before its turn.
    Lost,
    End,
}

pub(crate) struct Planner<A> {
    pub(crate) plan: Plan<A>,
    /// Entries before this one are cached or being read.
    passed: usize,
    /// Entries before this one have been entered in the plan.
    planned: usize,
    /// Entries before this one have been arranged, and whether planning must stop there.
    arranged: usize,
    defers_misses: bool,
    /// Entries that were planned since the last one that was missing.
    hits_in_a_row: usize,
    /// Where to go on searching for a ready entry.
    searched: usize,
}

impl<A: Access> Planner<A> {
    pub(crate) fn new() -> Self {
        Self {
            plan: Plan::new(),
            passed: 0,
            planned: 0,
            arranged: 0,
            defers_misses: false,
            hits_in_a_row: 0,
            searched: 0,
        }
    }

    #[inline(always)]
    pub(crate) fn passed(&self) -> usize {
        self.passed
    }

    pub(crate) fn planned(&self) -> usize {
        self.planned
    }

    /// Whether the last `hits` entries were all cached, and no miss is left before them.
    pub(crate) fn has_seen_only_hits(&self, hits: usize) -> bool {
        self.hits_in_a_row >= hits.max(self.planned)
    }

    /// Forgets the plan. The entries stay, to be planned again.
    pub(crate) fn clear(&mut self) {
        self.plan.clear();
        (self.passed, self.planned, self.arranged) = (0, 0, 0);
        (self.hits_in_a_row, self.searched, self.defers_misses) = (0, 0, false);
    }

    /// Takes ids from the source and enters them in the plan, until `goal`.
    pub(crate) fn plan<S: Source<Access = A>>(
        &mut self,
        pool: &Pool,
        feed: &mut Feed<S>,
        goal: Goal,
    ) -> Planned {
        while self.plan.held() > goal.room && self.planned > self.passed.max(1) {
            self.planned -= 1;
            let last = &feed.entries[self.planned];
            if last.is_held {
                self.plan.release(last.page);
            }
        }
        let mut is_dry = false;
        loop {
            if self.planned >= goal.enough_ids || self.plan.unread() >= goal.enough_unread {
                return if is_dry { Planned::Dry } else { Planned::Enough };
            }
            if self.planned == feed.entries.len() && !is_dry {
                is_dry = pull_up_to(pool, feed, goal.ids.min(self.planned + GROUP));
            }
            let queued = if self.defers_misses { self.arranged } else { feed.entries.len() };
            let end = queued.min(self.planned + GROUP);
            if self.planned == end {
                return if is_dry { Planned::Dry } else { Planned::OutOfIds };
            }
            for entry in feed.entries.range_mut(self.planned..end) {
                if self.plan.held() >= goal.room {
                    return Planned::OutOfRoom;
                }
                if self.plan.unread() >= goal.affordable {
                    return Planned::OutOfCredit;
                }
                self.enter(pool, entry);
            }
        }
    }

    #[inline(always)]
    fn enter<T>(&mut self, pool: &Pool, entry: &mut Entry<A, T>) {
        let kept = keep_if_cached(pool, entry.page);
        entry.is_held = kept != Kept::Hot;
        let is_missing = kept == Kept::Missing;
        entry.was_missing |= entry.is_held && self.plan.hold(entry.page, is_missing) && is_missing;
        self.hits_in_a_row = if entry.was_missing { 0 } else { self.hits_in_a_row + 1 };
        self.planned += 1;
    }

    /// Whether the entries that [`arrange`](Self::arrange) came to have been dealt with.
    pub(crate) fn needs_arranging(&self) -> bool {
        self.arranged <= self.planned && !self.defers_misses
    }

    /// Puts the entries that are not planned yet in the order of the files, for a consumer that will
    /// take them in any order. If `more_to_come` find no room in a queue that is mostly hits, those
    /// are delivered first instead, and the misses wait to be sorted with the rest.
    pub(crate) fn arrange<T>(
        &mut self,
        pool: &Pool,
        entries: &mut VecDeque<Entry<A, T>>,
        more_to_come: bool,
    ) {
        (self.arranged, self.defers_misses) = (entries.len(), false);
        if self.planned == entries.len() {
            return;
        }
        let unplanned = &mut entries.make_contiguous()[self.planned..];
        if more_to_come {
            let mut hits = 0;
            for index in 0..unplanned.len() {
                if pool.residency(unplanned[index].page) != Residency::Missing {
                    unplanned.swap(hits, index);
                    hits += 1;
                }
            }
            if hits > unplanned.len() / 2 {
                (self.arranged, self.defers_misses) = (self.planned + hits, true);
                return;
            }
        }
        unplanned.sort_unstable_by_key(|entry| entry.page);
    }

    /// Passes the planned entries that need no read, as far as `end`.
    pub(crate) fn seek<T>(
        &mut self,
        pool: &Pool,
        entries: &VecDeque<Entry<A, T>>,
        end: usize,
    ) -> Sought<A> {
        for entry in entries.range(self.passed..end.clamp(self.passed, self.planned)) {
            if entry.is_held {
                match (pool.residency(entry.page), self.plan.is_unread(entry.page)) {
                    (Residency::Missing, true) => return Sought::Missing(entry.page),
                    (Residency::Missing, false) => return Sought::Lost,
                    (_, true) => self.plan.pass(entry.page),
                    (_, false) => {}
                }
            }
            self.passed += 1;
        }
        Sought::End
    }

    /// The entry that `seek` stopped at has been dealt with.
    pub(crate) fn pass(&mut self, page: PageId<A>) {
        self.plan.pass(page);
        self.passed += 1;
    }

    /// The first entry has left the queue.
    #[inline]
    pub(crate) fn note_delivered<T>(&mut self, pool: &Pool, entry: &Entry<A, T>) {
        // Its use has taken off the mark that spares it from eviction.
        if self.planned > 0
            && entry.is_held
            && self.plan.release(entry.page) == Released::WantedAgain
        {
            keep_if_cached(pool, entry.page);
        }
        for index in [&mut self.passed, &mut self.planned, &mut self.arranged, &mut self.searched] {
            *index = index.saturating_sub(1);
        }
        self.defers_misses &= self.arranged > 0;
    }

    /// Any passed entry may have become ready.
    pub(crate) fn note_finished_read(&mut self) {
        self.searched = 0;
    }

    /// Brings to the front a passed entry that is ready, if the first is not.
    pub(crate) fn promote_ready<T>(&mut self, pool: &Pool, entries: &mut VecDeque<Entry<A, T>>) {
        let is_ready = |&index: &usize| pool.residency(entries[index].page) == Residency::Cached;
        if self.passed == 0 || is_ready(&0) {
            return;
        }
        let ready = (self.searched.max(1)..self.passed).find(is_ready);
        self.searched = ready.map_or(self.passed, |index| index + 1);
        if let Some(index) = ready {
            entries.swap(0, index);
        }
    }
}

/// Fills the queue to `ids`, and says whether the source ran dry first.
pub(crate) fn pull_up_to<S: Source>(pool: &Pool, feed: &mut Feed<S>, ids: usize) -> bool {
    while feed.entries.len() < ids {
        let Some(page) = feed.pull() else { return true };
        pool.prefetch_slot(page);
    }
    false
}
