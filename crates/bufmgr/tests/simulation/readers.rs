//! Streams and pins over the files of one kind of access.

use crate::{
    bytes::Ranges,
    subject::Subject,
    support::stamp_of,
    world::{MOST_PINS, World},
};
use bufmgr::{
    Access, Client, Error, File, FileOptions, OwnedPage, PageId, Pinned, Pool, Priority,
    ReadLatched, Residency,
};
use fastrand::Rng;
use read_stream::{CpuPrefetch, Depth, Next, Options, Order, ReadStream, Source, Urgency};
use std::{
    collections::VecDeque,
    ops::Range,
    pin::pin,
    task::{Context, Poll, Waker},
};

const MOST_STREAMS: usize = 8;
/// So many pins in a row make a page hot, and mostly have its next pins announced.
const PINS_TO_ANNOUNCE: usize = 400;

/// A page that someone wants.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ticket<A> {
    /// Which of the side's files.
    pub file: usize,
    pub id: PageId<A>,
}

/// A source that hesitates, fails, and pins pages itself. `None` in its list is a failure.
struct Script<A> {
    list: VecDeque<Option<Ticket<A>>>,
    rng: Rng,
    pool: Pool,
}

#[derive(Debug)]
enum Failure {
    Source,
    Pool(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Pool(error)
    }
}

impl<A: Access> Source for Script<A> {
    type Access = A;
    type Payload = Ticket<A>;
    type Error = Failure;

    fn next(&mut self, urgency: Urgency) -> Result<Next<Ticket<A>, A>, Failure> {
        match (self.rng.u8(..40), self.list.back()) {
            (0, _) if urgency == Urgency::Ahead => return Ok(Next::NotYet),
            (1, Some(Some(last))) => drop(self.pool.pin(last.id)),
            _ => {}
        }
        match self.list.pop_front() {
            Some(Some(ticket)) => Ok(Next::Page(ticket.id, ticket)),
            Some(None) => Err(Failure::Source),
            None => Ok(Next::Finished),
        }
    }
}

struct Scan<A: Access> {
    stream: ReadStream<Script<A>>,
    order: Order,
    expected: VecDeque<Option<Ticket<A>>>,
    /// Out of order, an error does not say which entry it used up.
    unattributed: usize,
    /// It has been asked whether it is ready, and so may be trying again for a page that failed.
    may_retry: bool,
}

/// A pin that lasts from step to step.
struct Kept<A: Access> {
    ticket: Ticket<A>,
    page: OwnedPage<A>,
    /// The stamp of its first sector, for when its file has gone.
    stamp: u64,
    latch: Option<ReadLatched<OwnedPage<A>>>,
}

pub struct Side<A: Access> {
    /// Each with the index of its subject.
    pub files: Vec<(usize, File<A>)>,
    pub client: Client,
    scans: Vec<Scan<A>>,
    pins: Vec<Kept<A>>,
    pub ranges: Ranges<A>,
}

impl<A: Access> Side<A> {
    pub fn open(
        world: &mut World,
        pool: &Pool,
        options: impl Fn(&Subject) -> FileOptions<A>,
    ) -> Self {
        let subjects = world.subjects.iter().enumerate();
        let open = |(index, subject): (usize, &Subject)| {
            let file = subject.open(pool, options(subject));
            assert_eq!(file.page_count(), subject.model().len());
            (index, file)
        };
        let files =
            subjects.filter(|(_, it)| it.policy.is_some() == A::WRITABLE).map(open).collect();
        let ranges = Ranges::new(pool, &mut world.rng);
        Self { files, client: pool.client(), scans: Vec::new(), pins: Vec::new(), ranges }
    }

    pub fn let_go(&mut self) {
        self.scans.clear();
        self.pins.clear();
    }

    /// Whether a pin or a stream holds one of `blocks`.
    pub fn is_pinned(&self, file: usize, blocks: &Range<u64>) -> bool {
        let inside =
            |id: PageId<A>| blocks.contains(&id.block()) && self.is_open(Ticket { file, id });
        self.held().any(|page| inside(page.id()))
    }

    /// Whether something does, or may.
    pub fn may_be_pinned(&self, file: usize, blocks: &Range<u64>) -> bool {
        let retrying = self.scans.iter().filter(|scan| scan.may_retry);
        let mut expected = retrying.flat_map(|scan| scan.expected.iter().flatten());
        self.is_pinned(file, blocks)
            || expected.any(|it| it.file == file && blocks.contains(&it.id.block()))
    }

