//! Writes the pages of one level of a new tree, left to right, to consecutive blocks.

use heapam::relation::{BulkFile, HEADER_SIZE, POINTER_SIZE, init_page, push_item};
use heapam::{Error, PAGE_SIZE, Tid};

use crate::IndexTuple;
use crate::format::node::{LEAF, Links, ROOT, SPECIAL_SIZE};
use crate::format::tuple::lowest_pivot;

const CAPACITY: usize = PAGE_SIZE - HEADER_SIZE - SPECIAL_SIZE;

/// A finished page, as its parent will know it.
pub(crate) struct Child {
    pub block: u32,
    /// Its left sibling's high key.
    pub low_key: Vec<u8>,
}

/// A page's high key goes in its first slot but is known last, so its tuples wait here.
pub(crate) struct LevelWriter<'a> {
    file: &'a mut BulkFile,
    level: u32,
    reserved: usize,
    written: Vec<Child>,
    low_key: Vec<u8>,
    tuples: Vec<u8>,
    count: usize,
}

impl<'a> LevelWriter<'a> {
    pub fn new(file: &'a mut BulkFile, level: u32, reserved: usize) -> Self {
        let (written, tuples) = (Vec::new(), Vec::new());
        LevelWriter { file, level, reserved, written, low_key: lowest_pivot(), tuples, count: 0 }
    }

    /// Whether a tuple of `size` must start a new page. `high_key_size` is the most that this
    /// page's high key would take if that tuple were its last. Each page takes at least two
    /// tuples that fit, so that every level is narrower than the one below.
    pub fn is_full(&self, size: usize, high_key_size: Option<usize>) -> bool {
        let used = self.tuples.len() + size + (self.count + 1) * POINTER_SIZE;
        used + high_key_size.map_or(0, |size| size + POINTER_SIZE) > CAPACITY
            || (self.count >= 2 && used + self.reserved > CAPACITY)
    }

    pub fn push(&mut self, tuple: &[u8]) {
        self.tuples.extend_from_slice(tuple);
        self.count += 1;
    }

    /// Writes a page that will have a right sibling.
    pub fn end_page(&mut self, high_key: Vec<u8>) -> Result<(), Error> {
        self.write(Some(high_key))
    }

    /// Writes the last page, and returns all of them.
    pub fn finish(mut self) -> Result<Vec<Child>, Error> {
        if self.count > 0 {
            self.write(None)?;
        }
        Ok(self.written)
    }

    fn write(&mut self, high_key: Option<Vec<u8>>) -> Result<(), Error> {
        let block = self.file.block();
        let left = self.written.last().map_or(0, |child| child.block);
        let right = if high_key.is_some() { block + 1 } else { 0 };
        let leaf = if self.level == 0 { LEAF } else { 0 };
        let root = if left == 0 && right == 0 { ROOT } else { 0 };
        let page = self.file.page();
        init_page(page, SPECIAL_SIZE);
        Links { left, right, level: self.level, flags: leaf | root }.store(page);
        high_key.iter().for_each(|high_key| push_item(page, high_key));
        let mut rest = &self.tuples[..];
        while !rest.is_empty() {
            let tuple = IndexTuple::at_start_of(rest, Tid::default()).bytes();
            push_item(page, tuple);
            rest = &rest[tuple.len()..];
        }
        self.tuples.clear();
        self.count = 0;
        let low_key = std::mem::replace(&mut self.low_key, high_key.unwrap_or_default());
        self.written.push(Child { block, low_key });
        self.file.advance()
    }
}
