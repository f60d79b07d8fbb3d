//! The pages under a sequential scan, an index build or a pruning pass.

use std::ops::Range;
use std::path::Path;

use bufmgr::{Access, File, PageId, Pinned, Preview, ReadStats};
use read_stream::{Next, ReadStream, Source, Urgency};

use crate::{CpuPrefetch, Direction, Error, ReadAhead, ScanOptions};

/// A range of a file's pages, from one end.
#[derive(Clone)]
struct Blocks<A: Access> {
    file_start: PageId<A>,
    range: Range<u32>,
    direction: Direction,
}

impl<A: Access> Iterator for Blocks<A> {
    type Item = PageId<A>;

    #[inline]
    fn next(&mut self) -> Option<PageId<A>> {
        let block = match self.direction {
            Direction::Forward => self.range.next(),
            Direction::Backward => self.range.next_back(),
        };
        block.map(|block| self.file_start.with_block(block.into()))
    }
}

impl<A: Access> Source for Blocks<A> {
    type Access = A;
    type Payload = ();
    type Error = bufmgr::Error;

    #[inline]
    fn next(&mut self, _: Urgency) -> Result<Next<(), A>, bufmgr::Error> {
        Ok(Iterator::next(self).map_or(Next::Finished, |page| Next::Page(page, ())))
    }
}

/// Pins each page of a range in turn, with or without read-ahead.
pub(crate) struct PageWalk<A: Access> {
    stream: ReadStream<Blocks<A>>,
    /// The pages not yet reached; the stream's own copy runs ahead of it.
    left: Blocks<A>,
    read_ahead: ReadAhead,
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
        let read_ahead = options.read_ahead;
        let left = Blocks { file_start: file.page(0), range, direction };
        let stream = options.stream(file.pool(), left.clone());
        let prefetch = options.cpu_prefetch.unwrap_or(CpuPrefetch::ACROSS_PAGES);
        PageWalk { stream, left, read_ahead, prefetch, file: file.clone() }
    }

    /// Pins the next page, and gives its block.
    #[inline]
    pub fn advance(&mut self) -> Result<Option<u32>, Error> {
        let Some(page) = Iterator::next(&mut self.left) else {
            self.stream.release();
            return Ok(None);
        };
        match self.read_ahead {
            ReadAhead::On(_) => self.stream.advance()?.expect("the stream has the same pages"),
            ReadAhead::Off => self.stream.hold(page)?,
        }
        Ok(Some(page.block() as u32))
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
        self.file.pool().preview(Iterator::next(&mut self.left.clone())?)
    }
}
