//! A crash-safe B+tree of 64-bit keys and values, with its own page format and log.

pub mod log;
pub mod node;
pub mod store;
pub mod tree;

pub const PAGE_SIZE: usize = 4096;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
