//! Cached heap scans with each switch on and off, pruning, and bulk load.

use foreread_benches::judges::with_criterion;
use foreread_benches::sections::heap;

fn main() -> anyhow::Result<()> {
    with_criterion(&[heap::sequential, heap::indexed, heap::writes])
}
