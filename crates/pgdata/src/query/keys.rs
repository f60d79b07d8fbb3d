//! A query's keys, checked against the first column of its index and put in stored form.

use std::ops::Bound;
use std::sync::Arc;

use btree::Key;
use heapam::Direction;

use super::filter::{can_be_stored, check_collation};
use super::plan::IndexUse;
use super::range::key_bounds;
use super::{Operator, Query};
use crate::catalog::Catalog;
use crate::index::Index;
use crate::value::Bounds;
use crate::{Error, Object, Refusal, Table};

/// A refusal quotes at most this much of a key.
const QUOTED_CHARS: usize = 60;

/// The keys of `query` that a row can have, in order, if it has keys.
pub(super) fn stored_keys(
    catalog: &mut Catalog,
    table: &Table,
    query: &Query,
    index: Option<&(IndexUse, Index)>,
) -> Result<Option<Arc<[Key]>>, Error> {
    let Some(literals) = &query.keys else { return Ok(None) };
    let Some((used, index)) = index else {
        return Err(Object::Relation.unsupported(table.name(), "needs an index to look keys up in"));
    };
    let refuse = |reason: &str| Err(Object::Index.unsupported(&index.class.name, reason));
    if query.direction == Direction::Backward && *used != IndexUse::Bitmap {
        return refuse("gives rows in the order of their keys, and not backward; reverse the keys");
    }
    let (Some(column), first) = (index.column_at(0), &index.keys[0]) else {
        return refuse("starts with an expression, in which we cannot look keys up");
    };
    let Some(ty) = &first.ordered_as else {
        return refuse(&format!(
            "sorts \"{column}\" by a type, collation or operator class whose order we do not know, \
             so we cannot look keys up in it"
        ));
    };
    // The index may have a collation of its own, but a key is compared under the column's.
    if ty.ty().is_collated() {
        let own = table.columns().iter().find(|it| it.name == *column);
        check_collation(catalog, own.expect("an index holds its table's columns"), false)?;
    }
    let mut keys = Vec::with_capacity(literals.len());
    for (position, literal) in literals.iter().enumerate() {
        let bounds = match can_be_stored(catalog, ty.ty(), literal) {
            true => Bounds::new(ty, Operator::Equal, literal),
            false => Err("ASCII text, as the database is not in the UTF-8 encoding"),
        };
        // Spaces are a value of text. For any other type they are a blank line.
        if bounds.is_err() && !literal.is_empty() && literal.trim().is_empty() {
            continue;
        }
        let bounds = bounds.map_err(|expected| {
            let value = literal.chars().take(QUOTED_CHARS).collect();
            Refusal::Key { position, column: column.to_string(), value, expected }
        })?;
        // A number that is too large for any column has no bounds, and matches no row.
        if let Some((Bound::Included(key), _)) = key_bounds(&first.column, bounds) {
            keys.push(key);
        }
    }
    Ok(Some(keys.into()))
}
