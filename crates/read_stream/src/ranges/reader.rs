//! A file, or a range of it, behind the traits that parsers and decompressors take.

use std::{
    fmt,
    io::{self, BufRead, ErrorKind, Read, Seek, SeekFrom},
    ops::Range,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bufmgr::{
    File, FileRange, ReadOnly, ReadStats, Result,
    ahead::{Waiter, unwrap_ready},
};
use futures_io::{AsyncBufRead, AsyncRead, AsyncSeek};

use super::{read_at::Blocks, within_page};
use crate::{Options, ReadStream};

/// Reads a file from front to back, and ahead of its position.
///
/// Its buffer is the page at its position, which it keeps pinned; [`fill_buf`](BufRead::fill_buf)
/// copies nothing. A seek makes no read. One that leaves the page and the next starts a new scan.
/// After an error the position is as before, so the read may be tried again.
///
/// ```
/// use std::io::BufRead;
///
/// use bufmgr::{FileOptions, Pool, pagestore::MemoryStore};
///
/// let pool = Pool::builder().memory(1 << 20).build()?;
/// let store = MemoryStore::new("lines", "one\ntwo");
/// let file = pool.attach(store, FileOptions::read_only().any_length())?;
/// let lines: Vec<_> = read_stream::Reader::new(&file).lines().collect::<Result<_, _>>()?;
/// assert_eq!(lines, ["one", "two"]);
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct Reader {
    stream: ReadStream<Blocks<ReadOnly>>,
    /// The bytes of the file that it reads.
    bytes: Range<u64>,
    /// Counted from the start of `bytes`. It may lie past their end.
    position: u64,
    /// The block that the stream will deliver next, if that is known.
    next_block: Option<u64>,
}

impl Reader {
    /// A reader of the whole of `file`.
    pub fn new(file: &File) -> Self {
        Self::start(file, 0..file.byte_count(), Options::default())
    }

    /// A reader that takes `range` for the whole file, and reads no page outside it.
    ///
    /// # Errors
    /// If `range` is not within its file.
    pub fn with_options(range: &FileRange, options: Options) -> Result<Self> {
        range.blocks()?;
        Ok(Self::start(range.file(), range.bytes(), options))
    }

    fn start(file: &File, bytes: Range<u64>, options: Options) -> Self {
        let source = Blocks { file: file.clone(), blocks: 0..0 };
        let options = options.order(crate::Order::Source);
        let stream = ReadStream::with_options(file.pool(), source, options);
        Self { stream, bytes, position: 0, next_block: None }
    }

    /// Says that the next `bytes` will be read, as [`ReadStream::expect_pages`] does for pages.
    pub fn expect_bytes(&mut self, bytes: u64) {
        let rest = self.rest();
        let end = rest.start.saturating_add(bytes).min(rest.end).div_ceil(self.page_size());
        if !rest.is_empty() {
            self.aim_at(rest.start / self.page_size());
        }
        self.stream.expect_pages(end.saturating_sub(self.next_block.unwrap_or(end)));
    }

    /// Its stream's counters, which are of pages.
    pub fn stats(&self) -> ReadStats {
        self.stream.stats()
    }

    fn page_size(&self) -> u64 {
        self.stream.pool().page_size() as u64
    }

    /// The bytes of the file from the position on.
    fn rest(&self) -> Range<u64> {
        self.bytes.start.saturating_add(self.position).min(self.bytes.end)..self.bytes.end
    }

    fn holds(&self, block: u64) -> bool {
        self.stream.page().is_some_and(|page| page.id().block() == block)
    }

    /// Starts a new scan at `block`, unless the stream has that page or is about to deliver it.
    fn aim_at(&mut self, block: u64) {
        if !self.holds(block) && self.next_block != Some(block) {
            self.stream.reset();
            self.stream.source_mut().blocks = block..self.bytes.end.div_ceil(self.page_size());
            self.next_block = Some(block);
        }
    }

    fn poll_fill(&mut self, waiter: Waiter<'_>) -> Poll<Result<&[u8]>> {
        let rest = self.rest();
        if rest.is_empty() {
            self.stream.release();
            return Poll::Ready(Ok(&[]));
        }
        let block = rest.start / self.page_size();
        if !self.holds(block) {
            self.aim_at(block);
            let advanced = match waiter {
                Waiter::Thread => self.stream.advance(),
                Waiter::Task(waker) => {
                    ready!(self.stream.poll_advance(&mut Context::from_waker(waker)))
                }
            };
            self.next_block = Some(block + 1);
            advanced?;
        }
        let page = self.stream.page().expect("the source names every page up to the end");
        debug_assert_eq!(page.id().block(), block);
        Poll::Ready(Ok(&page[within_page(&rest, block, page.len())]))
    }

    /// Fills as much of `buffer` as it can. Once it has some bytes, it leaves a wait or an error
    /// for the next call.
    fn poll_copy(&mut self, buffer: &mut [u8], waiter: Waiter<'_>) -> Poll<io::Result<usize>> {
        let mut filled = 0;
        while filled < buffer.len() {
            let bytes = match self.poll_fill(waiter) {
                Poll::Ready(Ok(bytes)) if !bytes.is_empty() => bytes,
                _ if filled > 0 => break,
                nothing => return nothing.map(|outcome| Ok(outcome.map(<[u8]>::len)?)),
            };
            let count = bytes.len().min(buffer.len() - filled);
            buffer[filled..][..count].copy_from_slice(&bytes[..count]);
            self.consume(count);
            filled += count;
        }
        Poll::Ready(Ok(filled))
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        unwrap_ready(self.poll_copy(buffer, Waiter::Thread))
    }
}

impl BufRead for Reader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        Ok(unwrap_ready(self.poll_fill(Waiter::Thread))?)
    }

    fn consume(&mut self, amount: usize) {
        self.position = self.position.saturating_add(amount as u64);
    }
}

