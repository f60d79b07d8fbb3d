//! The benchmarks, in the order in which `docs/benchmarks.md` shows them.

use anyhow::Result;

use crate::Judge;

/// A named group of contests, which takes under 40 seconds once its data exists.
#[derive(Clone, Copy, Debug)]
pub struct Section {
    /// What `compare` calls it.
    pub name: &'static str,
    /// Prepares its contests and hands them to the judge.
    pub run: fn(&mut dyn Judge) -> Result<()>,
}

/// Every section.
pub const ALL: &[Section] = &[];
