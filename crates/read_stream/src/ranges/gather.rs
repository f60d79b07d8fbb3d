//! Putting one range together from its pages, without a copy if that can be.

use std::ops::Range;

use bufmgr::{Access, Bytes, Error, FileRange, PageRun, Pinned, Result};

use super::within_page;

/// The part of a range that has come so far.
pub(super) struct Gather<A: Access> {
    /// The blocks that are still to come.
    blocks: Range<u64>,
    /// The pages that have come, for as long as their frames are adjacent.
    run: Option<PageRun<A>>,
    /// The range's bytes, once there is no run.
    copy: Vec<u8>,
}

impl<A: Access> Gather<A> {
    /// `blocks` are those of `range`.
    pub(super) fn begin(range: &FileRange<A>, blocks: Range<u64>) -> Result<Self> {
        let pages = usize::try_from(blocks.end - blocks.start).unwrap_or(usize::MAX);
        let run = PageRun::with_capacity(range.file().pool(), pages).filter(|_| pages > 0);
        let copy = if run.is_some() { Vec::new() } else { room_for(range)? };
        Ok(Self { blocks, run, copy })
    }

    pub(super) fn is_complete(&self) -> bool {
        self.blocks.is_empty()
    }

    /// Takes the next page. `bytes` are its bytes, under its latch.
    pub(super) fn add(
        &mut self,
        range: &FileRange<A>,
        page: &Pinned<A>,
        bytes: &[u8],
    ) -> Result<()> {
        let block = self.blocks.next().expect("a page is still to come");
        debug_assert_eq!(page.id(), range.file().page(block));
        if self.run.as_mut().is_some_and(|run| run.try_push(page)) {
            return Ok(());
        }
        if let Some(run) = self.run.take() {
            self.copy = room_for(range)?;
            self.copy.extend_from_slice(run.as_ref().get(skipped(range)..).unwrap_or_default());
        }
        self.copy.extend_from_slice(&bytes[within_page(&range.bytes(), block, bytes.len())]);
        Ok(())
    }

    pub(super) fn finish(self, range: &FileRange<A>) -> Bytes {
        debug_assert!(self.is_complete());
        let Some(run) = self.run else { return self.copy.into() };
        let mut bytes = Bytes::from(run).split_off(skipped(range));
        bytes.truncate(length(range));
        bytes
    }
}

/// How many bytes of its first page come before the range.
fn skipped<A: Access>(range: &FileRange<A>) -> usize {
    (range.bytes().start % range.file().pool().page_size() as u64) as usize
}

fn length<A: Access>(range: &FileRange<A>) -> usize {
    usize::try_from(range.bytes().end - range.bytes().start).unwrap_or(usize::MAX)
}

fn room_for<A: Access>(range: &FileRange<A>) -> Result<Vec<u8>> {
    let mut room = Vec::new();
    match room.try_reserve_exact(length(range)) {
        Ok(()) => Ok(room),
        Err(_) => {
            Err(Error::RangeTooLong { path: range.file().path().into(), range: range.bytes() })
        }
    }
}