    pub fn is_latched(&self, id: PageId<A>) -> bool {
        self.pins.iter().any(|it| it.ticket.id == id && it.latch.is_some())
    }

    /// How many frames it may have pinned.
    pub fn most_pins(&self) -> usize {
        self.held().count()
            + self.ranges.most_pins()
            + self.scans.iter().filter(|it| it.may_retry).count()
    }

    /// Notes what the pinned pages hold, which must not change once their file is dropped.
    pub fn remember_pins(&mut self) {
        for Kept { page, stamp, .. } in &mut self.pins {
            *stamp = stamp_of(&page.read()[..512]);
        }
    }

    fn held(&self) -> impl Iterator<Item = &Pinned<A>> {
        let lent = self.scans.iter().filter_map(|scan| scan.stream.page());
        self.pins.iter().map(|it| &*it.page).chain(lent)
    }

    fn is_open(&self, ticket: Ticket<A>) -> bool {
        self.files[ticket.file].1.page(ticket.id.block()) == ticket.id
    }

    /// Any page, now and then one past the end.
    pub fn pick(&self, rng: &mut Rng) -> Ticket<A> {
        let file = rng.usize(..self.files.len());
        let handle = &self.files[file].1;
        let end = match rng.u8(..20) {
            0 => handle.page_count() + 2,
            1..10 => handle.page_count().min(6),
            _ => handle.page_count(),
        };
        Ticket { file, id: handle.page(rng.u64(..end.max(1))) }
    }

    /// Holds the outcome of asking for a page against the model.
    pub fn judge(&self, world: &mut World, ticket: Ticket<A>, outcome: Result<&Pinned<A>, &Error>) {
        let (block, open) = (ticket.id.block(), self.is_open(ticket));
        let subject = &world.subjects[self.files[ticket.file].0];
        let (model, bad) = (subject.model(), subject.bad_block == Some(block));
        let error = match outcome {
            Ok(page) => {
                assert!(page.id() == ticket.id, "{ticket:?} gave {page:?}");
                drop(model);
                self.judge_bytes(world, ticket, block * world.page_size() as u64, &page.read());
                return world.note("page checked");
            }
            Err(error) => error,
        };
        let page = model.pages.get(block as usize);
        let deserved = match *error {
            _ if !open => matches!(error, Error::Closed),
            Error::PastEnd { block: named, .. } => named == block && page.is_none(),
            Error::Verify { block: named, .. } | Error::Decode { block: named, .. } => {
                named == block && bad
            }
            Error::PartialPage { block: named, .. } => named == block && page.unwrap().partial,
            Error::Read { block: named, .. } if named != block => panic!("{ticket:?}: {error}"),
            _ => false,
        };
        drop(model);
        world.note_error(error);
        if !deserved {
            world.excuse(error);
        }
    }

    /// Holds against the model what was read from `offset` on, in the file that `of` is a page of.
    #[track_caller]
    pub fn judge_bytes(&self, world: &World, of: Ticket<A>, offset: u64, bytes: &[u8]) {
        let subject = &world.subjects[self.files[of.file].0];
        let blocks = world.blocks_of(&(offset..offset + bytes.len() as u64));
        assert!(blocks.is_empty() || self.is_open(of), "{of:?} is of a closed file");
        assert!(
            subject.bad_block.is_none_or(|bad| !blocks.contains(&bad)),
            "a bad page was served"
        );
        subject.model().check(offset, bytes);
    }

