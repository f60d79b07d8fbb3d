//! The catalogs that describe a table.

use heapam::{Align, Column, Tuple, Value, Width};

use super::Row;
use super::fields::{
    BYTE, Fields, Layout, NAME, SHORT, VARIABLE, WIDE_ARRAY, WORD, array_elements,
};
use crate::format::{Malformed, inline_bytes};

/// A row of `pg_class`: a table, an index, a view or the like.
#[derive(Debug)]
pub struct Class {
    pub(crate) oid: u32,
    pub(crate) name: String,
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
}

impl Row for Class {
    const CATALOG: u32 = 1259;

    fn parse(tuple: Tuple<'_>) -> Result<Self, Malformed> {
        const LAYOUT: Layout = &[
            (WORD, "oid"),
            (NAME, "relname"),
            (WORD, "relnamespace reltype reloftype relowner relam relfilenode reltablespace"),
            (WORD, "relpages reltuples relallvisible relallfrozen reltoastrelid"),
            (BYTE, "relhasindex relisshared relpersistence relkind"),
            (SHORT, "relnatts relchecks"),
            (BYTE, "relhasrules relhastriggers relhassubclass relrowsecurity relforcerowsecurity"),
            (BYTE, "relispopulated"),
        ];
        let row = Fields::new(tuple, LAYOUT)?;
        Ok(Self {
            oid: row.word("oid")?,
            name: row.text("relname")?,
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
        })
    }
}

/// A row of `pg_attribute`: a column of a table or an index.
#[derive(Debug)]
pub struct Attribute {
    pub(crate) name: String,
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

    fn parse(tuple: Tuple<'_>) -> Result<Self, Malformed> {
        const DAMAGED: Malformed = Malformed("a column's description is damaged");
        const LAYOUT: Layout = &[
            (WORD, "attrelid"),
            (NAME, "attname"),
            (WORD, "atttypid"),
            (SHORT, "attlen attnum"),
            (WORD, "atttypmod"),
            (SHORT, "attndims"),
            (BYTE, "attbyval attalign attstorage attcompression attnotnull atthasdef"),
            (BYTE, "atthasmissing attidentity attgenerated attisdropped attislocal"),
            (SHORT, "attinhcount"),
            (WORD, "attcollation"),
            (SHORT, "attstattarget"),
            (WIDE_ARRAY, "attacl"),
            (VARIABLE, "attoptions attfdwoptions"),
            (WIDE_ARRAY, "attmissingval"),
        ];
        let row = Fields::new(tuple, LAYOUT)?;
        let width = match row.short("attlen")? {
            -2 => Width::CString,
            -1 => Width::Variable,
            len @ 1.. => Width::Fixed(len.cast_unsigned()),
            _ => return Err(DAMAGED),
        };
        let align = match row.byte("attalign")? {
            b'c' => Align::Byte,
            b's' => Align::Short,
            b'i' => Align::Int,
            b'd' => Align::Double,
            _ => return Err(DAMAGED),
        };
        let mut missing = None;
        if row.flag("atthasmissing")? && !row.is_null("attmissingval") {
            let array = row.bytes("attmissingval")?;
            let element = array_elements(&array)?;
            missing = Some(match width {
                Width::Fixed(len) => element.get(..len.into()).ok_or(DAMAGED)?.to_vec(),
                _ => inline_bytes(Value::parse_variable(element).ok_or(DAMAGED)?.0)?.into_owned(),
            });
        }
        Ok(Self {
            name: row.text("attname")?,
            number: row.short("attnum")?,
            type_oid: row.word("atttypid")?,
            storage: Column { width, align },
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

    fn parse(tuple: Tuple<'_>) -> Result<Self, Malformed> {
        const LAYOUT: Layout = &[(WORD, "inhrelid inhparent inhseqno"), (BYTE, "inhdetachpending")];
        let row = Fields::new(tuple, LAYOUT)?;
        Ok(Self { oid: row.word("inhrelid")?, detaching: row.flag("inhdetachpending")? })
    }
}

/// A row of `pg_am`.
#[derive(Debug)]
pub struct AccessMethod {
    pub(crate) name: String,
}

impl Row for AccessMethod {
    const CATALOG: u32 = 2601;

    fn parse(tuple: Tuple<'_>) -> Result<Self, Malformed> {
        Ok(Self { name: Fields::new(tuple, &[(WORD, "oid"), (NAME, "amname")])?.text("amname")? })
    }
}
