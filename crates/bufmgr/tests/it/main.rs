//! The pool, through its public API.

mod bytes;
mod callbacks;
mod closing;
mod completions;
mod eviction;
mod files;
mod layers;
mod pins;
mod queues;
mod rig;
mod scheduling;
mod stores;
mod tasks;
mod writes;