    /// One step of a reader.
    pub fn read(&mut self, world: &mut World) {
        let ticket = self.pick(&mut world.rng);
        let nth = world.rng.usize(..self.scans.len().max(1));
        let choice = if self.scans.is_empty() { 0 } else { world.rng.u8(..27) };
        world.say(format_args!("reader {choice}, stream {nth}, {ticket:?}"));
        match choice {
            0..3 if self.scans.len() < MOST_STREAMS => self.start_scan(world),
            0..4 => {
                if world.disk.counters().in_flight > 0 {
                    world.note("drop of a stream with reads in flight");
                }
                if self.scans.swap_remove(nth).stream.stats().gap_pages > 0 {
                    world.note("read across a gap");
                }
            }
            4 => {
                let list = self.list(&mut world.rng);
                let scan = &mut self.scans[nth];
                scan.stream.reset();
                scan.stream.source_mut().list = list.clone();
                (scan.expected, scan.unattributed) = (list, 0);
            }
            5 => {
                let more = self.list(&mut world.rng);
                self.scans[nth].stream.source_mut().list.extend(&more);
                self.scans[nth].expected.extend(more);
            }
            6 => {
                self.scans[nth].stream.is_ready();
                self.scans[nth].may_retry = true;
            }
            7 => self.client.prefetch(ticket.id, world.rng.u64(..20)),
            8 => self.forget_a_pin(world, ticket),
            9 => self.invalidate(world, ticket),
            10 | 11 => self.swap_a_pin(world, ticket),
            12 => {
                let outcome = self.scans[nth].stream.hold(ticket.id);
                let page = || self.scans[nth].stream.page().unwrap();
                self.judge(world, ticket, outcome.as_ref().map(|()| page()));
                self.scans[nth].stream.release();
            }
            13 => self.try_pin(world, ticket),
            14 => _ = (0..PINS_TO_ANNOUNCE).all(|_| self.client.pin(ticket.id).is_ok()),
            15 | 16 => self.read_ranges(world),
            17 => self.read_at(world),
            18 => self.descend(world),
            19 => self.visit(world),
            _ => (0..world.rng.usize(1..12)).for_each(|_| self.consume(world, nth)),
        }
    }

    /// Runs of blocks in the orders that the stream treats differently.
    pub fn list(&self, rng: &mut Rng) -> VecDeque<Option<Ticket<A>>> {
        let mut list = VecDeque::new();
        for _ in 0..rng.usize(..4) {
            let Ticket { file, id } = self.pick(rng);
            let (start, end, order) =
                (id.block(), self.files[file].1.page_count() + 1, rng.u8(..6));
            for nth in 0..rng.u64(..40.min(2 * end)) {
                let block = match order {
                    0 => start + nth,
                    1 => start + 40 * end - nth,
                    2 => start + nth / 3 + rng.u64(..5),
                    3 => start + nth % 3 * 20 + nth / 3,
                    4 => start + 2 * nth,
                    _ => rng.u64(..end),
                };
                let ticket = Ticket { file, id: id.with_block(block % end) };
                list.push_back((rng.u8(..100) > 0).then_some(ticket));
            }
        }
        list
    }

    fn start_scan(&mut self, world: &mut World) {
        let rng = &mut world.rng;
        let order = if rng.u8(..4) == 0 { Order::Completion } else { Order::Source };
        let options = any_options(rng).order(order);
        let (expected, pool) = (self.list(rng), self.client.pool());
        let script = Script { list: expected.clone(), rng: rng.fork(), pool: pool.clone() };
        let mut stream = ReadStream::with_options(pool, script, options);
        if rng.u8(..4) == 0 {
            stream.expect_pages([rng.u64(..50), u64::MAX][rng.usize(..2)]);
        }
        self.scans.push(Scan { stream, order, expected, unattributed: 0, may_retry: false });
    }

    fn consume(&mut self, world: &mut World, nth: usize) {
        let scan = &mut self.scans[nth];
        let mut cx = Context::from_waker(Waker::noop());
        let delivery = match world.rng.bool() {
            true => scan.stream.advance(),
            false => ready(scan.stream.poll_advance(&mut cx)),
        };
        let (entry, outcome) = match delivery {
            Ok(None) => {
                assert_eq!(scan.expected.len(), scan.unattributed, "the stream ended early");
                return assert!(scan.stream.is_finished());
            }
            Ok(Some(ticket)) => (Some(ticket), Ok(())),
            Err(Failure::Source) => (None, Ok(())),
            Err(Failure::Pool(error)) if scan.order == Order::Completion => {
                scan.unattributed += 1;
                let its_own = matches!(
                    error,
                    Error::Closed
                        | Error::PastEnd { .. }
                        | Error::Decode { .. }
                        | Error::Verify { .. }
                        | Error::PartialPage { .. }
                );
                return if !its_own {
                    world.excuse(&error);
                };
            }
            Err(Failure::Pool(error)) => {
                (Some(scan.expected[0].expect("the source's error was due")), Err(error))
            }
        };
        let place = scan.expected.iter().position(|it| *it == entry).expect("it was not asked for");
        assert!(place == 0 || scan.order == Order::Completion, "{entry:?} is out of turn");
        scan.expected.remove(place);
        if let Some(ticket) = entry {
            let page = || self.scans[nth].stream.page().unwrap();
            self.judge(world, ticket, outcome.as_ref().map(|()| page()));
        }
        if self.most_pins() > MOST_PINS || world.rng.bool() {
            self.scans[nth].stream.release();
        }
    }

