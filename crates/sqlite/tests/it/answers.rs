//! Seeded random databases and queries give what stock SQLite gives.

use std::{fs, thread};

use fastrand::Rng;
use foreread_sqlite::bufmgr::Pool;
use rusqlite::{Connection, MAIN_DB};

use crate::rig::*;

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

fn random_database(rng: &mut Rng, page_size: u32) -> Database {
    let auto_vacuum = pick(rng, &["NONE", "FULL", "INCREMENTAL"]);
    let encoding = pick(rng, &["UTF-8", "UTF-8", "UTF-16le"]);
    let journal = pick(rng, &["DELETE", "WAL"]);
    let table = pick(
        rng,
        &[
            "(id INTEGER PRIMARY KEY, k, v, pad)",
            "(id INTEGER PRIMARY KEY, k TEXT, v, pad)",
            "(id UNIQUE, k REAL, v, pad)",
            "(id PRIMARY KEY, k, v, pad) WITHOUT ROWID",
            "(id TEXT COLLATE NOCASE, k, v, pad, PRIMARY KEY(id DESC, v)) WITHOUT ROWID",
        ],
    );
    let key = pick(rng, &["k", "k DESC", "k, v", "k, pad"]);
    let long = format!("printf('%d%.*c', x, iif(x % 100, x % 90, x % {}), 'p')", 4 * page_size);
    let pad = pick(rng, &[SHORT_PAD, &long]);
    Database::new(&format!(
        "PRAGMA page_size = {page_size}; PRAGMA auto_vacuum = {auto_vacuum};
         PRAGMA encoding = '{encoding}'; PRAGMA journal_mode = {journal};
         CREATE TABLE t{table}; CREATE INDEX by_k ON t({key}); {}
         DELETE FROM t WHERE v % 7 = 0; UPDATE t SET pad = pad || pad WHERE v % 11 = 0;",
        insert(4000, pad)
    ))
}

fn random_query(rng: &mut Rng) -> String {
    let (low, width) = (rng.u32(..100_000), 100_000 >> rng.u32(..8));
    let range = format!("k BETWEEN {low} AND {}", low + width);
    let (order, limit) = (pick(rng, &["ASC", "DESC"]), 1 << rng.u32(..13));
    let columns = pick(rng, &["*", "v", "k", "id, length(pad)"]);
    match rng.u8(..7) {
        0 => format!("SELECT {columns} FROM t ORDER BY id {order} LIMIT {limit}"),
        1 | 2 => format!("SELECT {columns} FROM t WHERE {range} ORDER BY k {order} LIMIT {limit}"),
        3 => format!("SELECT {columns} FROM t WHERE {range} AND k % 5 = 0 ORDER BY k {order}"),
        4 => format!("SELECT a.v, b.pad FROM t a JOIN t b ON b.k = a.k WHERE a.{range}"),
        5 => format!("SELECT v % 10, max(pad) FROM t NOT INDEXED WHERE {range} GROUP BY 1"),
        _ => "SELECT count(*) FROM t".into(),
    }
}

/// Gives how many pages were foretold.
fn compare(ours: &Connection, stock: &Connection, seed: u64) -> i64 {
    let mut rng = Rng::with_seed(seed);
    for _ in 0..12 {
        let query = random_query(&mut rng);
        assert!(try_rows(ours, &query) == try_rows(stock, &query), "seed {seed}: {query}");
    }
    count(ours, "foretold")
}

#[test]
fn every_page_size_and_kind_of_table_on_threads_that_share_one_small_pool() {
    let vfs = register(|vfs| vfs);
    let foretold = thread::scope(|scope| {
        let of_size = |bits: u32| {
            let mut foretold = 0;
            for seed in (0..2).map(|round| u64::from(bits * 2 + round)) {
                let database = random_database(&mut Rng::with_seed(seed), 1 << bits);
                let ours = database.open(&vfs, "pool=2MiB");
                foretold += compare(&ours, &database.stock(), seed);
                assert_eq!(rows(&ours, "PRAGMA quick_check"), [["ok".to_owned().into()]]);
            }
            foretold
        };
        [9, 10, 11, 12, 13, 14, 15, 16]
            .map(|bits| scope.spawn(move || of_size(bits)))
            .map(|thread| thread.join().unwrap())
    });
    assert!(foretold.iter().all(|&pages| pages > 0), "{foretold:?}");
}

#[test]
fn threads_share_the_pages_of_one_database() {
    let (database, vfs) = (Database::aged("", 10_000), register(|vfs| vfs));
    let first = database.open(&vfs, "");
    rows(&first, "PRAGMA quick_check");
    thread::scope(|scope| {
        for seed in 0..4 {
            let (ours, stock) = (database.open(&vfs, ""), database.stock());
            scope.spawn(move || {
                compare(&ours, &stock, seed);
                assert!(count(&ours, "pooled") > 0);
                assert_eq!(count(&ours, "alone"), 0);
            });
        }
    });
}

