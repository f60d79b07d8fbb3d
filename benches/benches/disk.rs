//! Cold reads, async reads and writes.

use foreread_benches::judges::with_criterion;
use foreread_benches::sections::{asynchronous, cold, writes};

fn main() -> anyhow::Result<()> {
    with_criterion(&[cold::sequential, cold::random, asynchronous::run, writes::run])
}
