//! Tests of `replay` through its public API.

mod patterns;
