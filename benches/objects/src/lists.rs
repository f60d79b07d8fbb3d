//! Sequential, strided and random lists of pages.

use anyhow::Result;
use bench_harness::{Contest, Table, Target, verdict};
use object_store::ObjectStoreExt;

use crate::{
    bucket::{Bucket, PAGE, stream},
    peers::{Tuning, buf_reader, get_ranges, tuned_loop},
    results::{Meter, Results},
};

const OBJECT: &str = "gibibyte";
const PAGES: u64 = (1 << 30) / PAGE;
/// The peers that are left at their defaults, and the least geometric mean over each.
const DEFAULTS: [&str; 2] = ["`get_ranges`", "`BufReader`"];
const MEAN_SPEEDUP: f64 = 2.0;

struct List {
    name: &'static str,
    blocks: Vec<u64>,
    /// The loop's settings, as depth and KiB: the best of a wider search, and their neighbours.
    tunings: &'static [(usize, u64)],
    /// `BufReader` would take up to minutes, so it is timed on one of this many parts.
    parts: u32,
}

fn lists() -> [List; 4] {
    let mut random: Vec<_> = (0..PAGES).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut random);
    random.truncate(4096);
    let stride = |step| (0..PAGES / 4).step_by(step).collect();
    let long = &[(32, 2048), (32, 4096), (16, 8192)];
    [
        List { name: "Sequential, 256 MiB", blocks: stride(1), tunings: long, parts: 16 },
        List { name: "Every 4th page of 256 MiB", blocks: stride(4), tunings: long, parts: 16 },
        List {
            name: "Every 16th page of 256 MiB",
            blocks: stride(16),
            tunings: &[(32, 4096), (64, 1024), (256, 8)],
            parts: 16,
        },
        List {
            name: "4,096 random pages of 1 GiB",
            blocks: random,
            tunings: &[(128, 8), (256, 8)],
            parts: 256,
        },
    ]
}

pub fn run(bucket: &Bucket) -> Result<String> {
    bucket.put_random(OBJECT, PAGES);
    let object = &bucket.runtime.block_on(bucket.store.head(&OBJECT.into()))?;
    let (mut results, mut speedups) = (Results::new(), Vec::new());
    for List { name, blocks, tunings, parts } in &lists() {
        let meter = &Meter::new(&bucket.proxy);
        let tunings = tunings.iter().map(|&(depth, request_kib)| Tuning { depth, request_kib });
        let contest = Contest::new(*name, 1, "list")
            .subject("Foreread", || {
                let file = bucket.open(OBJECT)?;
                meter.measure("Foreread", || stream(&file, blocks))
            })
            .peer(DEFAULTS[0], Target::Speedup(1.0), || {
                meter.measure(DEFAULTS[0], || get_ranges(bucket, object, blocks))
            })
            .peer(DEFAULTS[1], Target::Speedup(1.0), || {
                let part = &blocks[..blocks.len() / *parts as usize];
                meter.measure_part(DEFAULTS[1], *parts, || buf_reader(bucket, object, part))
            })
            .peer_at_best("tuned loop", Target::Speedup(0.85), tunings, |&tuning| {
                let label = format!("tuned loop ({tuning})");
                meter.measure(&label, || tuned_loop(bucket, object, blocks, tuning))
            });
        speedups.push(results.run(name, contest, meter)?);
    }
    let mut means = Table::new(&["Over all lists, against", "Geometric mean", "Target", "Met"]);
    for (peer, name) in DEFAULTS.into_iter().enumerate() {
        let product: f64 = speedups.iter().map(|over| over[peer]).product();
        let mean = product.powf(1.0 / speedups.len() as f64);
        let met = verdict(mean >= MEAN_SPEEDUP);
        means.row([name.into(), format!("{mean:.2}x"), format!("{MEAN_SPEEDUP}x"), met]);
    }
    Ok(format!("{}\n{means}\n", results.0))
}
