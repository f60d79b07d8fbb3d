//! What the catalogs say about a table and its columns.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use heapam::Schema;

use crate::catalog::Catalog;
use crate::format::catalog::{Attribute, Class};
use crate::{Error, Object, Type};

const HEAP_ACCESS_METHOD: u32 = 2;

/// A table, a partitioned table or a materialized view.
#[derive(Clone, Debug)]
pub struct Table {
    pub(crate) class: Arc<Class>,
    /// A partitioned table has no file.
    pub(crate) path: Option<PathBuf>,
    schema: Schema,
    columns: Vec<Column>,
}

/// A column that has not been dropped.
#[derive(Clone, Debug)]
pub struct Column {
    name: String,
    position: usize,
    type_name: String,
    ty: Option<Type>,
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
        let attributes = catalog.attributes(&class)?;
        let live = attributes.iter().enumerate().filter(|(_, attribute)| !attribute.dropped);
        let columns = live.map(|(position, attribute)| Column::new(catalog, position, attribute));
        let columns = columns.collect::<Result<_, _>>()?;
        let schema = Schema::new(attributes.iter().map(|attribute| attribute.storage));
        Ok(Self { class, path, schema, columns })
    }

    /// The name, without its schema.
    pub fn name(&self) -> &str {
        &self.class.name
    }

    /// Its oid in `pg_class`.
    pub fn oid(&self) -> u32 {
        self.class.oid
    }

    /// How rows are laid out, dropped columns included.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The columns of `SELECT *`.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The column with this name, as stored.
    pub fn column(&self, name: &str) -> Result<&Column, Error> {
        let found = self.columns.iter().find(|column| column.name == name);
        found.ok_or_else(|| Object::Column.not_found(name, format!(" in \"{}\"", self.name())))
    }

    /// This table and all below it, each once, parents first: the tables that `SELECT` reads.
    pub(crate) fn family(&self, catalog: &mut Catalog) -> Result<Vec<Self>, Error> {
        let mut family = vec![self.clone()];
        let mut seen = HashSet::from([self.class.oid]);
        let mut next = 0;
        while let Some(parent) = family.get(next) {
            for oid in catalog.children(&parent.class)? {
                let class = catalog.class(oid)?;
                // A temporary child's rows are seen only by the session that made it.
                if !class.temporary && seen.insert(oid) {
                    family.push(Self::new(catalog, class)?);
                }
            }
            next += 1;
        }
        Ok(family)
    }
}

impl Column {
    fn new(catalog: &mut Catalog, position: usize, attribute: &Attribute) -> Result<Self, Error> {
        let damaged = || Error::Catalog(format!("column \"{}\" has no sound type", attribute.name));
        let mut oid = attribute.type_oid;
        let mut seen = HashSet::new();
        while let base @ 1.. = catalog.data_type(oid)?.base {
            if !seen.insert(oid) {
                return Err(damaged());
            }
            oid = base;
        }
        let ty = Type::from_oid(oid);
        if ty.is_some_and(|ty| ty.width() != attribute.storage.width) {
            return Err(damaged());
        }
        let name = &catalog.data_type(oid)?.name;
        Ok(Self {
            name: attribute.name.clone(),
            position,
            // An array type is named after its element, with an underscore in front.
            type_name: name
                .strip_prefix('_')
                .map_or(name.clone(), |element| format!("{element}[]")),
            ty,
            is_virtual: attribute.is_virtual,
            collation: attribute.collation,
            missing: attribute.missing.clone(),
        })
    }

    /// The name, as stored.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its place in [`Table::schema`], from 0.
    pub fn position(&self) -> usize {
        self.position
    }

    /// The name of its type, or of the type that its domain is built on.
    pub fn type_name(&self) -> &str {
        &self.type_name
    }

    /// The type of its stored values.
    ///
    /// # Errors
    ///
    /// Refuses a column of a type that we cannot print, and one whose values are not stored.
    pub fn value_type(&self) -> Result<Type, Error> {
        let reason = match self.ty {
            _ if self.is_virtual => {
                "is a virtual generated column, whose values are not stored".into()
            }
            Some(ty) => return Ok(ty),
            None => format!("has type {}, which is not supported", self.type_name),
        };
        Err(Object::Column.unsupported(&self.name, reason))
    }

    /// What [`heapam::Value::Missing`] stands for: the default that the column was added with.
    /// `None` is null.
    pub fn missing_value(&self) -> Option<&[u8]> {
        self.missing.as_deref()
    }
}
