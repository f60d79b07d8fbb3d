//! The contests.

use std::{fs, path::Path, time::Instant};

use anyhow::Result;
use bench_harness::{Contest, Judge, Sample, Target, data::wake_free_memory};
use object_rig::{BUCKET, Link, Minio, Proxy, Server, settings};
use replay::uncache;

use crate::{shell::Shell, shop::Shop};

const ROWS: u64 = 2_000_000;
const NOTE_BYTES: u64 = 70;
const FETCHED: u64 = 20_000;
const LOOK_UPS: u64 = 1000;

#[derive(Clone, Copy)]
enum Reader<'a> {
    /// With the extension at this path.
    Foreread(&'a Path),
    Stock,
    Mapped,
}

impl Reader<'_> {
    /// A shell that has `shop` open, and has read none of its tables.
    fn open(self, shop: &Shop) -> Result<Shell> {
        let (extension, query, pragma) = match self {
            Self::Foreread(extension) => (Some(extension), "?vfs=foreread", ""),
            Self::Stock => (None, "", ""),
            Self::Mapped => (None, "", "PRAGMA mmap_size = 100000000000;"),
        };
        let mut shell = Shell::start(extension, &[])?;
        shell.send(&format!(".open --readonly 'file:{}{query}'\n{pragma}", shop.path.display()))?;
        Ok(shell)
    }

    fn cold(self, shop: &Shop, script: &str) -> Result<Sample> {
        uncache(&shop.path)?;
        wake_free_memory((shop.path.metadata()?.len() >> 19).min(2500) as usize)?;
        self.open(shop)?.time(script)
    }

    fn cached(self, shop: &Shop, script: &str) -> Result<Sample> {
        shop.cache()?;
        self.open(shop)?.time(script)
    }

    /// The second time, in a process that found the database cold the first time.
    fn again(self, shop: &Shop, script: &str) -> Result<Sample> {
        uncache(&shop.path)?;
        let mut shell = self.open(shop)?;
        shell.time(script)?;
        shell.time(script)
    }
}

fn cold_contest<'a>(
    (name, script): &'a (&str, String),
    shop: &'a Shop,
    extension: &'a Path,
    [stock, mapped]: [Target; 2],
) -> Contest<'a> {
    Contest::new(*name, 1, "query")
        .subject("Foreread", || Reader::Foreread(extension).cold(shop, script))
        .peer("stock", stock, || Reader::Stock.cold(shop, script))
        .peer("`mmap_size`", mapped, || Reader::Mapped.cold(shop, script))
}

pub fn aged(judge: &mut dyn Judge, extension: &Path) -> Result<()> {
    let shop = Shop::aged(ROWS, NOTE_BYTES)?;
    for (query, times) in shop.long_queries(ROWS, FETCHED).iter().zip([5.0, 3.0, 3.0, 3.0]) {
        judge.run(cold_contest(query, &shop, extension, [times, 1.3].map(Target::Speedup)))?;
    }
    Ok(())
}

/// A scan is of a part of the table, since the peers would take minutes for all of it.
pub fn large(judge: &mut dyn Judge, extension: &Path) -> Result<()> {
    let shop = Shop::aged(7_000_000, 900)?;
    let queries = [
        ("table scan, 2% of it", shop.table_scan(140_000)),
        ("index range", shop.index_range(FETCHED, "ASC")),
        ("covering scan, 20% of it", shop.covering_scan(1_400_000)),
    ];
    let contest = |query| cold_contest(query, &shop, extension, [Target::None; 2]).rounds(3);
    queries.iter().try_for_each(|query| judge.run(contest(query)))
}

/// Where there is nothing to gain.
pub fn even(judge: &mut dyn Judge, extension: &Path) -> Result<()> {
    let aged = Shop::aged(ROWS, NOTE_BYTES)?;
    let vacuumed = aged.vacuumed()?;
    let [look_ups, limits] = Shop::short_queries(LOOK_UPS);
    for (shop, (name, script), units) in [
        (&vacuumed, ("table scan after `VACUUM`", aged.table_scan(ROWS)), 1),
        (&vacuumed, ("covering scan after `VACUUM`", aged.covering_scan(ROWS)), 1),
        (&aged, look_ups, LOOK_UPS),
        (&aged, limits, LOOK_UPS),
    ] {
        judge.run(
            Contest::new(name, units as usize, "query")
                .rounds(11)
                .subject("Foreread", || Reader::Foreread(extension).cold(shop, &script))
                .peer("stock", Target::Within(1.05), || Reader::Stock.cold(shop, &script)),
        )?;
    }
    let [(_, look_up), _] = Shop::short_queries(1);
    let whole_process = |reader: Reader<'_>| {
        uncache(&aged.path)?;
        let start = Instant::now();
        let sample = reader.open(&aged)?.time(&look_up)?;
        Ok(Sample { wall: start.elapsed(), ..sample })
    };
    judge.run(
        Contest::new("start the shell, look up, exit", 1, "process")
            .rounds(21)
            .subject("Foreread", || whole_process(Reader::Foreread(extension)))
            .peer("stock", Target::Within(1.05), || whole_process(Reader::Stock)),
    )
}

pub fn cached(judge: &mut dyn Judge, extension: &Path) -> Result<()> {
    let (shop, ours) = (Shop::aged(ROWS, NOTE_BYTES)?, Reader::Foreread(extension));
    let [scan, range, _, covering] = shop.long_queries(ROWS, FETCHED);
    let [look_ups, _] = Shop::short_queries(LOOK_UPS);
    for (name, script) in [&scan, &range, &covering, &look_ups] {
        judge.run(
            Contest::new(format!("{name}, in the kernel's cache"), 1, "run")
                .rounds(11)
                .subject("Foreread", || ours.cached(&shop, script))
                .peer("stock", Target::Within(1.2), || Reader::Stock.cached(&shop, script)),
        )?;
    }
    for (name, script) in [&scan, &range, &covering] {
        judge.run(
            Contest::new(format!("{name}, again after a cold run"), 1, "run")
                .subject("Foreread", || ours.again(&shop, script))
                .peer("stock", Target::Within(1.0), || Reader::Stock.again(&shop, script)),
        )?;
    }
    Ok(())
}

/// The queries are short, since without read-ahead each page takes 30 ms.
pub fn objects(judge: &mut dyn Judge, extension: &Path) -> Result<()> {
    let (shop, server) = (Shop::aged(200_000, NOTE_BYTES)?, Minio::start()?);
    server.put("shop.db", fs::read(&shop.path)?);
    let proxy = Proxy::start(server.address(), Link::OBJECT_STORE)?;
    let time = |parameters: &str, script: &str| {
        let mut shell = Shell::start(Some(extension), &settings(proxy.address()))?;
        let uri = format!("file:shop?vfs=foreread&url=s3://{BUCKET}/shop.db{parameters}");
        shell.send(&format!(".open --readonly '{uri}'"))?;
        shell.time(script)
    };
    let mut queries = shop.long_queries(20_000, 600);
    queries[3].1 = shop.covering_scan(120_000);
    for (name, script) in &queries {
        judge.run(
            Contest::new(*name, 1, "query")
                .rounds(1)
                .subject("Foreread", || time("", script))
                .peer("`read_ahead=off`", Target::Speedup(20.0), || {
                    time("&read_ahead=off", script)
                }),
        )?;
    }
    Ok(())
}
