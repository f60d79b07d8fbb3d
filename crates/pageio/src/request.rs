//! Requests, completions, and the one place that decides when to try again.

use crate::{
    Buffer, Error, File,
    sys::{self, file::FileSystem},
};
use smallvec::SmallVec;
use std::{
    io::{self, ErrorKind, IoSlice, IoSliceMut},
    sync::Arc,
};

/// Attempts in a row that may move no new byte before a request fails.
pub(crate) const MAX_STALLS: u8 = 64;
/// The largest file offset. io_uring would take `u64::MAX` to mean the file's own position.
const MAX_OFFSET: u64 = i64::MAX as u64;

type ReadCall = fn(&std::fs::File, &mut [IoSliceMut<'_>], u64) -> io::Result<usize>;

/// What a [`Request`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    /// Fills the buffer from the file.
    Read,
    /// Copies the buffer to the file.
    Write,
    /// Makes the file's finished writes and its length durable.
    Sync,
    /// Extends or truncates the file.
    SetLen,
}

/// One operation on a file. It keeps the file open and the buffer alive until it completes.
#[derive(Debug)]
pub struct Request {
    file: Arc<File>,
    buffer: Option<Buffer>,
    offset: u64,
    tag: u64,
    /// Bytes of the buffer that the next attempt skips.
    moved: usize,
    operation: Operation,
    stalls: u8,
    /// The error number, or 0, of an attempt made ahead of the completion that reports it.
    #[cfg(target_os = "linux")]
    pub(crate) early_errno: Option<u16>,
}

/// What follows an attempt.
pub(crate) enum Step {
    Again(Request),
    Done(Completion),
}

impl Request {
    /// Reads at `offset` until `buffer` is full or the file ends. `tag` comes back with it.
    #[inline]
    pub fn read(file: Arc<File>, offset: u64, buffer: Buffer, tag: u64) -> Self {
        Self::new(Operation::Read, file, offset, Some(buffer), tag)
    }

    /// Writes all of `buffer` at `offset`. After a failure any part of it may have been written.
    #[inline]
    pub fn write(file: Arc<File>, offset: u64, buffer: Buffer, tag: u64) -> Self {
        Self::new(Operation::Write, file, offset, Some(buffer), tag)
    }

    /// Makes durable the writes and length changes that completed before this is submitted, or a
    /// directory's entries. Once a sync has failed, every later one of the same [`File`] fails.
    /// On a file system that cannot sync directories, a directory's sync succeeds.
    pub fn sync(file: Arc<File>, tag: u64) -> Self {
        Self::new(Operation::Sync, file, 0, None, tag)
    }

    /// Truncates the file to `len` bytes, or extends it with zeros.
    pub fn set_len(file: Arc<File>, len: u64, tag: u64) -> Self {
        Self::new(Operation::SetLen, file, len, None, tag)
    }

    #[inline]
    fn new(
        operation: Operation,
        file: Arc<File>,
        offset: u64,
        buffer: Option<Buffer>,
        tag: u64,
    ) -> Self {
        Self {
            file,
            buffer,
            offset,
            tag,
            moved: 0,
            operation,
            stalls: 0,
            #[cfg(target_os = "linux")]
            early_errno: None,
        }
    }

    /// What it does.
    pub fn operation(&self) -> Operation {
        self.operation
    }

    /// The file that it works on.
    pub fn file(&self) -> &Arc<File> {
        &self.file
    }

    /// Where a transfer starts, or the new length for [`Operation::SetLen`].
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The submitter's name for it.
    pub fn tag(&self) -> u64 {
        self.tag
    }

    /// The memory of a read or write.
    pub fn buffer(&self) -> Option<&Buffer> {
        self.buffer.as_ref()
    }

    /// The memory of a read or write, for an engine that moves the bytes itself.
    pub fn buffer_mut(&mut self) -> Option<&mut Buffer> {
        self.buffer.as_mut()
    }

    /// Carries it out with blocking calls, resuming short and interrupted transfers.
    pub fn run(mut self) -> Completion {
        loop {
            let outcome = self.attempt();
            match self.step(outcome) {
                Step::Again(request) => self = request,
                Step::Done(completion) => return completion,
            }
        }
    }

    /// Carries out a read at once, if the kernel has all of its bytes in memory. It waits for no
    /// device but that of swap, and may start the kernel's own read-ahead.
    ///
    /// # Errors
    /// Gives the request back, still to be done, in any other case.
    pub fn run_if_cached(mut self) -> Result<Completion, Self> {
        let read = match (self.operation, self.file.file_system) {
            (Operation::Read, FileSystem::Tmpfs) => sys::file::read_at,
            (Operation::Read, _) if !self.file.is_direct() => sys::file::read_cached_at,
            _ => return Err(self),
        };
        let remaining = self.remaining();
        if self.read_with(read).is_ok_and(|count| count == remaining) {
            let len = self.len();
            return Ok(self.complete(Ok(len)));
        }
        Err(self)
    }

    /// Ends it with `result`: the number of bytes moved, or why it failed. A read may count fewer
    /// bytes than its buffer holds only where the file ends; a write that does so has failed.
    #[inline]
    pub fn complete(self, result: Result<usize, Error>) -> Completion {
        let len = self.len();
        let result = match (self.operation, result) {
            (Operation::Sync, result) => self.file.settle_sync(result),
            (Operation::Write, Ok(moved)) if moved < len => {
                Err(Error::new(ErrorKind::WriteZero, format!("wrote {moved} of {len} bytes")))
            }
            (_, result) => result.map(|moved| moved.min(len)),
        };
        Completion { tag: self.tag, result, buffer: self.buffer }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.buffer.as_ref().map_or(0, Buffer::len)
    }

    /// Whether its last attempt got nowhere.
    #[cfg(target_os = "linux")]
    pub(crate) fn has_stalled(&self) -> bool {
        self.stalls > 0
    }

    /// The bytes that the next attempt asks for.
    pub(crate) fn remaining(&self) -> usize {
        self.len() - self.moved
    }

    /// The file offset of the next attempt.
    #[inline]
    pub(crate) fn position(&self) -> u64 {
        self.offset.saturating_add(self.moved as u64).min(MAX_OFFSET)
    }

    /// The memory of the next attempt.
    #[inline]
    pub(crate) fn window(&mut self) -> impl Iterator<Item = &mut [u8]> {
        let moved = self.moved;
        self.buffer.iter_mut().flat_map(move |buffer| buffer.window(moved))
    }

    fn read_with(&mut self, read: ReadCall) -> io::Result<usize> {
        let position = self.position();
        let window = self.buffer.iter_mut().flat_map(|buffer| buffer.window(self.moved));
        let mut parts: SmallVec<[_; 16]> = window.map(IoSliceMut::new).collect();
        read(self.file.as_std(), &mut parts, position)
    }

    /// Makes one blocking system call towards it.
    pub(crate) fn attempt(&mut self) -> io::Result<usize> {
        let position = self.position();
        let file = self.file.as_std();
        match self.operation {
            Operation::Read => self.read_with(sys::file::read_at),
            Operation::Write => {
                let window = self.buffer.iter_mut().flat_map(|buffer| buffer.window(self.moved));
                let parts: SmallVec<[_; 16]> = window.map(|part| IoSlice::new(part)).collect();
                sys::file::write_at(file, &parts, position)
            }
            Operation::Sync => sys::file::sync(file).map(|()| 0),
            Operation::SetLen => file.set_len(self.offset).map(|()| 0),
        }
    }

    /// Takes in the outcome of an attempt, however it was made.
    #[inline]
    pub(crate) fn step(self, outcome: io::Result<usize>) -> Step {
        match outcome {
            Ok(count) if count == 0 || self.moved + count >= self.len() => {
                let moved = self.moved + count;
                Step::Done(self.complete(Ok(moved)))
            }
            Ok(count) => self.resume(count),
            Err(cause) => self.recover(cause),
        }
    }

    #[cold]
    fn resume(mut self, count: usize) -> Step {
        // A direct transfer must start again on a block boundary. One that stopped inside a block
        // has usually met the file's end, where going back would never read zero bytes.
        let reached = self.moved + count;
        let aligned = reached - reached % self.file.resume_unit();
        if aligned < reached
            && self.operation == Operation::Read
            && self.file.size().is_ok_and(|size| size <= self.position() + count as u64)
        {
            return Step::Done(self.complete(Ok(reached)));
        }
        if aligned <= self.moved {
            return self.stall(io::Error::other("the transfer keeps stopping inside a block"));
        }
        (self.moved, self.stalls) = (aligned, 0);
        Step::Again(self)
    }

    #[cold]
    fn recover(self, cause: io::Error) -> Step {
        // io_uring gives the last two when the thread that submitted has exited.
        let is_transient = matches!(
            cause.raw_os_error(),
            Some(libc::EINTR | libc::EAGAIN | libc::ECANCELED | libc::EFAULT)
        );
        // An offset that is out of range gives EINVAL too.
        let may_be_refusal = matches!(cause.raw_os_error(), Some(libc::EINVAL | libc::EOPNOTSUPP))
            && self.buffer.is_some()
            && self.offset <= MAX_OFFSET - self.len() as u64;
        if is_transient || (may_be_refusal && self.file.fall_back_to_buffered()) {
            return self.stall(cause);
        }
        let error = if may_be_refusal && self.file.is_direct() {
            Error::with_context("the file system refused a direct transfer", cause)
        } else {
            cause.into()
        };
        Step::Done(self.complete(Err(error)))
    }

    fn stall(mut self, cause: io::Error) -> Step {
        self.stalls += 1;
        if self.stalls < MAX_STALLS {
            return Step::Again(self);
        }
        let error = Error::with_context(format!("gave up after {MAX_STALLS} attempts"), cause);
        Step::Done(self.complete(Err(error)))
    }
}

/// A finished [`Request`].
///
/// Safe code can make one with any tag. Code that lends memory with [`Buffer::from_raw`] must
/// check [`Buffer::address`] before it takes a completion as the return of that memory.
#[derive(Debug)]
pub struct Completion {
    tag: u64,
    result: Result<usize, Error>,
    buffer: Option<Buffer>,
}

impl Completion {
    /// The request's tag.
    #[inline]
    pub fn tag(&self) -> u64 {
        self.tag
    }

    /// The bytes moved or the failure, and the request's buffer. A read moves fewer bytes than it
    /// asked for only where the file ends, and a write is whole or has failed.
    #[inline]
    pub fn into_parts(self) -> (Result<usize, Error>, Option<Buffer>) {
        (self.result, self.buffer)
    }
}
