//! A turn of looking ahead: plan, then start reads for as long as every limit allows.
//!
//! 1. The page that the consumer needs is read whatever the limits say, and its neighbours with it
//!    as far as the ramp allows.
//! 2. Any other read goes whole or waits, rather than go out in splinters.
//! 3. A short read also waits until its neighbours have had their chance to be planned.
//! 4. The source is never called between staging a read and submitting it.
//! 5. Reads that are done when their submit returns hide no wait, and one in vain costs the consumer
//!    as much as one that it uses. So after such a batch, the next is short.

use std::collections::VecDeque;

use bufmgr::{
    Access, PageId, Pool, Residency,
    ahead::{Cursor, Issued, Reads, Reuse, Waiter},
};

use crate::{
    Depth, Order, Source,
    feed::{Entry, Feed},
    planner::{Goal, Planned, Planner, Sought, pull_up_to},
    policy::{Cover, Horizon, OWN_IDS, Pace, Ramp, USUAL_READ_BYTES, margin},
    terms::Terms,
    trace::{Reporter, Stop},
};

/// What a planned id takes at worst beside its entry: a chunk of the plan, in a half-empty table.
const PLAN_BYTES_PER_ID: usize = 80;

/// Rule 5: enough to share out the cost of a turn.
const DISTANCE_WITHOUT_WAITS: usize = 16;

/// Who is having the stream look ahead.
#[derive(Clone, Copy)]
pub(crate) struct Caller<'a> {
    pub(crate) waiter: Waiter<'a>,
    /// It is a thread that will block until the first entry's page is there.
    pub(crate) blocks_for_head: bool,
    pub(crate) order: Order,
}

/// Whether the consumer's next page is there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Head {
    Ready,
    Awaited,
}

/// How far into the queue one batch of reads may go.
#[derive(Clone, Copy)]
struct Reach {
    /// For any read.
    distance: usize,
    /// For one that more neighbours could make longer (rule 3).
    short_reads: usize,
}

/// Why a batch of reads ended.
enum Ended {
    At(Stop),
    /// It can go on if more is planned.
    Unplanned,
    /// A page was evicted before its turn.
    Lost,
}

pub(crate) struct Issuer<A> {
    pub(crate) ramp: Ramp,
    pub(crate) pace: Pace,
    horizon: Horizon,
    planner: Planner<A>,
    depth: Depth,
    /// Those of the last missing page's device.
    terms: Option<Terms>,
    /// The last read, as a guess at the next.
    last_read: Cover,
    /// The missing blocks around the next read.
    blocks: Vec<u64>,
    /// Ids that the pool has granted beyond the stream's own, and what each takes.
    reserved_ids: usize,
    id_bytes: usize,
    /// The reads of this scan, and their pages.
    scanned: (usize, usize),
    /// The first entry's wait has been counted.
    head_awaited: bool,
    /// A read has failed, or a missing page could have none.
    has_seen_failure: bool,
    /// The last batch left no read in flight (rule 5).
    reads_at_once: bool,
    reporter: Reporter,
}

impl<A: Access> Issuer<A> {
    /// For a queue whose payloads are `T`.
    pub(crate) fn new<T>(pool: &Pool, depth: Depth) -> Self {
        Self {
            ramp: Ramp::default(),
            pace: Pace::new(pool.io().hand_off()),
            horizon: Horizon::new(),
            planner: Planner::new(),
            depth,
            terms: None,
            last_read: Cover { pages: 0..1, span: 1, is_full: false },
            blocks: Vec::new(),
            reserved_ids: 0,
            // The queue doubles as it grows.
            id_bytes: 2 * size_of::<Entry<A, T>>() + PLAN_BYTES_PER_ID,
            scanned: (0, 0),
            head_awaited: false,
            has_seen_failure: false,
            reads_at_once: false,
            reporter: Reporter::default(),
        }
    }

    /// Whether there is no miss within the look-ahead distance, in which case it drops its plan.
    pub(crate) fn try_rest(&mut self, cursor: &mut Cursor<A>) -> bool {
        let hits = self.pace.distance().min(OWN_IDS);
        let rests = cursor.in_flight() == 0 && self.planner.has_seen_only_hits(hits);
        if rests {
            self.drop_plan(cursor);
            self.reporter.stopped(cursor, Stop::Consumer);
        }
        rests
    }

    /// Traces that look-ahead was skipped for the page that is being read.
    pub(crate) fn note_held_back(&mut self, cursor: &Cursor<A>) {
        self.reporter.stopped(cursor, Stop::Ramp);
    }

    /// The entries are gone. What was learnt of the device and the consumer stays.
    pub(crate) fn restart(&mut self, cursor: &mut Cursor<A>) {
        self.drop_plan(cursor);
        (self.scanned, self.head_awaited) = ((0, 0), false);
    }

