//! Range scans and bulk build of B-trees in PostgreSQL's format.

mod build;
mod dead;
mod format;
mod key;
mod leaves;
mod level;
mod range;
mod scan;
mod table_index;
mod tree;

pub use build::BTreeBuilder;
pub use format::meta::Root;
pub use format::node::Node;
pub use format::tuple::{IndexTuple, MAX_COLUMNS, MAX_ENTRY_SIZE};
pub use heapam::Error;
pub use key::{Compare, CompareFn, Key, KeyColumn, Nulls, Order};
pub use range::KeyRange;
pub use scan::{LeafBatch, RangeScan};
pub use tree::BTree;
