//! Tests of `replay` through its public API.

mod lists;
mod mix;
mod patterns;
mod prepare;
