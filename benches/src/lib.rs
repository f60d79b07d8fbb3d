//! Foreread beside its peers. `docs/benchmarks.md` has the method and the figures.
//!
//! A benchmark is written once, as a [section](sections) that hands [`Contest`]s to a [`Judge`].
//! `cargo bench` judges them with criterion; the `compare` program alternates the contenders and
//! prints tables.

mod cachegrind;
pub mod command;
pub mod data;
pub mod heaps;
pub mod input;
#[path = "../../crates/read_stream/examples/kv/engine/mod.rs"]
mod kv;
pub mod peers;
pub mod postgres;
pub mod regression;
pub mod sections;
pub mod subject;

use bench_harness::table;
pub use bench_harness::{Contest, Judge, Sample, Table, Target, judges, measure, verdict};

/// Compiles and runs the manual's programs.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/engine.md")]
struct Manual;
