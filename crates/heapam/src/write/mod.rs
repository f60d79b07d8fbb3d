//! Making and changing heaps.

pub(crate) mod bulk_file;
pub(crate) mod load;
