//! Random histories of changes, after which every kind of scan must agree with `COPY`.

use std::fmt::Write;
use std::fs;

use fastrand::Rng;
use heapam::{Direction, ReadAhead, ScanOptions};
use pgdata::{AccessPath, Error, Output, Query, Refusal};

use super::server::{Server, hand_over};
use super::{Case, Lines, OPERATORS, compare, pick};

const ROUNDS: usize = 4;
const TRANSACTIONS_PER_ROUND: usize = 40;
const CASES_PER_ROUND: usize = 120;

const PARTIAL_INDEX: &str = "t_even";
const MOODS: [&str; 4] = ["low", "so so", "high", "a,b"];

/// Each index: its name, its order, and the columns that it holds.
const INDEXES: [(&str, &[&str], &[&str]); 6] = [
    ("t_id", &["id"], &["id"]),
    ("t_bucket", &["bucket"], &["bucket"]),
    ("t_mixed", &["bucket DESC NULLS LAST", "key NULLS FIRST"], &["bucket", "key"]),
    ("t_word", &["word DESC"], &["word", "id"]),
    ("t_mood", &["mood", "host DESC"], &["mood", "host", "id"]),
    (PARTIAL_INDEX, &["key"], &["key"]),
];

/// Writes the SQL of a history.
struct History {
    rng: Rng,
    rows: u32,
    prepared: Vec<u32>,
    added_columns: u32,
}

impl History {
    fn create(&mut self, methods: &[&str]) -> String {
        let (fill, method) = (self.rng.u32(40..=100), pick(&mut self.rng, methods));
        format!(
            "CREATE FUNCTION roll(int) RETURNS int RETURN floor(random() * $1);
             CREATE TYPE mood AS ENUM ('low', 'high', 'a,b');
             ALTER TYPE mood ADD VALUE 'so so' BEFORE 'high';
             CREATE TABLE t (id int, bucket int2, key int8, word text, counter int DEFAULT 0,
                             body text COMPRESSION {method}, mood mood, host inet, network cidr,
                             document jsonb COMPRESSION {method}, source json, tags text[],
                             span interval, clock time, zoned timetz, writer xid, hook regproc)
             WITH (fillfactor = {fill});
             CREATE UNIQUE INDEX t_id ON t (id);
             CREATE INDEX t_bucket ON t (bucket);
             CREATE INDEX t_mixed ON t (bucket DESC NULLS LAST, key NULLS FIRST);
             CREATE INDEX t_word ON t (word DESC) INCLUDE (id) TABLESPACE outside;
             CREATE INDEX t_mood ON t (mood, host DESC) INCLUDE (id);
             CREATE INDEX {PARTIAL_INDEX} ON t (key) WHERE id % 2 = 0;
             {}",
            self.insert(4000)
        )
    }

    fn insert(&mut self, rows: u32) -> String {
        let (first, seed) = (self.rows, self.rng.f64());
        self.rows += rows;
        format!(
            "SELECT FROM setseed({seed});
             INSERT INTO t (id, bucket, key, word, mood, host, network, document, source, tags,
                            span, clock, zoned, writer, hook)
             SELECT n, nullif(roll(10), 0), CASE WHEN n % 11 > 0 THEN roll(1000) END,
                    rpad(roll(1000)::text, n % 90, '.'), (enum_range(NULL::mood))[roll(5)],
                    inet '10.0.0.0' + nullif(roll(250), 0), set_masklen(cidr '10.7.7.7', roll(33)),
                    jsonb_build_object('n', n, 'list', ARRAY[roll(9), NULL]), to_json(n / 8.0),
                    (ARRAY['a b', NULL, n::text])[1:roll(4)], (roll(999) - 500) * interval '1 day 1s',
                    time '00:00' + n * interval '1.5s', timetz '12:00-03:30' + n * interval '1s',
                    n::text::xid, roll(3000)
             FROM generate_series({first}, {}) AS n;\n",
            self.rows - 1
        )
    }

    fn some_rows(&mut self) -> String {
        let (first, most) = (self.rng.u32(..self.rows), pick(&mut self.rng, &[3, 60, 900]));
        let (last, stride) = (first + self.rng.u32(..most), pick(&mut self.rng, &[1, 1, 3, 10]));
        format!("id BETWEEN {first} AND {last} AND id % {stride} = 0")
    }

