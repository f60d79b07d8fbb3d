//! One database's catalogs, behind the catalog cache.

mod files;
mod functions;
mod types;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use btree::Key;
use files::{CLASS_BY_OID, CatalogIndex, Files, oid_key};
pub(crate) use types::TypeInfo;

use crate::cache::{Cache, Client};
use crate::format::Name;
use crate::format::catalog::{
    AccessMethod, Attribute, Child, Class, Collation, DataType, Database, Dialect, Index,
    Namespace, OperatorClass, Partitioning, Row,
};
use crate::value::Labels;
use crate::{Cluster, Error, Object, Type};

/// Where a name without a schema is looked for.
const SEARCH_PATH: [&str; 2] = ["pg_catalog", "public"];

/// Entries in each cache.
const CAPACITY: usize = 4096;

const ACCESS_METHOD_BY_OID: CatalogIndex = CatalogIndex(2652, &[Type::Oid]);
const ATTRIBUTE_BY_TABLE: CatalogIndex = CatalogIndex(2659, &[Type::Oid, Type::Int2]);
const CHILD_BY_PARENT: CatalogIndex = CatalogIndex(2187, &[Type::Oid]);
const CLASS_BY_NAME: CatalogIndex = CatalogIndex(2663, &[Type::Name, Type::Oid]);
const COLLATION_BY_OID: CatalogIndex = CatalogIndex(3085, &[Type::Oid]);
const DATABASE_BY_NAME: CatalogIndex = CatalogIndex(2671, &[Type::Name]);
const INDEX_BY_TABLE: CatalogIndex = CatalogIndex(2678, &[Type::Oid]);
const NAMESPACE_BY_NAME: CatalogIndex = CatalogIndex(2684, &[Type::Name]);
const NAMESPACE_BY_OID: CatalogIndex = CatalogIndex(2685, &[Type::Oid]);
const OPERATOR_CLASS_BY_OID: CatalogIndex = CatalogIndex(2687, &[Type::Oid]);
const PARTITIONING_BY_TABLE: CatalogIndex = CatalogIndex(3351, &[Type::Oid]);
const TYPE_BY_OID: CatalogIndex = CatalogIndex(2703, &[Type::Oid]);

/// A clone shares the caches, and has clients of its own.
#[derive(Clone)]
pub(crate) struct Catalog {
    pub(crate) database: Arc<Database>,
    files: Files,
    namespaces_by_name: Client<Vec<u8>, Namespace>,
    classes_by_name: Client<(Vec<u8>, u32), Class>,
    classes: Client<u32, Class>,
    attributes: Client<u32, Vec<Attribute>>,
    indexes: Client<u32, Vec<Index>>,
    types: Client<u32, DataType>,
    collations: Client<u32, Collation>,
    operator_classes: Client<u32, OperatorClass>,
    /// By the oid of an enum, or of `regproc`.
    labels: Client<u32, Labels>,
}

/// Every database of a cluster, in the order of their names.
pub(crate) fn databases(cluster: &Cluster) -> Result<Vec<Database>, Error> {
    Files::new(cluster, None)?.search(DATABASE_BY_NAME, [])
}

impl Catalog {
    pub(crate) fn open(cluster: &Cluster, name: &str) -> Result<Self, Error> {
        let mut shared = Files::new(cluster, None)?;
        let readings = shared.dialect.encoding.readings(name);
        let found = first_found(readings, |name| {
            shared.search(DATABASE_BY_NAME, [Key::Bytes(name)]).map(first)
        })?;
        let database: Database = found.ok_or_else(|| Object::Database.not_found(name, ""))?;
        if database.half_dropped {
            return Err(Object::Database.unsupported(name, "is invalid: dropping it was begun"));
        }
        Ok(Self {
            files: Files::new(cluster, Some(&database))?,
            database: database.into(),
            namespaces_by_name: Cache::new(CAPACITY).client(),
            classes_by_name: Cache::new(CAPACITY).client(),
            classes: Cache::new(CAPACITY).client(),
            attributes: Cache::new(CAPACITY).client(),
            indexes: Cache::new(CAPACITY).client(),
            types: Cache::new(CAPACITY).client(),
            collations: Cache::new(CAPACITY).client(),
            operator_classes: Cache::new(CAPACITY).client(),
            labels: Cache::new(CAPACITY).client(),
        })
    }