#[test]
fn attached_databases_temporary_tables_and_blobs_work() {
    let main = Database::aged("PRAGMA page_size = 1024", 5000);
    let blobs = insert(50, "randomblob(x % 90000)");
    let other = Database::new(&format!("PRAGMA page_size = 8192; {TABLE} {blobs}"));
    let vfs = register(|vfs| vfs);
    let uris = [other.uri(&vfs, "kernel_cache=off"), other.path.display().to_string()];
    let [ours, stock] =
        [(main.open(&vfs, ""), &uris[0]), (main.stock(), &uris[1])].map(|(it, uri)| {
            it.execute("ATTACH ? AS other", [uri]).unwrap();
            it.execute_batch(
                "PRAGMA temp.cache_size = 5; CREATE TEMP TABLE copy AS SELECT * FROM other.t",
            )
            .unwrap();
            let longest = "SELECT id FROM other.t ORDER BY length(pad) DESC LIMIT 1";
            let id = it.query_one(longest, [], |row| row.get(0)).unwrap();
            let mut part = vec![0; 30_000];
            it.blob_open(c"other", c"t", c"pad", id, true)
                .unwrap()
                .read_at_exact(&mut part, 777)
                .unwrap();
            assert!(it.is_readonly(MAIN_DB).unwrap() == uri.contains("vfs"));
            (part, rows(&it, "SELECT * FROM main.t JOIN other.t USING (id) JOIN copy USING (id)"))
        });
    assert!(ours == stock && ours.1.len() == 50);
}

#[test]
fn damage_gives_the_rows_or_the_error_that_stock_sqlite_gives() {
    let pad = "printf('%.*c', iif(x % 20, 60, 3000), 'p')";
    let database = Database::new(&format!("PRAGMA page_size = 512; {TABLE} {}", insert(1500, pad)));
    let (sound, vfs) = (fs::read(&database.path).unwrap(), register(|vfs| vfs));
    let pages = sound.len() / 512;
    let interiors: Vec<_> = (1..pages).filter(|page| matches!(sound[page * 512], 2 | 5)).collect();
    let mut errors = 0;
    for seed in 0..40 {
        let (mut rng, mut bytes) = (Rng::with_seed(seed), sound.clone());
        for _ in 0..3 {
            // A wrong child, which may be its own ancestor, and a wrong byte.
            let [parent, child] = [(); 2].map(|()| interiors[rng.usize(..interiors.len())]);
            let child = if rng.bool() { child as u32 + 1 } else { rng.u32(..2 * pages as u32) };
            bytes[parent * 512 + 8..][..4].copy_from_slice(&child.to_be_bytes());
            bytes[rng.usize(1..pages) * 512 + rng.usize(..16)] = rng.u8(..);
        }
        bytes.truncate(sound.len() - if seed % 8 == 0 { 100 } else { 0 });
        fs::write(&database.path, bytes).unwrap();
        let (ours, stock) = (database.open(&vfs, ""), database.stock());
        for query in [SCAN, RANGE, "SELECT k FROM t ORDER BY k DESC LIMIT 9999"] {
            let expected = try_rows(&stock, query);
            errors += usize::from(expected.is_err());
            assert!(try_rows(&ours, query) == expected, "seed {seed}: {query}");
        }
    }
    assert!(errors > 20);
}

#[test]
fn a_sort_spills_to_temporary_files() {
    let database = Database::aged("", 20_000);
    let ours = database.open(&register(|vfs| vfs), "");
    ours.execute_batch("PRAGMA temp_store = FILE").unwrap();
    let query = "SELECT pad FROM t ORDER BY pad DESC";
    assert!(rows(&ours, query) == rows(&database.stock(), query));
}

#[test]
fn a_pool_of_any_page_size_serves_a_database_of_any_other() {
    for (frame_bytes, page_size) in [(512, 65536), (65536, 512), (8192, 4096)] {
        let pool = Pool::builder().page_size(frame_bytes).memory(4 << 20).build().unwrap();
        let database = Database::aged(&format!("PRAGMA page_size = {page_size}"), 5000);
        let ours = database.open(&register(|vfs| vfs.pool(pool)), "");
        compare(&ours, &database.stock(), page_size);
    }
}

#[test]
fn a_request_to_map_the_file_is_answered_as_by_an_sqlite_that_cannot() {
    let database = Database::aged("", 3000);
    let ours = database.open(&register(|vfs| vfs), "");
    for pragma in ["PRAGMA mmap_size = 100000000", "PRAGMA mmap_size"] {
        assert_eq!(ours.query_one(pragma, [], |row| row.get(0)), Ok(0));
    }
    assert_eq!(rows(&ours, SCAN), rows(&database.stock(), SCAN));
    assert!(count(&ours, "foretold") > 0);
}