    fn drop_plan(&mut self, cursor: &mut Cursor<A>) {
        self.planner.clear();
        self.pace.pause();
        cursor.claim(0);
    }

    /// The queue has become short and has given back its memory, so the plan does too.
    pub(crate) fn give_back_memory(&mut self, cursor: &mut Cursor<A>) {
        debug_assert!(self.planner.planned() == 0, "a plan in use was about to be dropped");
        self.planner.plan.clear();
        self.horizon.narrow();
        (self.blocks, self.reserved_ids) = (Vec::new(), cursor.reserve(0));
    }

    pub(crate) fn absorb_finished_reads(&mut self, cursor: &mut Cursor<A>) {
        for read in cursor.finished_reads() {
            self.pace.note_round_trip(read.collected_ns.saturating_sub(read.issued_ns));
            self.planner.note_finished_read();
            self.has_seen_failure |= !read.ok;
        }
    }

    /// Has the first entry's page read again if it is missing after all. A consumer that waits needs
    /// no such help: it reads the page itself.
    pub(crate) fn recover_head(&mut self, pool: &Pool, page: PageId<A>) {
        if self.planner.passed() > 0 && pool.residency(page) == Residency::Missing {
            self.plan_again();
        }
    }

    /// Whether it has seen a read fail since the last call.
    pub(crate) fn take_failure(&mut self) -> bool {
        std::mem::take(&mut self.has_seen_failure)
    }

    /// Whether the first entry may be delivered without a turn of looking ahead.
    #[inline(always)]
    pub(crate) fn allows_skip(&self) -> bool {
        self.pace.allows_skip() && self.planner.passed() > 1
    }

    /// The first entry has left the queue.
    #[inline]
    pub(crate) fn note_delivered<T>(&mut self, cursor: &mut Cursor<A>, entry: &Entry<A, T>) {
        self.planner.note_delivered(cursor.pool(), entry);
        if entry.was_missing {
            self.ramp.earn();
        }
        if self.planner.plan.held() == 0 {
            cursor.claim(0);
        }
        self.horizon.note_use();
        self.head_awaited = false;
    }

    /// Plans and issues as far as the limits allow. There is a first entry.
    pub(crate) fn look_ahead<S: Source<Access = A>>(
        &mut self,
        cursor: &mut Cursor<A>,
        feed: &mut Feed<S>,
        caller: Caller<'_>,
    ) -> Head {
        debug_assert!(self.planner.planned() <= feed.entries.len(), "the plan outruns the queue");
        self.absorb_finished_reads(cursor);
        if caller.order == Order::Completion {
            self.planner.promote_ready(cursor.pool(), &mut feed.entries);
        }
        self.examine_head(cursor, feed.entries[0].page);
        let mut terms = match self.terms {
            Some(terms) => terms,
            None => self.consult_device(cursor, feed.entries[0].page),
        };
        let mut has_lost_a_page = false;
        let stop = loop {
            let (reach, limit) = self.plan(cursor, feed, &terms, caller.order);
            let ended = match self.planner.seek(cursor.pool(), &feed.entries, reach.distance) {
                Sought::Missing(page) => {
                    terms = self.consult_device(cursor, page);
                    self.issue_batch(cursor, &feed.entries, &terms, reach, caller)
                }
                Sought::Lost => Ended::Lost,
                Sought::End => self.end_of(reach),
            };
            match (ended, limit) {
                (Ended::At(stop), _) | (Ended::Unplanned, Some(stop)) => break stop,
                (Ended::Unplanned, None) => {}
                // A page that can have no read looks lost each time that it is repeated.
                (Ended::Lost, _) if has_lost_a_page => break Stop::Pins,
                (Ended::Lost, _) => {
                    has_lost_a_page = true;
                    self.plan_again();
                }
            }
        };
        self.reporter.stopped(cursor, stop);
        match cursor.pool().residency(feed.entries[0].page) {
            Residency::Cached => Head::Ready,
            _ => Head::Awaited,
        }
    }

    /// Learns from the consumer's having to wait for `page`, if it has to.
    fn examine_head(&mut self, cursor: &mut Cursor<A>, page: PageId<A>) {
        let residency = cursor.pool().residency(page);
        if residency == Residency::Cached || std::mem::replace(&mut self.head_awaited, true) {
            return;
        }
        let is_planned_as_present =
            self.planner.planned() > 0 && !self.planner.plan.is_unread(page);
        if residency == Residency::Missing && is_planned_as_present {
            self.plan_again();
        } else if let Some(terms) = self.terms.filter(|_| !self.last_read.is_full) {
            let reserve = |ids| reserve(cursor, &mut self.reserved_ids, self.id_bytes, ids);
            self.horizon.widen(terms.longest(), self.planner.planned(), reserve);
        }
    }

