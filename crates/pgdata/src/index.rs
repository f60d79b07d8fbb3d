//! What the catalogs say about an index, and the order of its keys.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use btree::{BTree, Compare, KeyColumn, Nulls, Order};
use heapam::Schema;

use crate::catalog::Catalog;
use crate::family::Family;
use crate::format::catalog::{self, Class};
use crate::format::{Name, bytes_at, inline_bytes};
use crate::{Cluster, Column, Error, Object, ResolvedType, Table, Type};

const BTREE_ACCESS_METHOD: u32 = 403;

/// A valid B-tree, or a partitioned index made of them.
pub(crate) struct Index {
    pub(crate) class: Arc<Class>,
    /// Whether it has entries only for the rows that meet its `WHERE` clause.
    pub(crate) is_partial: bool,
    /// A partitioned index has no file.
    path: Option<PathBuf>,
    pub(crate) keys: Vec<IndexKey>,
    /// The name of the table's column that each of its own holds, keys first.
    columns: Vec<Option<Name>>,
    /// How an entry stores those.
    pub(crate) schema: Schema,
}

pub(crate) struct IndexKey {
    pub(crate) column: KeyColumn,
    /// Its type, if the index orders it as conditions on the column compare it.
    pub(crate) ordered_as: Option<ResolvedType>,
}

impl Index {
    /// Refuses `class` unless it is an index of `table` that we can scan.
    pub(crate) fn new(
        catalog: &mut Catalog,
        table: &Table,
        class: Arc<Class>,
    ) -> Result<Self, Error> {
        let refuse = |reason: &str| Err(Object::Index.unsupported(&class.name, reason));
        let indexes = catalog.indexes(table.oid())?;
        let Some(row) = indexes.iter().find(|index| index.oid == class.oid) else {
            return refuse(&format!("is not an index of \"{}\"", table.name()));
        };
        if class.access_method != BTREE_ACCESS_METHOD {
            let method = catalog.access_method(class.access_method)?;
            return refuse(&format!("is a {method} index; only a B-tree (btree) can be scanned"));
        } else if !row.valid {
            return refuse("is invalid, so it may lack rows");
        }
        let attributes = catalog.attributes(&class)?;
        if attributes.len() != row.columns.len() {
            return Err(Error::Catalog(format!("index \"{}\" has stray columns", class.name)));
        }
        let held =
            held_columns(row, table.columns()).zip(attributes.iter()).map(|(column, own)| {
                // An index keeps a name as a C string.
                let is_stored_alike =
                    |ty: Type| ty == Type::Name || ty.width() == own.storage.width;
                column.filter(|column| column.value_type().map_or(true, is_stored_alike))
            });
        let held: Vec<_> = held.collect();
        let mut keys = Vec::new();
        for ((key, attribute), column) in row.keys.iter().zip(attributes.iter()).zip(&held) {
            let mut ordered_as = None;
            if let Some(column) = column
                && let Ok(ty) = column.value_type()
                && orders_as_we_do(catalog, key.operator_class, key.collation, ty)?
            {
                ordered_as = Some(column.resolve(catalog)?);
            }
            let column = KeyColumn {
                column: attribute.storage,
                compare: ordered_as.clone().map_or_else(unknown_order, comparison),
                order: if key.descending { Order::Descending } else { Order::Ascending },
                nulls: if key.nulls_first { Nulls::First } else { Nulls::Last },
            };
            keys.push(IndexKey { column, ordered_as });
        }
        Ok(Self {
            is_partial: row.partial,
            path: (!table.is_partitioned()).then(|| catalog.path(&class)).transpose()?,
            keys,
            columns: held.iter().map(|column| column.map(|column| column.name.clone())).collect(),
            schema: Schema::new(attributes.iter().map(|attribute| attribute.storage)),
            class,
        })
    }

    /// The B-tree for each of `family`'s tables that has rows: this one, or one attached below it.
    pub(crate) fn parts(&self, catalog: &mut Catalog, family: &Family) -> Result<Vec<Self>, Error> {
        let attached = catalog.with_descendants(self.class.oid)?;
        let members = family.members.iter().filter(|member| !member.is_partitioned());
        members.map(|member| self.part_for(catalog, &attached, member)).collect()
    }

