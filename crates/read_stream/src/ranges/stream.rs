//! A stream of ranges of bytes.
//!
//! Its source cuts each range into page ids, and keeps the range in a queue. Pages are delivered in
//! the source's order, so the next page always belongs to the range at the front of that queue.

use std::{collections::VecDeque, fmt, iter, ops::Range};

use bufmgr::{Access, Bytes, Error, FileRange, OwnedPage, Pool, ReadOnly, ReadStats, Result};

use super::gather::Gather;
use crate::{Next, Options, Order, ReadStream, Source, Urgency};

/// No more ranges than this are taken from an iterator ahead of the consumer. Empty ones have no
/// page ids, so the stream's own limit on those would not stop an endless supply.
const MOST_PLANNED: usize = 1 << 16;

const PLANNED: &str = "the source names every page of a range";
const BEGUN: &str = "a range that needs a page is under way";

/// The iterator of a [`RangeStream`] that is fed by [`push`](RangeStream::push) alone.
pub type Pushed<T, A = ReadOnly> = iter::Empty<(FileRange<A>, T)>;

struct Planned<A, T> {
    range: FileRange<A>,
    /// Found once, since a writable file's length may change before the range is delivered.
    blocks: Result<Range<u64>>,
    payload: T,
}

/// The pages of one range after another.
struct RangePages<I, A, T> {
    ranges: iter::Fuse<I>,
    /// Ranges that have not been delivered yet.
    planned: VecDeque<Planned<A, T>>,
    /// How many of those have given all their page ids, and how many ids the next has given.
    ranges_named: usize,
    pages_named: u64,
}

impl<I: Iterator<Item = (FileRange<A>, T)>, A: Access, T> RangePages<I, A, T> {
    fn plan(&mut self, (range, payload): (FileRange<A>, T)) {
        self.planned.push_back(Planned { blocks: range.blocks(), range, payload });
    }

    /// False if the iterator has finished.
    fn plan_another(&mut self) -> bool {
        self.ranges.next().map(|range| self.plan(range)).is_some()
    }

    fn pop(&mut self) -> Planned<A, T> {
        match self.ranges_named {
            0 => self.pages_named = 0,
            _ => self.ranges_named -= 1,
        }
        self.planned.pop_front().expect("a range is being delivered")
    }
}

impl<I: Iterator<Item = (FileRange<A>, T)>, A: Access, T> Source for RangePages<I, A, T> {
    type Access = A;
    type Payload = ();
    type Error = Error;

    fn next(&mut self, _: Urgency) -> Result<Next<(), A>> {
        loop {
            match self.planned.get(self.ranges_named) {
                Some(Planned { range, blocks: Ok(blocks), .. })
                    if self.pages_named < blocks.end - blocks.start =>
                {
                    let page = range.file().page(blocks.start + self.pages_named);
                    self.pages_named += 1;
                    return Ok(Next::Page(page, ()));
                }
                Some(_) => (self.ranges_named, self.pages_named) = (self.ranges_named + 1, 0),
                None if self.planned.len() >= MOST_PLANNED => return Ok(Next::NotYet),
                None => {
                    if !self.plan_another() {
                        return Ok(Next::Finished);
                    }
                }
            }
        }
    }
}

/// Delivers ranges of bytes, or runs of pages, in the order named and each with a payload.
///
/// A range is not copied if its file is read-only and its pages lie in adjacent frames, as those
/// of one read do. Its [`Bytes`] then pin those pages. A pool lends at most a quarter of its frames
/// in this way and copies past that, so ranges may be kept, and may be longer than the pool.
///
/// A range of a writable file is copied a page at a time, each under its own latch.
///
/// ```
/// use bufmgr::{FileOptions, Pool, pagestore::MemoryStore};
/// use read_stream::RangeStream;
///
/// let pool = Pool::builder().memory(1 << 20).build()?;
/// let store = MemoryStore::new("words", "one two three");
/// let file = pool.attach(store, FileOptions::read_only().any_length())?;
/// let mut stream = RangeStream::new(&pool, [(file.range(8..), 3), (file.range(..3), 1)]);
/// assert_eq!(stream.next_range()?, Some(("three".into(), 3)));
/// assert_eq!(stream.next_range()?, Some(("one".into(), 1)));
/// assert_eq!(stream.next_range()?, None);
/// # Ok::<(), bufmgr::Error>(())
/// ```
pub struct RangeStream<I: Iterator<Item = (FileRange<A>, T)>, A: Access, T> {
    pages: ReadStream<RangePages<I, A, T>, A, (), Error>,
    /// The first planned range, as far as it has come.
    gather: Option<Gather<A>>,
    /// Its next page, while a task waits for the latch. A call that is cancelled leaves it here.
    unlatched: Option<OwnedPage<A>>,
    /// Every range is sure to be used.
    is_batch: bool,
}

impl<A: Access, T> RangeStream<Pushed<T, A>, A, T> {
    /// A stream for ranges that are found along the way.
    pub fn queue(pool: &Pool) -> Self {
        Self::new(pool, iter::empty())
    }

    /// Adds a range to those that are wanted. Its reads start with the next call for a range.
    pub fn push(&mut self, range: FileRange<A>, payload: T) {
        self.pages.source_mut().plan((range, payload));
    }

