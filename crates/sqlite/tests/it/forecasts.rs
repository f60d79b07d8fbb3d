//! What reading ahead saves and what it wastes, in virtual time and in pages.

use std::fs::File;

use foreread_sqlite::bufmgr::pageio::{Fault, Operation};
use rustix::fs::{Advice, fadvise};

use crate::rig::*;

/// What a cold query cost.
struct Cost {
    time_ns: u64,
    busy_ns: u64,
    pages: u64,
}

fn cost(database: &Database, parameters: &str, query: &str) -> Cost {
    let rig = Simulated::new();
    let connection = database.open(&rig.vfs, parameters);
    assert!(rows(&connection, query) == rows(&database.stock(), query), "{query}");
    let busy_ns = rig.device.counters().busy_ns;
    Cost { time_ns: rig.pool.now_ns(), busy_ns, pages: rig.pool.stats().pages_read }
}

#[track_caller]
fn assert_faster(database: &Database, times: u64, query: &str) {
    let [with, without] = ["", "read_ahead=off"].map(|it| cost(database, it, query));
    let speedup = without.time_ns as f64 / with.time_ns as f64;
    eprintln!("{speedup:.1}x, {} pages for {}: {query}", with.pages, without.pages);
    assert!(speedup >= times as f64);
    assert!(with.busy_ns <= 2 * without.busy_ns);
}

const FETCHES: [&str; 2] = [
    "SELECT v FROM t INDEXED BY by_k WHERE k BETWEEN 30000 AND 33000",
    "SELECT v FROM t INDEXED BY by_k WHERE k BETWEEN 30000 AND 33000 ORDER BY k DESC",
];

#[test]
fn scans_and_fetches_overlap_their_reads_in_both_directions() {
    for page_size in [512, 4096] {
        let database = Database::aged(&format!("PRAGMA page_size = {page_size}"), 60_000);
        assert_faster(&database, 10, SCAN);
        assert_faster(&database, 10, "SELECT v FROM t ORDER BY id DESC");
        assert_faster(&database, 4, "SELECT k FROM t ORDER BY k");
        assert_faster(&database, 4, "SELECT k FROM t ORDER BY k DESC");
        FETCHES.iter().for_each(|query| assert_faster(&database, 7, query));
    }
}

#[test]
fn pages_of_several_frames_are_read_ahead_whole() {
    let rows = insert(12_000, "zeroblob(900)");
    let database = Database::new(&format!("PRAGMA page_size = 16384; {TABLE} {rows}"));
    assert_faster(&database, 7, SCAN);
    assert_faster(&database, 5, FETCHES[0]);
}

#[test]
fn fetches_from_tables_without_rowid_overlap_too() {
    for table in ["id TEXT PRIMARY KEY, k, v, pad", "id, k, v, pad, PRIMARY KEY(id, v)"] {
        let database = Database::new(&format!(
            "CREATE TABLE t({table}) WITHOUT ROWID; CREATE INDEX by_k ON t(k); {}",
            insert(30_000, SHORT_PAD)
        ));
        assert_faster(&database, 10, "SELECT max(pad) FROM t NOT INDEXED");
        FETCHES.iter().for_each(|it| assert_faster(&database, 7, &it.replace(" v ", " pad ")));
    }
}

#[test]
fn overflow_pages_are_read_ahead_only_for_a_query_that_wants_them() {
    let rows = insert(1500, "printf('%.*c', 4000 + x % 9000, 'p')");
    let database = Database::new(&format!("PRAGMA auto_vacuum = FULL; {TABLE} {rows}"));
    assert_faster(&database, 10, "SELECT max(pad) FROM t");
    assert_faster(&database, 10, "SELECT length(pad) FROM t ORDER BY id DESC");
    assert_faster(&database, 7, "SELECT length(pad) FROM t INDEXED BY by_k WHERE k < 30000");
    let [with, without] = ["", "read_ahead=off"].map(|it| cost(&database, it, "SELECT v FROM t"));
    assert_eq!(with.pages, without.pages);

    let database = Database::new(&format!("{TABLE} {}", insert(3, "zeroblob(2000000)")));
    assert_faster(&database, 10, "SELECT length(hex(pad)) FROM t LIMIT 1");
}

