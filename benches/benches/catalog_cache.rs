//! Hits in the catalog cache, beside a shared map and PostgreSQL's own.

use foreread_benches::judges::with_criterion;
use foreread_benches::sections::catalog;

fn main() -> anyhow::Result<()> {
    with_criterion(&[catalog::run])
}
