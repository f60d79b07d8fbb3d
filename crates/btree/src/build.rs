//! Bulk build: sort the entries, write the leaves in order, then each level above.

use std::cmp::Ordering;
use std::path::{Path, PathBuf};

use heapam::raw::{MAX_SLOTS, PageError};
use heapam::relation::BulkFile;
use heapam::{Error, HookError, LoadOptions, Schema, Tid, Value};

use crate::format::meta::{Duplicates, meta_page};
use crate::format::tuple::{
    TIE_BREAK_SIZE, encode_entry, lowest_pivot, make_pivot, make_posting_list, set_child,
};
use crate::key::key_schema;
use crate::level::{Child, LevelWriter};
use crate::raw::Root;
use crate::{Compare, IndexTuple, KeyColumn};

/// Posting lists stay near a tenth of a page, so that pages can be filled as asked.
const MAX_POSTING_LIST_SIZE: usize = 808;

/// How far ahead of the leaf being written entries are prefetched; sorting has scattered them.
const PREFETCH_DISTANCE: usize = 16;

/// Builds a B-tree from entries in any order.
///
/// It sorts in memory, which takes 24 bytes for each entry beside the entry itself (16 bytes for an
/// integer key). The index appears, durably and whole, when [`finish`](Self::finish) returns. A
/// builder that is dropped before then leaves nothing.
pub struct BTreeBuilder {
    file: BulkFile,
    reserved: usize,
    entries: Entries,
    order: Vec<SortKey>,
    scratch: Vec<u8>,
}

/// The encoded entries, in the order of their arrival.
struct Entries {
    path: PathBuf,
    keys: Vec<KeyColumn>,
    schema: Schema,
    bytes: Vec<u8>,
}

#[derive(Clone, Copy)]
struct SortKey {
    abbreviation: u64,
    tid: Tid,
    at: usize,
}

impl BTreeBuilder {
    /// Starts the index `path`, which must not exist.
    pub fn create(
        path: impl AsRef<Path>,
        keys: Vec<KeyColumn>,
        options: LoadOptions,
    ) -> Result<BTreeBuilder, Error> {
        let path = path.as_ref().to_owned();
        let schema = key_schema(&keys)?;
        Ok(BTreeBuilder {
            reserved: options.reserved_bytes(90)?,
            file: BulkFile::create(&path, &options)?,
            entries: Entries { path, keys, schema, bytes: Vec::new() },
            order: Vec::new(),
            scratch: Vec::new(),
        })
    }

