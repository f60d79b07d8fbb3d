//! Looking ahead, while pages are missing.
//!
//! ```text
//!  consumer        issued                               planned
//!     │ cached, or being read │ ◄─── combine distance ──► │ ◄── source
//!                             └ the next missing page, read with its planned neighbours
//! ```
//!
//! Issuing stays a *combine distance* short of the end of the plan, so that it sees a page's neighbours. The
//! source is never called between staging a read and submitting it.

use std::{collections::VecDeque, ops::Range};

use bufmgr::{
    Access, PageId, Pool, Residency,
    ahead::{Cursor, Issued, Kept, Reads, Waiter, keep_if_cached, longest_read},
};

use crate::{
    Depth, Source,
    feed::{Entry, Feed},
    limits::{Limits, Load, MOST_PLANNED, Room},
    plan::{Plan, cut},
    ramp::Ramp,
    trace::{Reporter, Stop},
};

/// After a miss, look-ahead goes on through one hit for each this many nanoseconds of the device's
/// latency. Looking costs about an eighth of that, so it stays small beside the miss.
const LATENCY_NS_PER_HIT: u64 = 64;
/// The lower bound spans a few reads, and the upper keeps a slow store from searching for ever.
const HITS_TO_SEARCH: std::ops::RangeInclusive<u64> = 256..=1 << 20;
/// How many hits are searched before any read has shown the latency.
const FIRST_HITS_TO_SEARCH: u64 = 1024;
/// When the plan turns out stale, this many reads' worth of entries are looked at again.
const READS_REVISITED: usize = 4;
/// An idle device gets this much to do before the rest of a batch is prepared.
const FIRST_BATCH_PAGES: usize = 64;

/// Who is having the stream look ahead.
#[derive(Clone, Copy)]
pub(crate) struct Caller<'a> {
    pub(crate) waiter: Waiter<'a>,
    /// It is a thread that will block until the first entry's page is there.
    pub(crate) blocks_for_head: bool,
}

/// Whether the consumer's next page is there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Head {
    Ready,
    Awaited,
}

pub(crate) struct Issuer<A> {
    limits: Limits,
    plan: Plan<A>,
    /// Entries before this one are cached or being read.
    issued: usize,
    /// Entries before this one have been entered in the plan.
    noted: usize,
    /// Entries that lead a read.
    leading: usize,
    /// Entries whose cached pages are being kept.
    kept: usize,
    /// Hits left to look through before the stream stops looking.
    hits_to_search: u64,
    /// `stop` holds the entry at `issued` back.
    stalled: bool,
    stop: Stop,
    /// The first entry's wait has been counted.
    head_awaited: bool,
    /// Where to go on searching for a ready entry.
    searched: usize,
    /// What a read takes on the device, once that is known.
    latency_ns: Option<u64>,
    reporter: Reporter,
}

impl<A: Access> Issuer<A> {
    pub(crate) fn new(pool: &Pool, depth: Depth) -> Self {
        Self {
            limits: Limits::new(pool, depth),
            plan: Plan::new(),
            issued: 0,
            noted: 0,
            leading: 0,
            kept: 0,
            hits_to_search: 0,
            stalled: false,
            stop: Stop::Ramp,
            head_awaited: false,
            searched: 0,
            latency_ns: None,
            reporter: Reporter::default(),
        }
    }

    /// A page is missing, so more may be.
    pub(crate) fn expect_more_misses(&mut self) {
        let hits =
            self.latency_ns.map_or(FIRST_HITS_TO_SEARCH, |latency| latency / LATENCY_NS_PER_HIT);
        self.hits_to_search = hits.clamp(*HITS_TO_SEARCH.start(), *HITS_TO_SEARCH.end());
    }

    /// Whether there is nothing left to look after, in which case it forgets its place.
    pub(crate) fn try_rest(&mut self, cursor: &Cursor<A>) -> bool {
        let idle = self.hits_to_search == 0
            && self.leading + self.kept == 0
            && self.plan.is_empty()
            && cursor.in_flight() == 0;
        if idle {
            (self.issued, self.noted, self.stalled) = (0, 0, false);
            self.reporter.stopped(cursor, Stop::Consumer);
        }
        idle
    }

    /// Traces that look-ahead was skipped for the page that is being read.
    pub(crate) fn note_held_back(&mut self, cursor: &Cursor<A>) {
        self.reporter.stopped(cursor, Stop::Ramp);
    }

