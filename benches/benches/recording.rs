//! What recording a run costs, and reporting on a long one.

use foreread_benches::judges::with_criterion;
use foreread_benches::sections::traces;

fn main() -> anyhow::Result<()> {
    with_criterion(&[traces::run])
}
