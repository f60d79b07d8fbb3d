//! Directories whose files lag behind their log, or do not belong together, are refused.

use std::fs;
use std::process::Command;

use pgdata::{AccessPath, Query};

use super::error_of;
use super::server::Server;

#[test]
#[ignore = "needs PostgreSQL"]
fn a_backup_and_a_standby_are_refused_with_the_way_to_read_them() {
    let server = Server::new();
    server.sql("CREATE TABLE t AS SELECT 1 AS id");
    server.run("pg_basebackup", &["-U", "test", "-D", "backup", "-c", "fast", "--no-sync"]);
    server.stop();
    let error = crate::open(&server.folder().join("backup")).err().unwrap().to_string();
    assert!(error.contains("is a backup") && error.contains("recover a copy"), "{error}");

    let signal = server.data().join("standby.signal");
    fs::write(&signal, "").unwrap();
    server.start();
    server.stop();
    for _ in ["with the signal", "without it"] {
        let error = error_of(&server, &Query::new("t"));
        assert!(error.contains("standby") && error.contains("recover a copy"), "{error}");
        _ = fs::remove_file(&signal);
    }

    // The advice works.
    fs::remove_dir_all(server.data()).unwrap();
    fs::rename(server.folder().join("backup"), server.data()).unwrap();
    server.start();
    server.stop();
    assert_eq!(crate::answer_afresh(&server.data(), &Query::new("t")).unwrap(), b"1\n");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn rows_of_transactions_that_a_reset_log_forgot_are_an_error() {
    let server = Server::new();
    // Reading sets the hints, and the large table pushes the page out to its file.
    server.crash_after(
        "CREATE TABLE t AS SELECT generate_series(1, 10) AS id; CREATE INDEX t_id ON t (id);
         CREATE EXTENSION pg_prewarm;
         CREATE UNLOGGED TABLE large WITH (fillfactor = 10) AS SELECT generate_series(1, 100000);
         CHECKPOINT;
         DELETE FROM t WHERE id <= 3; INSERT INTO t VALUES (100); SELECT count(*) FROM t;
         SELECT pg_prewarm('large') FROM generate_series(1, 5);",
    );
    server.run("pg_resetwal", &["-f", "data"]);
    for access in [AccessPath::Sequential, AccessPath::Index("t_id".into())] {
        let error = error_of(&server, &Query::new("t").access(access));
        assert!(error.contains("do not belong together"), "{error}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_file_of_a_later_time_than_the_cluster_is_an_error() {
    let server = Server::new();
    server
        .sql("CREATE TABLE t AS SELECT generate_series(1, 10) AS id; CREATE INDEX t_id ON t (id)");
    let files = ["t", "t_id"].map(|relation| server.file_of(relation));
    server.stop();
    let (earlier, data) = (server.folder().join("earlier"), server.data());
    assert!(Command::new("cp").arg("-a").args([&data, &earlier]).status().unwrap().success());
    server.start();
    // Frozen rows name no transaction, so only the pages' places in the log can tell.
    server.sql("DELETE FROM t WHERE id <= 3; VACUUM (FREEZE, INDEX_CLEANUP true) t");
    server.stop();
    let query = Query::new("t").access(AccessPath::Index("t_id".into()));
    for later in files {
        let file = earlier.join(later.strip_prefix(&data).unwrap());
        let own = fs::read(&file).unwrap();
        fs::copy(later, &file).unwrap();
        let error = crate::answer_afresh(&earlier, &query).unwrap_err().to_string();
        let names_it = error.contains(file.to_str().unwrap());
        assert!(names_it && error.contains("do not belong together"), "{error}");
        fs::write(file, own).unwrap();
    }
}
