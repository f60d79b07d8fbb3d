//! Writes, bad parameters and files that are not sound databases.

use std::{fs, io::ErrorKind};

use foreread_sqlite::{Vfs, last_error};
use rusqlite::{Connection, ErrorCode};

use crate::rig::*;

#[test]
fn a_write_gets_the_read_only_error_and_changes_nothing() {
    foreread_sqlite::register().unwrap();
    for mode in ["DELETE", "WAL"] {
        let database = Database::aged(&format!("PRAGMA journal_mode = {mode}"), 100);
        let before = fs::read(&database.path).unwrap();
        let ours = database.open("foreread", "mode=rwc");
        for sql in ["DELETE FROM t", "CREATE TABLE u(x)", "VACUUM", "PRAGMA user_version = 1"] {
            let code = ours.execute_batch(sql).unwrap_err().sqlite_error_code();
            assert_eq!(code, Some(ErrorCode::ReadOnly), "{sql}");
        }
        drop(ours);
        assert!(fs::read(&database.path).unwrap() == before);
    }
}

#[test]
fn a_crashed_writers_journal_is_refused_as_by_any_read_only_connection() {
    let [source, crashed] = [(); 2].map(|()| Database::aged("", 3000));
    let writer = source.stock();
    writer.execute_batch("PRAGMA cache_size = 5; BEGIN; UPDATE t SET v = 0").unwrap();
    for extension in ["db", "db-journal"] {
        fs::copy(source.path.with_extension(extension), crashed.path.with_extension(extension))
            .unwrap();
    }
    let ours = crashed.open(&register(|vfs| vfs), "");
    let code = try_rows(&ours, SCAN).unwrap_err().sqlite_error().unwrap().extended_code.get();
    assert_eq!(code, rusqlite::ffi::SQLITE_READONLY_ROLLBACK);
    let recovered = rows(&crashed.stock(), SCAN);
    assert_eq!(rows(&ours, SCAN), recovered);
}

#[test]
fn missing_empty_and_foreign_files_are_what_they_are_to_stock_sqlite() {
    let (database, vfs) = (Database::new(""), register(|vfs| vfs));
    assert!(rows(&database.open(&vfs, ""), "SELECT * FROM sqlite_schema").is_empty());
    fs::write(&database.path, [7; 5000]).unwrap();
    let error = try_rows(&database.open(&vfs, ""), SCAN).unwrap_err();
    assert_eq!(error.sqlite_error_code(), Some(ErrorCode::NotADatabase));
    fs::remove_file(&database.path).unwrap();
    assert!(Connection::open(database.uri(&vfs, "")).is_err() && !database.path.exists());
    assert!(last_error().unwrap().contains("test.db: No such file"));
}

#[test]
fn the_pool_is_used_without_locks_only_if_the_database_is_immutable() {
    let (database, vfs) = (Database::aged("", 3000), register(|vfs| vfs));
    for (parameter, is_pooled) in [("nolock=1", false), ("immutable=1", true)] {
        let ours = database.open(&vfs, parameter);
        assert_eq!(rows(&ours, SCAN), rows(&database.stock(), SCAN));
        assert_eq!(count(&ours, "foretold") > 0, is_pooled);
    }
}

#[test]
fn a_bad_parameter_is_refused_by_name() {
    let (database, vfs) = (Database::aged("", 10), register(|vfs| vfs));
    let open = |parameters| Connection::open(database.uri(&vfs, parameters));
    let first = open("pool=8MiB").unwrap();
    for (parameter, words) in [
        ("pool=lots", "pool=lots"),
        ("pool=", "such as"),
        ("pool=-1GiB", "such as"),
        ("pool=4096", "1MiB or more"),
        ("pool=16MiB", "share has 8.0 MiB"),
        ("read_ahead=maybe", "read_ahead=maybe"),
        ("kernel_cache=", "on or off"),
        ("url=ftp://localhost/a.db", "url"),
    ] {
        let code = open(parameter).unwrap_err().sqlite_error_code();
        assert_eq!(code, Some(ErrorCode::CannotOpen));
        assert!(
            last_error().unwrap().to_lowercase().contains(&words.to_lowercase()),
            "{parameter}"
        );
    }
    drop(first);
    open("pool=100PiB").unwrap_err();
    assert!(last_error().unwrap().contains("no pool of 100.0 PiB"));
    open("pool=16MiB").unwrap();
    assert_eq!(Vfs::named(vfs.as_str()).register().unwrap_err().kind(), ErrorKind::AlreadyExists);
}

#[test]
fn a_copy_is_refused_unless_it_names_a_vfs_that_writes() {
    let (database, copy) = (Database::aged("", 3000), Database::new(""));
    fs::remove_file(&copy.path).unwrap();
    let ours = database.open(&register(|vfs| vfs), "");
    ours.execute("VACUUM INTO ?", [copy.path.to_str()]).unwrap_err();
    assert!(last_error().unwrap().contains("vfs=unix"));
    ours.execute("VACUUM INTO ?", [copy.uri("unix", "")]).unwrap();
    assert_eq!(rows(&copy.stock(), SCAN), rows(&ours, SCAN));
}
