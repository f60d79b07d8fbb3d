//! Sequential scans, a page at a time.

use std::num::{NonZeroU32, NonZeroUsize};
use std::ops::Range;
use std::task::{Poll, ready};

use bufmgr::{Access, ReadOnly, ReadStats};
use read_stream::{Waiter, in_task, unwrap_ready};

use super::pages::{PageWalk, Stripes};
use super::rows::Rows;
use super::unlatched;
use crate::raw::{HeapPage, Judge, PageRows};
use crate::sweep::{Pace, Sweep};
use crate::{Direction, Error, Heap, PAGE_SIZE, ScanOptions, Snapshot, Tuple};

/// Visits every row that a snapshot sees, in the order of the heap or its reverse.
///
/// Rows of a read-only heap are lent from the pool. A writable heap's page is copied under its
/// latch, so no latch is held between calls. After an error, every later call fails alike.
pub struct SeqScan<A: Access = ReadOnly> {
    pages: PageWalk<A>,
    judge: Judge,
    block: u32,
    /// Whether that page is pinned, and still to be judged.
    is_unread: bool,
    rows: Box<PageRows>,
    /// How many of `rows` have been handed out.
    taken: usize,
    /// Where the judge left the sweep of the next page.
    pace: Pace,
    /// The current page of a writable heap.
    copy: Vec<u8>,
    failure: Option<Error>,
}

/// How a heap is cut into stripes, which are counted from where the scans start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Striping {
    /// The pages in a stripe.
    pub pages: NonZeroU32,
    /// How many scans take turns.
    pub scans: NonZeroU32,
}

impl<A: Access> Heap<A> {
    /// A scan of the whole heap.
    pub fn scan(
        &self,
        snapshot: &Snapshot,
        direction: Direction,
        options: &ScanOptions,
    ) -> SeqScan<A> {
        self.scan_blocks(0..u32::MAX, snapshot, direction, options)
    }

    /// A scan of those of `blocks` that the heap has.
    pub fn scan_blocks(
        &self,
        blocks: Range<u32>,
        snapshot: &Snapshot,
        direction: Direction,
        options: &ScanOptions,
    ) -> SeqScan<A> {
        let blocks = blocks.start..blocks.end.min(self.page_count());
        SeqScan::new(PageWalk::new(&self.file, blocks, direction, options), snapshot, options)
    }

    /// Scans that take turns along the heap, so that their threads can hand on rows in the heap's
    /// order without holding many. The nth takes stripes n, n + `scans` and so on. Each is at no stripe
    /// until the first call of [`SeqScan::next_stripe`], and its rows end with each stripe.
    pub fn scan_stripes(
        &self,
        Striping { pages, scans }: Striping,
        snapshot: &Snapshot,
        direction: Direction,
        options: &ScanOptions,
    ) -> Vec<SeqScan<A>> {
        // It is read once, so that all agree on the stripes of a heap that is growing.
        let (page_count, pages) = (self.page_count(), pages.get());
        let gap = pages.saturating_mul(scans.get() - 1);
        let nth = |scan| {
            let mut stripes = Stripes { rest: 0..page_count, pages, gap };
            stripes.take(pages.saturating_mul(scan), direction);
            let walk = PageWalk::with_stripes(&self.file, 0..0, stripes, direction, options);
            SeqScan::new(walk, snapshot, options)
        };
        (0..scans.get()).map(nth).collect()
    }

    /// One scan for each of `parts` threads. Their rows, taken one scan after another, are those
    /// of [`scan`](Self::scan).
    pub fn split_scan(
        &self,
        parts: NonZeroUsize,
        snapshot: &Snapshot,
        direction: Direction,
        options: &ScanOptions,
    ) -> Vec<SeqScan<A>> {
        let (pages, parts) = (u128::from(self.page_count()), parts.get() as u128);
        let start = |part: u128| (pages * part / parts) as u32;
        (0..parts)
            .map(|part| if direction == Direction::Forward { part } else { parts - 1 - part })
            .map(|part| {
                self.scan_blocks(start(part)..start(part + 1), snapshot, direction, options)
            })
            .collect()
    }
}

impl<A: Access> SeqScan<A> {
    fn new(pages: PageWalk<A>, snapshot: &Snapshot, options: &ScanOptions) -> Self {
        SeqScan {
            pages,
            judge: Judge::new(snapshot, options),
            block: 0,
            is_unread: false,
            rows: Box::default(),
            taken: 0,
            pace: Pace::default(),
            copy: vec![0; if A::WRITABLE { PAGE_SIZE } else { 0 }],
            failure: None,
        }
    }

    /// Moves a [striped scan](Heap::scan_stripes) to its next stripe, and says whether it has one.
    /// A stripe whose rows have not ended is not left.
    pub fn next_stripe(&mut self) -> bool {
        self.taken < self.rows.count || self.is_unread || self.pages.next_stripe()
    }

