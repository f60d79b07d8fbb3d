//! A client's reads, and those of them that it starts ahead of its pins.

use std::{cell::RefCell, collections::BTreeMap, ops::Range, panic::Location};

use pagestore::{Flow, Priority};

use super::record::{Origin, name_of};
use crate::{
    directory::Need,
    id::PageKey,
    loading::{Loader, ReadLog, Staged, Wanted},
};

/// One read in flight.
pub(super) struct Prefetch {
    pub(super) file: u64,
    pub(super) blocks: Range<u64>,
    pub(super) taken_at: &'static Location<'static>,
    scope: usize,
}

pub(super) struct ClientReads {
    log: RefCell<ReadLog>,
    /// Prefetches share the device as a stream does.
    flow: Flow,
    /// Reads that `prefetch` has in flight, by their numbers.
    prefetches: RefCell<BTreeMap<u64, Prefetch>>,
}

impl ClientReads {
    pub(super) fn new(loader: &Loader) -> Self {
        Self {
            log: RefCell::new(loader.new_log()),
            flow: Flow::new(Priority::Normal),
            prefetches: RefCell::default(),
        }
    }

    pub(super) fn with_log<T>(&self, loader: &Loader, work: impl FnOnce(&mut ReadLog) -> T) -> T {
        // A hook that reaches this same client, through a thread-local, is counted apart.
        let Ok(mut log) = self.log.try_borrow_mut() else {
            let mut log = loader.new_log();
            let result = work(&mut log);
            log.finish();
            return result;
        };
        let result = work(&mut log);
        for read in log.finished.drain(..) {
            self.prefetches.borrow_mut().remove(&read.number);
        }
        result
    }

    pub(super) fn prefetch(
        &self,
        loader: &Loader,
        mut page: PageKey,
        pages: u64,
        origin: Origin<'_>,
    ) {
        let (scope, taken_at) = (name_of(origin.scope), origin.call);
        let Loader { cache, files, .. } = loader;
        let end = page.block.saturating_add(pages.min(cache.directory.spare_frames() as u64));
        let longest = cache.frames().longest_request();
        self.with_log(loader, |log| {
            log.open_mail();
            let (mut number, first_block) = (log.reads(), page.block);
            log.submit(cache, files, self.flow.on_this_thread(), |batch| {
                while page.block < end {
                    let blocks = Vec::from_iter((page.block..end).take(longest));
                    let wanted = Wanted { neighbours: &blocks, ..Wanted::alone(page, Need::Ahead) };
                    match batch.read(&wanted, 0) {
                        Ok(Staged::Reading(blocks, _)) => {
                            page.block = blocks.end;
                            let read = Prefetch { file: page.file, blocks, taken_at, scope };
                            self.prefetches.borrow_mut().insert(number, read);
                            number += 1;
                        }
                        Ok(Staged::Present | Staged::Zeroed(_)) => page.block += 1,
                        Ok(Staged::Short(_)) | Err(_) => break,
                    }
                }
            });
            // The `sync` engine has made the caller wait for the reads, and that wait is over.
            log.end_wait(first_block);
        });
    }

    #[inline]
    pub(super) fn has_prefetches(&self) -> bool {
        !self.prefetches.borrow().is_empty()
    }

    /// Forgets the prefetches of `scope` that are still in flight, and gives them.
    pub(super) fn take_in_flight(&self, loader: &Loader, scope: usize) -> Vec<Prefetch> {
        if self.has_prefetches() {
            self.with_log(loader, ReadLog::open_mail);
        }
        let mut prefetches = self.prefetches.borrow_mut();
        prefetches.extract_if(.., |_, read| read.scope == scope).map(|(_, it)| it).collect()
    }
}
