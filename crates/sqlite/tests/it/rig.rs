//! A database that has aged, and a VFS of its own for each test.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use foreread_sqlite::{
    Vfs,
    bufmgr::{
        Pool,
        pageio::{Device, Simulator},
    },
};
use rusqlite::{Connection, types::Value};
use tempfile::TempDir;

/// Fills `t` with `rows` rows in random order, the same each time. `pad` is an expression of `x`,
/// which is a row's random number.
pub fn insert(rows: u32, pad: &str) -> String {
    format!(
        "WITH RECURSIVE draws(n, x) AS (
            SELECT 1, 77 UNION ALL SELECT n + 1, x * 48271 % 2147483647 FROM draws WHERE n < {rows}
         )
         INSERT INTO t SELECT x - 1000000000, x * 69621 % 2147483647 % 100000, n, {pad} FROM draws;"
    )
}

pub const TABLE: &str =
    "CREATE TABLE t(id INTEGER PRIMARY KEY, k INT, v INT, pad); CREATE INDEX by_k ON t(k);";
pub const SHORT_PAD: &str = "printf('%d%.*c', x, 50 + x % 100, 'p')";
pub const SCAN: &str = "SELECT count(*), sum(v), sum(length(pad)) FROM t NOT INDEXED";
pub const RANGE: &str = "SELECT sum(v) FROM t INDEXED BY by_k WHERE k BETWEEN 20000 AND 25000";

pub struct Database {
    pub path: PathBuf,
    _folder: TempDir,
}

impl Database {
    pub fn new(sql: &str) -> Self {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let database = Self { path: folder.path().join("test.db"), _folder: folder };
        database.stock().execute_batch(sql).unwrap();
        database
    }

    /// One table and its index, after `pragmas`.
    pub fn aged(pragmas: &str, rows: u32) -> Self {
        Self::new(&format!("{pragmas}; {TABLE} {}", insert(rows, SHORT_PAD)))
    }

    pub fn stock(&self) -> Connection {
        let connection = Connection::open(&self.path).unwrap();
        connection.busy_timeout(Duration::from_secs(60)).unwrap();
        connection.execute_batch("PRAGMA synchronous = OFF").ok();
        connection
    }

    pub fn uri(&self, vfs: &str, parameters: &str) -> String {
        format!("file:{}?vfs={vfs}&{parameters}", self.path.display())
    }

    /// A connection that reads through the pool though the kernel has the file, and that keeps few
    /// pages itself.
    pub fn open(&self, vfs: &str, parameters: &str) -> Connection {
        let uri = self.uri(vfs, &format!("kernel_cache=off&{parameters}"));
        let connection = Connection::open(uri).unwrap();
        connection.busy_timeout(Duration::from_secs(60)).unwrap();
        connection.execute_batch("PRAGMA cache_size = 20").ok();
        connection
    }
}

/// Registers a VFS under a new name, and gives that.
pub fn register(configure: impl FnOnce(Vfs) -> Vfs) -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let name = format!("test{}", NEXT.fetch_add(1, Relaxed));
    configure(Vfs::named(&name)).register().unwrap();
    name
}

/// A VFS whose pool is on a simulated device.
pub struct Simulated {
    pub vfs: String,
    pub pool: Pool,
    pub device: Arc<Simulator>,
}

impl Simulated {
    pub fn new() -> Self {
        let device = Arc::new(Simulator::new(Device::CLOUD));
        let pool = Pool::builder().page_size(4096).memory(32 << 20).engine(device.clone());
        let pool = pool.build().unwrap();
        Self { vfs: register(|vfs| vfs.pool(pool.clone())), pool, device }
    }
}

pub type Rows = Vec<Vec<Value>>;

pub fn try_rows(connection: &Connection, sql: &str) -> rusqlite::Result<Rows> {
    let mut statement = connection.prepare(sql)?;
    let columns = statement.column_count();
    statement.query_map([], |row| (0..columns).map(|it| row.get(it)).collect())?.collect()
}

#[track_caller]
pub fn rows(connection: &Connection, sql: &str) -> Rows {
    try_rows(connection, sql).unwrap()
}

/// One of the counts of `PRAGMA foreread_stats`.
pub fn count(connection: &Connection, name: &str) -> i64 {
    let stats: String = connection.query_one("PRAGMA foreread_stats", [], |it| it.get(0)).unwrap();
    connection.query_one("SELECT ?1 ->> ?2", [&stats, name], |row| row.get(0)).unwrap()
}
