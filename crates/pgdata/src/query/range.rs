//! The filters that an index decides: by where its scan starts and ends, or on each entry.

use std::ops::Bound;
use std::sync::Arc;

use btree::{
    BTree, Compare, EntryFilter, IndexTuple, Key, KeyColumn, KeyRange, Lookups, RangeScan,
};
use heapam::{ScanOptions, Schema, TidSource, Value};

use super::filter::{Filter, Rule};
use super::row::value_at;
use crate::format::inline_bytes;
use crate::index::{Index, IndexKey};
use crate::value::Bounds;

/// The entries of an index that a query wants.
pub(super) struct Entries {
    /// Values of the first column, each to be looked up. `range` is then about the others.
    pub(super) keys: Option<Arc<[Key]>>,
    range: Narrowing,
    filter: Option<Arc<EntryFilter>>,
}

/// Equalities on consecutive columns, and bounds on the next.
#[derive(Clone)]
struct Narrowing {
    equal: Vec<Key>,
    within: (Bound<Key>, Bound<Key>),
}

impl Narrowing {
    fn of(&self, range: KeyRange) -> KeyRange {
        self.equal.iter().cloned().fold(range, KeyRange::equal).within(self.within.clone())
    }
}

/// A way to a query's entries: one range, or look-ups by key.
pub(super) trait EntrySource: TidSource + Sized {
    fn open(entries: &Entries, tree: &BTree, options: &ScanOptions) -> Result<Self, heapam::Error>;
    fn with_keys(self) -> Self;
    fn entry(batch: &Self::Batch, at: usize) -> IndexTuple<'_>;
    /// Which of the query's keys found the entry, if it has keys.
    fn key_number(batch: &Self::Batch, at: usize) -> Option<usize>;
}

impl EntrySource for RangeScan {
    fn open(entries: &Entries, tree: &BTree, options: &ScanOptions) -> Result<Self, heapam::Error> {
        let scan = tree.range(entries.range.of(KeyRange::all()), options)?;
        Ok(entries.filter.iter().cloned().fold(scan, Self::with_filter))
    }

    fn with_keys(self) -> Self {
        self.with_keys()
    }

    #[inline(always)]
    fn entry(batch: &Self::Batch, at: usize) -> IndexTuple<'_> {
        batch.entry(at)
    }

    fn key_number(_: &Self::Batch, _: usize) -> Option<usize> {
        None
    }
}

/// Look-ups whose payloads are their keys' numbers.
pub(super) type KeyScan = Lookups<'static, usize>;

impl EntrySource for KeyScan {
    fn open(entries: &Entries, tree: &BTree, options: &ScanOptions) -> Result<Self, heapam::Error> {
        let (keys, rest) = (entries.keys.clone().unwrap_or_default(), entries.range.clone());
        let ranges = (0..keys.len())
            .map(move |number| (rest.of(KeyRange::all().equal(keys[number].clone())), number));
        Ok(entries.filter.iter().cloned().fold(tree.look_up(ranges, options), Self::with_filter))
    }

    fn with_keys(self) -> Self {
        self.with_keys()
    }

    #[inline(always)]
    fn entry(batch: &Self::Batch, at: usize) -> IndexTuple<'_> {
        batch.entry(at)
    }

    fn key_number(batch: &Self::Batch, at: usize) -> Option<usize> {
        Some(*batch.payload(at))
    }
}

impl Entries {
    /// Takes out of `filters` all those on columns that `index` holds.
    pub(super) fn take(
        index: &Index,
        keys: Option<Arc<[Key]>>,
        filters: &mut Vec<Filter<'_>>,
    ) -> Self {
        let range = take_range(index, usize::from(keys.is_some()), filters);
        let mut tests = Vec::new();
        filters.retain(|filter| {
            let position = index.position(filter.column);
            tests.extend(position.map(|position| (position, filter.rule.clone())));
            position.is_none()
        });
        Self {
            keys,
            range,
            filter: (!tests.is_empty()).then(|| entry_filter(index.schema.clone(), tests)),
        }
    }
}

fn entry_filter(schema: Schema, tests: Vec<(usize, Rule)>) -> Arc<EntryFilter> {
    Arc::new(move |entry| {
        for (position, rule) in &tests {
            let accepted = match value_at(entry, &schema, *position)? {
                Value::Null => rule.accepts(None)?,
                value => rule.accepts(Some(&inline_bytes(value)?))?,
            };
            if !accepted {
                return Ok(false);
            }
        }
        Ok(true)
    })
}

/// Takes out the filters that a range of keys enforces exactly: equalities and `IS NULL` on
/// the keys from `first` on, and bounds on the key after them.
fn take_range(index: &Index, first: usize, filters: &mut Vec<Filter<'_>>) -> Narrowing {
    let mut range = Narrowing { equal: Vec::new(), within: (Bound::Unbounded, Bound::Unbounded) };
    for (position, IndexKey { column, ordered_as }) in index.keys.iter().enumerate().skip(first) {
        let narrows = |filter: &Filter<'_>| {
            index.column_at(position) == Some(&filter.column.name)
                && match filter.rule {
                    // Nulls are at one end of an index, whatever the order of its values.
                    Rule::Null => true,
                    Rule::Within(..) => ordered_as.is_some(),
                    _ => false,
                }
        };
        let Some(found) = filters.iter().position(narrows) else { break };
        let Rule::Within(_, bounds) = filters.remove(found).rule else {
            range.equal.push(Key::Null);
            continue;
        };
        let is_point = bounds.is_point();
        match key_bounds(column, bounds).expect("empty bounds are a rule that is never met") {
            (Bound::Included(only), _) if is_point => range.equal.push(only),
            within => return Narrowing { within, ..range },
        }
    }
    range
}

/// `bounds` as keys of `column`, unless they are empty.
pub(super) fn key_bounds(column: &KeyColumn, bounds: Bounds) -> Option<(Bound<Key>, Bound<Key>)> {
    let key = |rank: i64| match column.compare {
        Compare::Custom(_) => Key::Bytes(rank.to_le_bytes().into()),
        _ => Key::Int(rank),
    };
    match bounds {
        Bounds::Ranks { low, high } => {
            Some((Bound::Included(key(low)), Bound::Included(key(high))))
        }
        Bounds::Values { low, high } => Some((low.map(Key::Bytes), high.map(Key::Bytes))),
        Bounds::Empty => None,
    }
}
