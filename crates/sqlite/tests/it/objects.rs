//! Databases in a bucket on loopback.

use std::fs;

use foreread_sqlite::last_error;
use object_rig::{BUCKET, Minio, Origin, Server, settings};
use rusqlite::{Connection, ErrorCode};

use crate::rig::*;

struct Bucket<S> {
    server: S,
    vfs: String,
}

impl<S: Server> Bucket<S> {
    fn on(server: S) -> Self {
        let vfs = register(|vfs| vfs.object_settings(settings(server.address())));
        Self { server, vfs }
    }

    fn put(&self, database: &Database) {
        self.server.put("app.db", fs::read(&database.path).unwrap());
    }

    fn open(&self, parameters: &str) -> rusqlite::Result<Connection> {
        let Self { vfs, .. } = self;
        Connection::open(format!("file:app?vfs={vfs}&url=s3://{BUCKET}/app.db&{parameters}"))
    }
}

fn is_read_ahead_and_shared(server: impl Server) {
    let bucket = Bucket::on(server);
    for pragma in ["page_size = 1024", "page_size = 16384", "journal_mode = WAL"] {
        let database = Database::aged(&format!("PRAGMA {pragma}"), 20_000);
        bucket.put(&database);
        for query in [SCAN, RANGE] {
            let ours = bucket.open("").unwrap();
            assert_eq!(rows(&ours, query), rows(&database.stock(), query));
            assert!(count(&ours, "foretold") > 5 * count(&ours, "alone"), "{pragma}: {query}");

            let second = bucket.open("").unwrap();
            assert_eq!(rows(&second, query), rows(&ours, query));
            assert_eq!(count(&second, "alone"), 0);
            let code = ours.execute_batch("DELETE FROM t").unwrap_err().sqlite_error_code();
            assert_eq!(code, Some(ErrorCode::ReadOnly));
        }
    }
}

#[test]
fn an_object_is_read_ahead_and_shared() {
    is_read_ahead_and_shared(Origin::start().unwrap());
}

#[test]
#[ignore = "needs FOREREAD_MINIO"]
fn an_object_of_a_real_server_is_too() {
    is_read_ahead_and_shared(Minio::start().unwrap());
}

#[test]
fn a_replaced_object_fails_its_old_connections_and_serves_new_ones() {
    let bucket = Bucket::on(Origin::start().unwrap());
    let [old, new] = [3000, 4000].map(|rows| Database::aged("", rows));
    bucket.put(&old);
    let before = bucket.open("").unwrap();
    bucket.put(&new);
    assert_eq!(rows(&bucket.open("").unwrap(), SCAN), rows(&new.stock(), SCAN));
    let code = try_rows(&before, SCAN).unwrap_err().sqlite_error_code();
    assert_eq!(code, Some(ErrorCode::SystemIoFailure));
    assert!(last_error().unwrap().contains("replaced"));
}

#[test]
fn a_missing_object_and_one_with_a_log_are_refused_by_name() {
    let bucket = Bucket::on(Origin::start().unwrap());
    bucket.open("").unwrap_err();
    assert!(last_error().unwrap().contains("app.db"));
    bucket.server.put("app.db", Vec::new());
    assert!(rows(&bucket.open("").unwrap(), "SELECT * FROM sqlite_schema").is_empty());

    bucket.put(&Database::aged("PRAGMA journal_mode = WAL", 10));
    bucket.server.put("app.db-wal", vec![1; 100]);
    bucket.open("").unwrap_err();
    assert!(last_error().unwrap().contains("write-ahead log"));
    assert_eq!(rows(&bucket.open("immutable=1").unwrap(), "SELECT * FROM t").len(), 10);
}

#[test]
fn an_object_that_is_put_back_serves_new_connections() {
    let (bucket, database) = (Bucket::on(Origin::start().unwrap()), Database::aged("", 3000));
    bucket.put(&database);
    let before = bucket.open("").unwrap();
    bucket.server.delete("app.db");
    try_rows(&before, SCAN).unwrap_err();
    bucket.put(&database);
    assert_eq!(rows(&bucket.open("").unwrap(), SCAN), rows(&database.stock(), SCAN));
}

/// An object has no locks, so nothing tells the VFS that a query has ended.
#[test]
fn idle_connections_leave_the_smallest_pool_to_the_others() {
    let (bucket, database) = (Bucket::on(Origin::start().unwrap()), Database::aged("", 20_000));
    bucket.put(&database);
    let stock = database.stock();
    let stop_early = |nth| {
        let ours = bucket.open("pool=1MiB").unwrap();
        let query = format!("SELECT v FROM t WHERE k > {} ORDER BY k LIMIT 6", nth * 300);
        assert_eq!(rows(&ours, &query), rows(&stock, &query));
        ours
    };
    let idle: Vec<_> = (0..150).map(stop_early).collect();
    assert_eq!(rows(&idle[0], SCAN), rows(&stock, SCAN));
}

#[test]
fn the_log_is_looked_for_whatever_follows_the_name() {
    let bucket = Bucket::on(Origin::start().unwrap());
    bucket.put(&Database::aged("PRAGMA journal_mode = WAL", 10));
    let url = format!("http://{}/{BUCKET}/app.db%23part", bucket.server.address());
    let open = || Connection::open(format!("file:app?vfs={}&url={url}", bucket.vfs));
    open().unwrap();
    bucket.server.put("app.db-wal", vec![1; 100]);
    open().unwrap_err();
}
