//! The real pool under loom, through its public API. Run by `.ci/deep loom`.
//!
//! Loom fails a model on a data race on a frame's bytes, and on a deadlock. Its clock never runs
//! out, so a lost wake-up is a deadlock even where a timeout would have hidden it.
#![cfg(loom)]

mod announcements;
mod devices;
mod files;
mod frames;
mod latches;
mod line;
mod reads;
mod tasks;
mod world;
mod writes;
