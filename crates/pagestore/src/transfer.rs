//! One read or write of a store.

use std::{fmt, io::ErrorKind};

use pageio::Buffer;

use crate::{Error, Result};

/// Which way a [`Transfer`]'s bytes go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// From the store into the transfer's memory.
    Read,
    /// From the transfer's memory into the store.
    Write,
}

type Done = Box<dyn FnOnce(Result<usize>, Option<Buffer>) + Send>;

/// A read or write of adjacent bytes. It owns its memory, which may be in several parts.
///
/// A store ends it with [`complete`](Self::complete), on any thread. One that is dropped instead
/// fails, so an early return or a panic leaves nobody waiting.
pub struct Transfer {
    direction: Direction,
    offset: u64,
    len: usize,
    /// `None` while an engine has the memory, or if a faulty one never gave it back.
    pub(crate) buffer: Option<Buffer>,
    done: Option<Done>,
}

impl Transfer {
    /// A transfer of all of `buffer` at `offset`. `done` is called once, with the number of bytes
    /// moved and the buffer, unless an engine has lost that.
    pub fn new(
        direction: Direction,
        offset: u64,
        buffer: Buffer,
        done: impl FnOnce(Result<usize>, Option<Buffer>) + Send + 'static,
    ) -> Self {
        let len = buffer.len();
        Self { direction, offset, len, buffer: Some(buffer), done: Some(Box::new(done)) }
    }

    /// Whether it reads or writes.
    pub fn direction(&self) -> Direction {
        self.direction
    }

    /// Where in the store it starts.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// How many bytes it moves.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it moves no bytes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Its memory, in the store's order. From a pool, each part is a whole number of pages.
    pub fn parts(&self) -> impl Iterator<Item = &[u8]> {
        self.buffer.iter().flat_map(Buffer::parts)
    }

    /// Its memory, for a read to fill.
    pub fn parts_mut(&mut self) -> impl Iterator<Item = &mut [u8]> {
        self.buffer.iter_mut().flat_map(Buffer::parts_mut)
    }

    /// Fills its memory from the start of `bytes`, until either ends, and says how many it copied.
    pub fn copy_from(&mut self, bytes: &[u8]) -> usize {
        let mut copied = 0;
        for part in self.parts_mut() {
            let count = part.len().min(bytes.len() - copied);
            part[..count].copy_from_slice(&bytes[copied..][..count]);
            copied += count;
        }
        copied
    }

    /// Copies its memory to the start of `bytes`, until either ends, and says how many it copied.
    pub fn copy_to(&self, bytes: &mut [u8]) -> usize {
        let mut copied = 0;
        for part in self.parts() {
            let count = part.len().min(bytes.len() - copied);
            bytes[copied..][..count].copy_from_slice(&part[..count]);
            copied += count;
        }
        copied
    }

    /// Ends it with the number of bytes moved, or a failure. A read may count fewer than
    /// [`len`](Self::len) only where the store ends; a write that does so has failed.
    ///
    /// This may wake tasks and submit more transfers, so hold no lock that `submit` takes. The
    /// same goes for dropping it.
    pub fn complete(mut self, result: Result<usize>) {
        let result = match result {
            Ok(moved) if moved < self.len && self.direction == Direction::Write => {
                let message = format!("wrote {moved} of {} bytes", self.len);
                Err(Error::new(ErrorKind::WriteZero, message))
            }
            result => result.map(|moved| moved.min(self.len)),
        };
        self.finish(result);
    }

    /// For a store that is built on another: the transfer to hand to the inner store. When that
    /// completes it, `next` gets this one back with the outcome, and must complete it in turn.
    #[must_use]
    pub fn then(mut self, next: impl FnOnce(Self, Result<usize>) + Send + 'static) -> Self {
        let (direction, offset, len, done) =
            (self.direction, self.offset, self.len, self.done.take());
        self.done = Some(Box::new(move |result, buffer| {
            next(Self { direction, offset, len, buffer, done }, result);
        }));
        self
    }

    /// For a store that is built on another, in which the same bytes lie at `offset`.
    #[must_use]
    pub fn with_offset(mut self, offset: u64) -> Self {
        self.offset = offset;
        self
    }

    fn finish(&mut self, result: Result<usize>) {
        if let Some(done) = self.done.take() {
            done(result, self.buffer.take());
        }
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        if self.done.is_some() {
            self.finish(Err(Error::new(ErrorKind::Other, "the store dropped the transfer")));
        }
    }
}

impl fmt::Debug for Transfer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} of {} bytes at {}", self.direction, self.len, self.offset)
    }
}
