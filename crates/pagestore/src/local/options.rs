//! How to open a local file.

use std::num::NonZero;

use pageio::{Caching, Mode, OpenOptions};

use crate::{LayoutProblem, Segments};

/// A file has at most this many segments, so that extending it by mistake ends quickly.
const MAX_SEGMENTS: u64 = 1 << 20;
const MAX_OFFSET: u64 = i64::MAX.cast_unsigned();

/// Whether a local file is locked against other pools and processes while it is open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Locking {
    /// With `flock`: exclusively for writing, and shared for reading. Like all file locks it binds
    /// only those who ask for it. It does not meet `fcntl` locks, except on NFS, SMB and macOS.
    #[default]
    On,
    /// The caller sees to it that nothing else changes the file.
    Off,
}

/// Options of [`LocalFile::open`](super::LocalFile::open).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LocalOptions {
    /// What may be done to the file. The default is to read it.
    pub mode: Mode,
    /// Direct or buffered I/O.
    pub caching: Caching,
    /// Whether to lock it.
    pub locking: Locking,
    /// Transfers will be of whole pages of this size, or of the whole header.
    pub page_size: usize,
    /// The first page starts this far into the first segment.
    pub header_bytes: u64,
    /// The file is split every so many pages, into `path`, `path.1`, `path.2` and so on.
    pub segment_pages: Option<u64>,
}

impl LocalOptions {
    /// For reading a file that is nothing but pages of `page_size`.
    pub fn new(page_size: usize) -> Self {
        Self {
            mode: Mode::Read,
            caching: Caching::Auto,
            locking: Locking::On,
            page_size,
            header_bytes: 0,
            segment_pages: None,
        }
    }

    pub(super) fn is_writable(&self) -> bool {
        self.mode != Mode::Read
    }

    /// What every offset and length is a multiple of.
    pub(super) fn alignment(&self) -> usize {
        1 << (self.page_size as u64 | self.header_bytes).trailing_zeros().min(30)
    }

    pub(super) fn for_segment(&self, mode: Mode) -> OpenOptions {
        OpenOptions { mode, caching: self.caching, alignment: self.alignment() }
    }

    /// The segments, of which a file in one piece has one that is as long as offsets allow.
    pub(super) fn segments(&self) -> Result<Segments, LayoutProblem> {
        let page_size = self.page_size as u64;
        let most = MAX_OFFSET.saturating_sub(self.header_bytes).checked_div(page_size);
        let pages =
            most.and_then(|most| Some(self.segment_pages.unwrap_or(most)).filter(|&it| it <= most));
        let bytes = pages.and_then(|pages| NonZero::new(pages * page_size));
        bytes
            .map(|bytes| Segments { header_bytes: self.header_bytes, bytes })
            .ok_or(LayoutProblem::OutOfRange)
    }

    pub(super) fn max_length(&self, segments: Segments) -> u64 {
        let last = if self.segment_pages.is_some() { MAX_SEGMENTS - 1 } else { 0 };
        segments.bytes_of(last).end
    }
}
