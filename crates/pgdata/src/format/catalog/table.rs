//! The catalogs that describe a table.

use heapam::{Column, Tuple, Value, Width};

use super::fields::{Fields, array_elements};
use super::{Dialect, Row, layouts};
use crate::format::{Malformed, Name, inline_bytes};

/// A row of `pg_class`: a table, an index, a view or the like.
#[derive(Debug)]
pub struct Class {
    pub(crate) oid: u32,
    pub(crate) name: Name,
    pub(crate) namespace: u32,
    pub(crate) access_method: u32,
    /// Zero if the filenode map has it.
    pub(crate) filenode: u32,
    /// Zero for the database's own.
    pub(crate) tablespace: u32,
    /// Zero for none.
    pub(crate) toast_table: u32,
    pub(crate) shared: bool,
    pub(crate) temporary: bool,
    pub(crate) kind: u8,
    pub(crate) columns: i16,
    pub(crate) may_have_children: bool,
    pub(crate) populated: bool,
    /// For a partition, the text that [`PartitionBound`](crate::format::PartitionBound) parses.
    pub(crate) bound: Option<Vec<u8>>,
}

impl Row for Class {
    const CATALOG: u32 = 1259;

    fn parse(tuple: Tuple<'_>, dialect: Dialect) -> Result<Self, Malformed> {
        let row = Fields::new(tuple, layouts::CLASS, dialect)?;
        Ok(Self {
            oid: row.word("oid")?,
            name: row.name("relname")?,
            namespace: row.word("relnamespace")?,
            access_method: row.word("relam")?,
            filenode: row.word("relfilenode")?,
            tablespace: row.word("reltablespace")?,
            toast_table: row.word("reltoastrelid")?,
            shared: row.flag("relisshared")?,
            temporary: row.byte("relpersistence")? == b't',
            kind: row.byte("relkind")?,
            columns: row.short("relnatts")?,
            may_have_children: row.flag("relhassubclass")?,
            populated: row.flag("relispopulated")?,
            bound: match row.is_null("relpartbound") {
                true => None,
                false => Some(row.bytes("relpartbound")?.into()),
            },
        })
    }
}

/// A row of `pg_attribute`: a column of a table or an index.
#[derive(Debug)]
pub struct Attribute {
    pub(crate) name: Name,
    /// From 1. System columns are below zero.
    pub(crate) number: i16,
    pub(crate) type_oid: u32,
    pub(crate) storage: Column,
    pub(crate) collation: u32,
    pub(crate) dropped: bool,
    /// A generated column that is computed when read.
    pub(crate) is_virtual: bool,
    /// The value in rows that were written before the column was added, unless it is null.
    pub(crate) missing: Option<Vec<u8>>,
}

impl Row for Attribute {
    const CATALOG: u32 = 1249;

    fn parse(tuple: Tuple<'_>, dialect: Dialect) -> Result<Self, Malformed> {
        const DAMAGED: Malformed = Malformed("a column's description is damaged");
        let row = Fields::new(tuple, layouts::ATTRIBUTE, dialect)?;
        let storage = row.storage("attlen", "attalign")?;
        let mut missing = None;
        if row.flag("atthasmissing")? && !row.is_null("attmissingval") {
            let array = row.bytes("attmissingval")?;
            let element = array_elements(&array)?;
            missing = Some(match storage.width {
                Width::Fixed(len) => element.get(..len.into()).ok_or(DAMAGED)?.to_vec(),
                _ => inline_bytes(Value::parse_variable(element).ok_or(DAMAGED)?.0)?.into_owned(),
            });
        }
        Ok(Self {
            name: row.name("attname")?,
            number: row.short("attnum")?,
            type_oid: row.word("atttypid")?,
            storage,
            collation: row.word("attcollation")?,
            dropped: row.flag("attisdropped")?,
            is_virtual: row.byte("attgenerated")? == b'v',
            missing,
        })
    }
}

/// A row of `pg_inherits`: a child table or a partition.
#[derive(Debug)]
pub struct Child {
    pub(crate) oid: u32,
    pub(crate) detaching: bool,
}

impl Row for Child {
    const CATALOG: u32 = 2611;

    fn parse(tuple: Tuple<'_>, dialect: Dialect) -> Result<Self, Malformed> {
        let row = Fields::new(tuple, layouts::INHERITS, dialect)?;
        Ok(Self { oid: row.word("inhrelid")?, detaching: row.flag("inhdetachpending")? })
    }
}

/// A row of `pg_partitioned_table`.
#[derive(Debug)]
pub struct Partitioning {
    /// The operator class and the collation of each key.
    pub(crate) keys: Vec<(u32, u32)>,
}

impl Row for Partitioning {
    const CATALOG: u32 = 3350;

    fn parse(tuple: Tuple<'_>, dialect: Dialect) -> Result<Self, Malformed> {
        let row = Fields::new(tuple, layouts::PARTITIONED_TABLE, dialect)?;
        let classes = row.vector("partclass", u32::from_le_bytes)?;
        let collations = row.vector("partcollation", u32::from_le_bytes)?;
        Ok(Self { keys: classes.into_iter().zip(collations).collect() })
    }
}

/// A row of `pg_am`.
#[derive(Debug)]
pub struct AccessMethod {
    pub(crate) name: Name,
}

impl Row for AccessMethod {
    const CATALOG: u32 = 2601;

    fn parse(tuple: Tuple<'_>, dialect: Dialect) -> Result<Self, Malformed> {
        Ok(Self { name: Fields::new(tuple, layouts::ACCESS_METHOD, dialect)?.name("amname")? })
    }
}
