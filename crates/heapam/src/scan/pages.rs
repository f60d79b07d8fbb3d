//! The pages under a sequential scan, an index build or a pruning pass.

use std::ops::Range;
use std::path::Path;
use std::task::{Poll, ready};

use bufmgr::{Access, File, PageId, Pinned, Preview, ReadStats};
use read_stream::{LatchWait, Latched, Next, ReadStream, Source, Urgency, Waiter, unwrap_ready};

use crate::{CpuPrefetch, Direction, Error, ReadAhead, ScanOptions};

/// The pages that a walk takes: a range of a file, from one end, and then any further stripes.
#[derive(Clone)]
struct Blocks<A: Access> {
    file_start: PageId<A>,
    range: Range<u32>,
    direction: Direction,
    later: Stripes,
}

/// Stripes of `pages` pages within `rest`, with `gap` pages of other scans after each.
#[derive(Clone, Default)]
pub(super) struct Stripes {
    pub rest: Range<u32>,
    pub pages: u32,
    pub gap: u32,
}

impl Stripes {
    /// Takes up to `pages` pages from the end of `rest` at which a walk in `direction` starts.
    pub fn take(&mut self, pages: u32, direction: Direction) -> Range<u32> {
        let Range { start, end } = self.rest;
        let pages = pages.min(end - start);
        let (taken, rest) = match direction {
            Direction::Forward => (start..start + pages, start + pages..end),
            Direction::Backward => (end - pages..end, start..end - pages),
        };
        self.rest = rest;
        taken
    }
}

impl<A: Access> Blocks<A> {
    /// The next page of the current range.
    #[inline]
    fn next_page(&mut self) -> Option<PageId<A>> {
        let block = match self.direction {
            Direction::Forward => self.range.next(),
            Direction::Backward => self.range.next_back(),
        };
        block.map(|block| self.file_start.with_block(block.into()))
    }

    /// Makes the next stripe the current range, if there is one.
    fn next_stripe(&mut self) -> bool {
        self.range = self.later.take(self.later.pages, self.direction);
        self.later.take(self.later.gap, self.direction);
        !self.range.is_empty()
    }
}

impl<A: Access> Source for Blocks<A> {
    type Access = A;
    type Payload = ();
    type Error = bufmgr::Error;

    #[inline]
    fn next(&mut self, _: Urgency) -> Result<Next<(), A>, bufmgr::Error> {
        if self.range.is_empty() {
            self.next_stripe();
        }
        Ok(self.next_page().map_or(Next::Finished, |page| Next::Page(page, ())))
    }
}

/// Pins each page of a range in turn, with or without read-ahead.
pub(crate) struct PageWalk<A: Access> {
    stream: ReadStream<Blocks<A>>,
    /// The pages not yet reached; the stream's own copy runs ahead of it.
    left: Blocks<A>,
    read_ahead: ReadAhead,
    latch: LatchWait<A>,
    pub prefetch: CpuPrefetch,
    file: File<A>,
}

impl<A: Access> PageWalk<A> {
    pub fn new(
        file: &File<A>,
        range: Range<u32>,
        direction: Direction,
        options: &ScanOptions,
    ) -> Self {
        Self::with_stripes(file, range, Stripes::default(), direction, options)
    }

    /// A walk along `range`, and after each call of [`next_stripe`](Self::next_stripe) along one
    /// of `later`. It reads ahead across them all.
    pub(super) fn with_stripes(
        file: &File<A>,
        range: Range<u32>,
        later: Stripes,
        direction: Direction,
        options: &ScanOptions,
    ) -> Self {
        let read_ahead = options.read_ahead;
        let left = Blocks { file_start: file.page(0), range, direction, later };
        let stream = options.stream(file.pool(), left.clone());
        let prefetch = options.cpu_prefetch.unwrap_or(CpuPrefetch::ACROSS_PAGES);
        PageWalk {
            stream,
            left,
            read_ahead,
            latch: LatchWait::default(),
            prefetch,
            file: file.clone(),
        }
    }

    /// Pins the next page, and gives its block.
    #[inline]
    pub fn advance(&mut self) -> Result<Option<u32>, Error> {
        unwrap_ready(self.advance_with(Waiter::Thread))
    }

    /// [`advance`](Self::advance), for a thread or a task.
    #[inline]
    pub fn advance_with(&mut self, waiter: Waiter<'_>) -> Poll<Result<Option<u32>, Error>> {
        let Some(page) = self.left.clone().next_page() else {
            self.stream.release();
            return Poll::Ready(Ok(None));
        };
        let pinned = match self.read_ahead {
            ReadAhead::On(_) => ready!(self.stream.advance_with(waiter))
                .map(|page| page.expect("the stream has the same pages")),
            ReadAhead::Off => ready!(self.stream.hold_with(page, waiter)),
        };
        self.left.next_page();
        pinned?;
        Poll::Ready(Ok(Some(page.block() as u32)))
    }

    /// The bytes of the page that is pinned, under its latch if it has one.
    #[inline]
    pub fn read(&mut self, waiter: Waiter<'_>) -> Poll<bufmgr::Result<Latched<'_, A>>> {
        let page = self.stream.page().expect("a page is pinned after each advance");
        self.latch.read(self.file.pool(), page, waiter)
    }

    pub fn stop_waiting(&mut self) {
        self.latch.stop_waiting();
        self.stream.stop_waiting();
    }

    /// Says whether there are pages left to walk, after moving on if this stripe has none.
    pub fn next_stripe(&mut self) -> bool {
        !self.left.range.is_empty() || self.left.next_stripe()
    }

    #[inline(always)]
    pub fn page(&self) -> &Pinned<A> {
        self.stream.page().expect("a page is pinned after each advance")
    }

    pub fn stats(&self) -> ReadStats {
        self.stream.stats()
    }

    pub fn direction(&self) -> Direction {
        self.left.direction
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// The frame of the next page, if it is cached and is to be prefetched.
    #[inline]
    pub fn next_frame(&self) -> Option<Preview<'_>> {
        if !self.prefetch.across_pages {
            return None;
        }
        self.file.pool().preview(self.left.clone().next_page()?)
    }
}
