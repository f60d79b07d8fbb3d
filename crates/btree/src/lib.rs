//! Range scans and bulk build of B-trees in PostgreSQL's format.
