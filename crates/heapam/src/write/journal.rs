//! How every change reaches its pages: latch, log, apply.
//!
//! 1. All pages are pinned before any is latched, so that no latch is held across a read.
//! 2. Heap pages are latched in the order of their blocks, then map pages in the order of theirs.
//! 3. All that can fail comes before the log's `append`, and nothing changes until that returns.
//! 4. A map bit changes only under the latch of its heap page, together with that page's flag.

use bufmgr::{OwnedPage, Pinned, Writable, WriteGuard};
use smallvec::SmallVec;

use crate::format::map::MapEntry;
use crate::format::slotted::{Header, SlottedPage};
use crate::raw::{HeapPage, PageError};
use crate::{Change, Edit, Error, Lsn, PAGE_SIZE, PageImage, Record, Table};

/// A record touches one page or two.
type Pair<T> = SmallVec<[T; 2]>;

pub(super) fn whole_page(bytes: &mut [u8]) -> &mut [u8; PAGE_SIZE] {
    bytes.try_into().expect("the page size was checked")
}

/// A heap page and its page of the map, pinned.
pub(super) struct Pins {
    block: u32,
    page: OwnedPage<Writable>,
    map: OwnedPage<Writable>,
}

/// Heap pages under their exclusive latches.
pub(super) struct Latched<'a> {
    table: &'a Table,
    pages: Pair<(&'a Pins, WriteGuard<'a>)>,
}

impl Pins {
    pub fn page(&self) -> &Pinned<Writable> {
        &self.page
    }

    /// What the map says of the page.
    pub fn is_all_visible(&self) -> Result<bool, Error> {
        Ok(MapEntry::of(self.block).is_all_visible(&self.map.read_checked()?))
    }
}

impl Table {
    pub(super) fn pin(&self, block: u32) -> Result<Pins, Error> {
        let pool = self.heap.file.pool();
        let page = pool.pin(self.heap.file.page(block.into()))?;
        let map = pool.pin(self.map.page(MapEntry::of(block).block.into()))?;
        Ok(Pins { block, page, map })
    }

    pub(super) fn latch<'a>(&'a self, pins: &[&'a Pins]) -> Result<Latched<'a>, Error> {
        let mut pins = Pair::from_slice(pins);
        pins.sort_unstable_by_key(|pins| pins.block);
        pins.dedup_by_key(|pins| pins.block);
        let pages = pins.into_iter().map(|pins| Ok((pins, pins.page.write()?)));
        Ok(Latched { table: self, pages: pages.collect::<Result<_, Error>>()? })
    }

    pub(super) fn latch_map<'a>(&self, pins: &'a Pins) -> Result<WriteGuard<'a>, Error> {
        let guard = pins.map.write()?;
        SlottedPage::parse(&guard, MapEntry::of(pins.block).block, 0)
            .map_err(|damage| damage.in_file(self.map.path()))?;
        Ok(guard)
    }
}

impl Latched<'_> {
    fn index_of(&self, block: u32) -> usize {
        self.pages.iter().position(|(pins, _)| pins.block == block).expect("the page is latched")
    }

    pub fn page(&self, block: u32) -> Result<HeapPage<'_>, Error> {
        let bytes = &self.pages[self.index_of(block)].1;
        HeapPage::parse(bytes, block).map_err(|damage| self.table.heap.damaged(damage))
    }

    /// Replaces a page, without a word to the log.
    pub fn overwrite(&mut self, block: u32, bytes: &[u8; PAGE_SIZE]) {
        let index = self.index_of(block);
        self.pages[index].1.copy_from_slice(bytes);
    }

    /// Logs and makes `edits`, which were planned under these latches.
    pub fn commit(mut self, edits: &[Edit<'_>]) -> Result<(), Error> {
        let table = self.table;
        // Compaction can still find damage, so a pruning is made on a copy first.
        let mut pruned = None;
        if let [edit @ Edit { block, change: Change::Prune { .. } }] = edits {
            let copy = pruned.insert(*self.page(*block)?.0.bytes());
            edit.apply(copy).map_err(|damage| table.heap.damaged(damage))?;
        }

        let mut images = Pair::new();
        let mut bits = Pair::new();
        let mut map_pages: Pair<WriteGuard<'_>> = Pair::new();
        let mut last_map_block = None;
        for &(pins, _) in &self.pages {
            let block = pins.block;
            let Some(edit) = edits.iter().find(|edit| edit.block == block) else { continue };
            let page = self.page(block)?;
            images.push(PageImage {
                block,
                lsn: Header::of(page.0.bytes()).lsn(),
                bytes: page.0.bytes(),
            });
            // A page whose flag is clear has a clear bit. But for a page that is new, the map may
            // have one left from an earlier table of the same name.
            let may_have_bit = page.is_all_visible() || page.0.is_new();
            if let Some(bit) = edit.change.all_visible().filter(|&bit| bit || may_have_bit) {
                let map_block = Some(MapEntry::of(block).block);
                if std::mem::replace(&mut last_map_block, map_block) != map_block {
                    map_pages.push(table.latch_map(pins)?);
                }
                bits.push((map_pages.len() - 1, block, bit));
            }
        }
        let lsn = (table.log.append(Record { edits, pages: &images }))
            .map_err(|cause| PageError::Hook(cause).in_file(table.heap.path(), edits[0].block))?;
        drop(images);

        for (index, block, bit) in bits {
            set_in_map(&mut map_pages[index], block, bit, lsn);
        }
        for edit in edits {
            let index = self.index_of(edit.block);
            let page = whole_page(&mut self.pages[index].1);
            match &pruned {
                Some(pruned) => *page = *pruned,
                None => edit.apply(page).expect("the edit was planned for this page"),
            }
            let header = Header::of_mut(page);
            header.set_lsn(lsn.max(header.lsn()));
        }
        Ok(())
    }
}

pub(super) fn set_in_map(map_page: &mut [u8], block: u32, all_visible: bool, lsn: Lsn) {
    let map_page = whole_page(map_page);
    MapEntry::of(block).set(map_page, all_visible);
    let header = Header::of_mut(map_page);
    header.set_lsn(lsn.max(header.lsn()));
}