    fn statement(&mut self) -> String {
        let (rows, size) = (self.some_rows(), self.rng.u32(1..300));
        match self.rng.u32(..12) {
            0..2 => self.insert(size),
            2..5 => format!("UPDATE t SET counter = counter + 1 WHERE {rows};\n"),
            5..7 => format!("UPDATE t SET key = (key + {size}) % 1000 WHERE {rows};\n"),
            7 => format!(
                "UPDATE t SET body = (SELECT string_agg(repeat(md5(n::text), 1 + id % 4), ',')
                 FROM generate_series(1, {size}) AS n) WHERE {rows} AND id % 37 = 0;\n"
            ),
            8 if size % 2 == 0 => format!(
                "UPDATE t SET (document, tags) = (
                     SELECT jsonb_object_agg(md5(n::text), ARRAY[n, id]), array_agg(md5(n::text))
                     FROM generate_series(1, {size}) AS n) WHERE {rows} AND id % 37 = 1;\n"
            ),
            8 => format!("DELETE FROM t WHERE {rows};\n"),
            _ => {
                let lock = pick(&mut self.rng, &["KEY SHARE", "SHARE", "NO KEY UPDATE", "UPDATE"]);
                let change = pick(&mut self.rng, &["UPDATE t SET counter = 0", "DELETE FROM t"]);
                let end = pick(&mut self.rng, &["RELEASE", "ROLLBACK TO", "ROLLBACK TO"]);
                // A lock and a change by different subtransactions make a multixact.
                format!(
                    "SELECT FROM t WHERE {rows} FOR {lock};
                     SAVEPOINT inner_change; {change} WHERE {rows} AND id % 2 = 0; {end} inner_change;\n"
                )
            }
        }
    }

    fn transaction(&mut self) -> String {
        let name = self.rng.u32(..);
        let mut sql = "BEGIN;\n".to_owned();
        if self.rng.u32(..12) == 0 {
            // Later updates of these rows go ahead, and share a multixact with this lock.
            writeln!(sql, "SELECT FROM t WHERE id % 7 = {} FOR KEY SHARE;", name % 7).unwrap();
            self.prepared.push(name);
            return sql + &format!("PREPARE TRANSACTION '{name}';\n");
        }
        for _ in 0..self.rng.u32(1..4) {
            let end = pick(&mut self.rng, &["RELEASE", "RELEASE", "ROLLBACK TO"]);
            match self.rng.bool() {
                true => writeln!(sql, "SAVEPOINT step; {} {end} step;", self.statement()).unwrap(),
                false => sql += &self.statement(),
            }
        }
        match self.rng.u32(..10) {
            0..2 => sql + "ROLLBACK;\n",
            2 => {
                self.prepared.push(name);
                sql + &format!("PREPARE TRANSACTION '{name}';\n")
            }
            _ => sql + "COMMIT;\n",
        }
    }

    /// What happens between transactions.
    fn upkeep(&mut self) -> String {
        let mut sql = String::new();
        while !self.prepared.is_empty() && self.rng.u32(..3) == 0 {
            let name = self.prepared.swap_remove(self.rng.usize(..self.prepared.len()));
            let end = pick(&mut self.rng, &["COMMIT", "ROLLBACK"]);
            writeln!(sql, "{end} PREPARED '{name}';").unwrap();
        }
        let column = self.added_columns;
        sql += &match self.rng.u32(..40) {
            0..3 => "VACUUM t;".into(),
            3 => "VACUUM (FREEZE, TRUNCATE false) t;".into(),
            4 => "VACUUM (INDEX_CLEANUP false) t;".into(),
            5 => pick(&mut self.rng, &["VACUUM FULL t;", "CLUSTER t USING t_mixed;"]).into(),
            6 => {
                self.added_columns += 1;
                let kinds = [
                    "int8 DEFAULT 5",
                    "text DEFAULT 'a,b'",
                    "bool",
                    "mood[] DEFAULT '{so so}'",
                    "jsonb DEFAULT '[1]'",
                ];
                let kind = pick(&mut self.rng, &kinds);
                format!("ALTER TABLE t ADD added_{column} {kind};")
            }
            7 => format!("ALTER TABLE t DROP IF EXISTS added_{};", self.rng.u32(..=column)),
            // These mark dead index entries, and prune.
            8..10 => format!("SELECT sum(counter) FROM t WHERE {};", self.some_rows()),
            _ => String::new(),
        };
        sql + "\n"
    }

    fn round(&mut self) -> String {
        let steps = (0..TRANSACTIONS_PER_ROUND).map(|_| self.upkeep() + &self.transaction());
        // Whatever would wait for a prepared transaction fails instead.
        "SET lock_timeout = 1;\n".to_owned() + &steps.collect::<String>()
    }

    fn condition(&mut self, column: &str) -> String {
        if self.rng.u32(..8) == 0 {
            return format!("{column} {}", pick(&mut self.rng, &["IS NULL", "is not null"]));
        }
        let value = match column {
            "id" => self.rng.u32(..self.rows).to_string(),
            "bucket" | "counter" => self.rng.u32(..10).to_string(),
            "mood" => pick(&mut self.rng, &MOODS).into(),
            "host" => format!("10.0.0.{}", self.rng.u8(..)),
            _ => self.rng.u32(..1000).to_string(),
        };
        format!("{column} {} '{value}'", pick(&mut self.rng, &OPERATORS))
    }

    fn case(&mut self) -> Case {
        let (index, keys, held) = pick(&mut self.rng, &INDEXES);
        let (access, usable): (_, &[&str]) = match self.rng.u32(..4) {
            0 => (AccessPath::IndexOnly(index.into()), held),
            kind => {
                let ways = [
                    AccessPath::Sequential,
                    AccessPath::Index(index.into()),
                    AccessPath::Bitmap(index.into()),
                ];
                (
                    ways[kind as usize - 1].clone(),
                    &["id", "bucket", "key", "word", "mood", "counter"],
                )
            }
        };
        let direction = pick(&mut self.rng, &[Direction::Forward, Direction::Backward]);
        let mut query = Query::new("t").access(access.clone()).direction(direction);
        let mut from = "FROM t WHERE true".to_owned();
        if index == PARTIAL_INDEX && access != AccessPath::Sequential {
            query = query.partial();
            from += " AND id % 2 = 0";
        }
        for _ in 0..self.rng.u32(..4) {
            let columns = if self.rng.bool() { held } else { usable };
            let column = pick(&mut self.rng, columns);
            let condition = self.condition(column);
            query = query.filter(condition.parse().unwrap());
            write!(from, " AND {condition}").unwrap();
        }
        let keys = if access == AccessPath::Sequential { &["ctid"] } else { keys };
        let order = keys.iter().map(|key| directed(key, direction)).collect::<Vec<_>>().join(", ");
        let names = |keys: &[&str]| -> Vec<String> {
            keys.iter().map(|key| key.split(' ').next().unwrap().into()).collect()
        };
        let (limit, summed) =
            (self.rng.u64(..400), *usable.iter().rfind(|&&c| c != "word").unwrap());
        let (mut lines, is_bitmap) = (Lines::InOrder, matches!(access, AccessPath::Bitmap(_)));
        let (output, sql) = match (self.rng.u32(..6), &access) {
            (0, _) => (Output::Count, format!("SELECT count(*) {from}")),
            (1, _) => (Output::Sum(summed.into()), format!("SELECT sum({summed}) {from}")),
            (2, AccessPath::Sequential) => {
                query = query.limit(limit);
                (Output::All, format!("SELECT * {from} ORDER BY {order} LIMIT {limit}"))
            }
            (_, AccessPath::Sequential) => {
                (Output::All, format!("SELECT * {from} ORDER BY {order}"))
            }
            (roll @ (2 | 3), _) if !is_bitmap => {
                let limit = if roll == 2 { limit } else { 1 << 40 };
                query = query.limit(limit);
                let list = names(keys).join(", ");
                let sql = format!("SELECT {list} {from} ORDER BY {order} LIMIT {limit}");
                (Output::Columns(names(keys)), sql)
            }
            (_, AccessPath::IndexOnly(_)) => {
                lines = Lines::InAnyOrder;
                (Output::Columns(names(held)), format!("SELECT {} {from}", held.join(", ")))
            }
            _ => {
                lines = Lines::InAnyOrder;
                (Output::All, format!("SELECT * {from}"))
            }
        };
        let options = match self.rng.u32(..4) {
            0 => ScanOptions::default().read_ahead(ReadAhead::Off),
            _ => ScanOptions::default(),
        };
        Case { query: query.output(output), options, sql, lines }
    }
}

