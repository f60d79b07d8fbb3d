//! What the catalogs say about a table and its columns.

use std::path::PathBuf;
use std::sync::Arc;

use heapam::Schema;

use crate::catalog::{Catalog, TypeInfo};
use crate::format::catalog::{Attribute, Class};
use crate::format::{Encoding, Name};
use crate::{Error, Object, ResolvedType, Type};

const HEAP_ACCESS_METHOD: u32 = 2;

/// A table, a partitioned table or a materialized view.
#[derive(Clone, Debug)]
pub struct Table {
    pub(crate) class: Arc<Class>,
    /// A partitioned table has no file.
    pub(crate) path: Option<PathBuf>,
    schema: Schema,
    columns: Vec<Column>,
    encoding: Encoding,
}

/// A column that has not been dropped.
#[derive(Clone, Debug)]
pub struct Column {
    pub(crate) name: Name,
    position: usize,
    type_info: TypeInfo,
    is_virtual: bool,
    pub(crate) collation: u32,
    missing: Option<Vec<u8>>,
}

impl Table {
    pub(crate) fn new(catalog: &mut Catalog, class: Arc<Class>) -> Result<Self, Error> {
        let refuse = |reason: &str| Err(Object::Relation.unsupported(&class.name, reason));
        let path = match class.kind {
            b'v' => return refuse("is a view, which stores no rows"),
            b'f' => return refuse("is a foreign table, whose rows are stored elsewhere"),
            b'i' | b'I' => return refuse("is an index, not a table"),
            b'S' => return refuse("is a sequence, not a table"),
            _ if class.temporary => return refuse("is a temporary table of a session that ended"),
            _ if !class.populated => {
                return refuse("is a materialized view that has not been populated");
            }
            b'p' => None,
            b'r' | b'm' | b't' if class.access_method == HEAP_ACCESS_METHOD => {
                Some(catalog.path(&class)?)
            }
            b'r' | b'm' | b't' => {
                let method = catalog.access_method(class.access_method)?;
                return refuse(&format!("uses the access method {method}, not heap"));
            }
            _ => return refuse("is not a table"),
        };
        let columns = Column::all_of(catalog, &class)?;
        let schema = Schema::new(catalog.attributes(&class)?.iter().map(|row| row.storage));
        Ok(Self { class, path, schema, columns, encoding: catalog.dialect().encoding })
    }

    /// The name, without its schema, spelled as [`Column::name`] is.
    pub fn name(&self) -> &str {
        self.class.name.as_str()
    }

    /// Its oid in `pg_class`.
    pub fn oid(&self) -> u32 {
        self.class.oid
    }

    pub(crate) fn is_partitioned(&self) -> bool {
        self.path.is_none()
    }

    /// How rows are laid out, dropped columns included.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The columns of `SELECT *`.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The column with this [name](Column::name).
    pub fn column(&self, name: &str) -> Result<&Column, Error> {
        let found = self.encoding.readings(name).iter().find_map(|bytes| self.find(bytes));
        found.ok_or_else(|| self.no_column(name))
    }

    /// This table's own column of the same name as `column`, which may be its parent's.
    pub(crate) fn own(&self, column: &Column) -> Result<&Column, Error> {
        let same_place = self.columns.get(column.position).filter(|own| own.name == column.name);
        let own = same_place.or_else(|| self.find(column.name.bytes()));
        own.filter(|own| own.type_info.storage == column.type_info.storage)
            .ok_or_else(|| self.no_column(column.name()))
    }

    fn find(&self, name: &[u8]) -> Option<&Column> {
        self.columns.iter().find(|column| column.name.bytes() == name)
    }

    fn no_column(&self, name: &str) -> Error {
        Object::Column.not_found(name, format!(" in \"{}\"", self.name()))
    }
}

impl Column {
    /// The columns of a relation that have not been dropped.
    pub(crate) fn all_of(catalog: &mut Catalog, class: &Class) -> Result<Vec<Self>, Error> {
        let attributes = catalog.attributes(class)?;
        let live = attributes.iter().enumerate().filter(|(_, attribute)| !attribute.dropped);
        live.map(|(position, attribute)| Self::new(catalog, position, attribute)).collect()
    }

    fn new(catalog: &mut Catalog, position: usize, attribute: &Attribute) -> Result<Self, Error> {
        let type_info = catalog.type_info(attribute.type_oid)?;
        if type_info.storage.width != attribute.storage.width {
            let name = &attribute.name;
            return Err(Error::Catalog(format!("column \"{name}\" is not stored as its type is")));
        }
        Ok(Self {
            name: attribute.name.clone(),
            position,
            type_info,
            is_virtual: attribute.is_virtual,
            collation: attribute.collation,
            missing: attribute.missing.clone(),
        })
    }

    /// The name, without SQL's quotes, converted from the database's encoding. A byte that cannot
    /// be converted is spelled `\xNN`. Wherever a name is wanted, any byte may be spelled so.
    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    /// Its place in [`Table::schema`], from 0.
    pub fn position(&self) -> usize {
        self.position
    }

    /// The name of its type, or of the type that its domain is built on.
    pub fn type_name(&self) -> &str {
        &self.type_info.name
    }

    /// The type of its stored values.
    ///
    /// # Errors
    ///
    /// Refuses a column of a type that we cannot print, and one whose values are not stored.
    pub fn value_type(&self) -> Result<Type, Error> {
        self.check_stored()?;
        self.type_info.ty.ok_or_else(|| self.refusal_for_type("which is not supported"))
    }

    pub(crate) fn resolve(&self, catalog: &mut Catalog) -> Result<ResolvedType, Error> {
        self.value_type()?;
        Ok(catalog.resolve(&self.type_info)?.expect("the type is supported"))
    }

    pub(crate) fn check_stored(&self) -> Result<(), Error> {
        let reason = "is a virtual generated column, whose values are not stored";
        if self.is_virtual { Err(Object::Column.unsupported(&self.name, reason)) } else { Ok(()) }
    }

    pub(crate) fn is_composite(&self) -> bool {
        self.type_info.is_composite
    }

    /// A refusal that names the column's type, and goes on with `clause`.
    pub(crate) fn refusal_for_type(&self, clause: &str) -> Error {
        Object::Column.unsupported(&self.name, format!("has type {}, {clause}", self.type_name()))
    }

    /// What [`heapam::Value::Missing`] stands for: the default that the column was added with.
    /// `None` is null.
    pub fn missing_value(&self) -> Option<&[u8]> {
        self.missing.as_deref()
    }
}