    pub(crate) fn path(&self, class: &Class) -> Result<PathBuf, Error> {
        self.files.path(class)
    }

    pub(crate) fn dialect(&self) -> Dialect {
        self.files.dialect
    }

    /// The schemas in which a name without one is looked for, in order.
    pub(crate) fn search_path(&mut self) -> Result<Vec<u32>, Error> {
        SEARCH_PATH.iter().filter_map(|schema| self.namespace_named(schema).transpose()).collect()
    }

    pub(crate) fn namespace_named(&mut self, name: &str) -> Result<Option<u32>, Error> {
        first_found(self.dialect().encoding.readings(name), |name| {
            let key = || [Key::Bytes(name.clone())];
            let load = |_: &_| self.files.search(NAMESPACE_BY_NAME, key()).map(first);
            Ok(self.namespaces_by_name.get(&name, load)?.map(|namespace| namespace.oid))
        })
    }

    pub(crate) fn class_named(
        &mut self,
        name: &str,
        namespace: u32,
    ) -> Result<Option<Arc<Class>>, Error> {
        first_found(self.dialect().encoding.readings(name), |name| {
            let key = || [Key::Bytes(name.clone()), oid_key(namespace)];
            let load = |_: &_| self.files.search(CLASS_BY_NAME, key()).map(first);
            Ok(self.classes_by_name.get(&(name.clone(), namespace), load)?.cloned())
        })
    }

    /// The name of a schema that has a relation called `name`, for messages.
    pub(crate) fn schema_with(&mut self, name: &str) -> Result<Option<Name>, Error> {
        let class: Option<Class> = first_found(self.dialect().encoding.readings(name), |name| {
            self.files.search(CLASS_BY_NAME, [Key::Bytes(name)]).map(first)
        })?;
        class.map(|class| self.namespace(class.namespace)).transpose()
    }

    pub(crate) fn namespace(&mut self, oid: u32) -> Result<Name, Error> {
        let found: Option<Namespace> = first(self.files.search(NAMESPACE_BY_OID, [oid_key(oid)])?);
        Ok(found.ok_or_else(|| no_row::<Namespace>(oid))?.name)
    }

    /// Every schema, in the order of their names.
    pub(crate) fn namespaces(&mut self) -> Result<Vec<Namespace>, Error> {
        self.files.search(NAMESPACE_BY_NAME, [])
    }

    /// Every relation, in the order of their names.
    pub(crate) fn classes(&mut self) -> Result<Vec<Class>, Error> {
        self.files.search(CLASS_BY_NAME, [])
    }

    /// The name of an access method, for messages.
    pub(crate) fn access_method(&mut self, oid: u32) -> Result<String, Error> {
        let method: Option<AccessMethod> =
            first(self.files.search(ACCESS_METHOD_BY_OID, [oid_key(oid)])?);
        Ok(method.map_or_else(|| oid.to_string(), |method| method.name.to_string()))
    }

    pub(crate) fn partitioning(&mut self, table: u32) -> Result<Partitioning, Error> {
        let found = first(self.files.search(PARTITIONING_BY_TABLE, [oid_key(table)])?);
        found.ok_or_else(|| no_row::<Partitioning>(table))
    }

    pub(crate) fn class(&mut self, oid: u32) -> Result<Arc<Class>, Error> {
        referenced(&mut self.classes, &mut self.files, CLASS_BY_OID, oid)
    }

