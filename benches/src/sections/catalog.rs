//! Hits in the catalog cache.

use std::convert::Infallible;
use std::hash::Hash;
use std::hint::black_box;

use anyhow::{Context, Result};
use dashmap::DashMap;
use pgdata::cache::Cache;
use rustc_hash::FxBuildHasher;

use crate::postgres::{Cluster, Server, Settings};
use crate::{Contest, Judge, Target, data, measure};

const LOOK_UPS: usize = 2_000_000;
/// About as many rows as a new database has in `pg_class`.
const ROWS: u64 = 400;

/// Keys of one column, where PostgreSQL takes part, and of two and four.
pub fn run(judge: &mut dyn Judge) -> Result<()> {
    let cluster = Cluster::find()?;
    let server = cluster.map(|cluster| Server::start(&cluster, Settings::default())).transpose()?;
    let rows = match &server {
        Some(server) => classes(server)?,
        None => (0..ROWS).map(|row| (16_384 + 3 * row as u32, row % 30)).collect(),
    };
    for (which, hot) in [("one row", 1), ("all of `pg_class` at random", rows.len())] {
        let draws = data::draws(LOOK_UPS, hot as u64, 1);
        let keys: Vec<u32> = draws.iter().map(|&row| rows[row as usize].0).collect();
        let oids: Vec<u64> = keys.iter().map(|&oid| oid.into()).collect();
        judge.run(hits(format!("Catalog cache hit, {which}"), &rows, &keys).peer_at_best(
            "`SearchSysCache1`",
            Target::Speedup(3.0),
            &server,
            |server| server.time_catalog_lookups(&oids),
        ))?;
    }
    wider(judge, "two", |row| (16_384 + row as u32 / 8, row as i16 % 8))?;
    wider(judge, "four", |row| {
        (1976 + row as u32 / 45, row as u32 / 15 % 3, row as u32 / 5 % 3, row as i16 % 5)
    })
}

/// The oid and the number of columns of each relation.
fn classes(server: &Server) -> Result<Vec<(u32, u64)>> {
    let rows = server.query("SELECT oid, relnatts FROM pg_class")?;
    let parse = |line: &str| {
        let (oid, columns) = line.split_once('|').context("a row has two columns")?;
        Ok((oid.parse()?, columns.parse()?))
    };
    rows.lines().map(parse).collect()
}

fn wider<K: Hash + Eq + Copy>(
    judge: &mut dyn Judge,
    columns: &str,
    key: fn(u64) -> K,
) -> Result<()> {
    let rows: Vec<_> = (0..ROWS).map(|row| (key(row), row)).collect();
    let keys: Vec<_> = data::draws(LOOK_UPS, ROWS, 1).into_iter().map(key).collect();
    judge.run(hits(format!("Catalog cache hit, keys of {columns} columns"), &rows, &keys))
}

/// Each contender looks up `keys`, and adds up the rows' values.
fn hits<'a, K: Hash + Eq + Copy>(work: String, rows: &[(K, u64)], keys: &'a [K]) -> Contest<'a> {
    let mut client = Cache::new(rows.len()).client();
    for (key, value) in rows {
        let Ok(_) = client.get(key, |_| Ok::<_, Infallible>(Some(*value)));
    }
    let shared: DashMap<K, u64, FxBuildHasher> = rows.iter().copied().collect();
    Contest::new(work, keys.len(), "look-up")
        .subject("Foreread", move || {
            measure(|| {
                keys.iter().try_fold(0, |sum, key| {
                    // As between a program's look-ups, nothing of the cache stays in registers.
                    let row = black_box(&mut client).get(key, |_| anyhow::bail!("a miss"))?;
                    Ok(sum + row.map_or(0, |row| **row))
                })
            })
        })
        .peer("dashmap alone", Target::None, move || {
            let value = |key| black_box(&shared).get(key).map_or(0, |row| *row);
            measure(|| Ok(keys.iter().map(value).sum()))
        })
}
