//! The VFS against stock SQLite.

mod answers;
mod forecasts;
mod locks;
#[cfg(feature = "urls")]
mod objects;
mod refusals;
mod rig;
mod shell;
mod writers;