#[test]
fn look_ups_read_nothing_more_and_short_scans_little() {
    let database = Database::aged("", 30_000);
    let pages = |query: &str| ["", "read_ahead=off"].map(|it| cost(&database, it, query).pages);
    for query in [
        "SELECT * FROM t LIMIT 1",
        "SELECT * FROM t WHERE id >= 12345 LIMIT 1",
        "SELECT * FROM t WHERE k >= 500 ORDER BY k LIMIT 1",
        "SELECT k FROM t WHERE k BETWEEN 100 AND 200",
    ] {
        let [with, without] = pages(query);
        assert_eq!(with, without, "{query}");
    }
    for limit in [3, 10, 100, 300] {
        for order in ["id", "k"] {
            let query = format!("SELECT * FROM t ORDER BY {order} LIMIT {limit}");
            let [with, without] = ["", "read_ahead=off"].map(|it| cost(&database, it, &query));
            assert!(with.busy_ns <= 3 * without.busy_ns, "{query}");
        }
    }
}

#[test]
fn many_short_ranges_cost_little_more_and_many_long_ones_far_less() {
    let database = Database::aged("", 60_000);
    let ranges = |count, width| {
        format!(
            "SELECT sum(t.v) FROM (SELECT k FROM t NOT INDEXED LIMIT {count}) AS start
             CROSS JOIN t ON t.k BETWEEN start.k AND start.k + {width}"
        )
    };
    let [with, without] = ["", "read_ahead=off"].map(|it| cost(&database, it, &ranges(400, 3)));
    assert!(with.busy_ns < without.busy_ns * 14 / 10, "{} for {}", with.busy_ns, without.busy_ns);
    assert_faster(&database, 4, &ranges(12, 200));
}

#[test]
fn a_second_query_needs_no_interior_page_that_sqlite_has_kept() {
    let (database, rig) = (Database::aged("", 30_000), Simulated::new());
    let connection = database.open(&rig.vfs, "");
    connection.execute_batch("PRAGMA cache_size = 9999").unwrap();
    rows(&connection, "SELECT * FROM t WHERE k > 20000 ORDER BY k LIMIT 1");
    for query in [RANGE, SCAN] {
        let before = ["foretold", "alone"].map(|name| count(&connection, name));
        rows(&connection, query);
        let [foretold, alone] = ["foretold", "alone"].map(|name| count(&connection, name));
        assert!(foretold - before[0] > 5 * (alone - before[1]), "{query}: {foretold}, {alone}");
    }
}

#[test]
fn a_read_that_fails_in_the_pool_is_made_again_by_sqlite() {
    let (database, rig) = (Database::aged("", 10_000), Simulated::new());
    rig.device.inject(Fault::no_space().on(Operation::Read).after(6));
    let connection = database.open(&rig.vfs, "");
    assert_eq!(rows(&connection, SCAN), rows(&database.stock(), SCAN));
    assert!(count(&connection, "alone") > 100 && count(&connection, "foretold") > 0);
}

/// It is the one test that depends on a real disk's being slower than memory.
#[test]
#[ignore = "needs a target directory on a disk"]
fn by_default_the_pool_is_used_once_the_kernel_lacks_the_pages() {
    let (database, rig) = (Database::aged("", 30_000), Simulated::new());
    let file = File::open(&database.path).unwrap();
    file.sync_all().unwrap();
    fadvise(&file, 0, None, Advice::DontNeed).unwrap();
    let connection = rusqlite::Connection::open(database.uri(&rig.vfs, "")).unwrap();
    assert_eq!(rows(&connection, RANGE), rows(&database.stock(), RANGE));
    assert!(count(&connection, "foretold") > 500);
}