/// An item of `ORDER BY` for a key of an index that is read in `direction`.
fn directed(key: &str, direction: Direction) -> String {
    let (name, descending) = (key.split(' ').next().unwrap(), key.contains("DESC"));
    let nulls_first = key.contains("FIRST") || (descending && !key.contains("LAST"));
    let backward = direction == Direction::Backward;
    let order = if descending != backward { "DESC" } else { "ASC" };
    format!("{name} {order} NULLS {}", if nulls_first != backward { "FIRST" } else { "LAST" })
}

fn check_history(server: &Server, seed: u64) {
    let outside = server.folder().join("outside");
    fs::create_dir(&outside).unwrap();
    hand_over(&outside);
    let rng = crate::seeded(seed);
    let mut history = History { rng, rows: 0, prepared: Vec::new(), added_columns: 0 };
    server.sql(&format!("CREATE TABLESPACE outside LOCATION '{}'", outside.display()));
    let methods =
        "SELECT unnest(enumvals) FROM pg_settings WHERE name = 'default_toast_compression'";
    server.sql(&history.create(&server.sql(methods).lines().collect::<Vec<_>>()));
    for round in 0..ROUNDS {
        let errors = server.sql_despite_errors(&history.round());
        for error in errors.lines().filter(|line| line.contains("ERROR")) {
            // A transaction that met a lock is aborted, and was never prepared.
            let harmless = ["lock timeout", "is aborted", "savepoint", "with identifier", "cancel"];
            assert!(harmless.iter().any(|words| error.contains(words)), "{error}");
        }
        if round == 1 {
            crash_and_recover(server);
        }
        let cases: Vec<_> = (0..CASES_PER_ROUND).map(|_| history.case()).collect();
        compare(server, &cases);
    }
    let rows: u32 = server.sql("SELECT count(*) FROM t").trim().parse().unwrap();
    assert!(rows > 500, "the history left too little to compare");
}

