//! Opens an index, and turns conditions into a range of its keys.

use std::ops::Bound;
use std::sync::Arc;

use btree::{BTree, Compare, Key, KeyColumn, KeyRange, Nulls, Order};

use crate::catalog::Catalog;
use crate::format::catalog::{Class, IndexKey};
use crate::format::{bytes_at, inline_bytes};
use crate::value::Interval;
use crate::{Column, Database, Error, Object, Table, Type};

const BTREE_ACCESS_METHOD: u32 = 403;

/// A valid B-tree with an entry for every row of its table.
pub(crate) struct Index {
    pub(crate) name: String,
    pub(crate) tree: BTree,
    /// The name of the table's column that each of its own holds, keys first.
    columns: Vec<Option<String>>,
    /// For each key, its type, if the index orders it as conditions on the column compare it.
    searchable: Vec<Option<Type>>,
}

impl Index {
    pub(crate) fn open(
        database: &mut Database,
        table: &Table,
        class: &Class,
    ) -> Result<Self, Error> {
        let catalog = &mut database.catalog;
        let refuse = |reason: &str| Err(Object::Index.unsupported(&class.name, reason));
        let indexes = catalog.indexes(table.class.oid)?;
        let Some(row) = indexes.iter().find(|index| index.oid == class.oid) else {
            return refuse(&format!("is not an index of \"{}\"", table.name()));
        };
        if class.kind != b'i' {
            return refuse("is a partitioned index; scan each partition through its own");
        } else if class.access_method != BTREE_ACCESS_METHOD {
            let method = catalog.access_method(class.access_method)?;
            return refuse(&format!("is a {method} index; only a B-tree (btree) can be scanned"));
        } else if !row.valid {
            return refuse("is invalid, so it may lack rows");
        } else if row.partial {
            return refuse("is a partial index, so it lacks the rows outside its WHERE clause");
        }
        let attributes = catalog.attributes(class)?;
        if attributes.len() != row.columns.len() {
            return Err(Error::Catalog(format!("index \"{}\" has stray columns", class.name)));
        }
        let held = row.columns.iter().zip(attributes.iter()).map(|(&number, attribute)| {
            let numbered = |column: &&Column| column.position() as i64 + 1 == number.into();
            let column = table.columns().iter().find(numbered)?;
            let ty = column.value_type().ok()?;
            // An index keeps a name as a C string.
            (ty == Type::Name || ty.width() == attribute.storage.width).then_some((column, ty))
        });
        let held: Vec<_> = held.collect();
        let (mut keys, mut searchable) = (Vec::new(), Vec::new());
        for ((key, attribute), held) in row.keys.iter().zip(attributes.iter()).zip(&held) {
            let ty = match *held {
                Some((_, ty)) if orders_as_we_do(catalog, key, ty)? => Some(ty),
                _ => None,
            };
            searchable.push(ty);
            keys.push(KeyColumn {
                column: attribute.storage,
                compare: ty.map_or_else(unknown_order, comparison),
                order: if key.descending { Order::Descending } else { Order::Ascending },
                nulls: if key.nulls_first { Nulls::First } else { Nulls::Last },
            });
        }
        let included = attributes[keys.len()..].iter().map(|attribute| attribute.storage);
        let tree = database.cluster.open_index(&catalog.path(class)?, keys)?.including(included);
        let columns =
            held.iter().map(|held| held.map(|(column, _)| column.name().into())).collect();
        Ok(Self { name: class.name.clone(), tree, columns, searchable })
    }

    /// The place in the index's entries of the table's column with this name.
    pub(crate) fn position(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|name| name.as_deref() == Some(column))
    }

    /// Takes out of `conditions`, by column name, those that a range of keys enforces exactly:
    /// equalities on leading keys, and bounds on the key after them.
    pub(crate) fn take_range(&self, conditions: &mut Vec<(String, Interval)>) -> KeyRange {
        let mut range = KeyRange::all();
        for (name, ty) in self.columns.iter().zip(&self.searchable) {
            let (Some(name), Some(ty)) = (name, ty) else { break };
            let Some(found) = conditions.iter().position(|(column, _)| column == name) else {
                break;
            };
            let key = |rank: i64| match ty {
                Type::Float4 | Type::Float8 => Key::Bytes(rank.to_le_bytes().into()),
                _ => Key::Int(rank),
            };
            match conditions.remove(found).1 {
                Interval::Ranks { low, high } if low == high => range = range.equal(key(low)),
                Interval::Ranks { low, high } => {
                    return range.within(key(low)..=key(high));
                }
                Interval::Values { low: Bound::Included(low), high: Bound::Included(high) }
                    if low == high =>
                {
                    range = range.equal(Key::Bytes(low));
                }
                Interval::Values { low, high } => {
                    return range.within((low.map(Key::Bytes), high.map(Key::Bytes)));
                }
                Interval::Empty => {
                    conditions.push((name.clone(), Interval::Empty));
                    break;
                }
            }
        }
        range
    }
}

/// An ascending key of a type in its own order.
pub(crate) fn key_column(storage: heapam::Column, ty: Type) -> KeyColumn {
    KeyColumn::new(storage, comparison(ty))
}

fn comparison(ty: Type) -> Compare {
    match ty {
        _ if ty.is_signed() => Compare::Signed,
        Type::Bool | Type::Char | Type::Oid => Compare::Unsigned,
        // The bound of a float is its rank.
        Type::Float4 | Type::Float8 => Compare::Custom(Arc::new(move |stored, bound| {
            Ok(ty.rank(&inline_bytes(stored)?)?.cmp(&i64::from_le_bytes(bytes_at(bound, 0)?)))
        })),
        _ => Compare::Custom(Arc::new(move |stored, bound| {
            Ok(ty.compare(&inline_bytes(stored)?, bound)?)
        })),
    }
}

fn unknown_order() -> Compare {
    Compare::Custom(Arc::new(|_, _| Err("the order of this key is not one that we know".into())))
}

/// Whether a key's operator class and collation order values as [`Type`] does.
fn orders_as_we_do(catalog: &mut Catalog, key: &IndexKey, ty: Type) -> Result<bool, Error> {
    // The oids of the built-in operator families. The `_pattern_ops` ones ignore the collation.
    let (family, pattern_family) = match ty {
        Type::Bool => (424, None),
        Type::PaddedText => (426, Some(2097)),
        Type::Bytea => (428, None),
        Type::Char => (429, None),
        Type::Date | Type::Timestamp | Type::TimestampTz => (434, None),
        Type::Float4 | Type::Float8 => (1970, None),
        Type::Int2 | Type::Int4 | Type::Int8 => (1976, None),
        Type::Numeric => (1988, None),
        Type::Oid => (1989, None),
        Type::Text | Type::Name => (1994, Some(2095)),
        Type::Uuid => (2968, None),
    };
    let theirs = catalog.operator_class(key.operator_class)?.family;
    Ok(Some(theirs) == pattern_family
        || (theirs == family && (!ty.is_collated() || catalog.sorts_bytewise(key.collation)?)))
}