    /// A page was evicted before its turn, so others of the plan may have been too.
    #[cold]
    fn plan_again(&mut self) {
        self.horizon.note_evicted(self.planner.plan.held());
        self.planner.clear();
    }

    fn consult_device(&mut self, cursor: &mut Cursor<A>, page: PageId<A>) -> Terms {
        let limits = cursor.device_limits(page, self.last_read.span as usize);
        let terms = Terms::new(limits, self.depth, cursor.pool().page_size(), cursor.share());
        if let Some(latency) = cursor.device_latency(page) {
            self.pace.note_latency(latency.as_nanos() as u64);
        }
        // It is rounded so that it seldom changes.
        let window =
            (self.distance() / self.last_read.pages.len()).min(OWN_IDS).next_power_of_two();
        self.reporter.limits(cursor, window, terms.depth);
        *self.terms.insert(terms)
    }

    /// How many entries from the consumer a read may be for.
    fn distance(&self) -> usize {
        match self.depth {
            Depth::Auto if self.reads_at_once => self.pace.distance().min(DISTANCE_WITHOUT_WAITS),
            Depth::Auto => self.pace.distance(),
            Depth::Fixed(_) => usize::MAX,
        }
    }

    fn credit(&self) -> f64 {
        if self.depth == Depth::Auto { self.ramp.credit() } else { f64::INFINITY }
    }

    /// Plans for the reads that the device has room for. Gives how far those may go, and what
    /// stopped the planning short, if anything did.
    fn plan<S: Source<Access = A>>(
        &mut self,
        cursor: &mut Cursor<A>,
        feed: &mut Feed<S>,
        terms: &Terms,
        order: Order,
    ) -> (Reach, Option<Stop>) {
        let by_ramp = match self.depth {
            Depth::Fixed(_) if !self.ramp.is_hinted() => usize::MAX,
            _ => self.ramp.ids_to_spend(terms.prices.free_pages(), self.planner.passed()),
        };
        let ids = self.allow_ids(cursor, feed, by_ramp, order);
        let (distance, combine) = (self.distance(), self.horizon.combine_distance(terms.longest()));
        let reads = terms.depth.saturating_sub(cursor.in_flight()).clamp(1, OWN_IDS);
        let goal = Goal {
            ids,
            room: self.horizon.room(cursor.share()),
            affordable: ((self.credit() * terms.prices.free_pages()) as usize).max(1),
            enough_ids: distance.saturating_add(combine),
            enough_unread: reads * self.last_read.pages.len() + combine,
        };
        let outcome = self.planner.plan(cursor.pool(), feed, goal);
        let planned = self.planner.planned();
        let has_all = outcome == Planned::Dry || (self.ramp.expects_more() && planned >= by_ramp);
        let has_neighbours = self.last_read.pages.len() > 1;
        let short_reads =
            planned - if has_all { 0 } else { margin(combine, planned, has_neighbours) };
        let limit = match outcome {
            Planned::Enough => None,
            Planned::OutOfIds if ids == by_ramp => Some(Stop::Ramp),
            Planned::OutOfIds | Planned::Dry => Some(Stop::Source),
            Planned::OutOfCredit => Some(Stop::Ramp),
            Planned::OutOfRoom => Some(Stop::Pins),
        };
        (Reach { distance, short_reads }, limit)
    }

    /// How many of `wanted` ids there is memory for. If the consumer will take all pages in any
    /// order, they are fetched now and sorted, which brings every neighbour together.
    fn allow_ids<S: Source<Access = A>>(
        &mut self,
        cursor: &mut Cursor<A>,
        feed: &mut Feed<S>,
        wanted: usize,
        order: Order,
    ) -> usize {
        // Ids that were taken before the hint may lie beyond it.
        let is_order_free =
            order == Order::Completion && self.ramp.is_hinted() && feed.entries.len() <= wanted;
        let arranges = is_order_free && self.planner.needs_arranging();
        loop {
            let had = OWN_IDS + self.reserved_ids;
            if arranges {
                pull_up_to(cursor.pool(), feed, had.min(wanted));
            }
            let is_full = feed.entries.len() >= had && had < wanted;
            if is_full {
                reserve(cursor, &mut self.reserved_ids, self.id_bytes, 2 * had - OWN_IDS);
            }
            if !arranges || OWN_IDS + self.reserved_ids == had {
                if arranges {
                    self.planner.arrange(cursor.pool(), &mut feed.entries, is_full);
                }
                return wanted.min(OWN_IDS + self.reserved_ids);
            }
        }
    }

    fn end_of(&self, reach: Reach) -> Ended {
        match self.planner.passed() >= reach.distance {
            true => Ended::At(Stop::Consumer),
            false => Ended::Unplanned,
        }
    }

