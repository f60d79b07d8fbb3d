//! Where a block lies: in which segment, and at what offset.

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use crate::LayoutProblem;

pub(crate) struct Layout {
    page_size: u64,
    header_bytes: u64,
    /// For a file in one piece, as many as offsets allow.
    segment_pages: u64,
    segmented: bool,
}

/// A file has at most this many segments, so that extending it by mistake ends quickly.
const MAX_SEGMENTS: u64 = 1 << 20;

impl Layout {
    pub(super) fn new(
        page_size: usize,
        header_bytes: u64,
        segment_pages: Option<u64>,
    ) -> Result<Self, LayoutProblem> {
        let page_size = page_size as u64;
        let most = i64::MAX.cast_unsigned().saturating_sub(header_bytes) / page_size;
        let segmented = segment_pages.is_some();
        let segment_pages = segment_pages.unwrap_or(most);
        let layout = Self { page_size, header_bytes, segment_pages, segmented };
        (1..=most).contains(&segment_pages).then_some(layout).ok_or(LayoutProblem::OutOfRange)
    }

    pub(super) fn is_segmented(&self) -> bool {
        self.segmented
    }

    pub(crate) fn max_pages(&self) -> u64 {
        let segments = if self.segmented { MAX_SEGMENTS } else { 1 };
        self.segment_pages.saturating_mul(segments).min(u64::MAX / self.page_size)
    }

    /// What every offset and length is a multiple of.
    pub(super) fn alignment(&self) -> usize {
        1 << (self.page_size | self.header_bytes).trailing_zeros()
    }

    pub(crate) fn segment_of(&self, block: u64) -> u64 {
        block / self.segment_pages
    }

    pub(crate) fn blocks_of(&self, segment: u64) -> Range<u64> {
        segment * self.segment_pages..(segment + 1) * self.segment_pages
    }

    fn header_of(&self, segment: u64) -> u64 {
        if segment == 0 { self.header_bytes } else { 0 }
    }

    pub(crate) fn offset_of(&self, block: u64) -> u64 {
        self.header_of(self.segment_of(block)) + block % self.segment_pages * self.page_size
    }

    /// The length of `segment` in a file of `pages`.
    pub(crate) fn bytes_of(&self, segment: u64, pages: u64) -> u64 {
        let own = pages.saturating_sub(segment * self.segment_pages).min(self.segment_pages);
        self.header_of(segment) + own * self.page_size
    }

    /// The pages in a segment of `bytes`, a partial last one included.
    pub(super) fn pages_in(&self, segment: u64, bytes: u64) -> Result<u64, LayoutProblem> {
        let body = bytes.checked_sub(self.header_of(segment)).ok_or(LayoutProblem::ShortHeader)?;
        let pages = body.div_ceil(self.page_size);
        (pages <= self.segment_pages).then_some(pages).ok_or(LayoutProblem::LongSegment)
    }
}

pub(crate) fn segment_path(path: &Path, segment: u64) -> PathBuf {
    match segment {
        0 => path.to_owned(),
        _ => path.with_added_extension(segment.to_string()),
    }
}
