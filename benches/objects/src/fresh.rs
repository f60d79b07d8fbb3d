//! Short scans in a new pool, counted in round trips.

use anyhow::Result;
use bench_harness::{Contest, Table, judges::alternate, table::time, verdict};
use bytesize::ByteSize;
use object_store::ObjectStoreExt;

use crate::{
    bucket::{Bucket, PAGE, stream},
    results::Meter,
};

const OBJECT: &str = "short";
const MOST_ROUND_TRIPS: f64 = 3.0;

pub fn run(bucket: &Bucket) -> Result<String> {
    bucket.put_random(OBJECT, 4096);
    let header =
        ["Scan", "Wall", "Requests", "Bytes", "One round trip", "Round trips", "Target", "Met"];
    let mut table = Table::new(&header);
    for pages in [8, 128, 512, 1024] {
        let (meter, blocks) = (Meter::new(&bucket.proxy), Vec::from_iter(0..pages));
        let one_byte = || {
            Ok(bucket.runtime.block_on(bucket.store.get_range(&OBJECT.into(), 0..1))?.len() as u64)
        };
        let mut contest = Contest::new("fresh scan", 1, "scan")
            .rounds(11)
            .subject("scan", || {
                let file = bucket.open(OBJECT)?;
                meter.measure("scan", || stream(&file, &blocks))
            })
            .peer("one byte", bench_harness::Target::None, || {
                Ok(meter.measure("one byte", one_byte)?.unchecked())
            });
        let standings = alternate(&mut contest)?;
        let [scan_ns, trip_ns] = [0, 1].map(|at| standings[at].median.wall.as_nanos() as f64);
        let ([requests, bytes], round_trips) = (meter.take("scan"), scan_ns / trip_ns);
        table.row([
            ByteSize(pages * PAGE).to_string(),
            time(scan_ns),
            requests,
            bytes,
            time(trip_ns),
            format!("{round_trips:.2}"),
            format!("at most {MOST_ROUND_TRIPS}"),
            verdict(round_trips <= MOST_ROUND_TRIPS),
        ]);
    }
    Ok(format!("{table}\n"))
}
