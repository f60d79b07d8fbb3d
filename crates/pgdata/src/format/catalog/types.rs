//! The catalogs that say what values mean.

use heapam::Tuple;

use super::Row;
use super::fields::{BYTE, Fields, Layout, NAME, SHORT, VARIABLE, WORD};
use crate::format::Malformed;

/// A row of `pg_type`.
#[derive(Debug)]
pub struct DataType {
    pub(crate) name: String,
    /// What a domain is built on; zero for other types.
    pub(crate) base: u32,
}

impl Row for DataType {
    const CATALOG: u32 = 1247;

    fn parse(tuple: Tuple<'_>) -> Result<Self, Malformed> {
        const LAYOUT: Layout = &[
            (WORD, "oid"),
            (NAME, "typname"),
            (WORD, "typnamespace typowner"),
            (SHORT, "typlen"),
            (BYTE, "typbyval typtype typcategory typispreferred typisdefined typdelim"),
            (WORD, "typrelid typsubscript typelem typarray typinput typoutput typreceive typsend"),
            (WORD, "typmodin typmodout typanalyze"),
            (BYTE, "typalign typstorage typnotnull"),
            (WORD, "typbasetype"),
        ];
        let row = Fields::new(tuple, LAYOUT)?;
        Ok(Self { name: row.text("typname")?, base: row.word("typbasetype")? })
    }
}

/// A row of `pg_collation`.
#[derive(Debug)]
pub struct Collation {
    pub(crate) name: String,
    /// Whether only equal bytes are equal text.
    pub(crate) deterministic: bool,
    /// `None` for the database's default collation.
    pub(crate) sorts_bytewise: Option<bool>,
}

impl Row for Collation {
    const CATALOG: u32 = 3456;

    fn parse(tuple: Tuple<'_>) -> Result<Self, Malformed> {
        const LAYOUT: Layout = &[
            (WORD, "oid"),
            (NAME, "collname"),
            (WORD, "collnamespace collowner"),
            (BYTE, "collprovider collisdeterministic"),
            (WORD, "collencoding"),
            (VARIABLE, "collcollate"),
        ];
        let row = Fields::new(tuple, LAYOUT)?;
        let own = row.byte("collprovider")? != b'd';
        Ok(Self {
            name: row.text("collname")?,
            deterministic: row.flag("collisdeterministic")?,
            sorts_bytewise: own.then_some(row.sorts_bytewise("collprovider", "collcollate")?),
        })
    }
}
