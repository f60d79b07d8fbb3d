//! The pool, through its public API.

mod eviction;
mod files;
mod pins;
mod rig;
mod tasks;
mod writes;
