//! Finds relations' files, and catalog rows through the catalogs' own indexes.

use std::path::PathBuf;

use btree::{BTree, Compare, Key, KeyColumn, KeyRange};
use heapam::{Align, Column, Direction, Heap, ReadAhead, ScanOptions, Width};

use crate::error::damaged;
use crate::format::catalog::{Class, Database, Dialect, Row};
use crate::format::{Encoding, FilenodeMap};
use crate::{Cluster, Error, Type};

/// How many catalogs stay open, each with one index. Descriptors may be scarce.
const KEPT_OPEN: usize = 4;

/// An index of a catalog: its oid, and the types of its columns.
#[derive(Clone, Copy)]
pub(super) struct CatalogIndex(pub(super) u32, pub(super) &'static [Type]);

pub(super) const CLASS_BY_OID: CatalogIndex = CatalogIndex(2662, &[Type::Oid]);

/// A folder of relations, with the map that names some of their files.
#[derive(Clone)]
struct Folder {
    path: PathBuf,
    map: FilenodeMap,
}

impl Folder {
    fn open(cluster: &Cluster, path: PathBuf) -> Result<Self, Error> {
        Ok(Self { map: cluster.filenode_map(&path)?, path })
    }

    fn mapped(&self, oid: u32) -> Option<PathBuf> {
        Some(self.path.join(self.map.get(oid)?.to_string()))
    }
}

#[derive(Clone)]
pub(super) struct Files {
    cluster: Cluster,
    pub(super) dialect: Dialect,
    shared: Folder,
    /// The database's oid and its own folder. Shared catalogs need neither.
    database: Option<(u32, Folder)>,
    /// By the index's oid, the most recently used last.
    open: Vec<(u32, Heap, BTree)>,
}

impl Files {
    pub(super) fn new(cluster: &Cluster, database: Option<&Database>) -> Result<Self, Error> {
        let encoding = database.map_or(Encoding::SQL_ASCII, |row| row.encoding);
        let dialect = Dialect { version: cluster.version(), encoding };
        let database = match database {
            Some(row) => {
                let path = cluster.folder(row.tablespace, row.oid);
                cluster.check_version_of(&path)?;
                Some((row.oid, Folder::open(cluster, path)?))
            }
            None => None,
        };
        let shared = Folder::open(cluster, cluster.shared_folder())?;
        Ok(Self { cluster: cluster.clone(), dialect, shared, database, open: Vec::new() })
    }

    /// The first file of a relation that has storage.
    pub(super) fn path(&self, class: &Class) -> Result<PathBuf, Error> {
        let folder = match (&self.database, class.tablespace) {
            _ if class.filenode == 0 => return self.mapped(class.oid).ok_or(unmapped(class.oid)),
            (Some((_, own)), 0) if !class.shared => own.path.clone(),
            (Some((oid, _)), tablespace) if !class.shared => self.cluster.folder(tablespace, *oid),
            _ => self.shared.path.clone(),
        };
        Ok(folder.join(class.filenode.to_string()))
    }

    fn mapped(&self, oid: u32) -> Option<PathBuf> {
        self.shared.mapped(oid).or_else(|| self.database.as_ref()?.1.mapped(oid))
    }

    fn catalog_path(&mut self, oid: u32) -> Result<PathBuf, Error> {
        if let Some(path) = self.mapped(oid) {
            return Ok(path);
        }
        // `pg_class` says where the other catalogs are, so it cannot be found through itself.
        if self.database.is_none() || [Class::CATALOG, CLASS_BY_OID.0].contains(&oid) {
            return Err(unmapped(oid));
        }
        let class: Option<Class> = self.search(CLASS_BY_OID, [oid_key(oid)])?.pop();
        self.path(&class.ok_or(unmapped(oid))?)
    }

    /// The visible rows whose leading columns in `index` equal `key`, in the index's order.
    pub(super) fn search<R: Row>(
        &mut self,
        index: CatalogIndex,
        key: impl IntoIterator<Item = Key>,
    ) -> Result<Vec<R>, Error> {
        let (heap, tree) = self.open(R::CATALOG, index)?;
        let options = ScanOptions::default().read_ahead(ReadAhead::Off);
        let source =
            tree.range(key.into_iter().fold(KeyRange::all(), KeyRange::equal), &options)?;
        let mut scan = heap.index_scan(source, self.cluster.snapshot(), &options);
        let mut rows = Vec::new();
        while let Some(tuple) = scan.next_row(Direction::Forward)? {
            let row = R::parse(tuple, self.dialect);
            rows.push(row.map_err(|problem| damaged(&heap, tuple.tid(), problem))?);
        }
        Ok(rows)
    }

    fn open(&mut self, catalog: u32, index: CatalogIndex) -> Result<(Heap, BTree), Error> {
        let CatalogIndex(oid, types) = index;
        let (_, heap, tree) = match self.open.iter().position(|open| open.0 == oid) {
            Some(position) => self.open.remove(position),
            None => {
                let (heap_path, index_path) =
                    (self.catalog_path(catalog)?, self.catalog_path(oid)?);
                if self.open.len() == KEPT_OPEN {
                    self.open.remove(0);
                }
                let keys = types.iter().copied().map(catalog_key).collect();
                let tree = self.cluster.open_index(&index_path, keys)?;
                (oid, self.cluster.open_heap(&heap_path)?, tree)
            }
        };
        self.open.push((oid, heap.clone(), tree.clone()));
        Ok((heap, tree))
    }
}

pub(super) fn oid_key(oid: u32) -> Key {
    Key::Int(oid.into())
}

fn catalog_key(ty: Type) -> KeyColumn {
    match ty {
        Type::Name => {
            KeyColumn::new(Column { width: Width::CString, align: Align::Byte }, Compare::Bytes)
        }
        Type::Int2 => KeyColumn::new(Column::INT2, Compare::Signed),
        _ => KeyColumn::new(Column::INT4, Compare::Unsigned),
    }
}

fn unmapped(oid: u32) -> Error {
    Error::Catalog(format!("neither pg_filenode.map nor pg_class gives the file of relation {oid}"))
}