/// Leaves rows of a transaction that neither committed nor aborted.
fn crash_and_recover(server: &Server) {
    let is_refused =
        || matches!(crate::open(&server.data()), Err(Error::Refused(Refusal::Cluster { .. })));
    assert!(is_refused(), "the server is running");
    server.crash_after("BEGIN; INSERT INTO t (id) SELECT generate_series(-300, -1); CHECKPOINT;");
    assert!(is_refused(), "the server crashed");
    server.start();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn scans_agree_with_copy_after_a_history() {
    check_history(&Server::new(), 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn scans_agree_with_copy_without_checksums() {
    let server = Server::unstarted("FOREREAD_PG_BIN", heapam::Checksums::Ignore);
    server.start();
    check_history(&server, 2);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn scans_agree_with_copy_as_ids_wrap_around() {
    let server = Server::new();
    server.sql("VACUUM FREEZE");
    server.stop();
    let [transaction, multixact, member] = [150, 20, 70].map(|left| u32::MAX - left);
    let ids = format!("-x{transaction} -u{transaction} -m{multixact},{multixact} -O{member} data");
    server.run("pg_resetwal", &ids.split(' ').collect::<Vec<_>>());
    for segment in ["pg_xact/0FFF", "pg_multixact/offsets/FFFF", "pg_multixact/members/14078"] {
        let path = server.data().join(segment);
        fs::write(&path, vec![0; 32 * heapam::PAGE_SIZE]).unwrap();
        hand_over(&path);
    }
    server.start();
    check_history(&server, 3);
    let wrapped = "SELECT next_xid LIKE '1:%' AND next_multixact_id::text::int8 < 1e6
                   FROM pg_control_checkpoint()";
    assert_eq!(server.sql(wrapped), "t\n");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_temporary_table_that_a_crash_left_behind_is_refused_and_is_no_child() {
    let server = Server::new();
    server.crash_after(
        "CREATE TABLE parent AS SELECT 1 AS id;
         CREATE TEMPORARY TABLE orphan () INHERITS (parent); INSERT INTO orphan VALUES (2);",
    );
    server.start();
    let orphan = server.sql("SELECT oid::regclass FROM pg_class WHERE relname = 'orphan'");
    server.stop();
    let answer = |table: &str| crate::answer_afresh(&server.data(), &Query::new(table));
    assert_eq!(answer("parent").unwrap(), b"1\n");
    let error = answer(orphan.trim()).unwrap_err().to_string();
    assert!(error.contains("temporary"), "{error}");
}
