//! One database of a cluster: finds tables and indexes by name.

use std::sync::Arc;

use btree::BTree;
use heapam::Heap;

use crate::catalog::Catalog;
use crate::format::catalog::Class;
use crate::index::Index;
use crate::{Cluster, Column, Error, Object, Plan, Query, ResolvedType, Table};

/// A database. Give each thread a clone: clones share the catalog cache.
#[derive(Clone)]
pub struct Database {
    pub(crate) cluster: Cluster,
    pub(crate) catalog: Catalog,
}

impl Database {
    pub(crate) fn open(cluster: &Cluster, name: &str) -> Result<Self, Error> {
        Ok(Self { cluster: cluster.clone(), catalog: Catalog::open(cluster, name)? })
    }

    /// Makes a query ready to run. Whatever is refused, is refused here.
    pub fn plan(&mut self, query: &Query) -> Result<Plan, Error> {
        Plan::new(self, query)
    }

    /// Finds a table or a materialized view. `name` is `schema.name`, or else a name in
    /// `pg_catalog` or `public`, spelled as [`Column::name`] is.
    pub fn table(&mut self, name: &str) -> Result<Table, Error> {
        let class = self.relation(name)?;
        Table::new(&mut self.catalog, class)
    }

    /// The type of a column's values, ready to print them.
    ///
    /// # Errors
    ///
    /// Refuses what [`Column::value_type`] refuses.
    pub fn resolve(&mut self, column: &Column) -> Result<ResolvedType, Error> {
        column.resolve(&mut self.catalog)
    }

    pub(crate) fn relation(&mut self, name: &str) -> Result<Arc<Class>, Error> {
        let path = self.catalog.search_path()?;
        self.find(Object::Relation, name, &path)
    }

    /// Opens the rows that `table` itself stores, without those of its children or partitions.
    /// Scan them under [`Cluster::snapshot`].
    pub fn open_heap(&self, table: &Table) -> Result<Heap, Error> {
        let Some(path) = &table.path else {
            let reason = "is partitioned, and has no rows of its own";
            return Err(Object::Relation.unsupported(table.name(), reason));
        };
        self.cluster.open_heap(path)
    }

    /// Opens a B-tree that has an entry for every row of `table`. A range may bound a key whose
    /// type is an integer, a date or a timestamp by [`btree::Key::Int`], and text that sorts
    /// bytewise by [`btree::Key::Bytes`]. Bounding a key whose order we do not know is an error.
    pub fn open_index(&mut self, table: &Table, name: &str) -> Result<BTree, Error> {
        let index = self.index(table, name)?;
        index.check_whole()?;
        index.open(&self.cluster)
    }

    pub(crate) fn index(&mut self, table: &Table, name: &str) -> Result<Index, Error> {
        let class = self.find(Object::Index, name, &[table.class.namespace])?;
        Index::new(&mut self.catalog, table, class)
    }

    fn find(&mut self, kind: Object, name: &str, path: &[u32]) -> Result<Arc<Class>, Error> {
        // Both a schema's name and a relation's may hold dots.
        for (dot, _) in name.match_indices('.').take(crate::value::NAME_SIZE.into()) {
            if let Some(namespace) = self.catalog.namespace_named(&name[..dot])?
                && let Some(class) = self.catalog.class_named(&name[dot + 1..], namespace)?
            {
                return Ok(class);
            }
        }
        for &namespace in path {
            if let Some(class) = self.catalog.class_named(name, namespace)? {
                return Ok(class);
            }
        }
        let hint = match self.catalog.schema_with(name)? {
            Some(schema) => format!(" without its schema; try \"{schema}.{name}\""),
            None if self.catalog.dialect().encoding.readings(name).is_empty() => {
                ", as the database's encoding cannot hold that name; a byte is written \\xNN".into()
            }
            None if name.contains(|c: char| c == '"' || c.is_ascii_uppercase()) => {
                " (names are given as stored: without quotes, and mostly in lower case)".into()
            }
            None => String::new(),
        };
        Err(kind.not_found(name, hint))
    }
}
