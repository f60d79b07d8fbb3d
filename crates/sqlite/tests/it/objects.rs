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
