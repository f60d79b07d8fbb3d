//! The pool, through its public API.

mod callbacks;
mod closing;
mod eviction;
mod files;
mod pins;
mod rig;
mod tasks;
mod writes;
