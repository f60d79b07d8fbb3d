//! The ways in which a simulated device misbehaves: at random, and where a test aims.

use crate::{FileIdentity, Operation, Request};
use std::{ops::Range, time::Duration};

/// Seeded misbehaviour, all off by default. Each rate is a chance per request, from 0 to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Quirks {
    /// The chance of taking `tail` longer.
    pub tail_rate: f64,
    /// What a slow request adds to its latency.
    pub tail: Duration,
    /// Every request takes up to this much longer, evenly spread, so they overtake each other.
    pub reorder: Duration,
    /// The chance that a transfer stops early at a sector, so that the rest takes another turn.
    pub short_rate: f64,
    /// The chance that a read fails with EIO.
    pub read_error_rate: f64,
    /// The chance that a write fails with EIO, having stored all of its bytes or none.
    pub write_error_rate: f64,
}

/// A failure aimed at chosen requests. A request that it hits changes nothing.
///
/// ```
/// use pageio::{Fault, Operation};
///
/// let bad_page = Fault::io_error().on(Operation::Read).bytes(8192..16384);
/// let third_write = Fault::no_space().on(Operation::Write).after(2).times(1);
/// let failed_sync = Fault::io_error().on(Operation::Sync).times(1);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Fault {
    errno: i32,
    operation: Option<Operation>,
    file: Option<FileIdentity>,
    bytes: Option<Range<u64>>,
    spared: u64,
    left: u64,
}

impl Fault {
    /// Fails every request with the error number `errno`, until narrowed.
    pub fn new(errno: i32) -> Self {
        Self { errno, operation: None, file: None, bytes: None, spared: 0, left: u64::MAX }
    }

    /// EIO.
    pub fn io_error() -> Self {
        Self::new(libc::EIO)
    }

    /// ENOSPC.
    pub fn no_space() -> Self {
        Self::new(libc::ENOSPC)
    }

    /// Only this operation.
    pub fn on(self, operation: Operation) -> Self {
        Self { operation: Some(operation), ..self }
    }

    /// Only this file. An identity comes from [`File::identity`](crate::File::identity) or from a
    /// [`std::fs::Metadata`].
    pub fn file(self, file: FileIdentity) -> Self {
        Self { file: Some(file), ..self }
    }

    /// Only transfers that touch these bytes of the file.
    pub fn bytes(self, bytes: Range<u64>) -> Self {
        Self { bytes: Some(bytes), ..self }
    }

    /// Lets the first `count` matching requests through.
    pub fn after(self, count: u64) -> Self {
        Self { spared: count, ..self }
    }

    /// Stops after hitting `count` requests.
    pub fn times(self, count: u64) -> Self {
        Self { left: count, ..self }
    }

    /// The error number, if this attempt at `request` is hit.
    pub(super) fn strike(&mut self, request: &Request) -> Option<i32> {
        let (start, end) = (request.position(), request.position() + request.remaining() as u64);
        let matches = self.operation.is_none_or(|operation| operation == request.operation())
            && self.file.is_none_or(|file| file == request.file().identity())
            && self.bytes.as_ref().is_none_or(|bytes| bytes.start.max(start) < bytes.end.min(end));
        if !matches || self.left == 0 {
            return None;
        }
        if self.spared > 0 {
            self.spared -= 1;
            return None;
        }
        self.left -= 1;
        Some(self.errno)
    }
}
