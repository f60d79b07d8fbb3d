//! An open B-tree.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use bufmgr::pagestore::PageStore;
use bufmgr::{File, FileOptions, Pool};
use heapam::raw::PageError;
use heapam::relation::{attach_relation, open_relation};
use heapam::{Checksums, Column, Damage, Error, Lsn, OpenOptions, ScanOptions, Schema};

use crate::dead::DeadEntries;
use crate::key::key_schema;
use crate::raw::{Node, Pivots, Root};
use crate::{KeyColumn, KeyRange, Lookups, RangeScan};

/// A B-tree in PostgreSQL's format. It is only read, even if its table changes. Cheap to clone.
#[derive(Clone)]
pub struct BTree(pub(crate) Arc<Tree>);

#[derive(Clone)]
pub(crate) struct Tree {
    pub file: File,
    pub root: Option<Root>,
    pub pivots: Pivots,
    pub keys: Vec<KeyColumn>,
    pub schema: Schema,
    pub dead: Arc<DeadEntries>,
}

impl Tree {
    /// Runs `work` on `bytes`, which are page `block`, and names the file in its error.
    #[inline(always)]
    pub fn on_node<T>(
        &self,
        bytes: &[u8],
        block: u32,
        level: u32,
        work: impl FnOnce(Node<'_>) -> Result<T, PageError>,
    ) -> Result<T, Error> {
        let node = Node::parse_with(bytes, block, level, self.pivots).map_err(PageError::from);
        node.and_then(work).map_err(|error| error.in_file(self.file.path(), block))
    }
}

impl fmt::Debug for BTree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BTree").field("path", &self.path()).field("keys", &self.keys()).finish()
    }
}

impl BTree {
    /// Opens the index whose first segment is `path`. The file does not say what its `keys` are,
    /// so the caller must.
    pub fn open(
        pool: &Pool,
        path: impl AsRef<Path>,
        keys: Vec<KeyColumn>,
        options: OpenOptions,
    ) -> Result<BTree, Error> {
        BTree::open_up_to(pool, path, keys, options, None)
    }

    /// As [`open`](Self::open), with the check of [`Heap::open_up_to`](heapam::Heap::open_up_to).
    pub fn open_up_to(
        pool: &Pool,
        path: impl AsRef<Path>,
        keys: Vec<KeyColumn>,
        options: OpenOptions,
        log_end: Option<Lsn>,
    ) -> Result<BTree, Error> {
        let schema = key_schema(&keys)?;
        let file = open_relation(pool, path.as_ref(), FileOptions::read_only(), options, log_end)?;
        BTree::of_file(file, keys, schema)
    }

    /// As [`open_up_to`](Self::open_up_to), for an index in a store of any kind.
    pub fn attach(
        pool: &Pool,
        store: impl PageStore,
        keys: Vec<KeyColumn>,
        checksums: Checksums,
        log_end: Option<Lsn>,
    ) -> Result<BTree, Error> {
        let schema = key_schema(&keys)?;
        BTree::of_file(attach_relation(pool, store, checksums, log_end)?, keys, schema)
    }

    fn of_file(file: File, keys: Vec<KeyColumn>, schema: Schema) -> Result<BTree, Error> {
        let meta_page = file.pool().pin(file.page(0))?;
        let root = Root::parse(&meta_page).map_err(|damage| damage.in_file(file.path()))?;
        let pivots = Pivots::of(&meta_page);
        Ok(BTree(Arc::new(Tree { file, root, pivots, keys, schema, dead: Arc::default() })))
    }

    /// This index, with `columns` stored after its keys, as by `INCLUDE`.
    #[must_use]
    pub fn including(mut self, columns: impl IntoIterator<Item = Column>) -> BTree {
        let tree = Arc::make_mut(&mut self.0);
        tree.schema = Schema::new(tree.keys.iter().map(|key| key.column).chain(columns));
        self
    }

    /// The entries in `range`, as a source for a heap's scans. Forward is the index's order. Of
    /// `options` it heeds the read-ahead.
    pub fn range(&self, range: KeyRange, options: &ScanOptions) -> Result<RangeScan, Error> {
        let mut scan = RangeScan::new(&self.0, options);
        scan.set_range(range)?;
        Ok(scan)
    }

    /// The entries of each of `ranges` in turn, as a source for a heap's scans: for an `IN` list, or
    /// the inner side of a join. Each entry comes with its range's [payload](crate::LookupBatch::payload).
    ///
    /// The ranges descend together, so their pages are read and prefetched together. They may be in
    /// any order, overlap, repeat and never end: at most 4,096 are taken ahead of their turn. One
    /// that does not suit the index is an error in its turn.
    pub fn look_up<'k, T: Clone>(
        &self,
        ranges: impl IntoIterator<Item = (KeyRange, T), IntoIter: Send + 'k>,
        options: &ScanOptions,
    ) -> Lookups<'k, T> {
        Lookups::new(&self.0, ranges.into_iter(), options)
    }

    /// The key columns.
    pub fn keys(&self) -> &[KeyColumn] {
        &self.0.keys
    }

    /// The columns that an entry stores: the keys, then any that are included.
    #[inline]
    pub fn schema(&self) -> &Schema {
        &self.0.schema
    }

    /// The first segment's path.
    pub fn path(&self) -> &Path {
        self.0.file.path()
    }

    /// The pool's file that holds the index.
    pub fn file(&self) -> &File {
        &self.0.file
    }

    /// The error for damage that was found in one of this index's tuples.
    #[cold]
    pub fn damaged(&self, damage: Damage) -> Error {
        damage.in_file(self.path())
    }
}
