//! Reading beside a live writer.

use std::{
    env,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use fastrand::Rng;
use rusqlite::Connection;

use crate::rig::*;

const MODES: [&str; 4] = ["DELETE", "TRUNCATE", "PERSIST", "WAL"];
/// As on a file system whose clock is too coarse to show the writes.
const COARSE_CLOCK: &str = "file_times=off";

fn random_change(rng: &mut Rng) -> String {
    let rows = format!("k % 50 = {}", rng.u8(..50));
    match rng.u8(..6) {
        0 => format!("DELETE FROM t WHERE {rows}"),
        1 => format!("INSERT OR IGNORE INTO t SELECT id + 1, k + 1, v, pad FROM t WHERE {rows}"),
        2 => format!("UPDATE t SET pad = pad || 'grown' WHERE {rows}"),
        _ => format!("UPDATE t SET v = v + 1 WHERE {rows}"),
    }
}

/// Each of our readers has a stock twin that begins and ends its transactions with it.
#[test]
fn readers_see_what_their_twins_do_between_commits_rollbacks_and_checkpoints() {
    for seed in 0..12 {
        let mut rng = Rng::with_seed(seed);
        let mut mode = if seed < 4 { MODES[seed as usize] } else { "WAL" };
        let page_size = [512, 4096, 8192][seed as usize % 3];
        let pragmas = format!("PRAGMA page_size = {page_size}; PRAGMA auto_vacuum = {}", seed % 2);
        let (database, rig) = (Database::aged(&pragmas, 2000), Simulated::new());
        let open_writer = |mode: &str| {
            let writer = database.stock();
            writer.busy_timeout(Duration::ZERO).unwrap();
            writer
                .execute_batch(&format!("PRAGMA journal_mode = {mode}; PRAGMA cache_size = 5"))
                .unwrap();
            writer
        };
        let open_twins = || [database.open(&rig.vfs, ""), database.stock()];
        let (mut writer, mut readers) = (open_writer(mode), [open_twins(), open_twins()]);
        let mut foretold = 0;
        for step in 0..150 {
            let twins = &readers[rng.usize(..2)];
            let both = |sql: &str| twins.iter().for_each(|it| drop(rows(it, sql)));
            let may_write = mode == "WAL" || readers.iter().all(|[it, _]| it.is_autocommit());
            match rng.u8(..20) {
                0..=3 if may_write => {
                    let ending = if rng.u8(..4) == 0 { "ROLLBACK" } else { "COMMIT" };
                    let change = random_change(&mut rng);
                    writer.execute_batch(&format!("BEGIN; {change}; {ending}")).unwrap();
                }
                4..=6 => {
                    let kind = ["PASSIVE", "PASSIVE", "RESTART", "TRUNCATE"][rng.usize(..4)];
                    rows(&writer, &format!("PRAGMA wal_checkpoint({kind})"));
                }
                7 if twins[0].is_autocommit() => {
                    ["BEGIN", "SELECT 1 FROM t LIMIT 1"].into_iter().for_each(both)
                }
                7..=9 if !twins[0].is_autocommit() => both("COMMIT"),
                10 if may_write && rng.u8(..4) == 0 => writer.execute_batch("VACUUM").unwrap(),
                11 if rng.u8(..3) == 0 => {
                    foretold += readers.iter().map(|[it, _]| count(it, "foretold")).sum::<i64>();
                    drop((writer, readers));
                    mode = if rng.u8(..4) == 0 { MODES[rng.usize(..4)] } else { mode };
                    (writer, readers) = (open_writer(mode), [open_twins(), open_twins()]);
                }
                _ => {
                    let early_end = "SELECT v FROM t ORDER BY k DESC LIMIT 30";
                    let query = [SCAN, RANGE, early_end][rng.usize(..3)];
                    let [ours, stock] = twins.each_ref().map(|it| try_rows(it, query));
                    assert_eq!(ours, stock, "seed {seed}, step {step}, in {mode} mode");
                }
            }
        }
        foretold += readers.iter().map(|[it, _]| count(it, "foretold")).sum::<i64>();
        assert!(foretold > 100, "seed {seed}");
    }
}

#[test]
fn reads_that_end_after_the_lock_do_not_bring_in_changes_that_are_rolled_back() {
    let (database, rig) = (Database::aged("", 20_000), Simulated::new());
    let (ours, writer) = (database.open(&rig.vfs, COARSE_CLOCK), database.stock());
    let expected = rows(&writer, SCAN);

    rows(&ours, "SELECT v FROM t ORDER BY k LIMIT 150");
    assert!(rig.pool.usage().under_io > 0);
    writer.execute_batch("PRAGMA cache_size = 5; BEGIN; UPDATE t SET v = v + 1").unwrap();
    while rig.pool.usage().under_io > 0 {
        rig.device.advance(Duration::from_secs(1));
    }
    writer.execute_batch("ROLLBACK").unwrap();
    let before = rig.pool.stats().pages_read;
    assert_eq!(rows(&ours, SCAN), expected);
    // The pages that were read in time have stayed.
    let table: i64 = writer
        .query_one("SELECT count(*) FROM dbstat('main') WHERE name = 't'", [], |it| it.get(0))
        .unwrap();
    assert!(rig.pool.stats().pages_read - before + 100 < table as u64);
}

#[test]
fn commits_and_checkpoints_are_seen_where_the_file_keeps_its_length_and_time() {
    for mode in ["DELETE", "WAL"] {
        let database = Database::aged(&format!("PRAGMA journal_mode = {mode}"), 3000);
        let vfs = register(|vfs| vfs);
        // It keeps the pool going, and takes no lock.
        let _idle = Connection::open(database.uri(&vfs, COARSE_CLOCK)).unwrap();
        for _ in 0..2 {
            let (ours, writer) = (database.open(&vfs, COARSE_CLOCK), database.stock());
            // `NOOP` leaves the commit in the log, so the next checkpoint is of the same log.
            for checkpoint in ["NOOP", "PASSIVE", "PASSIVE", "TRUNCATE", "TRUNCATE", "NOOP"] {
                assert_eq!(rows(&ours, SCAN), rows(&writer, SCAN), "{mode}");
                let rows_changed = if checkpoint == "NOOP" { "k < 200" } else { "v > 1000" };
                writer
                    .execute_batch(&format!("UPDATE t SET v = v + 1 WHERE {rows_changed}"))
                    .unwrap();
                rows(&writer, &format!("PRAGMA wal_checkpoint({checkpoint})"));
            }
        }
    }
}

#[test]
fn a_commit_to_the_log_leaves_the_pages_in_the_pool() {
    let (database, rig) = (Database::aged("PRAGMA journal_mode = WAL", 5000), Simulated::new());
    let (ours, writer) = (database.open(&rig.vfs, ""), database.stock());
    writer.execute_batch("UPDATE t SET v = 1 WHERE k < 100").unwrap();
    rows(&ours, SCAN);
    let reads = rig.pool.stats().reads;
    writer.execute_batch("UPDATE t SET v = 0 WHERE k < 500").unwrap();
    assert_eq!(rows(&ours, SCAN), rows(&writer, SCAN));
    assert_eq!(rig.pool.stats().reads, reads);
}

#[test]
fn a_database_that_is_renamed_over_is_not_mixed_with_its_successor() {
    let [old, new] = [3000, 4000].map(|rows| Database::aged("", rows));
    let [old_rows, new_rows] = [&old, &new].map(|it| rows(&it.stock(), SCAN));
    let vfs = register(|vfs| vfs);
    let before = old.open(&vfs, "");
    std::fs::rename(&new.path, &old.path).unwrap();
    let after = old.open(&vfs, "");
    assert_eq!([rows(&after, SCAN), rows(&before, SCAN)], [new_rows, old_rows]);
}

const ROWS: u32 = 3000;
const COMMITS: i64 = 40;
const WRITER_VARIABLE: &str = "FOREREAD_TEST_WRITES_TO";

/// After its nth commit, `v` is n in every row. Between commits it spills changes and undoes them.
fn write(writer: &Connection) {
    writer.busy_timeout(Duration::from_secs(60)).unwrap();
    let pragmas =
        "PRAGMA synchronous = OFF; PRAGMA cache_size = 10; PRAGMA wal_autocheckpoint = 200";
    writer.execute_batch(pragmas).unwrap();
    for _ in 0..COMMITS {
        writer
            .execute_batch("BEGIN; UPDATE t SET v = -9; ROLLBACK; UPDATE t SET v = v + 1")
            .unwrap();
        thread::sleep(Duration::from_millis(10));
    }
}

fn read_until_the_last_commit(ours: &Connection) {
    let mut last = 0;
    while last < COMMITS {
        for from in ["NOT INDEXED", "INDEXED BY by_k WHERE k >= 0"] {
            let query = format!("SELECT min(v), max(v), count(*) FROM t {from}");
            let (least, most, count): (i64, i64, u32) =
                ours.query_one(&query, [], |row| row.try_into()).unwrap();
            assert!(
                least == most && least >= last && count == ROWS,
                "{least} to {most} in {count}"
            );
            last = least;
            rows(ours, "SELECT v FROM t ORDER BY k LIMIT 20");
        }
    }
}

#[test]
fn every_answer_is_of_one_commit_while_a_thread_or_a_process_writes() {
    if let Some(path) = env::var_os(WRITER_VARIABLE) {
        return write(&Connection::open(path).unwrap());
    }
    let this_test = thread::current().name().unwrap().to_owned();
    for (mode, is_process) in [("DELETE", false), ("DELETE", true), ("WAL", false), ("WAL", true)] {
        let (database, vfs) = (Database::aged("", ROWS), register(|vfs| vfs));
        let start = format!("UPDATE t SET v = 0; PRAGMA journal_mode = {mode}");
        database.stock().execute_batch(&start).unwrap();
        thread::scope(|scope| {
            for _ in 0..2 {
                scope.spawn(|| read_until_the_last_commit(&database.open(&vfs, "")));
            }
            if !is_process {
                return write(&database.stock());
            }
            let mut writer = Command::new(env::current_exe().unwrap());
            writer.args(["--exact", &this_test]).env(WRITER_VARIABLE, &database.path);
            assert!(writer.stdout(Stdio::null()).status().unwrap().success());
        });
    }
}

/// Our connection stays open and idle through each change, with the pages of its last queries.
#[test]
fn new_page_sizes_new_modes_and_exclusive_writers_are_seen() {
    let (database, vfs) = (Database::aged("", 3000), register(|vfs| vfs));
    let ours = database.open(&vfs, COARSE_CLOCK);
    let change = "UPDATE t SET v = v + 1";
    for sql in [
        format!("{change}; PRAGMA page_size = 512; VACUUM"),
        format!("{change}; PRAGMA page_size = 65536; VACUUM"),
        format!("PRAGMA page_size = 2048; VACUUM; {change}"),
        format!("PRAGMA locking_mode = EXCLUSIVE; {change}; {change}"),
        format!("PRAGMA journal_mode = OFF; {change}"),
        format!("PRAGMA journal_mode = MEMORY; {change}"),
        format!("PRAGMA journal_mode = WAL; {change}; PRAGMA journal_mode = DELETE"),
        format!("PRAGMA page_size = 8192; VACUUM; PRAGMA journal_mode = WAL; {change}"),
        format!("{change}; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)"),
    ] {
        rows(&ours, "PRAGMA quick_check");
        database.stock().execute_batch(&sql).unwrap();
        for query in [SCAN, RANGE] {
            assert_eq!(rows(&ours, query), rows(&database.stock(), query), "{sql}");
        }
    }
}

/// Such a writer shares no index, and leaves the header as it was.
#[test]
fn an_exclusive_writer_of_a_log_is_seen_by_the_next_connection() {
    let database = Database::aged("PRAGMA journal_mode = WAL", 3000);
    let vfs = register(|vfs| vfs);
    let _keeps_the_pool = Connection::open(database.uri(&vfs, COARSE_CLOCK)).unwrap();
    for _ in 0..3 {
        let writer = Connection::open(&database.path).unwrap();
        writer.execute_batch("PRAGMA locking_mode = EXCLUSIVE; UPDATE t SET v = v + 1").unwrap();
        let expected = rows(&writer, SCAN);
        drop(writer);
        assert_eq!(rows(&database.open(&vfs, COARSE_CLOCK), SCAN), expected);
    }
}

/// Builds that are meant to be reproducible give every file the same time.
#[test]
fn a_copy_that_keeps_the_length_the_header_and_the_time_is_seen_by_the_next_connection() {
    let [old, new] = [1, 2].map(|it| Database::new(&format!("CREATE TABLE t AS SELECT {it} AS v")));
    let (vfs, query) = (register(|vfs| vfs), "SELECT v FROM t");
    let idle = old.open(&vfs, "");
    assert_eq!(rows(&idle, query), rows(&old.stock(), query));

    let file = std::fs::File::open(&old.path).unwrap();
    let modified = file.metadata().unwrap().modified().unwrap();
    // Longer than a tick of any kernel's clock.
    thread::sleep(Duration::from_millis(20));
    std::fs::copy(&new.path, &old.path).unwrap();
    file.set_modified(modified).unwrap();
    assert_eq!(rows(&old.open(&vfs, ""), query), rows(&new.stock(), query));
}
