//! The rows of the system catalogs, as far as a reader of tables needs them.

mod database;
mod fields;
mod index;
mod table;
mod types;

pub use database::{Database, Namespace};
use heapam::Tuple;
pub(crate) use index::IndexKey;
pub use index::{Index, OperatorClass};
pub use table::{AccessMethod, Attribute, Child, Class};
pub use types::{Collation, DataType};

use super::Malformed;

/// A row of one of the catalogs.
pub trait Row: Sized {
    /// The catalog's oid.
    const CATALOG: u32;

    /// Reads a tuple of that catalog.
    fn parse(tuple: Tuple<'_>) -> Result<Self, Malformed>;
}