    /// Submits, together, all the reads that may start.
    fn issue_batch<T>(
        &mut self,
        cursor: &mut Cursor<A>,
        entries: &VecDeque<Entry<A, T>>,
        terms: &Terms,
        reach: Reach,
        caller: Caller<'_>,
    ) -> Ended {
        let (in_flight, starts_with_head) = (cursor.in_flight(), self.planner.passed() == 0);
        if in_flight >= terms.depth && !starts_with_head {
            return Ended::At(terms.at_depth);
        }
        cursor.claim(self.planner.plan.held());
        let waits = caller.blocks_for_head && starts_with_head && in_flight == 0;
        let ended = cursor.read_ahead(caller.waiter, |reads| {
            if waits {
                reads.wait_for_first();
            }
            loop {
                let issued = match self.planner.seek(reads.pool(), entries, reach.distance) {
                    Sought::Missing(page) => self.issue(reads, page, terms, reach),
                    Sought::Lost => Err(Ended::Lost),
                    Sought::End => Err(self.end_of(reach)),
                };
                if let Err(ended) = issued {
                    return ended;
                }
            }
        });
        // The read that a thread makes while it waits for the first page says nothing of the others,
        // and gives them time to finish.
        if cursor.in_flight() > in_flight + usize::from(starts_with_head) {
            self.reads_at_once = cursor.has_finished_all() && (self.reads_at_once || !waits);
        }
        ended
    }

    /// Reads `page`, which `seek` has stopped at; or says why not.
    fn issue(
        &mut self,
        reads: &mut Reads<'_, '_>,
        page: PageId<A>,
        terms: &Terms,
        reach: Reach,
    ) -> Result<(), Ended> {
        if reads.in_flight() >= terms.depth && self.planner.passed() > 0 {
            return Err(Ended::At(terms.at_depth));
        }
        let cover = self.affordable_cover(page, terms).ok_or(Ended::At(Stop::Ramp))?;
        if !cover.is_full && self.planner.passed() >= reach.short_reads {
            return Err(Ended::Unplanned);
        }
        let (reuse, plan) = (self.reuse(reads.pool(), cover.pages.len()), &mut self.planner.plan);
        let ahead = plan.held() - plan.unread();
        match reads.read(page, &self.blocks[cover.pages.clone()], reuse, ahead) {
            Issued::Read(blocks) => {
                // The pool may have cut it short.
                let (span, unread) = (blocks.end - blocks.start, plan.unread());
                plan.note_read(page, blocks);
                let pages = unread - plan.unread();
                self.ramp.spend(terms.prices.in_single_reads(span));
                self.scanned = (self.scanned.0 + 1, self.scanned.1 + pages);
                self.last_read = Cover { pages: 0..pages, span, ..cover };
            }
            Issued::Nothing => {
                self.has_seen_failure |= reads.pool().residency(page) == Residency::Missing;
            }
            Issued::NoFrames => return Err(Ended::At(Stop::Pins)),
        }
        self.planner.pass(page);
        Ok(())
    }

    /// The cheapest read for `page` among `self.blocks`, if the ramp can pay for it (rules 1 and 2).
    fn affordable_cover(&mut self, page: PageId<A>, terms: &Terms) -> Option<Cover> {
        let credit = self.credit();
        let cut_short = (self.planner.passed() == 0)
            .then(|| terms.prices.at_most((credit * terms.prices.free_pages()) as usize));
        let most = if cut_short.is_some() { credit.max(1.0) } else { credit };
        [terms.trial, Some(terms.prices), cut_short].into_iter().flatten().find_map(|prices| {
            let (gap, reach) = (prices.widest_gap(), 2 * prices.longest());
            let own = self.planner.plan.neighbours(page, gap, reach, &mut self.blocks);
            Some(prices.cover(&self.blocks, own))
                .filter(|cover| terms.prices.in_single_reads(cover.span) <= most)
        })
    }

    /// A scan that has filled the whole pool with long reads will not be back soon.
    fn reuse(&self, pool: &Pool, more_pages: usize) -> Reuse {
        let (reads, pages) = (self.scanned.0 + 1, self.scanned.1 + more_pages);
        let reads_are_long = 2 * pages * pool.page_size() >= reads * USUAL_READ_BYTES;
        if reads_are_long && pages > pool.frames() { Reuse::Unlikely } else { Reuse::Possible }
    }
}

/// Has the pool raise `reserved` to `ids` if it can, and gives what it then is.
fn reserve<A: Access>(
    cursor: &mut Cursor<A>,
    reserved: &mut usize,
    id_bytes: usize,
    ids: usize,
) -> usize {
    if ids > *reserved {
        *reserved = cursor.reserve(ids * id_bytes) / id_bytes;
    }
    *reserved
}
