//! Recovery: making logged changes again.

use super::change::vacancy;
use super::journal::set_in_map;
use crate::format::slotted::Header;
use crate::raw::HeapPage;
use crate::{Edit, Error, Lsn, PAGE_SIZE, Table};

impl Table {
    /// Makes the change that was logged at `lsn` again, on those of its pages that lack it.
    ///
    /// After a crash, and before any other use of the table, call this for each record since the
    /// start of the last checkpoint, in order. If the map's file is torn, delete it first.
    pub fn redo(&self, lsn: Lsn, edits: &[Edit<'_>]) -> Result<(), Error> {
        for edits in edits.chunk_by(|a, b| a.block == b.block) {
            let block = edits[0].block;
            self.grow_to(block, &mut self.space())?;
            let pins = self.pin(block)?;
            let mut latched = self.latch(&[&pins])?;
            let mut page = *latched.page(block)?.0.bytes();
            if Header::of(&page).lsn() < lsn {
                let applied = edits.iter().try_for_each(|edit| edit.apply(&mut page));
                applied.map_err(|damage| self.heap.damaged(damage))?;
                Header::of_mut(&mut page).set_lsn(lsn);
            }
            // The map may be older than the page, or newer.
            if let Some(all_visible) = edits.iter().rev().find_map(|edit| edit.change.all_visible())
            {
                set_in_map(&mut self.latch_map(&pins)?, block, all_visible, lsn);
            }
            latched.overwrite(block, &page);
            let room = vacancy(latched.page(block)?).1;
            drop(latched);
            self.space().note(block, room);
        }
        Ok(())
    }

    /// Replaces a page, which may be torn, with an image from the log. Call it just before
    /// [`redo`](Self::redo) of the record that carried the image.
    pub fn restore_page(&self, block: u32, image: &[u8; PAGE_SIZE]) -> Result<(), Error> {
        HeapPage::parse(image, block).map_err(|damage| self.heap.damaged(damage))?;
        self.grow_to(block, &mut self.space())?;
        let file = &self.heap.file;
        let client = file.pool().client();
        drop(client.overwrite(file.page(block.into()), |page| page.copy_from_slice(image))?);
        Ok(())
    }
}
