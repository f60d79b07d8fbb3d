//! The catalogs that say what values mean.

use heapam::{Column, Tuple};

use super::fields::Fields;
use super::{Dialect, Row, layouts};
use crate::format::{Malformed, Name};

/// A row of `pg_type`.
#[derive(Debug)]
pub struct DataType {
    pub(crate) name: Name,
    pub(crate) storage: Column,
    pub(crate) kind: TypeKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TypeKind {
    /// A domain over the type with this oid.
    Domain(u32),
    /// An array of the type with this oid.
    Array(u32),
    Enum,
    Composite,
    Other,
}

impl Row for DataType {
    const CATALOG: u32 = 1247;

    fn parse(tuple: Tuple<'_>, dialect: Dialect) -> Result<Self, Malformed> {
        let row = Fields::new(tuple, layouts::TYPE, dialect)?;
        // `oidvector` and a few others have elements too, but print in their own ways.
        const ARRAY_OUT: u32 = 751;
        let kind = match row.byte("typtype")? {
            b'd' => TypeKind::Domain(row.word("typbasetype")?),
            b'e' => TypeKind::Enum,
            b'c' => TypeKind::Composite,
            _ if row.word("typoutput")? == ARRAY_OUT => TypeKind::Array(row.word("typelem")?),
            _ => TypeKind::Other,
        };
        Ok(Self { name: row.name("typname")?, storage: row.storage("typlen", "typalign")?, kind })
    }
}

/// A row of `pg_enum`.
#[derive(Debug)]
pub struct EnumLabel {
    pub(crate) oid: u32,
    pub(crate) sort_order: f32,
    pub(crate) label: Name,
}

impl Row for EnumLabel {
    const CATALOG: u32 = 3501;

    fn parse(tuple: Tuple<'_>, dialect: Dialect) -> Result<Self, Malformed> {
        let row = Fields::new(tuple, layouts::ENUM, dialect)?;
        let sort_order = f32::from_bits(row.word("enumsortorder")?);
        Ok(Self { oid: row.word("oid")?, sort_order, label: row.name("enumlabel")? })
    }
}

/// A row of `pg_proc`.
#[derive(Debug)]
pub struct Function {
    pub(crate) oid: u32,
    pub(crate) name: Name,
    pub(crate) namespace: u32,
    /// The oids of its arguments' types, as stored.
    pub(crate) arguments: Vec<u8>,
}

impl Row for Function {
    const CATALOG: u32 = 1255;

    fn parse(tuple: Tuple<'_>, dialect: Dialect) -> Result<Self, Malformed> {
        let row = Fields::new(tuple, layouts::PROC, dialect)?;
        Ok(Self {
            oid: row.word("oid")?,
            name: row.name("proname")?,
            namespace: row.word("pronamespace")?,
            arguments: row.bytes("proargtypes")?.get(20..).unwrap_or_default().into(),
        })
    }
}

/// A row of `pg_collation`.
#[derive(Debug)]
pub struct Collation {
    pub(crate) name: Name,
    /// Whether only equal bytes are equal text.
    pub(crate) deterministic: bool,
    /// `None` for the database's default collation.
    pub(crate) sorts_bytewise: Option<bool>,
}

impl Row for Collation {
    const CATALOG: u32 = 3456;

    fn parse(tuple: Tuple<'_>, dialect: Dialect) -> Result<Self, Malformed> {
        let row = Fields::new(tuple, layouts::COLLATION, dialect)?;
        let own = row.byte("collprovider")? != b'd';
        Ok(Self {
            name: row.name("collname")?,
            deterministic: row.flag("collisdeterministic")?,
            sorts_bytewise: own.then_some(row.sorts_bytewise("collprovider", "collcollate")?),
        })
    }
}
