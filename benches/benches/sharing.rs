//! Mixed loads, single misses and idle streams.

use foreread_benches::judges::with_criterion;
use foreread_benches::sections::{mixed, sharing};

fn main() -> anyhow::Result<()> {
    with_criterion(&[
        mixed::simulated,
        mixed::on_disk,
        sharing::point_misses,
        sharing::task_misses,
        sharing::idle_streams,
    ])
}
