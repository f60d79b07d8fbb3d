//! Reads that a client starts ahead of its pins.

use std::ops::Range;

use super::{
    Client,
    ledger::{Origin, ROOT_SCOPE},
};
use crate::{Access, PageId, file::PageKey, frames::Need, io::Staged};

/// One read in flight.
pub(super) struct Prefetch {
    pub(super) file: u64,
    pub(super) blocks: Range<u64>,
    pub(super) origin: Origin,
}

impl Client {
    /// Starts reading those of `pages` pages from `first` that are missing, as far as there are
    /// frames to spare. It waits for nothing; errors come when a page is pinned.
    #[track_caller]
    pub fn prefetch<A: Access>(&self, first: PageId<A>, pages: u64) {
        self.prefetch_from(first.key, pages, Origin::caller(ROOT_SCOPE));
    }

    pub(super) fn prefetch_from(&self, mut key: PageKey, pages: u64, origin: Origin) {
        let core = &*self.pool.core;
        let end = key.block.saturating_add(pages.min(core.spare_frames() as u64));
        self.with_log(|log| {
            log.open_mail();
            let mut number = log.reads();
            log.submit(core, |stager| {
                while key.block < end {
                    let blocks = key.block
                        ..end.min(key.block.saturating_add(core.frames.longest_request() as u64));
                    match stager.read(key, blocks, Need::Ahead, 0) {
                        Ok((Staged::Reading(blocks), _)) => {
                            key.block = blocks.end;
                            self.prefetches
                                .borrow_mut()
                                .insert(number, Prefetch { file: key.file, blocks, origin });
                            number += 1;
                        }
                        Ok((Staged::Present, _)) => key.block += 1,
                        Ok((Staged::Short(_), _)) | Err(_) => break,
                    }
                }
            });
        });
    }
}