    /// This many pages will be wanted.
    pub(crate) fn expect(&mut self, pages: usize) {
        self.limits.expect(pages);
    }

    /// The entries are gone. What was learnt of the device and the consumer stays.
    pub(crate) fn restart(&mut self, cursor: &mut Cursor<A>) {
        if !self.plan.is_empty() {
            self.plan.clear();
        }
        cursor.claim(0);
        self.limits.restart();
        (self.issued, self.noted, self.searched) = (0, 0, 0);
        (self.leading, self.kept, self.hits_to_search) = (0, 0, 0);
        (self.stalled, self.head_awaited) = (false, false);
    }

    pub(crate) fn absorb_finished_reads(&mut self, cursor: &mut Cursor<A>) {
        if cursor.finished_reads().count() > 0 {
            self.searched = 0;
        }
        self.latency_ns = cursor.device_latency().map(|latency| latency.as_nanos() as u64);
    }

    /// Looking ahead took longer than the consumer's own work, though nothing was waited for.
    pub(crate) fn note_costly_turn(&mut self) {
        if self.stalled && self.stop == Stop::Consumer {
            self.limits.window.widen_for_batching();
        }
    }

    pub(crate) fn latency_ns(&self) -> Option<u64> {
        self.latency_ns
    }

    /// Whether delivering `first` without a turn of looking ahead would cost no read its chance.
    #[inline(always)]
    pub(crate) fn can_skip<T>(&self, first: &Entry<A, T>) -> bool {
        self.issued > 1 && !first.leads
    }

    /// The first entry has left the queue.
    #[inline]
    pub(crate) fn note_delivered<T>(&mut self, cursor: &mut Cursor<A>, entry: &Entry<A, T>) {
        if entry.pending {
            self.plan.note_passed(entry.page);
        }
        if entry.missed {
            self.plan.note_delivered(entry.page);
        }
        debug_assert!(self.kept > 0 || !entry.kept, "a kept entry was not counted");
        debug_assert!(self.leading > 0 || !entry.leads, "a leading entry was not counted");
        self.kept -= usize::from(entry.kept);
        if self.claim() == 0 {
            cursor.claim(0);
        }
        self.leading -= usize::from(entry.leads);
        self.stalled &= self.issued > 0;
        self.issued = self.issued.saturating_sub(1);
        self.noted = self.noted.saturating_sub(1);
        self.searched = self.searched.saturating_sub(1);
        self.limits.note_use();
        self.head_awaited = false;
    }

    /// Brings to the front an issued entry that is ready, if the first is not.
    pub(crate) fn promote_ready<T>(&mut self, pool: &Pool, entries: &mut VecDeque<Entry<A, T>>) {
        let is_ready = |&index: &usize| pool.residency(entries[index].page) == Residency::Cached;
        if self.issued == 0 || is_ready(&0) {
            return;
        }
        let ready = (self.searched.max(1)..self.issued).find(is_ready);
        self.searched = ready.map_or(self.issued, |index| index + 1);
        if let Some(index) = ready {
            entries.swap(0, index);
        }
    }

