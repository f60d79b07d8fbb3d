//! The stream, through its public API.

mod delivery;
mod policy;
mod rig;
mod sharing;