    /// Forgets every range that was pushed and not delivered. It never waits.
    pub fn clear(&mut self) {
        self.gather = None;
        self.pages.source_mut().planned.clear();
        self.restart();
    }
}

impl<I: Iterator<Item = (FileRange<A>, T)>, A: Access, T> RangeStream<I, A, T> {
    /// A stream over an iterator of ranges, each with a payload.
    pub fn new(pool: &Pool, ranges: impl IntoIterator<IntoIter = I>) -> Self {
        Self::with_options(pool, ranges, Options::default())
    }

    /// A stream over ranges that will all be used: their reads start together, with no ramp-up.
    pub fn batch(pool: &Pool, ranges: impl IntoIterator<IntoIter = I>) -> Self {
        let mut stream = Self::new(pool, ranges);
        stream.expect_all();
        stream
    }

    /// As [`new`](Self::new). Ranges come in the order named, whatever [`Order`] is asked for.
    pub fn with_options(
        pool: &Pool,
        ranges: impl IntoIterator<IntoIter = I>,
        options: Options,
    ) -> Self {
        let (ranges, planned) = (ranges.into_iter().fuse(), VecDeque::new());
        let source = RangePages { ranges, planned, ranges_named: 0, pages_named: 0 };
        let pages = ReadStream::with_options(pool, source, options.order(Order::Source));
        Self { pages, gather: None, unlatched: None, is_batch: false }
    }

    /// Says that every range will be used, those pushed later too, as [`batch`](Self::batch) does.
    pub fn expect_all(&mut self) {
        self.is_batch = true;
        self.pages.expect_pages(u64::MAX);
    }

    /// The next range's bytes and its payload. `None` if no range is left.
    ///
    /// # Errors
    /// If this range is not within its file or does not fit in memory, or one of its pages fails.
    /// The next call carries on with the next range.
    pub fn next_range(&mut self) -> Result<Option<(Bytes, T)>> {
        let outcome = self.gather_blocking();
        self.pages.release();
        self.deliver(outcome)
    }

    /// As [`next_range`](Self::next_range), without blocking the executor, whichever it is.
    /// Cancel-safe: the range is delivered by the next call.
    ///
    /// # Errors
    /// As for `next_range`.
    pub async fn next_range_async(&mut self) -> Result<Option<(Bytes, T)>> {
        let outcome = self.gather_async().await;
        self.deliver(outcome)
    }

    /// The stream's counters, which are of pages.
    pub fn stats(&self) -> ReadStats {
        self.pages.stats()
    }

    fn gather_blocking(&mut self) -> Result<()> {
        while self.needs_page()? {
            let unlatched = self.unlatched.take();
            if unlatched.is_none() {
                self.pages.advance()?;
            }
            let page = unlatched.as_deref().or(self.pages.page()).expect(PLANNED);
            let range = &self.pages.source().planned[0].range;
            self.gather.as_mut().expect(BEGUN).add(range, page, &page.read_checked()?)?;
        }
        Ok(())
    }

    async fn gather_async(&mut self) -> Result<()> {
        while self.needs_page()? {
            if self.unlatched.is_none() {
                let (page, ()) = self.pages.next_page_async().await?.expect(PLANNED);
                self.unlatched = Some(page.into_owned());
            }
            let page = self.unlatched.as_ref().expect("just set");
            let bytes = page.read_checked_async().await?;
            let range = &self.pages.source().planned[0].range;
            self.gather.as_mut().expect(BEGUN).add(range, page, &bytes)?;
            drop(bytes);
            self.unlatched = None;
        }
        Ok(())
    }

    /// Begins the next range, unless one is under way, and says whether that lacks a page.
    fn needs_page(&mut self) -> Result<bool> {
        if self.gather.is_none() {
            if self.pages.source().planned.is_empty() && !self.pages.source_mut().plan_another() {
                return Ok(false);
            }
            let Planned { range, blocks, .. } = &self.pages.source().planned[0];
            self.gather = Some(Gather::begin(range, blocks.clone()?)?);
        }
        Ok(self.gather.as_ref().is_some_and(|gather| !gather.is_complete()))
    }

    /// Ends the first range, if there is one.
    fn deliver(&mut self, outcome: Result<()>) -> Result<Option<(Bytes, T)>> {
        let gather = self.gather.take();
        if let Err(error) = outcome {
            // The rest of its pages may be planned, and are not worth waiting for.
            if self.pages.source_mut().pop().blocks.is_ok() {
                self.restart();
            }
            return Err(error);
        }
        Ok(gather.map(|gather| {
            let Planned { range, payload, .. } = self.pages.source_mut().pop();
            (gather.finish(&range), payload)
        }))
    }

    /// Plans afresh, from the first range that has not been delivered.
    fn restart(&mut self) {
        self.unlatched = None;
        self.pages.reset();
        let source = self.pages.source_mut();
        (source.ranges_named, source.pages_named) = (0, 0);
        if self.is_batch {
            self.expect_all();
        }
    }
}

impl<I: Iterator<Item = (FileRange<A>, T)>, A: Access, T> fmt::Debug for RangeStream<I, A, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RangeStream")
            .field("planned", &self.pages.source().planned.len())
            .field("stats", &self.stats())
            .finish_non_exhaustive()
    }
}
