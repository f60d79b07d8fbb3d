//! Making and changing heaps.

pub(crate) mod bulk_file;
pub(crate) mod change;
pub(crate) mod hooks;
mod journal;
pub(crate) mod load;
pub(crate) mod load_options;
pub(crate) mod prune;
mod pruner;
mod redo;
mod rows;
mod space;
pub(crate) mod table;
