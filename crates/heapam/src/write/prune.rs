//! Pruning a table: removing the row versions that nobody can see, and freezing those that all can.

use std::ops::AddAssign;

use bufmgr::Preview;

use super::change::vacancy;
use super::pruner::Pruner;
use crate::raw::{HeapPage, PageError};
use crate::scan::pages::PageWalk;
use crate::{Change, CpuPrefetch, Direction, Edit, Error, ScanOptions, Table};

/// What pruning has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PruneStats {
    /// Pages that it changed.
    pub pages_changed: u64,
    /// Row versions that it removed.
    pub tuples_removed: u64,
    /// Row versions that it froze.
    pub tuples_frozen: u64,
}

impl AddAssign for PruneStats {
    fn add_assign(&mut self, other: PruneStats) {
        self.pages_changed += other.pages_changed;
        self.tuples_removed += other.tuples_removed;
        self.tuples_frozen += other.tuples_frozen;
    }
}

impl Table {
    /// Prunes one page, up to the [horizon](crate::Transactions::horizon).
    pub fn prune_page(&self, block: u32) -> Result<PruneStats, Error> {
        self.prune_with(&mut Pruner::new(self, CpuPrefetch::ACROSS_PAGES), block, None)
    }

    /// Prunes every page, reading ahead as a sequential scan does, beside scans and writers. It
    /// also finds the free space that later inserts use.
    pub fn prune(&self, options: &ScanOptions) -> Result<PruneStats, Error> {
        let blocks = 0..self.heap.page_count();
        let mut pages = PageWalk::new(&self.heap.file, blocks, Direction::Forward, options);
        let mut pruner = Pruner::new(self, pages.prefetch);
        let mut stats = PruneStats::default();
        while let Some(block) = pages.advance()? {
            stats += self.prune_with(&mut pruner, block, pages.next_frame())?;
        }
        Ok(stats)
    }

    fn prune_with(
        &self,
        pruner: &mut Pruner,
        block: u32,
        next: Option<Preview<'_>>,
    ) -> Result<PruneStats, Error> {
        let failed = |error: PageError| error.in_file(self.heap.path(), block);
        let pins = self.pin(block)?;
        // The exclusive latch dirties the page, so the plan is made under the shared one. It stands
        // unless the page has changed by the time that the other is taken.
        let bytes = pins.page().read_checked()?;
        let page = HeapPage::parse(&bytes, block).map_err(|damage| self.heap.damaged(damage))?;
        pruner.plan(page, next).map_err(failed)?;
        let is_marked = || Ok::<_, Error>(page.is_all_visible() && pins.is_all_visible()?);
        if page.0.is_new() || (pruner.fates.is_empty() && (!pruner.all_visible || is_marked()?)) {
            let room = vacancy(page).1;
            drop(bytes);
            self.space().note(block, room);
            return Ok(PruneStats::default());
        }
        let copy = *page.0.bytes();
        drop(bytes);
        let latched = self.latch(&[&pins])?;
        let page = latched.page(block)?;
        if *page.0.bytes() != copy {
            pruner.plan(page, None).map_err(failed)?;
        }
        let Pruner { ref fates, all_visible, prunable_after, .. } = *pruner;
        latched.commit(&[Edit {
            block,
            change: Change::Prune { fates, all_visible, prunable_after },
        }])?;
        let room =
            HeapPage::parse(&pins.page().read_checked()?, block).map_or(0, |page| vacancy(page).1);
        self.space().note(block, room);
        Ok(pruner.stats)
    }
}