impl Seek for Reader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(by) => self.position.checked_add_signed(by),
            SeekFrom::End(by) => (self.bytes.end - self.bytes.start).checked_add_signed(by),
        };
        self.position = position.ok_or_else(|| {
            let path = self.stream.source().file.path().display();
            let why = format!("cannot seek to {to:?} in {path}: no offset is there");
            io::Error::new(ErrorKind::InvalidInput, why)
        })?;
        Ok(self.position)
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader")
            .field("file", &self.stream.source().file)
            .field("bytes", &self.bytes)
            .field("position", &self.position)
            .finish_non_exhaustive()
    }
}

/// A [`Reader`] for a task on any executor, behind the traits of `futures-io`. For tokio's own
/// traits, call `tokio_util`'s `compat()` on it.
#[derive(Debug)]
pub struct AsyncReader(Reader);

impl AsyncReader {
    /// A reader of the whole of `file`. For a range or for options, convert a [`Reader`].
    pub fn new(file: &File) -> Self {
        Self(Reader::new(file))
    }

    /// As [`Reader::expect_bytes`].
    pub fn expect_bytes(&mut self, bytes: u64) {
        self.0.expect_bytes(bytes);
    }

    /// Its stream's counters, which are of pages.
    pub fn stats(&self) -> ReadStats {
        self.0.stats()
    }
}

impl From<Reader> for AsyncReader {
    fn from(reader: Reader) -> Self {
        Self(reader)
    }
}

impl AsyncRead for AsyncReader {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        self.get_mut().0.poll_copy(buffer, Waiter::Task(cx.waker()))
    }
}

impl AsyncBufRead for AsyncReader {
    fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        self.get_mut().0.poll_fill(Waiter::Task(cx.waker())).map_err(io::Error::from)
    }

    fn consume(self: Pin<&mut Self>, amount: usize) {
        self.get_mut().0.consume(amount);
    }
}

impl AsyncSeek for AsyncReader {
    fn poll_seek(self: Pin<&mut Self>, _: &mut Context<'_>, to: SeekFrom) -> Poll<io::Result<u64>> {
        Poll::Ready(self.get_mut().0.seek(to))
    }
}