    fn part_for(
        &self,
        catalog: &mut Catalog,
        attached: &HashSet<u32>,
        member: &Table,
    ) -> Result<Self, Error> {
        let indexes = catalog.indexes(member.oid())?;
        let Some(row) = indexes.iter().find(|index| attached.contains(&index.oid)) else {
            let reason =
                format!("lacks the rows of \"{}\", which inherits from its table", member.name());
            return Err(Object::Index.unsupported(&self.class.name, reason));
        };
        let class = catalog.class(row.oid)?;
        let part = Self::new(catalog, member, class)?;
        let types = |index: &Self| -> Vec<_> {
            index.keys.iter().map(|key| key.ordered_as.as_ref().map(ResolvedType::ty)).collect()
        };
        if part.columns != self.columns || types(&part) != types(self) {
            let (part, whole) = (&part.class.name, &self.class.name);
            return Err(Error::Catalog(format!("index \"{part}\" differs from \"{whole}\"")));
        }
        Ok(part)
    }

    /// Refuses `part`, one of its [`parts`](Self::parts), if that sorts in another way. PostgreSQL
    /// attaches a partition's index whatever its `DESC` and `NULLS FIRST`.
    pub(crate) fn check_order_of(&self, part: &Self) -> Result<(), Error> {
        let order = |key: &IndexKey| (key.column.order, key.column.nulls);
        if self.keys.iter().map(order).eq(part.keys.iter().map(order)) {
            return Ok(());
        }
        let reason = format!(
            "has the part \"{}\", which differs from it in DESC or NULLS FIRST; a bitmap scan \
             needs no order",
            part.class.name
        );
        Err(Object::Index.unsupported(&self.class.name, reason))
    }

    pub(crate) fn check_whole(&self) -> Result<(), Error> {
        let reason = "is a partial index, so it lacks the rows outside its WHERE clause; \
                      to read just the rows that it has, ask for that with --partial";
        if self.is_partial {
            Err(Object::Index.unsupported(&self.class.name, reason))
        } else {
            Ok(())
        }
    }

    pub(crate) fn open(&self, cluster: &Cluster) -> Result<BTree, Error> {
        let Some(path) = &self.path else {
            let reason = "is a partitioned index, and has no entries of its own";
            return Err(Object::Index.unsupported(&self.class.name, reason));
        };
        let keys = self.keys.iter().map(|key| key.column.clone()).collect();
        let included = self.schema.columns()[self.keys.len()..].iter().copied();
        Ok(cluster.open_index(path, keys)?.including(included))
    }

    /// The name of the table's column that is at this place in an entry, unless an expression is.
    pub(crate) fn column_at(&self, position: usize) -> Option<&Name> {
        self.columns[position].as_ref()
    }

    /// The place in an entry of one of the table's columns.
    pub(crate) fn position(&self, column: &Column) -> Option<usize> {
        self.columns.iter().position(|name| name.as_ref() == Some(&column.name))
    }
}

/// The table's column for each of an index's own. `None` is an expression.
pub(crate) fn held_columns<'a>(
    index: &catalog::Index,
    columns: &'a [Column],
) -> impl Iterator<Item = Option<&'a Column>> {
    index.columns.iter().map(move |&number| {
        columns.iter().find(|column| column.position() as i64 + 1 == i64::from(number))
    })
}

/// How an index compares a key of this type. If that is by a function and the type has ranks, the
/// bound is the bytes of a rank.
fn comparison(resolved: ResolvedType) -> Compare {
    match resolved.ty() {
        ty if ty.is_signed() => Compare::Signed,
        Type::Bool | Type::Char | Type::Oid => Compare::Unsigned,
        Type::Float4 | Type::Float8 | Type::Enum => {
            Compare::Custom(Arc::new(move |stored, bound| {
                let bound = i64::from_le_bytes(bytes_at(bound, 0)?);
                Ok(resolved.rank(&inline_bytes(stored)?)?.cmp(&bound))
            }))
        }
        ty => Compare::Custom(Arc::new(move |stored, bound| {
            Ok(ty.compare(&inline_bytes(stored)?, bound)?)
        })),
    }
}

fn unknown_order() -> Compare {
    Compare::Custom(Arc::new(|_, _| Err("the order of this key is not one that we know".into())))
}

/// Whether an operator class and a collation order values as [`Type`] does.
pub(crate) fn orders_as_we_do(
    catalog: &mut Catalog,
    operator_class: u32,
    collation: u32,
    ty: Type,
) -> Result<bool, Error> {
    let Some((family, pattern_family)) = ty.operator_families() else { return Ok(false) };
    let theirs = catalog.operator_class(operator_class)?.family;
    Ok(Some(theirs) == pattern_family
        || (theirs == family && (!ty.is_collated() || catalog.sorts_bytewise(collation)?)))
}
