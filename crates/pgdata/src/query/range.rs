//! The filters that an index decides: by where its scan starts and ends, or on each entry.

use std::ops::Bound;
use std::sync::Arc;

use btree::{BTree, Compare, EntryFilter, Key, KeyRange, RangeScan};
use heapam::{ScanOptions, Schema, Value};

use super::filter::{Filter, Rule};
use super::row::value_at;
use crate::format::inline_bytes;
use crate::index::{Index, IndexKey};
use crate::value::Bounds;

/// The entries of an index that a query wants.
pub(super) struct Entries {
    range: KeyRange,
    filter: Option<Arc<EntryFilter>>,
}

impl Entries {
    /// Takes out of `filters` all those on columns that `index` holds.
    pub(super) fn take(index: &Index, filters: &mut Vec<Filter<'_>>) -> Self {
        let range = take_range(index, filters);
        let mut tests = Vec::new();
        filters.retain(|filter| {
            let position = index.position(filter.column);
            tests.extend(position.map(|position| (position, filter.rule.clone())));
            position.is_none()
        });
        Self {
            range,
            filter: (!tests.is_empty()).then(|| entry_filter(index.schema.clone(), tests)),
        }
    }

    pub(super) fn scan(
        &self,
        tree: &BTree,
        options: &ScanOptions,
    ) -> Result<RangeScan, heapam::Error> {
        let scan = tree.range(self.range.clone(), options)?;
        Ok(self.filter.iter().cloned().fold(scan, RangeScan::with_filter))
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
/// leading keys, and bounds on the key after them.
fn take_range(index: &Index, filters: &mut Vec<Filter<'_>>) -> KeyRange {
    let mut range = KeyRange::all();
    for (position, IndexKey { column, ordered_as }) in index.keys.iter().enumerate() {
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
            range = range.equal(Key::Null);
            continue;
        };
        let key = |rank: i64| match column.compare {
            Compare::Custom(_) => Key::Bytes(rank.to_le_bytes().into()),
            _ => Key::Int(rank),
        };
        let is_point = bounds.is_point();
        let (low, high) = match bounds {
            Bounds::Ranks { low, high } => (Bound::Included(key(low)), Bound::Included(key(high))),
            Bounds::Values { low, high } => (low.map(Key::Bytes), high.map(Key::Bytes)),
            Bounds::Empty => unreachable!("empty bounds are a rule that is never met"),
        };
        match low {
            Bound::Included(only) if is_point => range = range.equal(only),
            _ => return range.within((low, high)),
        }
    }
    range
}
