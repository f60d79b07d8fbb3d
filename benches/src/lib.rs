//! Foreread beside its peers. `docs/benchmarks.md` has the method and the figures.
//!
//! A benchmark is written once, as a [section](sections) that hands [`Contest`]s to a [`Judge`].
//! `cargo bench` judges them with criterion; the `compare` program alternates the contenders and
//! prints tables.

mod cachegrind;
pub mod command;
mod contest;
pub mod data;
pub mod heaps;
pub mod input;
pub mod judges;
mod measure;
pub mod peers;
pub mod postgres;
pub mod regression;
pub mod sections;
pub mod subject;
mod table;

pub use contest::{Contest, Judge, Target};
pub use measure::{Sample, measure};
pub use table::{Table, verdict};

/// Compiles and runs the manual's programs.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/engine.md")]
#[doc = include_str!("../../docs/bytes.md")]
struct Manual;
