//! The rows of the system catalogs, as far as a reader of tables needs them.

mod database;
mod fields;
mod index;
mod layouts;
mod table;
mod types;

pub use database::{Database, Namespace};
use heapam::Tuple;
pub use index::{Index, OperatorClass};
pub use table::{AccessMethod, Attribute, Child, Class, Partitioning};
pub(crate) use types::TypeKind;
pub use types::{Collation, DataType, EnumLabel, Function};

use super::{Encoding, Malformed, Version};

/// What it takes to read one database's catalogs.
#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    /// Says which columns they have.
    pub version: &'static Version,
    /// Says how their names are spelled.
    pub encoding: Encoding,
}

/// A row of one of the catalogs.
pub trait Row: Sized {
    /// The catalog's oid.
    const CATALOG: u32;

    /// Reads a tuple of that catalog.
    fn parse(tuple: Tuple<'_>, dialect: Dialect) -> Result<Self, Malformed>;
}
