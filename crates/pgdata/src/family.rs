//! The tables whose rows a query reads, in the order in which PostgreSQL reads them.
//!
//! Children by inheritance come level by level, each level by oid. Partitions come depth first,
//! each table's by their bounds, with the default one last.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use crate::catalog::Catalog;
use crate::format::catalog::Class;
use crate::format::{Datum, Malformed, PartitionBound};
use crate::index::orders_as_we_do;
use crate::{Error, Table};

// The first byte of a datum's sort key.
const LEAST: u8 = 0;
const VALUE: u8 = 1;
const GREATEST: u8 = 2;
const DEFAULT: u8 = 3;

/// A table and all below it, each once, parents first.
pub(crate) struct Family {
    pub(crate) members: Vec<Table>,
    /// False if some partitions' bounds are of a type or a collation that we cannot order. They
    /// are then ordered by their bytes, or else by oid.
    pub(crate) order_is_known: bool,
}

impl Family {
    pub(crate) fn of(table: &Table, catalog: &mut Catalog) -> Result<Self, Error> {
        let mut family = Self { members: Vec::new(), order_is_known: true };
        let mut seen = HashSet::from([table.oid()]);
        let mut waiting = VecDeque::from([table.clone()]);
        while let Some(parent) = waiting.pop_front() {
            let mut children = Vec::new();
            for oid in catalog.children(&parent.class)? {
                let class = catalog.class(oid)?;
                // A temporary child's rows are seen only by the session that made it.
                if !class.temporary && seen.insert(oid) {
                    children.push(class);
                }
            }
            if parent.is_partitioned() {
                for class in family.by_bound(catalog, &parent, children)?.into_iter().rev() {
                    waiting.push_front(Table::new(catalog, class)?);
                }
            } else {
                for class in children {
                    waiting.push_back(Table::new(catalog, class)?);
                }
            }
            family.members.push(parent);
        }
        Ok(family)
    }

    fn by_bound(
        &mut self,
        catalog: &mut Catalog,
        parent: &Table,
        partitions: Vec<Arc<Class>>,
    ) -> Result<Vec<Arc<Class>>, Error> {
        if partitions.len() < 2 {
            return Ok(partitions);
        }
        let keys = catalog.partitioning(parent.oid())?.keys;
        let mut sorted = Vec::new();
        for class in partitions {
            let tree = class.bound.as_deref().unwrap_or_default();
            let mut sort_key = |datum, key| self.sort_key(catalog, &class, datum, key);
            let place = match PartitionBound::parse(tree).map_err(|p| damaged(&class, p))? {
                PartitionBound::Default => vec![DEFAULT],
                PartitionBound::Hash(numbers) => numbers.map(u32::to_be_bytes).concat(),
                PartitionBound::Range(lower) => {
                    let each =
                        lower.into_iter().zip(&keys).map(|(datum, &key)| sort_key(datum, key));
                    each.collect::<Result<Vec<_>, _>>()?.concat()
                }
                PartitionBound::List(values) => {
                    let pairs = values.into_iter().zip(keys.iter().cycle());
                    let each = pairs.map(|(datum, &key)| sort_key(datum, key));
                    each.collect::<Result<Vec<_>, _>>()?.into_iter().min().unwrap_or_default()
                }
            };
            sorted.push((place, class));
        }
        sorted.sort_by(|left, right| left.0.cmp(&right.0));
        Ok(sorted.into_iter().map(|(_, class)| class).collect())
    }

    fn sort_key(
        &mut self,
        catalog: &mut Catalog,
        partition: &Class,
        datum: Datum,
        (operator_class, collation): (u32, u32),
    ) -> Result<Vec<u8>, Error> {
        let (type_oid, bytes) = match datum {
            Datum::Least => return Ok(vec![LEAST]),
            Datum::Greatest => return Ok(vec![GREATEST]),
            Datum::Value(type_oid, bytes) => (type_oid, bytes),
        };
        let (info, mut key) = (catalog.type_info(type_oid)?, vec![VALUE]);
        match catalog.resolve(&info)?.filter(|ty| ty.ty().operator_families().is_some()) {
            Some(ty) => {
                self.order_is_known &=
                    orders_as_we_do(catalog, operator_class, collation, ty.ty())?;
                ty.push_sort_key(&bytes, &mut key)
                    .map_err(|problem| damaged(partition, problem))?;
            }
            None => self.order_is_known = false,
        }
        Ok(key)
    }
}

fn damaged(partition: &Class, problem: Malformed) -> Error {
    Error::Catalog(format!("partition \"{}\": {problem}", partition.name))
}
