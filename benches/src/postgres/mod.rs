//! PostgreSQL 18 as a peer, when `FOREREAD_PG_BIN` names its `bin` directory.
//!
//! The [`Cluster`] is made once and stays stopped, so that Foreread can read it. A [`Server`] runs
//! on a throwaway clone whose large files are hard links: both sides read the same disk blocks.

mod cluster;
mod process;
mod server;

pub use cluster::Cluster;
pub use server::{Checksums, IoMethod, Server, Settings};
