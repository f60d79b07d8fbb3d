//! Bytes instead of pages: streams of ranges, single reads, and readers.
//!
//! Each turns its offsets into page ids for a [`ReadStream`](crate::ReadStream), which alone
//! decides what is read, and when.

mod gather;
mod read_at;
mod reader;
mod stream;

pub use self::{
    read_at::ReadAt,
    reader::{AsyncReader, Reader},
    stream::{Pushed, RangeStream},
};

use std::ops::Range;

/// The offsets within the page at `block` of those of `bytes` that lie in it.
fn within_page(bytes: &Range<u64>, block: u64, page_size: usize) -> Range<usize> {
    let page_start = block * page_size as u64;
    let within = |at: u64| at.saturating_sub(page_start).min(page_size as u64) as usize;
    within(bytes.start)..within(bytes.end)
}