    /// Plans and issues as far as the limits allow. There is a first entry.
    pub(crate) fn look_ahead<S: Source<Access = A>>(
        &mut self,
        cursor: &mut Cursor<A>,
        feed: &mut Feed<S>,
        ramp: &Ramp,
        caller: Caller<'_>,
    ) -> Head {
        debug_assert!(self.issued <= self.noted, "an entry was issued before it was planned");
        debug_assert!(self.noted <= feed.entries.len(), "the plan runs past the queue");
        let head = self.examine_head(cursor, &mut feed.entries);
        let most_entries = self.limits.most_entries(ramp);
        let stop = loop {
            let combine_distance = self.limits.combine_distance();
            let wanted = if self.hits_to_search > 0 {
                self.issued + combine_distance + combine_distance / 4
            } else {
                crate::stream::NEAR
            };
            let dry = self.plan_up_to(cursor.pool(), feed, wanted.min(most_entries));
            let planned = feed.entries.len();
            let all_wanted = ramp.is_hinted() && planned >= ramp.entries();
            let end = if dry || all_wanted || self.hits_to_search == 0 {
                planned
            } else {
                planned - combine_distance.min(planned / 2)
            };
            let room = self.limits.room(ramp, cursor.share(), self.plan.ahead());
            if self.stalled && self.issued < planned {
                self.limits.consult_device(cursor, feed.entries[self.issued].page);
            }
            if self.stalled
                && self.issued > 0
                && head == Head::Ready
                && !self.limits.allow_a_batch(self.load(cursor.in_flight()), room)
            {
                break self.stop;
            }
            self.pass_cached(cursor.pool(), &mut feed.entries, end, room);
            if self.issued < end {
                if !self.stalled {
                    self.limits.consult_device(cursor, feed.entries[self.issued].page);
                }
                let (window, cap) = self.limits.window_and_cap();
                self.reporter.limits(cursor, window, cap);
                let stop = self.issue_up_to(end, cursor, &mut feed.entries, room, caller).err();
                self.stalled = stop.is_some();
                if let Some(stop) = stop {
                    break stop;
                }
            }
            if dry || planned >= MOST_PLANNED {
                break Stop::Source;
            } else if self.hits_to_search == 0 {
                break Stop::Consumer;
            } else if planned >= most_entries {
                break Stop::Ramp;
            }
        };
        self.stop = stop;
        self.reporter.stopped(cursor, stop);
        head
    }

    fn examine_head<T>(
        &mut self,
        cursor: &mut Cursor<A>,
        entries: &mut VecDeque<Entry<A, T>>,
    ) -> Head {
        if std::mem::take(&mut entries[0].leads) {
            self.leading -= 1;
            self.limits.window.note_reached(self.leading.saturating_sub(cursor.in_flight()));
        }
        let residency = cursor.pool().residency(entries[0].page);
        if residency == Residency::Cached {
            return Head::Ready;
        }
        if !std::mem::replace(&mut self.head_awaited, true) {
            self.limits.note_wait(self.leading, self.stop == Stop::Consumer && self.stalled);
            if residency == Residency::Missing {
                self.expect_more_misses();
                self.rewind(cursor.pool(), entries);
            }
        }
        Head::Awaited
    }

    /// Issues again from the first entry, if that was issued and has gone missing since.
    fn rewind<T>(&mut self, pool: &Pool, entries: &mut VecDeque<Entry<A, T>>) {
        if self.issued == 0 {
            return;
        }
        let ahead = self.plan.ahead();
        self.note_missing(pool, entries.range_mut(..self.issued));
        if self.plan.ahead() < ahead {
            self.limits.note_evicted(ahead, self.plan.ahead());
        }
        (self.issued, self.searched) = (0, 0);
    }

    /// Fills the queue to `entries`, and says whether the source ran dry first.
    fn plan_up_to<S: Source<Access = A>>(
        &mut self,
        pool: &Pool,
        feed: &mut Feed<S>,
        entries: usize,
    ) -> bool {
        let mut dry = false;
        while feed.entries.len() < entries && !dry {
            dry = feed.pull().inspect(|&page| pool.prefetch_slot(page)).is_none();
        }
        self.note_missing(pool, feed.entries.range_mut(self.noted..));
        self.noted = feed.entries.len();
        dry
    }

    /// Enters in the plan those of `entries` that are missing and not pending yet.
    fn note_missing<'e, T: 'e>(
        &mut self,
        pool: &Pool,
        entries: impl Iterator<Item = &'e mut Entry<A, T>>,
    ) {
        for entry in entries.filter(|entry| !entry.pending) {
            if pool.residency(entry.page) == Residency::Missing {
                self.plan.note_missing(entry.page);
                self.leading -= usize::from(entry.leads);
                (entry.pending, entry.missed, entry.leads) = (true, true, false);
            }
        }
    }

    /// Moves `issued` on to the next missing page, as far as there is room to keep cached ones.
    fn pass_cached<T>(
        &mut self,
        pool: &Pool,
        entries: &mut VecDeque<Entry<A, T>>,
        end: usize,
        room: Room,
    ) {
        while self.issued < end && (self.claim() < room.share || self.issued == 0) {
            let entry = &mut entries[self.issued];
            match keep_if_cached(pool, entry.page) {
                Kept::Missing => {
                    if !entry.pending {
                        // It was evicted after it was planned; most likely its neighbours were too.
                        let near = self.issued + READS_REVISITED * longest_read(pool);
                        self.note_missing(
                            pool,
                            entries.range_mut(self.issued..near.min(self.noted)),
                        );
                    }
                    return self.expect_more_misses();
                }
                Kept::Now => self.kept += usize::from(!std::mem::replace(&mut entry.kept, true)),
                Kept::Already => {}
            }
            self.pass(entry);
            self.hits_to_search = self.hits_to_search.saturating_sub(1);
        }
    }

