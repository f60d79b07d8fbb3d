//! The benchmarks, whose tables are in `docs/benchmarks`.

pub mod asynchronous;
pub mod cached;
pub mod catalog;
pub mod cold;
pub mod compaction;
pub mod heap;
pub mod held;
pub mod index;
pub mod latches;
pub mod ledger;
pub mod load;
pub mod lookups;
pub mod matrix;
pub mod memory;
pub mod mixed;
pub mod patterns;
pub mod ranges;
pub mod scan_forms;
pub mod scans;
pub mod shapes;
pub mod sharing;
pub mod traces;
pub mod watching;
pub mod writes;
pub mod ycsb;

use anyhow::Result;

use crate::Judge;

/// A named group of contests, which takes up to a minute once its data exists.
#[derive(Clone, Copy, Debug)]
pub struct Section {
    /// What `compare` calls it.
    pub name: &'static str,
    /// Prepares its contests and hands them to the judge.
    pub run: fn(&mut dyn Judge) -> Result<()>,
}

/// The middle one of `figures`, of which there must be some.
fn median(figures: impl Iterator<Item = f64>) -> f64 {
    let mut figures: Vec<_> = figures.collect();
    let middle = figures.len() / 2;
    *figures.select_nth_unstable_by(middle, f64::total_cmp).1
}

/// Every section.
pub const ALL: &[Section] = &[
    Section { name: "cached", run: cached::run },
    Section { name: "threads", run: cached::threads },
    Section { name: "coupling", run: latches::coupling },
    Section { name: "repeats", run: latches::repeats },
    Section { name: "latch-waits", run: latches::waits },
    Section { name: "tree-gets", run: ycsb::gets },
    Section { name: "ycsb-cached", run: ycsb::cached },
    Section { name: "ycsb-large", run: ycsb::large },
    Section { name: "ycsb-targets", run: ycsb::targets },
    Section { name: "held", run: held::run },
    Section { name: "ledger", run: ledger::run },
    Section { name: "branches", run: ledger::branches },
    Section { name: "memory", run: memory::run },
    Section { name: "cold-sequential", run: cold::sequential },
    Section { name: "cold-random", run: cold::random },
    Section { name: "cold-ranges", run: ranges::cold },
    Section { name: "async", run: asynchronous::run },
    Section { name: "mixed-simulated", run: mixed::simulated },
    Section { name: "mixed", run: mixed::on_disk },
    Section { name: "mixed-ceiling", run: mixed::ceiling },
    Section { name: "point-misses", run: sharing::point_misses },
    Section { name: "task-misses", run: sharing::task_misses },
    Section { name: "idle-streams", run: sharing::idle_streams },
    Section { name: "simulated", run: patterns::simulated },
    Section { name: "restraint", run: patterns::restraint },
    Section { name: "dense-patterns", run: patterns::dense },
    Section { name: "scattered-patterns", run: patterns::scattered },
    Section { name: "gaps-patterns", run: patterns::gaps },
    Section { name: "cached-patterns", run: patterns::cached },
    Section { name: "catalog", run: catalog::run },
    Section { name: "table-scans", run: scans::cached_tables },
    Section { name: "index-scans", run: scans::cached_indexes },
    Section { name: "cold-scans", run: scans::cold },
    Section { name: "cold-scans-command", run: scans::cold_command },
    Section { name: "csv", run: scans::csv },
    Section { name: "csv-shapes", run: shapes::run },
    Section { name: "csv-documents", run: shapes::documents },
    Section { name: "csv-threads", run: shapes::threads },
    Section { name: "heap-sequential", run: heap::sequential },
    Section { name: "heap-indexed", run: heap::indexed },
    Section { name: "index-workloads", run: index::run },
    Section { name: "index-branches", run: index::branches },
    Section { name: "lookups", run: lookups::run },
    Section { name: "async-scans", run: scan_forms::asynchronous },
    Section { name: "writable-scans", run: scan_forms::writable },
    Section { name: "heap-writes", run: heap::writes },
    Section { name: "compaction", run: compaction::run },
    Section { name: "writes", run: writes::run },
    Section { name: "gets-and-updates", run: load::gets_and_updates },
    Section { name: "eviction", run: load::eviction },
    Section { name: "held-pool", run: load::held_pool },
    Section { name: "extremes", run: load::extremes },
    Section { name: "tracing", run: traces::run },
    Section { name: "watching", run: watching::run },
    Section { name: "engines", run: matrix::engines },
    Section { name: "kernel-cached", run: matrix::kernel_cached },
    Section { name: "page-sizes", run: matrix::page_sizes },
    Section { name: "pools", run: matrix::pools },
    Section { name: "files", run: matrix::files },
    Section { name: "large", run: matrix::large },
    Section { name: "replay", run: matrix::replay },
];