    /// The next row.
    #[inline]
    pub fn next_row(&mut self) -> Result<Option<Tuple<'_>>, Error> {
        Ok(if self.reach_rows()? { self.take_row() } else { None })
    }

    /// As [`next_row`](Self::next_row), without blocking the executor, whichever it is.
    /// Cancel-safe: the row is given by the next call.
    #[inline(always)]
    pub fn next_row_async(&mut self) -> impl Future<Output = Result<Option<Tuple<'_>>, Error>> {
        self.take_async(Self::take_row)
    }

    /// The rows of the current page that [`next_row`](Self::next_row) has not given, or else those
    /// of the next page that has any. This is the faster way.
    #[inline(always)]
    pub fn next_batch(&mut self) -> Result<Option<Rows<'_>>, Error> {
        Ok(self.reach_rows()?.then(|| self.take_batch()))
    }

    /// As [`next_batch`](Self::next_batch), in the way of [`next_row_async`](Self::next_row_async).
    #[inline(always)]
    pub fn next_batch_async(&mut self) -> impl Future<Output = Result<Option<Rows<'_>>, Error>> {
        self.take_async(|scan| Some(scan.take_batch()))
    }

    /// What the scan has read so far.
    pub fn stats(&self) -> ReadStats {
        self.pages.stats()
    }

    /// Says whether there are rows to give, after moving on if this page has none left.
    #[inline(always)]
    fn reach_rows(&mut self) -> Result<bool, Error> {
        Ok(self.taken < self.rows.count || unwrap_ready(self.next_page(Waiter::Thread))?)
    }

    #[inline(always)]
    fn take_async<'a, T>(
        &'a mut self,
        take: impl Fn(&'a mut Self) -> Option<T>,
    ) -> impl Future<Output = Result<Option<T>, Error>> {
        in_task(
            self,
            #[inline(always)]
            |scan, waiter| match scan.taken < scan.rows.count {
                true => Poll::Ready(Ok(true)),
                false => scan.next_page(waiter),
            },
            #[inline(always)]
            move |scan, has_rows| Ok(if has_rows? { take(scan) } else { None }),
            |scan| scan.pages.stop_waiting(),
        )
    }

    #[inline(always)]
    fn take_row(&mut self) -> Option<Tuple<'_>> {
        self.taken += 1;
        self.rows_from(self.taken - 1).next()
    }

    #[inline(always)]
    fn take_batch(&mut self) -> Rows<'_> {
        let first = std::mem::replace(&mut self.taken, self.rows.count);
        self.rows_from(first)
    }

    #[inline(always)]
    fn rows_from(&self, first: usize) -> Rows<'_> {
        let page = unlatched(self.pages.page()).unwrap_or(&self.copy);
        Rows {
            found: &self.rows.as_slice()[first..],
            page: page.try_into().expect("the page size was checked"),
            block: self.block,
            is_array: self.rows.is_array,
            sweep: Sweep::resume(self.pages.next_frame(), self.pace, first),
            next_tuple: self.pages.prefetch.next_tuple,
        }
    }

    /// Moves to the next page that has a visible row.
    #[inline(never)]
    fn next_page(&mut self, waiter: Waiter<'_>) -> Poll<Result<bool, Error>> {
        self.failure.clone().map_or(Ok(()), Err)?;
        self.taken = 0;
        self.rows.clear();
        while self.rows.count == 0 {
            match ready!(self.read_page(waiter)) {
                Ok(true) => {}
                Ok(false) => return Poll::Ready(Ok(false)),
                Err(error) => return Poll::Ready(Err(self.failure.insert(error).clone())),
            }
        }
        if self.pages.direction() == Direction::Backward {
            self.rows.reverse();
        }
        Poll::Ready(Ok(true))
    }

    fn read_page(&mut self, waiter: Waiter<'_>) -> Poll<Result<bool, Error>> {
        if !self.is_unread {
            let Some(block) = ready!(self.pages.advance_with(waiter))? else {
                return Poll::Ready(Ok(false));
            };
            (self.block, self.is_unread) = (block, true);
        }
        if A::WRITABLE {
            self.copy.copy_from_slice(&ready!(self.pages.read(waiter))?);
        }
        self.is_unread = false;
        let (block, bytes) = (self.block, unlatched(self.pages.page()).unwrap_or(&self.copy));
        let path = || self.pages.path();
        let page = HeapPage::parse(bytes, block).map_err(|damage| damage.in_file(path()))?;

        // A judge that passes over the tuples too takes the first half of the sweep.
        let passes = 1 + usize::from(self.judge.reads_tuples(page));
        let next = self.pages.next_frame();
        let mut sweep = Sweep::start(page, next, passes * usize::from(page.slot_count()));
        let collected = self.judge.collect_with(page, &mut self.rows, &mut sweep);
        self.pace = sweep.pace;
        collected.map_err(|error| error.in_file(path(), block))?;
        Poll::Ready(Ok(true))
    }
}
