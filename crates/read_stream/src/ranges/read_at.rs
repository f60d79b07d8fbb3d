//! Reading the bytes at one place.

use std::ops::Range;

use bufmgr::{Access, Error, File, Priority, Result};

use super::within_page;
use crate::{Next, Options, ReadStream, Source, Urgency};

/// A read of up to this many bytes is a point read, and ranks on its device as a miss does.
const LONGEST_URGENT: usize = 256 << 10;

/// Reads a [`File`] as `pread` would, through its pool. Offsets count from the start of block 0.
///
/// The reads for all its missing pages start together, and nothing is read ahead beyond them. A
/// writable file is copied a page at a time, each under its own latch.
pub trait ReadAt {
    /// Fills `buffer` from `offset` on, and says how many bytes that took. They are fewer than its
    /// length only where the file ends.
    ///
    /// # Errors
    /// That of the first page that fails.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize>;

    /// As [`read_at`](Self::read_at), without blocking the executor, whichever it is. If it is
    /// cancelled, any part of `buffer` may have been filled.
    ///
    /// # Errors
    /// As for `read_at`.
    fn read_at_async(
        &self,
        buffer: &mut [u8],
        offset: u64,
    ) -> impl Future<Output = Result<usize>> + Send;
}

impl<A: Access> ReadAt for File<A> {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        let mut copy = Copying::new(self, buffer, offset);
        match copy.plan(self)? {
            Plan::Nothing => {}
            Plan::Pin(block) => {
                copy.add(block, &self.pool().pin(self.page(block))?.read_checked()?)
            }
            Plan::Stream(mut stream) => {
                while let Some((page, ())) = stream.next_page()? {
                    copy.add(page.id().block(), &page.read_checked()?);
                }
            }
        }
        Ok(copy.filled)
    }

    async fn read_at_async(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        let mut copy = Copying::new(self, buffer, offset);
        match copy.plan(self)? {
            Plan::Nothing => {}
            Plan::Pin(block) => {
                let page = self.pool().pin_async(self.page(block)).await?;
                copy.add(block, &page.read_checked_async().await?);
            }
            Plan::Stream(mut stream) => {
                while let Some((page, ())) = stream.next_page_async().await? {
                    copy.add(page.id().block(), &page.read_checked_async().await?);
                }
            }
        }
        Ok(copy.filled)
    }
}

/// A run of one file's blocks, in order.
pub(super) struct Blocks<A> {
    pub(super) file: File<A>,
    pub(super) blocks: Range<u64>,
}

impl<A: Access> Source for Blocks<A> {
    type Access = A;
    type Payload = ();
    type Error = Error;

    fn next(&mut self, _: Urgency) -> Result<Next<(), A>> {
        Ok(self.blocks.next().map_or(Next::Finished, |block| Next::Page(self.file.page(block), ())))
    }
}

/// How to get the pages of one read.
enum Plan<A: Access> {
    Nothing,
    Pin(u64),
    /// Boxed, to keep the future of a single page small.
    Stream(Box<ReadStream<Blocks<A>>>),
}

/// A buffer that is being filled.
struct Copying<'b> {
    buffer: &'b mut [u8],
    /// The file's bytes that go into it.
    bytes: Range<u64>,
    filled: usize,
}

impl<'b> Copying<'b> {
    fn new<A: Access>(file: &File<A>, buffer: &'b mut [u8], offset: u64) -> Self {
        let length = file.byte_count();
        let bytes = offset.min(length)..offset.saturating_add(buffer.len() as u64).min(length);
        Self { buffer, bytes, filled: 0 }
    }

    fn plan<A: Access>(&self, file: &File<A>) -> Result<Plan<A>> {
        let range = file.range(self.bytes.clone());
        let blocks = range.blocks()?;
        Ok(match blocks.end - blocks.start {
            0 => Plan::Nothing,
            1 => Plan::Pin(blocks.start),
            pages => {
                let is_short = self.buffer.len() <= LONGEST_URGENT;
                let priority = if is_short { Priority::Urgent } else { Priority::Normal };
                let (source, options) =
                    (Blocks { file: file.clone(), blocks }, Options::default().priority(priority));
                let mut stream = Box::new(ReadStream::with_options(file.pool(), source, options));
                stream.expect_pages(pages);
                Plan::Stream(stream)
            }
        })
    }

    fn add(&mut self, block: u64, page: &[u8]) {
        let part = &page[within_page(&self.bytes, block, page.len())];
        self.buffer[self.filled..][..part.len()].copy_from_slice(part);
        self.filled += part.len();
    }
}