    fn forget_a_pin(&self, world: &mut World, ticket: Ticket<A>) {
        let pinned = self.client.scope(|scope| {
            let outcome = scope.pin(ticket.id);
            self.judge(world, ticket, outcome.as_deref());
            outcome.map(std::mem::forget).is_ok()
        });
        assert_eq!(self.client.take_leaks().len(), usize::from(pinned));
    }

    fn try_pin(&self, world: &mut World, ticket: Ticket<A>) {
        let pool = self.client.pool();
        let was_cached = pool.residency(ticket.id) == Residency::Cached;
        match self.client.try_pin(ticket.id).transpose() {
            Some(outcome) => self.judge(world, ticket, outcome.as_deref()),
            None => assert!(!was_cached, "{ticket:?} is cached"),
        }
    }

    /// Checks the oldest pin again and drops it, or takes a new one, perhaps with the shared latch.
    fn swap_a_pin(&mut self, world: &mut World, ticket: Ticket<A>) {
        if self.most_pins() < MOST_PINS && world.rng.bool() {
            let pool = self.client.pool();
            let outcome = now(pool.pin_async(ticket.id));
            self.judge(world, ticket, outcome.as_deref());
            let Ok(page) = outcome else { return };
            let latch = world.rng.bool().then(|| pool.pin(ticket.id).unwrap().into_read().unwrap());
            self.pins.push(Kept { ticket, page, stamp: 0, latch });
        } else if !self.pins.is_empty() {
            let Kept { ticket, page, stamp, .. } = self.pins.remove(0);
            match self.is_open(ticket) {
                true => self.judge(world, ticket, Ok(&page)),
                false => assert_eq!(stamp_of(&page.read()[..512]), stamp),
            }
        }
    }

    fn invalidate(&self, world: &mut World, Ticket { file, id }: Ticket<A>) {
        let blocks = id.block()..id.block() + world.rng.u64(..30);
        let (subject, handle) = &self.files[file];
        let Err(error) = handle.invalidate(blocks.clone()) else {
            return assert!(!self.is_pinned(file, &blocks), "a pinned page was dropped");
        };
        world.note_error(&error);
        match error {
            Error::Pinned { block, .. } => {
                assert!(
                    self.may_be_pinned(file, &(block..block + 1))
                        || self.ranges.may_pin(file, block)
                );
            }
            Error::Dirty { block, .. } => {
                assert!(world.subjects[*subject].model().pages[block as usize].maybe_dirty);
            }
            _ => panic!("unexpected: {error}"),
        }
    }
}

pub fn any_priority(rng: &mut Rng) -> Priority {
    [Priority::Background, Priority::Normal, Priority::Normal, Priority::Urgent][rng.usize(..4)]
}

/// Options that deliver in the source's order.
pub fn any_options(rng: &mut Rng) -> Options {
    let depth = if rng.bool() { Depth::Auto } else { Depth::Fixed(rng.usize(..40)) };
    let prefetch = if rng.bool() { CpuPrefetch::On } else { CpuPrefetch::Off };
    Options::default().depth(depth).cpu_prefetch(prefetch).priority(any_priority(rng))
}

/// Polls `future` once, and drops it.
pub fn poll_once<F: Future>(future: F) -> Poll<F::Output> {
    pin!(future).poll(&mut Context::from_waker(Waker::noop()))
}

/// The outcome of a future that waits for nothing but I/O.
pub fn now<F: Future>(future: F) -> F::Output {
    ready(poll_once(future))
}

/// On a simulated device, a task that waits only for I/O makes the time pass by itself.
fn ready<T>(poll: Poll<T>) -> T {
    match poll {
        Poll::Ready(value) => value,
        Poll::Pending => panic!("a task waits for something that no one will do"),
    }
}
