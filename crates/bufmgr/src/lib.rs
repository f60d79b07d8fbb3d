//! A buffer pool for storage engines: pins, latches, scan-resistant eviction and write-back.