    /// The frames that look-ahead is taking up.
    #[inline]
    fn claim(&self) -> usize {
        self.plan.ahead() + self.kept
    }

    fn pass<T>(&mut self, entry: &mut Entry<A, T>) {
        if std::mem::take(&mut entry.pending) {
            self.plan.note_passed(entry.page);
        }
        self.issued += 1;
        self.stalled = false;
    }

    fn load(&self, in_flight: usize) -> Load {
        Load {
            in_flight,
            leading: self.leading,
            ahead: self.plan.ahead(),
            far: self.plan.far(),
            kept: self.kept,
        }
    }

    /// Issues the entries before `end`, or says what held it back.
    fn issue_up_to<T>(
        &mut self,
        end: usize,
        cursor: &mut Cursor<A>,
        entries: &mut VecDeque<Entry<A, T>>,
        room: Room,
        caller: Caller<'_>,
    ) -> Result<(), Stop> {
        while self.issued < end {
            let page = entries[self.issued].page;
            let blocks = self.next_read(cursor.pool(), page, cursor.in_flight(), room)?;
            let is_idle = cursor.in_flight() == 0;
            let enough = if is_idle { self.plan.ahead() + FIRST_BATCH_PAGES } else { usize::MAX };
            let starts_with_head = self.issued == 0;
            let outcome = cursor.read_ahead(caller.waiter, |reads| {
                let outcome = self.issue_batch(reads, blocks, end, enough, entries, room);
                // Nothing more can be issued until the consumer has moved on.
                let is_last = matches!(outcome, Err(Stop::Ramp | Stop::Consumer));
                if caller.blocks_for_head && is_idle && starts_with_head && is_last {
                    reads.wait_for_first();
                }
                outcome
            });
            cursor.claim(self.claim());
            outcome?;
        }
        Ok(())
    }

    /// Issues `blocks` for the entry at `issued`, and goes on until `end` or `enough` pages are ahead.
    fn issue_batch<T>(
        &mut self,
        reads: &mut Reads<'_, '_>,
        mut blocks: Range<u64>,
        end: usize,
        enough: usize,
        entries: &mut VecDeque<Entry<A, T>>,
        room: Room,
    ) -> Result<(), Stop> {
        loop {
            self.issue(reads, &mut entries[self.issued], blocks)?;
            self.pass_cached(reads.pool(), entries, end, room);
            if self.issued >= end || self.plan.ahead() >= enough {
                return Ok(());
            }
            blocks =
                self.next_read(reads.pool(), entries[self.issued].page, reads.in_flight(), room)?;
        }
    }

    /// The blocks to read for `page`, the entry at `issued`; or why not to.
    fn next_read(
        &mut self,
        pool: &Pool,
        page: PageId<A>,
        in_flight: usize,
        room: Room,
    ) -> Result<Range<u64>, Stop> {
        let (load, is_needed) = (self.load(in_flight), self.issued == 0);
        if !is_needed {
            self.limits.check_depth(load)?;
        }
        let run = self.plan.run_around(page, longest_read(pool) as u64);
        let pages = self.limits.length((run.end - run.start) as usize, load, room, is_needed)?;
        Ok(cut(run, page.block(), pages as u64))
    }

    fn issue<T>(
        &mut self,
        reads: &mut Reads<'_, '_>,
        entry: &mut Entry<A, T>,
        blocks: Range<u64>,
    ) -> Result<(), Stop> {
        let reuse = self.limits.note_read(reads.pool(), blocks.end - blocks.start);
        match reads.read(entry.page, blocks, reuse, self.plan.ahead()) {
            Issued::Read(blocks) => {
                self.plan.note_read(entry.page, blocks);
                let leads = self.issued > 0 && !entry.leads;
                entry.missed = true;
                entry.leads |= leads;
                self.leading += usize::from(leads);
            }
            Issued::Nothing => {}
            Issued::NoFrames => return Err(Stop::Pins),
        }
        self.pass(entry);
        Ok(())
    }
}
