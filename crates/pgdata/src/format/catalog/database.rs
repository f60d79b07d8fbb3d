//! The catalogs that lead to a table: databases and schemas.

use heapam::Tuple;

use super::fields::Fields;
use super::{Dialect, Row, layouts};
use crate::format::{Encoding, Malformed, Name};

/// A row of `pg_database`.
#[derive(Debug)]
pub struct Database {
    pub(crate) oid: u32,
    pub(crate) tablespace: u32,
    pub(crate) name: Name,
    pub(crate) encoding: Encoding,
    pub(crate) sorts_bytewise: bool,
    pub(crate) half_dropped: bool,
}

impl Row for Database {
    const CATALOG: u32 = 1262;

    fn parse(tuple: Tuple<'_>, dialect: Dialect) -> Result<Self, Malformed> {
        let row = Fields::new(tuple, layouts::DATABASE, dialect)?;
        Ok(Self {
            oid: row.word("oid")?,
            tablespace: row.word("dattablespace")?,
            name: row.name("datname")?,
            encoding: Encoding(row.word("encoding")?),
            sorts_bytewise: row.sorts_bytewise("datlocprovider", "datcollate")?,
            half_dropped: row.word("datconnlimit")?.cast_signed() == -2,
        })
    }
}

/// A row of `pg_namespace`.
#[derive(Debug)]
pub struct Namespace {
    pub(crate) oid: u32,
    pub(crate) name: Name,
}

impl Row for Namespace {
    const CATALOG: u32 = 2615;

    fn parse(tuple: Tuple<'_>, dialect: Dialect) -> Result<Self, Malformed> {
        let row = Fields::new(tuple, layouts::NAMESPACE, dialect)?;
        Ok(Self { oid: row.word("oid")?, name: row.name("nspname")? })
    }
}
