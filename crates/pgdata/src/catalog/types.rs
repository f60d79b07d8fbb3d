//! From a type's oid to the way in which its values print and compare.

use std::sync::Arc;

use heapam::Column;

use super::Catalog;
use super::files::{CatalogIndex, oid_key};
use crate::format::catalog::{EnumLabel, TypeKind};
use crate::value::Labels;
use crate::{Error, ResolvedType, Type};

const LABEL_BY_TYPE: CatalogIndex = CatalogIndex(3503, &[Type::Oid, Type::Name]);

/// Domains and arrays that nest deeper than this are taken for a loop in the catalogs.
const MAX_NESTING: u32 = 200;

/// What `pg_type` says of a type. A domain is replaced by the type under it.
#[derive(Clone, Debug)]
pub(crate) struct TypeInfo {
    oid: u32,
    pub(crate) name: String,
    /// `None` if we cannot print its values.
    pub(crate) ty: Option<Type>,
    pub(crate) storage: Column,
    pub(crate) is_composite: bool,
    element: Option<Box<TypeInfo>>,
}

impl Catalog {
    pub(crate) fn type_info(&mut self, oid: u32) -> Result<TypeInfo, Error> {
        self.nested_type_info(oid, 0)
    }

    fn nested_type_info(&mut self, oid: u32, depth: u32) -> Result<TypeInfo, Error> {
        let row = self.data_type(oid)?;
        let damaged = || Error::Catalog(format!("type \"{}\" is not sound", row.name));
        let (name, ty, element) = match row.kind {
            _ if depth > MAX_NESTING => return Err(damaged()),
            TypeKind::Domain(base) => return self.nested_type_info(base, depth + 1),
            TypeKind::Array(element) => {
                let element = self.nested_type_info(element, depth + 1)?;
                let ty = element.ty.map(|_| Type::Array);
                (format!("{}[]", element.name), ty, Some(element.into()))
            }
            TypeKind::Enum => (row.name.to_string(), Some(Type::Enum), None),
            TypeKind::Composite | TypeKind::Other => {
                (row.name.to_string(), Type::from_oid(oid), None)
            }
        };
        if ty.is_some_and(|ty| ty.width() != row.storage.width) {
            return Err(damaged());
        }
        let is_composite = row.kind == TypeKind::Composite;
        Ok(TypeInfo { oid, name, ty, storage: row.storage, is_composite, element })
    }

    /// Reads whatever else it takes to print the type's values, if we can print them.
    pub(crate) fn resolve(&mut self, info: &TypeInfo) -> Result<Option<ResolvedType>, Error> {
        Ok(match (info.ty, &info.element) {
            (None, _) => None,
            (_, Some(element)) => self
                .resolve(element)?
                .map(|resolved| ResolvedType::array(resolved, element.storage)),
            (Some(ty @ (Type::Enum | Type::RegProc)), _) => {
                Some(ResolvedType::labelled(ty, self.labels(ty, info.oid)?))
            }
            (Some(ty), _) => Some(ResolvedType::plain(ty, self.dialect().version)),
        })
    }

    fn labels(&mut self, ty: Type, oid: u32) -> Result<Arc<Labels>, Error> {
        let search_path = self.search_path()?;
        let load = |_: &_| {
            if ty == Type::RegProc {
                return super::functions::labels(&mut self.files, &search_path).map(Some);
            }
            let mut rows: Vec<EnumLabel> = self.files.search(LABEL_BY_TYPE, [oid_key(oid)])?;
            rows.sort_by(|left, right| left.sort_order.total_cmp(&right.sort_order));
            Ok(Some(rows.iter().map(|row| (row.oid, row.label.bytes().into())).collect()))
        };
        Ok(self.labels.get(&oid, load)?.expect("labels are loaded or are an error").clone())
    }
}
