//! Every index workload with read-ahead and without, in one table.

use foreread_benches::judges::with_criterion;
use foreread_benches::sections::index;

fn main() -> anyhow::Result<()> {
    with_criterion(&[index::run])
}
