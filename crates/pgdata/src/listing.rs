//! What a database holds, and which of it we cannot read.

use std::collections::HashMap;
use std::sync::Arc;

use crate::error::Refusals;
use crate::family::Family;
use crate::format::Name;
use crate::format::catalog::Class;
use crate::index::{Index, held_columns};
use crate::{Column, Database, Error, Table};

/// A table, or something else that has rows in SQL.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RelationInfo {
    /// `schema.name`, which [`Database::table`] takes.
    pub name: String,
    /// Such as `table`, `partitioned table` or `view`.
    pub kind: &'static str,
    /// The size of the files that a scan of it reads: its own, its children's or partitions', and
    /// those of their out-of-line values. `None` if it cannot be scanned.
    pub bytes: Option<u64>,
    /// Why it cannot be scanned, or not with all its columns.
    pub problem: Option<Error>,
}

/// A column of a relation.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ColumnInfo {
    /// As [`Column::name`].
    pub name: String,
    /// As [`Column::type_name`].
    pub type_name: String,
    /// Why it cannot be printed.
    pub problem: Option<Error>,
}

/// An index of a relation.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct IndexInfo {
    /// Its name, without its schema.
    pub name: String,
    /// Its access method, such as `btree`.
    pub method: String,
    /// The column of each key. `None` is an expression.
    pub keys: Vec<Option<String>>,
    /// The columns that it holds besides.
    pub included: Vec<String>,
    /// Whether it has entries only for the rows that meet a `WHERE` clause.
    pub is_partial: bool,
    /// The size of its files, or of its partitions'. `None` if one is missing.
    pub bytes: Option<u64>,
    /// Why it cannot be scanned.
    pub problem: Option<Error>,
}

impl Database {
    /// The relations outside PostgreSQL's own schemas, by schema and name.
    pub fn relations(&mut self) -> Result<Vec<RelationInfo>, Error> {
        let mut by_schema: HashMap<u32, Vec<Class>> = HashMap::new();
        for class in self.catalog.classes()? {
            if matches!(class.kind, b'r' | b'p' | b'm' | b'v' | b'f') {
                by_schema.entry(class.namespace).or_default().push(class);
            }
        }
        let mut relations = Vec::new();
        for schema in self.catalog.namespaces()? {
            let name = schema.name.bytes();
            if !name.starts_with(b"pg_") && name != b"information_schema" {
                let classes = by_schema.remove(&schema.oid).into_iter().flatten();
                relations.extend(classes.map(|class| self.info(&schema.name, class.into())));
            }
        }
        Ok(relations)
    }

    /// The relation with this name, whether or not it can be scanned.
    pub fn relation_info(&mut self, name: &str) -> Result<RelationInfo, Error> {
        let class = self.relation(name)?;
        let schema = self.catalog.namespace(class.namespace)?;
        Ok(self.info(&schema, class))
    }

    /// The columns of the relation with this name.
    pub fn columns(&mut self, relation: &str) -> Result<Vec<ColumnInfo>, Error> {
        let class = self.relation(relation)?;
        let info = |column: &Column| ColumnInfo {
            name: column.name().into(),
            type_name: column.type_name().into(),
            problem: column.value_type().err(),
        };
        Ok(Column::all_of(&mut self.catalog, &class)?.iter().map(info).collect())
    }

    /// The indexes of the relation with this name, by name.
    pub fn indexes(&mut self, relation: &str) -> Result<Vec<IndexInfo>, Error> {
        let owner = self.relation(relation)?;
        let columns = Column::all_of(&mut self.catalog, &owner)?;
        let mut indexes = Vec::new();
        for row in self.catalog.indexes(owner.oid)?.iter() {
            let class = self.catalog.class(row.oid)?;
            let names = held_columns(row, &columns).map(|held| Some(held?.name().to_owned()));
            let mut keys: Vec<_> = names.collect();
            let included = keys.split_off(row.keys.len()).into_iter().flatten().collect();
            let bytes = self.index_bytes(row.oid);
            indexes.push(IndexInfo {
                name: class.name.to_string(),
                method: self.catalog.access_method(class.access_method)?,
                keys,
                included,
                is_partial: row.partial,
                bytes: bytes.as_ref().ok().copied(),
                problem: self.check_index(owner.clone(), class).and(bytes).err(),
            });
        }
        indexes.sort_by(|left, right| left.name.cmp(&right.name));
        Ok(indexes)
    }

    fn info(&mut self, schema: &Name, class: Arc<Class>) -> RelationInfo {
        let kind = match class.kind {
            b'r' if class.bound.is_some() => "partition",
            b'r' => "table",
            b'p' => "partitioned table",
            b'm' => "materialized view",
            b'v' => "view",
            b'f' => "foreign table",
            b't' => "TOAST table",
            b'i' | b'I' => "index",
            b'S' => "sequence",
            _ => "composite type",
        };
        let name = format!("{schema}.{}", class.name);
        let table = Table::new(&mut self.catalog, class);
        match table.and_then(|table| Ok((self.table_bytes(&table)?, check_columns(&table)))) {
            Ok((bytes, columns)) => {
                RelationInfo { name, kind, bytes: Some(bytes), problem: columns.err() }
            }
            Err(problem) => RelationInfo { name, kind, bytes: None, problem: Some(problem) },
        }
    }

    fn table_bytes(&mut self, table: &Table) -> Result<u64, Error> {
        let mut bytes = 0;
        for member in Family::of(table, &mut self.catalog)?.members {
            bytes +=
                member.path.as_deref().map_or(Ok(0), |path| self.cluster.relation_bytes(path))?;
            if member.class.toast_table != 0 {
                let toast = self.catalog.class(member.class.toast_table)?;
                bytes += self.cluster.relation_bytes(&self.catalog.path(&toast)?)?;
            }
        }
        Ok(bytes)
    }

    fn index_bytes(&mut self, oid: u32) -> Result<u64, Error> {
        let mut bytes = 0;
        for oid in self.catalog.with_descendants(oid)? {
            let class = self.catalog.class(oid)?;
            if class.kind == b'i' {
                bytes += self.cluster.relation_bytes(&self.catalog.path(&class)?)?;
            }
        }
        Ok(bytes)
    }

    fn check_index(&mut self, owner: Arc<Class>, class: Arc<Class>) -> Result<(), Error> {
        let catalog = &mut self.catalog;
        let table = Table::new(catalog, owner)?;
        let family = Family::of(&table, catalog)?;
        Index::new(catalog, &table, class)?.parts(catalog, &family).map(drop)
    }
}

fn check_columns(table: &Table) -> Result<(), Error> {
    let mut refusals = Refusals::default();
    for column in table.columns() {
        refusals.keep(column.value_type())?;
    }
    refusals.finish()
}
