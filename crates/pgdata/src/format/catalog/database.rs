//! The catalogs that lead to a table: databases and schemas.

use heapam::Tuple;

use super::Row;
use super::fields::{BYTE, Fields, Layout, NAME, VARIABLE, WORD};
use crate::format::Malformed;

/// A row of `pg_database`.
#[derive(Debug)]
pub struct Database {
    pub(crate) oid: u32,
    pub(crate) tablespace: u32,
    /// Whether UTF-8 text is stored as it is.
    pub(crate) takes_utf8: bool,
    pub(crate) sorts_bytewise: bool,
    pub(crate) half_dropped: bool,
}

impl Row for Database {
    const CATALOG: u32 = 1262;

    fn parse(tuple: Tuple<'_>) -> Result<Self, Malformed> {
        const SQL_ASCII: u32 = 0;
        const UTF8: u32 = 6;
        const LAYOUT: Layout = &[
            (WORD, "oid"),
            (NAME, "datname"),
            (WORD, "datdba encoding"),
            (BYTE, "datlocprovider datistemplate datallowconn dathasloginevt"),
            (WORD, "datconnlimit datfrozenxid datminmxid dattablespace"),
            (VARIABLE, "datcollate"),
        ];
        let row = Fields::new(tuple, LAYOUT)?;
        Ok(Self {
            oid: row.word("oid")?,
            tablespace: row.word("dattablespace")?,
            takes_utf8: matches!(row.word("encoding")?, SQL_ASCII | UTF8),
            sorts_bytewise: row.sorts_bytewise("datlocprovider", "datcollate")?,
            half_dropped: row.word("datconnlimit")?.cast_signed() == -2,
        })
    }
}

/// A row of `pg_namespace`.
#[derive(Debug)]
pub struct Namespace {
    pub(crate) oid: u32,
    pub(crate) name: String,
}

impl Row for Namespace {
    const CATALOG: u32 = 2615;

    fn parse(tuple: Tuple<'_>) -> Result<Self, Malformed> {
        let row = Fields::new(tuple, &[(WORD, "oid"), (NAME, "nspname")])?;
        Ok(Self { oid: row.word("oid")?, name: row.text("nspname")? })
    }
}
