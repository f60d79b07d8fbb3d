//! Block patterns and block lists, replayed through a read stream.