    fn data_type(&mut self, oid: u32) -> Result<Arc<DataType>, Error> {
        referenced(&mut self.types, &mut self.files, TYPE_BY_OID, oid)
    }

    pub(crate) fn collation(&mut self, oid: u32) -> Result<Arc<Collation>, Error> {
        referenced(&mut self.collations, &mut self.files, COLLATION_BY_OID, oid)
    }

    pub(crate) fn sorts_bytewise(&mut self, collation: u32) -> Result<bool, Error> {
        Ok(self.collation(collation)?.sorts_bytewise.unwrap_or(self.database.sorts_bytewise))
    }

    pub(crate) fn operator_class(&mut self, oid: u32) -> Result<Arc<OperatorClass>, Error> {
        referenced(&mut self.operator_classes, &mut self.files, OPERATOR_CLASS_BY_OID, oid)
    }

    /// Every column of a relation, dropped ones too, in order.
    pub(crate) fn attributes(&mut self, class: &Class) -> Result<Arc<Vec<Attribute>>, Error> {
        let load = |&oid: &u32| {
            let mut rows: Vec<Attribute> = self.files.search(ATTRIBUTE_BY_TABLE, [oid_key(oid)])?;
            rows.retain(|row| row.number > 0);
            let complete = rows.iter().map(|row| row.number).eq(1..=class.columns);
            Ok::<_, Error>(complete.then_some(rows))
        };
        self.attributes.get(&class.oid, load)?.cloned().ok_or_else(|| {
            Error::Catalog(format!("pg_attribute lacks columns of \"{}\"", class.name))
        })
    }

    pub(crate) fn indexes(&mut self, table: u32) -> Result<Arc<Vec<Index>>, Error> {
        let load = |_: &_| self.files.search(INDEX_BY_TABLE, [oid_key(table)]).map(Some);
        Ok(self.indexes.get(&table, load)?.cloned().unwrap_or_default())
    }

    /// The oids of the tables, or indexes, directly below `parent`, in ascending order.
    pub(crate) fn children(&mut self, parent: &Class) -> Result<Vec<u32>, Error> {
        if !parent.may_have_children && parent.kind != b'I' {
            return Ok(Vec::new());
        }
        let rows: Vec<Child> = self.files.search(CHILD_BY_PARENT, [oid_key(parent.oid)])?;
        let mut oids: Vec<_> =
            rows.iter().filter(|row| !row.detaching).map(|row| row.oid).collect();
        oids.sort_unstable();
        Ok(oids)
    }

    /// `oid`, and the oids of all the relations below it.
    pub(crate) fn with_descendants(&mut self, oid: u32) -> Result<HashSet<u32>, Error> {
        let (mut found, mut waiting) = (HashSet::new(), vec![oid]);
        while let Some(oid) = waiting.pop() {
            if found.insert(oid) {
                let class = self.class(oid)?;
                waiting.extend(self.children(&class)?);
            }
        }
        Ok(found)
    }
}

fn first<R>(rows: Vec<R>) -> Option<R> {
    rows.into_iter().next()
}

/// A row that another row refers to, and that must therefore exist.
fn referenced<R: Row>(
    cache: &mut Client<u32, R>,
    files: &mut Files,
    index: CatalogIndex,
    oid: u32,
) -> Result<Arc<R>, Error> {
    let row = cache.get(&oid, |_| files.search(index, [oid_key(oid)]).map(first))?;
    row.cloned().ok_or_else(|| no_row::<R>(oid))
}

fn no_row<R: Row>(oid: u32) -> Error {
    Error::Catalog(format!("catalog {} has no row {oid}", R::CATALOG))
}

/// What `look_up` finds for the first of a name's readings that it knows.
fn first_found<T>(
    readings: Vec<Vec<u8>>,
    look_up: impl FnMut(Vec<u8>) -> Result<Option<T>, Error>,
) -> Result<Option<T>, Error> {
    readings.into_iter().map(look_up).find_map(Result::transpose).transpose()
}
