//! Tests of `replay` through its public API.

mod lists;
mod patterns;
mod prepare;
