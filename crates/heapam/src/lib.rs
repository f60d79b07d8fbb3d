//! Heap pages and scans in PostgreSQL's format, with I/O and CPU prefetch.
