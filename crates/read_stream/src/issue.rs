//! Looking ahead, while pages are missing.
//!
//! ```text
//!  consumer        issued                               planned
//!     │ cached, or being read │ ◄──────── reach ────────► │ ◄── source
//!                             └ the next missing page, read with its planned neighbours
//! ```
//!
//! 1. The page that the consumer needs is read whatever the limits say.
//! 2. Issuing stays `reach` short of the end of the plan, so that it sees a page's neighbours.
//! 3. A read that does not fit whole waits for room, rather than go out in splinters.
//! 4. Pages that came along with a neighbour may take half of the room at most, so that distant
//!    ones cannot starve the near ones.
//! 5. The source is never called between staging a read and submitting it.

use bufmgr::{
    Access, PageId, Pool,
    ahead::{Cursor, Issued, Reads, Residency, Reuse, Waiter},
};

use crate::{
    Depth, Source,
    device::Device,
    feed::{Entries, Entry, Feed},
    plan::{Plan, cut},
    ramp::Ramp,
    trace::{Reporter, Stop},
    window::Window,
};

/// The most page ids that a stream holds.
const MOST_PLANNED: usize = 1 << 16;
const LONGEST_REACH: usize = MOST_PLANNED * 3 / 4;
/// After a miss, look-ahead goes on through one hit for each this many nanoseconds of the device's
/// latency. Looking costs about an eighth of that, so it stays small beside the miss.
const VIGIL_NS_PER_HIT: u64 = 64;
const VIGIL_HITS: std::ops::RangeInclusive<u64> = 256..=1 << 20;
/// After losing pages to eviction, the stream wins back one page of room for each this many used.
const USES_PER_PAGE_REGAINED: usize = 8;
const FIRST_BATCH_PAGES: usize = 64;

/// Whether the consumer's next page is there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Head {
    Ready,
    Awaited,
}

/// What one turn of issuing may do.
struct Limits {
    window: usize,
    cap: usize,
    pages: usize,
    /// Which of the ramp and the pool set `pages`.
    pages_stop: Stop,
    /// The end of the entries that may be issued.
    end: usize,
}

/// What a scan has read so far.
#[derive(Default)]
struct Swept {
    reads: u64,
    pages: u64,
}

impl Swept {
    /// A scan that has filled the whole pool with long reads will not be back soon.
    fn note_read(&mut self, pool: &Pool, pages: u64) -> Reuse {
        (self.reads, self.pages) = (self.reads + 1, self.pages + pages);
        let long_reads = 2 * self.pages >= self.reads * pool.longest_read() as u64;
        if long_reads && self.pages > pool.frames() as u64 {
            Reuse::Unlikely
        } else {
            Reuse::Possible
        }
    }
}

pub(crate) struct Issuer<A> {
    depth: Depth,
    engine_limit: usize,
    window: Window,
    device: Device,
    plan: Plan<A>,
    /// Entries before this one are cached or being read.
    issued: usize,
    /// Entries before this one have been entered in the plan.
    noted: usize,
    /// Entries that lead a read.
    leading: usize,
    reach: usize,
    swept: Swept,
    /// The last read was short for want of planned neighbours.
    wants_reach: bool,
    /// Hits left to look through before the stream stops looking.
    vigil: u64,
    /// Room for pages ahead, times `USES_PER_PAGE_REGAINED`, as learnt from evictions.
    room: usize,
    /// `stop` holds the entry at `issued` back.
    stalled: bool,
    stop: Stop,
    /// The first entry's wait has been counted.
    head_awaited: bool,
    /// Where to go on searching for a ready entry.
    searched: usize,
    reporter: Reporter,
}

impl<A: Access> Issuer<A> {
    pub(crate) fn new(pool: &Pool, depth: Depth) -> Self {
        Self {
            depth,
            engine_limit: pool.engine().max_depth,
            window: Window::new(),
            device: Device::new(pool.longest_read()),
            plan: Plan::new(),
            issued: 0,
            noted: 0,
            leading: 0,
            reach: 2 * pool.longest_read(),
            swept: Swept::default(),
            wants_reach: false,
            vigil: 0,
            room: usize::MAX,
            stalled: false,
            stop: Stop::Ramp,
            head_awaited: false,
            searched: 0,
            reporter: Reporter::default(),
        }
    }

    /// A page is missing, so more may be.
    pub(crate) fn keep_vigil(&mut self) {
        let hits = self.device.latency_ns().map_or(u64::MAX, |latency| latency / VIGIL_NS_PER_HIT);
        self.vigil = hits.clamp(*VIGIL_HITS.start(), *VIGIL_HITS.end());
    }

    /// Whether there is nothing left to look after, in which case it forgets its place.
    pub(crate) fn try_rest(&mut self, cursor: &Cursor<A>) -> bool {
        let idle =
            self.vigil == 0 && self.leading == 0 && self.plan.is_empty() && cursor.in_flight() == 0;
        if idle {
            (self.issued, self.noted, self.stalled) = (0, 0, false);
            self.reporter.stopped(cursor, Stop::Consumer);
        }
        idle
    }

