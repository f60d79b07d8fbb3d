//! Which tuples a snapshot sees: for one tuple, a whole page, or a HOT chain.

pub(crate) mod chain;
pub(crate) mod judge;
pub(crate) mod rows;
pub(crate) mod snapshot;
pub(crate) mod transactions;
