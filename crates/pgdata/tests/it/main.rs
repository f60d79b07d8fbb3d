//! Tests of `pgdata`. The fixture's queries are run by the tests of the `foreread` command.

mod cache;
mod cluster;
mod damage;
#[path = "../fixture/mod.rs"]
mod fixture;
mod formats;
mod live;
mod tasks;

use std::path::Path;

use bufmgr::{Caching, Pool};
use heapam::{PAGE_SIZE, ScanOptions};
use pgdata::{Cluster, Database, Error, Query};

fn open(data: &Path) -> Result<Cluster, Error> {
    let pool = Pool::builder().page_size(PAGE_SIZE).memory(2 << 20).build().unwrap();
    Cluster::open(&pool, data, Caching::Buffered)
}

fn answer(database: &mut Database, query: &Query) -> Result<Vec<u8>, Error> {
    let mut out = Vec::new();
    database.plan(query)?.run(&ScanOptions::default(), &mut out)?;
    Ok(out)
}

/// Answers a query on a fresh pool, so that every file is read again.
fn answer_afresh(data: &Path, query: &Query) -> Result<Vec<u8>, Error> {
    answer(&mut open(data)?.database("postgres")?, query)
}

/// A generator whose seed is printed. `FOREREAD_SEED` moves all seeds, to try new cases.
fn seeded(seed: u64) -> fastrand::Rng {
    let base = std::env::var("FOREREAD_SEED").map_or(0, |base| base.parse().expect("a number"));
    println!("seed {seed} with FOREREAD_SEED={base}");
    fastrand::Rng::with_seed(seed ^ u64::rotate_left(base, 32))
}

/// The control file's bytes with one field changed, and a checksum to match.
fn edit_control(data: &Path, offset: usize, value: u32) {
    let path = data.join("global/pg_control");
    let mut bytes = std::fs::read(&path).unwrap();
    bytes[offset..offset + 4].copy_from_slice(&value.to_le_bytes());
    let crc = crc32c::crc32c(&bytes[..292]);
    bytes[292..296].copy_from_slice(&crc.to_le_bytes());
    std::fs::write(path, bytes).unwrap();
}