    /// This many pages will be wanted.
    pub(crate) fn expect(&mut self, pages: usize) {
        self.window.widen_to(pages.min(self.device.cap()));
    }

    /// The entries are gone. What was learnt of the device and the consumer stays.
    pub(crate) fn restart(&mut self, cursor: &mut Cursor<A>) {
        if !self.plan.is_empty() {
            self.plan.clear();
            cursor.claim(0);
        }
        self.window.restart();
        self.swept = Swept::default();
        (self.issued, self.noted, self.leading, self.searched, self.vigil) = (0, 0, 0, 0, 0);
        (self.stalled, self.head_awaited) = (false, false);
    }

    pub(crate) fn absorb_finished_reads(&mut self, cursor: &mut Cursor<A>) {
        for read in cursor.finished_reads() {
            self.device.note_finished(&read);
            self.searched = 0;
        }
        self.device.end_round_if_due();
    }

    pub(crate) fn latency_ns(&self) -> Option<u64> {
        self.device.latency_ns()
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
            if self.plan.ahead() == 0 {
                cursor.claim(0);
            }
        }
        self.leading -= usize::from(entry.leads);
        self.stalled &= self.issued > 0;
        self.issued = self.issued.saturating_sub(1);
        self.noted = self.noted.saturating_sub(1);
        self.searched = self.searched.saturating_sub(1);
        self.room = self.room.saturating_add(1);
        self.head_awaited = false;
    }

    /// Brings to the front an issued entry that is ready, if the first is not.
    pub(crate) fn promote_ready<S: Source<Access = A>>(
        &mut self,
        pool: &Pool,
        entries: &mut Entries<S>,
    ) {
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
        waiter: Waiter<'_>,
    ) -> Head {
        let head = self.examine_head::<S>(cursor, &mut feed.entries);
        let (most_entries, ramp_pages) = match self.depth {
            Depth::Auto => (ramp.entries().min(MOST_PLANNED), ramp.pages()),
            Depth::Fixed(_) => (MOST_PLANNED, usize::MAX),
        };
        let stop = loop {
            let wanted = if self.vigil > 0 {
                self.issued + self.reach + self.reach / 4
            } else {
                crate::stream::NEAR
            };
            let dry = self.plan_up_to(cursor.pool(), feed, wanted.min(most_entries));
            let planned = feed.entries.len();
            let all_wanted = ramp.is_hinted() && planned >= ramp.entries();
            let end = if dry || all_wanted || self.vigil == 0 {
                planned
            } else {
                planned - self.reach.min(planned / 2)
            };
            if self.stalled
                && self.issued > 0
                && head == Head::Ready
                && !self.has_room_for_a_batch(cursor)
            {
                break self.stop;
            }
            self.pass_cached::<S>(cursor.pool(), &mut feed.entries, end);
            if self.issued < end {
                let limits = self.limits(cursor, ramp_pages, end);
                self.reporter.limits(cursor, limits.window.min(MOST_PLANNED), limits.cap);
                let stop = self.issue_batch::<S>(cursor, &mut feed.entries, &limits, waiter).err();
                self.stalled = stop.is_some();
                if let Some(stop) = stop {
                    break stop;
                }
            }
            match () {
                () if dry || planned >= MOST_PLANNED => break Stop::Source,
                () if self.vigil == 0 => break Stop::Consumer,
                () if planned >= most_entries => break Stop::Ramp,
                () => {}
            }
        };
        if stop == Stop::Device && head == Head::Awaited {
            self.device.note_capped();
        }
        self.stop = stop;
        self.reporter.stopped(cursor, stop);
        head
    }

    fn examine_head<S: Source<Access = A>>(
        &mut self,
        cursor: &mut Cursor<A>,
        entries: &mut Entries<S>,
    ) -> Head {
        if std::mem::take(&mut entries[0].leads) {
            self.leading -= 1;
            self.window.note_reached(self.leading.saturating_sub(cursor.in_flight()));
        }
        let residency = cursor.pool().residency(entries[0].page);
        if residency == Residency::Cached {
            return Head::Ready;
        }
        if !std::mem::replace(&mut self.head_awaited, true) {
            self.window.note_wait(self.leading, self.stop == Stop::Consumer && self.stalled);
            if self.wants_reach {
                self.reach = (2 * self.reach).min(LONGEST_REACH);
            }
            if residency == Residency::Missing {
                self.keep_vigil();
                self.rewind::<S>(cursor.pool(), entries);
            }
        }
        Head::Awaited
    }

    /// Issues again from the first entry, if that was issued and has gone missing since.
    fn rewind<S: Source<Access = A>>(&mut self, pool: &Pool, entries: &mut Entries<S>) {
        if self.issued == 0 {
            return;
        }
        let ahead = self.plan.ahead();
        for entry in entries.range_mut(..self.issued) {
            if pool.residency(entry.page) == Residency::Missing {
                self.plan.note_missing(entry.page);
                self.leading -= usize::from(entry.leads);
                (entry.pending, entry.missed, entry.leads) = (true, true, false);
            }
        }
        if self.plan.ahead() < ahead {
            self.room = (ahead / 2).max(self.plan.ahead()) * USES_PER_PAGE_REGAINED;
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
        for entry in feed.entries.range_mut(self.noted..) {
            entry.pending = pool.residency(entry.page) == Residency::Missing;
            if entry.pending {
                entry.missed = true;
                self.plan.note_missing(entry.page);
            }
        }
        self.noted = feed.entries.len();
        dry
    }

    /// Moves `issued` on to the next missing page.
    fn pass_cached<S: Source<Access = A>>(
        &mut self,
        pool: &Pool,
        entries: &mut Entries<S>,
        end: usize,
    ) {
        while self.issued < end {
            if !pool.keep_if_cached(entries[self.issued].page) {
                return self.keep_vigil();
            }
            self.pass(&mut entries[self.issued]);
            self.vigil = self.vigil.saturating_sub(1);
        }
    }

    fn pass<T>(&mut self, entry: &mut Entry<A, T>) {
        if std::mem::take(&mut entry.pending) {
            self.plan.note_passed(entry.page);
        }
        self.issued += 1;
        self.stalled = false;
    }

    fn window_and_cap(&self) -> (usize, usize) {
        match self.depth {
            Depth::Auto => (self.window.reads(), self.device.cap().min(self.engine_limit)),
            Depth::Fixed(depth) => (usize::MAX, depth.clamp(1, self.engine_limit)),
        }
    }

    /// A consumer that is not waiting can afford to let a system call's worth of room gather.
    fn has_room_for_a_batch(&self, cursor: &Cursor<A>) -> bool {
        let (window, cap) = self.window_and_cap();
        let room = window.saturating_sub(self.leading).min(cap.saturating_sub(cursor.in_flight()));
        room > if self.depth == Depth::Auto { window.min(cap) / 4 } else { 0 }
    }

    fn limits(&self, cursor: &Cursor<A>, ramp_pages: usize, end: usize) -> Limits {
        let (window, cap) = self.window_and_cap();
        let pool_pages = cursor.share().min(self.room / USES_PER_PAGE_REGAINED);
        let pages_stop = if ramp_pages < pool_pages { Stop::Ramp } else { Stop::Pins };
        Limits { window, cap, pages: ramp_pages.min(pool_pages), pages_stop, end }
    }

    /// Issues up to `limits.end`, or says what held it back.
    fn issue_batch<S: Source<Access = A>>(
        &mut self,
        cursor: &mut Cursor<A>,
        entries: &mut Entries<S>,
        limits: &Limits,
        waiter: Waiter<'_>,
    ) -> Result<(), Stop> {
        while self.issued < limits.end {
            let page = entries[self.issued].page;
            let mut blocks = self.next_read(cursor.pool(), page, cursor.in_flight(), limits)?;
            // An idle device gets something to do before the rest is prepared.
            let enough = if cursor.in_flight() == 0 {
                self.plan.ahead() + FIRST_BATCH_PAGES
            } else {
                usize::MAX
            };
            let outcome = cursor.read_ahead(waiter, |reads| {
                loop {
                    self.issue(reads, &mut entries[self.issued], blocks)?;
                    self.pass_cached::<S>(reads.pool(), entries, limits.end);
                    if self.issued >= limits.end || self.plan.ahead() >= enough {
                        return Ok(());
                    }
                    let page = entries[self.issued].page;
                    blocks = self.next_read(reads.pool(), page, reads.in_flight(), limits)?;
                }
            });
            cursor.claim(self.plan.ahead());
            outcome?;
        }
        Ok(())
    }

    /// The blocks to read for `page`, the entry at `issued`; or why not to.
    fn next_read(
        &mut self,
        pool: &Pool,
        page: PageId<A>,
        in_flight: usize,
        limits: &Limits,
    ) -> Result<std::ops::Range<u64>, Stop> {
        let is_needed = self.issued == 0;
        if !is_needed && in_flight >= limits.cap {
            let by_device = self.depth == Depth::Auto && limits.cap < self.engine_limit;
            return Err(if by_device { Stop::Device } else { Stop::Depth });
        }
        if !is_needed && self.leading >= limits.window {
            return Err(Stop::Consumer);
        }
        let longest = pool.longest_read();
        let run = self.plan.run_around(page, longest as u64);
        let whole = ((run.end - run.start) as usize).min(longest);
        self.wants_reach = whole < longest;
        let pages = whole.min(1 + (limits.pages / 2).saturating_sub(self.plan.far() + 1));
        let room = limits.pages.saturating_sub(self.plan.ahead());
        if !is_needed && room < pages {
            return Err(limits.pages_stop);
        }
        Ok(cut(run, page.block(), pages.min(room).max(1) as u64))
    }

    fn issue<T>(
        &mut self,
        reads: &mut Reads<'_, '_>,
        entry: &mut Entry<A, T>,
        blocks: std::ops::Range<u64>,
    ) -> Result<(), Stop> {
        let reuse = self.swept.note_read(reads.pool(), blocks.end - blocks.start);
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
