//! The scan that an index is built from.

use bufmgr::Access;

use super::pages::PageWalk;
use crate::raw::{Chain, HeapPage, Judge};
use crate::{Direction, Error, Heap, PAGE_SIZE, ScanOptions, Snapshot, Tid, Tuple};

impl<A: Access> Heap<A> {
    /// Calls `visit` with each row that `snapshot` sees, and the tuple id that an index entry for
    /// it must have: the start of its HOT chain, which need not be the row's own.
    ///
    /// Such an index is whole only if no transaction is changing the heap, and serves only
    /// snapshots that are no older than this one.
    pub fn for_each_indexable(
        &self,
        snapshot: &Snapshot,
        options: &ScanOptions,
        mut visit: impl FnMut(Tid, Tuple<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut pages =
            PageWalk::new(&self.file, 0..self.page_count(), Direction::Forward, options);
        let (mut judge, mut copy) = (Judge::new(snapshot, options), [0; PAGE_SIZE]);
        while let Some(block) = pages.advance()? {
            copy.copy_from_slice(&pages.page().read_checked()?);
            let page = HeapPage::parse(&copy, block).map_err(|damage| self.damaged(damage))?;
            for root in 1..=page.slot_count() {
                let chain =
                    judge.search(page, root).map_err(|error| error.in_file(self.path(), block))?;
                if let Chain::Visible(tuple) = chain {
                    visit(Tid::new(block, root), tuple)?;
                }
            }
        }
        Ok(())
    }
}
