//! Bulk load of a heap.

use std::path::Path;

use super::bulk_file::BulkFile;
use super::load_options::LoadOptions;
use crate::format::aligned;
use crate::format::map::MapEntry;
use crate::format::slotted::{self, ALL_VISIBLE, Header, POINTER_SIZE};
use crate::format::tuple::{TupleHeader, encode_tuple, info};
use crate::{Error, PAGE_SIZE, Schema, Tid, Value, Xid};

/// Writes a new heap whose rows every snapshot sees, with checksums and a visibility map.
///
/// The heap appears, durably and whole, when [`finish`](Self::finish) returns. A loader that is
/// dropped before then leaves nothing.
pub struct HeapLoader {
    file: BulkFile,
    schema: Schema,
    reserved: usize,
    /// The tuples on the page that is being filled.
    slots: u16,
    tuple: Vec<u8>,
}

impl HeapLoader {
    /// Starts the heap `path`, which must not exist.
    pub fn create(
        path: impl AsRef<Path>,
        schema: &Schema,
        options: LoadOptions,
    ) -> Result<HeapLoader, Error> {
        let reserved = options.reserved_bytes(100)?;
        let file = BulkFile::create(path.as_ref(), &options)?;
        Ok(HeapLoader { file, schema: schema.clone(), reserved, slots: 0, tuple: Vec::new() })
    }

    /// Adds a row, and says where. The load can go on after a row is refused, but not after a
    /// write has failed.
    pub fn push(&mut self, values: &[Value<'_>]) -> Result<Tid, Error> {
        self.file.check()?;
        encode_tuple(&self.schema, values, &mut self.tuple)?;
        let needed = aligned(self.tuple.len()) + POINTER_SIZE + self.reserved;
        if self.slots > 0 && slotted::free_space(self.file.page()) < needed {
            self.file.advance()?;
            self.slots = 0;
        }
        self.slots += 1;
        let tid = Tid::new(self.file.block(), self.slots);
        let page = self.file.page();
        if tid.slot == 1 {
            slotted::init_page(page, 0);
            Header::of_mut(page).set_flag(ALL_VISIBLE, true);
        }
        let header = TupleHeader::of_mut(slotted::put_item(page, tid.slot, &self.tuple));
        header.xmin.set(Xid::FROZEN.0);
        header.info |= info::XMIN_FROZEN;
        header.next = tid.to_bytes();
        Ok(tid)
    }

    /// Publishes the heap.
    pub fn finish(mut self) -> Result<(), Error> {
        if self.slots > 0 {
            self.file.advance()?;
            let mut map = Vec::new();
            for entry in (0..self.file.block()).map(MapEntry::of) {
                map.resize_with(entry.block as usize + 1, || [0; PAGE_SIZE]);
                entry.set(&mut map[entry.block as usize], true);
            }
            self.file.write_map(&map)?;
        }
        self.file.finish(None)
    }
}
