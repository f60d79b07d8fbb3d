//! The stream, through its public API.

mod delivery;
mod devices;
mod policy;
mod rig;
mod sharing;
mod visits;
mod waiting;