    /// Adds the entry for the row at `tid`. Each key is null or plain bytes. The build can go on
    /// after an entry is refused.
    pub fn push(&mut self, keys: &[Value<'_>], tid: Tid) -> Result<(), Error> {
        if !(1..=MAX_SLOTS).contains(&tid.slot.into()) || tid.block == u32::MAX {
            return Err(Error::Invalid(format!("no heap has a row at {tid}")));
        }
        let entries = &mut self.entries;
        encode_entry(entries.schema.columns(), keys, tid, &mut self.scratch)?;
        for (index, (column, &key)) in entries.keys.iter().zip(keys).enumerate() {
            let refusal = match (key, &column.compare) {
                // A function that cannot read a value says so now, not in the middle of the sort.
                (Value::Bytes(bytes), Compare::Custom(compare)) => compare(key, bytes).err(),
                (Value::Null | Value::Bytes(_), _) => None,
                _ => Some("it is compressed or out of line".into()),
            };
            if let Some(cause) = refusal {
                return Err(Error::Invalid(format!("key {index} of the row at {tid}: {cause}")));
            }
        }
        let abbreviation = entries.keys[0].abbreviate(keys[0]);
        self.order.push(SortKey { abbreviation, tid, at: entries.bytes.len() });
        entries.bytes.extend_from_slice(&self.scratch);
        Ok(())
    }

    /// Writes and publishes the index.
    pub fn finish(mut self) -> Result<(), Error> {
        self.sort()?;
        let is_custom = |key: &KeyColumn| matches!(key.compare, Compare::Custom(_));
        let has_custom = self.entries.keys.iter().any(is_custom);
        let duplicates = if has_custom { Duplicates::Separate } else { Duplicates::Merged };
        *self.file.page() = meta_page(None, duplicates);
        self.file.advance()?;
        let mut children = self.write_leaves(duplicates)?;
        let mut level = 0;
        while children.len() > 1 {
            level += 1;
            children = self.write_parents(children, level)?;
        }
        let root = children.first().map(|child| Root { block: child.block, level });
        self.file.finish(Some(&meta_page(root, duplicates)))
    }

    fn sort(&mut self) -> Result<(), Error> {
        let entries = &self.entries;
        self.order.sort_unstable_by_key(|key| {
            u128::from(key.abbreviation) << 64
                | u128::from(u64::from(key.tid.block) << 16 | u64::from(key.tid.slot))
        });
        if !matches!(&entries.keys[..], [only] if only.abbreviates_exactly()) {
            let mut failure = None;
            for ties in self.order.chunk_by_mut(|a, b| a.abbreviation == b.abbreviation) {
                ties.sort_by(|a, b| match entries.compare(a, b) {
                    Ok((order, _)) => order,
                    Err(cause) => {
                        failure = Some(cause);
                        Ordering::Equal
                    }
                });
            }
            failure.map_or(Ok(()), Err)?;
        }
        for pair in self.order.windows(2).filter(|pair| pair[0].tid == pair[1].tid) {
            if entries.compare(&pair[0], &pair[1])?.0.is_eq() {
                return Err(Error::Invalid(format!("the row at {} was pushed twice", pair[0].tid)));
            }
        }
        Ok(())
    }

    fn write_leaves(&mut self, duplicates: Duplicates) -> Result<Vec<Child>, Error> {
        let BTreeBuilder { file, entries, order, scratch, reserved } = self;
        let mut writer = LevelWriter::new(file, 0, *reserved);
        let mut done = 0;
        while let Some(first) = order.get(done) {
            if let Some(later) = order.get(done + PREFETCH_DISTANCE) {
                bufmgr::prefetch(&entries.bytes[later.at]);
            }
            let entry = entries.tuple(first).bytes();
            let room = MAX_POSTING_LIST_SIZE.saturating_sub(entry.len()) / Tid::STORED_SIZE;
            let same_keys = |other: &&SortKey| {
                other.abbreviation == first.abbreviation
                    && entries.tuple(other).bytes()[Tid::STORED_SIZE..] == entry[Tid::STORED_SIZE..]
            };
            let others = if duplicates == Duplicates::Merged { room.saturating_sub(1) } else { 0 };
            let count = 1 + order[done + 1..].iter().take(others).take_while(same_keys).count();
            scratch.clear();
            scratch.extend_from_slice(entry);
            if count > 1 {
                make_posting_list(scratch, order[done..done + count].iter().map(|key| key.tid));
            }
            let next = order.get(done + count).map(|next| entries.tuple(next).bytes().len());
            if writer.is_full(scratch.len(), next.map(|size| size + TIE_BREAK_SIZE)) {
                writer.end_page(entries.separator(&order[done - 1], first)?)?;
            }
            writer.push(scratch);
            done += count;
        }
        writer.finish()
    }

    fn write_parents(&mut self, children: Vec<Child>, level: u32) -> Result<Vec<Child>, Error> {
        let mut writer = LevelWriter::new(&mut self.file, level, self.reserved);
        let mut children = children.into_iter().peekable();
        while let Some(Child { block, mut low_key }) = children.next() {
            if writer.is_full(low_key.len(), children.peek().map(|next| next.low_key.len())) {
                writer.end_page(std::mem::replace(&mut low_key, lowest_pivot()))?;
            }
            set_child(&mut low_key, block);
            writer.push(&low_key);
        }
        writer.finish()
    }
}

impl Entries {
    #[inline]
    fn tuple(&self, key: &SortKey) -> IndexTuple<'_> {
        IndexTuple::at_start_of(&self.bytes[key.at..], key.tid)
    }

    #[inline]
    fn values(&self, key: &SortKey) -> impl Iterator<Item = Value<'_>> {
        self.tuple(key).values(&self.schema).map(|value| value.expect("we encoded this entry"))
    }

    /// The order of two entries' keys, and how many columns it takes to tell.
    fn compare(&self, a: &SortKey, b: &SortKey) -> Result<(Ordering, usize), Error> {
        let failed = |cause: HookError| PageError::Hook(cause).in_file(&self.path, 0);
        let pairs = self.values(a).zip(self.values(b));
        for (index, (column, (a, b))) in self.keys.iter().zip(pairs).enumerate() {
            let order = column.locate(a, column.probe(b)).map_err(failed)?;
            if order.is_ne() {
                return Ok((order, index + 1));
            }
        }
        Ok((Ordering::Equal, self.keys.len()))
    }

    /// The pivot with the fewest columns that separates two neighbours.
    fn separator(&self, left: &SortKey, right: &SortKey) -> Result<Vec<u8>, Error> {
        let (order, kept) = self.compare(left, right)?;
        let keys: Vec<Value<'_>> = self.values(right).take(kept).collect();
        let mut pivot = Vec::new();
        encode_entry(&self.schema.columns()[..kept], &keys, right.tid, &mut pivot)?;
        make_pivot(&mut pivot, kept, order.is_eq().then_some(left.tid));
        Ok(pivot)
    }
}
