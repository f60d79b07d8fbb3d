//! Scans of a partitioned index: every partition's own index is scanned at once, and whichever has
//! the least entry gives the next row.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use btree::{IndexTuple, Nulls, Order};
use bufmgr::{ReadOnly, ReadStats};
use heapam::{Direction, IndexOnlyScan, IndexScan, ScanOptions, Schema, Value};

use super::consumer::{Consumer, Program};
use super::filter::Filter;
use super::plan::{Files, IndexUse, Plan};
use super::range::EntrySource;
use super::results::Results;
use super::row::value_at;
use super::run::Progress;
use crate::error::Fault;
use crate::format::inline_bytes;
use crate::index::Index;
use crate::toast::Unpacker;
use crate::{Error, Object, ResolvedType};

/// The order in which a query wants the entries of an index.
pub(super) struct MergeOrder(Vec<MergeKey>);

struct MergeKey {
    position: usize,
    ty: ResolvedType,
    descending: bool,
    nulls_first: bool,
}

impl MergeOrder {
    /// Refuses an index that has a key whose order we do not know, unless `filters` leave that key
    /// only one value.
    pub(super) fn new(
        index: &Index,
        filters: &[Filter<'_>],
        direction: Direction,
    ) -> Result<Self, Error> {
        let (mut keys, mut unknown) = (Vec::new(), Vec::new());
        let backward = direction == Direction::Backward;
        for (position, key) in index.keys.iter().enumerate() {
            let name = index.column_at(position);
            let fixes = |filter: &Filter<'_>| {
                name == Some(&filter.column.name) && filter.rule.fixes_value()
            };
            match &key.ordered_as {
                _ if filters.iter().any(fixes) => {}
                Some(ty) => keys.push(MergeKey {
                    position,
                    ty: ty.clone(),
                    descending: (key.column.order == Order::Descending) != backward,
                    nulls_first: (key.column.nulls == Nulls::First) != backward,
                }),
                None => {
                    unknown.push(name.map_or("an expression".into(), |name| format!("\"{name}\"")))
                }
            }
        }
        if unknown.is_empty() {
            return Ok(Self(keys));
        }
        let reason = format!(
            "is partitioned, and we do not know the order in which to merge its partitions by {}; \
             a bitmap scan needs none",
            unknown.join(" and ")
        );
        Err(Object::Index.unsupported(&index.class.name, reason))
    }

    /// Appends to `key` bytes that sort as `entry` does.
    fn fill(&self, entry: IndexTuple<'_>, schema: &Schema, key: &mut Vec<u8>) -> Result<(), Fault> {
        for &MergeKey { position, ref ty, descending, nulls_first } in &self.0 {
            let value = value_at(entry, schema, position)?;
            let is_null = value == Value::Null;
            key.push((is_null != nulls_first).into());
            let start = key.len();
            if !is_null {
                ty.push_sort_key(&inline_bytes(value)?, key)?;
            }
            if descending {
                key[start..].iter_mut().for_each(|byte| *byte = !*byte);
            }
        }
        Ok(())
    }
}

enum Scan<S: EntrySource> {
    Rows(IndexScan<ReadOnly, S>),
    Entries(IndexOnlyScan<ReadOnly, S>),
}

/// The scan of one partition, standing at a row that has not been taken.
struct Cursor<'a, S: EntrySource> {
    scan: Scan<S>,
    files: &'a Files,
    program: &'a Program,
    unpacker: Unpacker<'a>,
}

impl<S: EntrySource> Cursor<'_, S> {
    /// Moves to the next row, if there is one, and puts its sort key in `key`.
    fn advance(
        &mut self,
        plan: &Plan,
        order: &MergeOrder,
        key: &mut Vec<u8>,
    ) -> Result<bool, Error> {
        let found = match &mut self.scan {
            Scan::Rows(scan) => scan.next_row(plan.direction)?.is_some().then(|| scan.entry()),
            Scan::Entries(scan) => scan.next_entry(plan.direction)?,
        };
        let Some((batch, at)) = found else { return Ok(false) };
        let (entry, tree) = (S::entry(batch, at), self.files.tree());
        key.clear();
        key.extend(S::key_number(batch, at).into_iter().flat_map(usize::to_be_bytes));
        let filled = order.fill(entry, tree.schema(), key);
        filled.map_err(|fault| fault.at(entry.place()).in_file(tree.path()))?;
        Ok(true)
    }

    /// Takes the row, and says whether more are wanted.
    fn take(&mut self, results: &mut Results<'_>) -> Result<bool, Error> {
        let Self { scan, files, program, unpacker } = self;
        let mut consumer = Consumer { program, unpacker, results };
        let (taken, path) = match scan {
            Scan::Rows(scan) => (consumer.take_rows(&mut [scan.row()]), files.heap.path()),
            Scan::Entries(scan) => {
                let (batch, at) = scan.entry();
                (consumer.take_rows(&mut [S::entry(batch, at)]), files.tree().path())
            }
        };
        taken.map_err(|fault| fault.in_file(path))
    }

    fn stats(&self) -> ReadStats {
        let scanned = match &self.scan {
            Scan::Rows(scan) => scan.stats(),
            Scan::Entries(scan) => scan.stats(),
        };
        scanned + self.unpacker.stats()
    }
}

impl Files {
    fn tree(&self) -> &btree::BTree {
        self.tree.as_ref().expect("each part of a merge has an index")
    }
}

impl Plan {
    pub(super) fn merge_parts<S: EntrySource>(
        &self,
        order: &MergeOrder,
        options: &ScanOptions,
        results: &mut Results<'_>,
        progress: &mut Progress<'_>,
    ) -> Result<ReadStats, Error> {
        let (used, entries) = self.index.as_ref().expect("a merge has an index");
        let snapshot = self.cluster.snapshot();
        let files = self.parts.iter().map(|part| part.open(&self.cluster));
        let files = files.collect::<Result<Vec<_>, _>>()?;
        let mut cursors = Vec::new();
        // Equal keys come in the order of their partitions.
        let mut next = BinaryHeap::new();
        for (part, files) in self.parts.iter().zip(&files) {
            let source = S::open(entries, files.tree(), options)?.with_keys();
            let scan = match used {
                IndexUse::Only => {
                    Scan::Entries(files.heap.index_only_scan(source, snapshot, options))
                }
                _ => Scan::Rows(files.heap.index_scan(source, snapshot, options)),
            };
            let unpacker = Unpacker::new(files.toast.as_deref(), options);
            let (mut cursor, mut key) =
                (Cursor { scan, files, program: &part.program, unpacker }, Vec::new());
            if cursor.advance(self, order, &mut key)? {
                next.push(Reverse((key, cursors.len())));
            }
            cursors.push(cursor);
        }
        while let Some(mut least) = next.peek_mut() {
            let Reverse((key, part)) = &mut *least;
            if !cursors[*part].take(results)? {
                break;
            }
            progress.step()?;
            if !cursors[*part].advance(self, order, key)? {
                PeekMut::pop(least);
            }
        }
        Ok(cursors.iter().fold(ReadStats::default(), |sum, cursor| sum + cursor.stats()))
    }
}
