//! Page compaction.

use foreread_benches::judges::with_criterion;
use foreread_benches::sections::compaction;

fn main() -> anyhow::Result<()> {
    with_criterion(&[compaction::run])
}
