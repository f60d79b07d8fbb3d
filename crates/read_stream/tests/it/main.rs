//! The stream, through its public API.

mod delivery;
mod descents;
mod devices;
mod held;
mod planning;
mod policy;
mod ranges;
mod readers;
mod rig;
mod sharing;
mod visits;
mod waiting;
