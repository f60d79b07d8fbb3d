//! Cached pins and streams, threads, pins held, and memory.

use foreread_benches::judges::with_criterion;
use foreread_benches::sections::{cached, held, ledger, memory};

fn main() -> anyhow::Result<()> {
    with_criterion(&[cached::run, cached::threads, held::run, ledger::run, memory::run])
}
