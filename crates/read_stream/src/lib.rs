//! Adaptive read-ahead over a buffer pool, for pages wanted in any order.
