//! Reads the tables of a stopped PostgreSQL 18 cluster.
