//! Whole queries on an SQLite database in which the input changes a few bytes. This reaches what no
//! single page does: the header's checks, and walks along wrong links. The VFS must give the rows
//! or the error that SQLite's own gives.
#![no_main]

use std::sync::{Arc, LazyLock};

use bufmgr::Pool;
use bufmgr::pageio::{Device, Simulator};
use foreread_fuzz::scratch_folder;
use foreread_sqlite::Vfs;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};

const PAGE_BYTES: usize = 512;
const SCHEMA: &str = "
    PRAGMA page_size = 512;
    CREATE TABLE t(id INTEGER PRIMARY KEY, k, pad);
    CREATE INDEX t_by_k ON t(k);
    CREATE TABLE w(name PRIMARY KEY, k, pad) WITHOUT ROWID;
    CREATE INDEX w_by_k ON w(k);
    WITH RECURSIVE rows(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM rows WHERE n < 250)
    INSERT INTO t SELECT n * 89 % 251, n * 7 % 100, printf('%.*c', iif(n % 40, 90, 2000), 'p') FROM rows;
    INSERT INTO w SELECT 'row ' || id, k, pad FROM t WHERE id < 100;";
/// Each has a limit, since wrong links can repeat rows without end.
const QUERIES: [&str; 6] = [
    "SELECT pad FROM t LIMIT 300",
    "SELECT k FROM t NOT INDEXED ORDER BY id DESC LIMIT 300",
    "SELECT pad FROM t INDEXED BY t_by_k WHERE k > 50 LIMIT 300",
    "SELECT pad FROM t INDEXED BY t_by_k ORDER BY k DESC LIMIT 100",
    "SELECT pad FROM w LIMIT 300",
    "SELECT pad FROM w INDEXED BY w_by_k WHERE k > 10 LIMIT 300",
];

/// The sound database. Making it also registers the VFS.
static SOUND: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let device = Arc::new(Simulator::new(Device::CLOUD));
    let pool = Pool::builder().page_size(1024).memory(1 << 20).engine(device).build().unwrap();
    Vfs::named("foreread").pool(pool).register().unwrap();
    let folder = scratch_folder();
    let path = folder.path().join("sound");
    Connection::open(&path).unwrap().execute_batch(SCHEMA).unwrap();
    std::fs::read(path).unwrap()
});

/// A digest of each row, or the error.
fn answer(uri: &str, query: &str) -> rusqlite::Result<Vec<u64>> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let connection = Connection::open_with_flags(uri, flags)?;
    // Without the check, SQLite may read past a damaged page, and answer differently each time.
    connection.execute_batch("PRAGMA cell_size_check = ON; PRAGMA cache_size = 20")?;
    let digest = |row: &rusqlite::Row<'_>| match row.get_ref(0)? {
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Ok(crc32fast::hash(bytes).into()),
        ValueRef::Integer(number) => Ok(number.cast_unsigned()),
        ValueRef::Real(number) => Ok(number.to_bits()),
        ValueRef::Null => Ok(0),
    };
    connection.prepare(query)?.query_map([], digest)?.collect()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&[query, cut], edits)) = input.split_first_chunk() else { return };
    let mut bytes = SOUND.clone();
    // Each edit is a page, a place in it, and a value. The places near a page's start, where its
    // header is, are the likeliest.
    for &[page, low, high, value] in edits.as_chunks().0.iter().take(8) {
        let within = usize::from(u16::from_le_bytes([low, high & 1]) >> (high >> 5));
        bytes[(usize::from(page) * PAGE_BYTES + within) % SOUND.len()] = value;
    }
    bytes.truncate(SOUND.len() - usize::from(cut.saturating_sub(240)) * 100);
    // A header that claims WAL mode makes SQLite put files beside the database.
    let folder = scratch_folder();
    let path = folder.path().join("damaged");
    std::fs::write(&path, bytes).unwrap();

    let query = QUERIES[usize::from(query) % QUERIES.len()];
    let stock = format!("file:{}", path.display());
    let ours = answer(&format!("{stock}?vfs=foreread&kernel_cache=off"), query);
    assert_eq!(ours, answer(&stock, query), "{query}");
});
