//! The catalogs that describe an index.

use heapam::Tuple;

use super::fields::Fields;
use super::{Dialect, Row, layouts};
use crate::format::Malformed;

/// A row of `pg_index`.
#[derive(Debug)]
pub struct Index {
    pub(crate) oid: u32,
    /// Whether it has an entry for every row that it should have one for.
    pub(crate) valid: bool,
    pub(crate) partial: bool,
    /// The table's column for each of its own, included ones too; zero for an expression.
    pub(crate) columns: Vec<i16>,
    pub(crate) keys: Vec<IndexKey>,
}

#[derive(Debug)]
pub(crate) struct IndexKey {
    pub(crate) collation: u32,
    pub(crate) operator_class: u32,
    pub(crate) descending: bool,
    pub(crate) nulls_first: bool,
}

impl Row for Index {
    const CATALOG: u32 = 2610;

    fn parse(tuple: Tuple<'_>, dialect: Dialect) -> Result<Self, Malformed> {
        let row = Fields::new(tuple, layouts::INDEX, dialect)?;
        let columns = row.vector("indkey", i16::from_le_bytes)?;
        let collations = row.vector("indcollation", u32::from_le_bytes)?;
        let classes = row.vector("indclass", u32::from_le_bytes)?;
        let options = row.vector("indoption", u16::from_le_bytes)?;
        let keys = collations.into_iter().zip(classes).zip(options);
        let keys = keys.map(|((collation, operator_class), options)| IndexKey {
            collation,
            operator_class,
            descending: options & 1 != 0,
            nulls_first: options & 2 != 0,
        });
        let keys: Vec<_> = keys.collect();
        if usize::try_from(row.short("indnkeyatts")?) != Ok(keys.len())
            || !(1..=columns.len()).contains(&keys.len())
        {
            return Err(Malformed("an index's description is damaged"));
        }
        Ok(Self {
            oid: row.word("indexrelid")?,
            valid: row.flag("indisvalid")? && row.flag("indisready")? && row.flag("indislive")?,
            partial: !row.is_null("indpred"),
            columns,
            keys,
        })
    }
}

/// A row of `pg_opclass`.
#[derive(Debug)]
pub struct OperatorClass {
    pub(crate) family: u32,
}

impl Row for OperatorClass {
    const CATALOG: u32 = 2616;

    fn parse(tuple: Tuple<'_>, dialect: Dialect) -> Result<Self, Malformed> {
        Ok(Self {
            family: Fields::new(tuple, layouts::OPERATOR_CLASS, dialect)?.word("opcfamily")?,
        })
    }
}
