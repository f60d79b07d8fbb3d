//! The pool, through its public API.

mod announcements;
mod bytes;
mod callbacks;
mod cleaning;
mod closing;
mod completions;
mod eviction;
mod files;
mod latches;
mod layers;
mod pins;
mod policy;
mod pressure;
mod queues;
mod resize;
mod rig;
mod scheduling;
mod stores;
mod tasks;
mod totals;
mod writes;
