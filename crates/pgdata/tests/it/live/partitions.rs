//! Partitions are read in PostgreSQL's order, and their indexes are merged.

use heapam::Direction;
use pgdata::{AccessPath, Output, Query};

use super::server::Server;
use super::{Case, OPERATORS, compare, error_of, filtered, pick};

const COLUMNS: &str = "id int, word text, amount numeric, weight float8, mood mood, day date";

/// Each table's key, and the bounds of its partitions in the order in which they are made.
const TABLES: [(&str, &[&str]); 8] = [
    ("RANGE (id)", &["FROM (200) TO (900)", "FROM (MINVALUE) TO (-300)", "FROM (-129) TO (200)"]),
    (
        "RANGE (amount)",
        &["FROM (10) TO (MAXVALUE)", "FROM (-2.5) TO (0.001)", "FROM (-30) TO (-2.5)"],
    ),
    (
        "RANGE (word, id)",
        &[
            "FROM ('b', MAXVALUE) TO ('é', 0)",
            "FROM ('b', 5) TO ('b', 400)",
            "FROM ('b', MINVALUE) TO ('b', 5)",
            "FROM ('ab', 7) TO ('b', MINVALUE)",
        ],
    ),
    (
        "RANGE (day)",
        &["FROM ('2000-03-01') TO ('infinity')", "FROM ('1999-06-01') TO ('2000-03-01')"],
    ),
    ("LIST (word)", &["IN (NULL)", "IN ('é', 'b')", "IN ('c', 'a')", "IN ('ab')"]),
    ("LIST (mood)", &["IN ('high', NULL)", "IN ('low')"]),
    ("LIST ((id % 4))", &["IN (3, 0)", "IN (-1, 2)", "IN (1)"]),
    (
        "HASH (id)",
        &[
            "WITH (MODULUS 4, REMAINDER 3)",
            "WITH (MODULUS 4, REMAINDER 1)",
            "WITH (MODULUS 2, REMAINDER 0)",
        ],
    ),
];

/// The keys of each table's indexes, forward and backward.
const INDEXES: [[&str; 2]; 3] = [
    ["amount, id", "amount DESC, id DESC"],
    ["word DESC NULLS LAST, weight, id", "word NULLS FIRST, weight DESC, id DESC"],
    ["mood NULLS FIRST, id DESC", "mood DESC NULLS LAST, id"],
];

const ROWS: &str = "
    CREATE TYPE mood AS ENUM ('high'); ALTER TYPE mood ADD VALUE 'low' BEFORE 'high';
    CREATE TABLE source AS
    SELECT n AS id, (ARRAY['a', 'ab', 'b', 'c', 'é', ''])[abs(n) % 7] AS word,
           nullif(n % 97, 3) * 10.0 ^ (n % 3 - 1) AS amount, sin(n) * 10 ^ (n % 9) AS weight,
           (enum_range(NULL::mood))[abs(n) % 3] AS mood, date '2000-01-01' + n AS day
    FROM generate_series(-600, 1000) AS n ORDER BY md5(n::text);";

/// The default partition is made first, and the first of the others is itself partitioned.
fn create(table: &str, key: &str, bounds: &[&str]) -> String {
    let mut sql = format!("CREATE TABLE {table} ({COLUMNS}) PARTITION BY {key};");
    if !key.starts_with("HASH") {
        sql += &format!(
            "CREATE TABLE {table}_rest (day date, mood mood, weight float8, amount numeric,
                                        word text, id int);
             ALTER TABLE {table} ATTACH PARTITION {table}_rest DEFAULT;"
        );
    }
    for (number, bound) in bounds.iter().enumerate() {
        let below = if number == 0 { "PARTITION BY RANGE (weight)" } else { "" };
        sql += &format!(
            "CREATE TABLE {table}_{number} PARTITION OF {table} FOR VALUES {bound} {below};"
        );
    }
    sql += &format!(
        "CREATE TABLE {table}_high PARTITION OF {table}_0 FOR VALUES FROM (-0.5) TO (MAXVALUE);
         CREATE TABLE {table}_low PARTITION OF {table}_0 FOR VALUES FROM (MINVALUE) TO (-0.5);
         INSERT INTO {table} TABLE source;"
    );
    for (number, [keys, _]) in INDEXES.iter().enumerate() {
        sql += &format!("CREATE INDEX {table}_index_{number} ON {table} ({keys});");
    }
    sql + &format!("VACUUM {table}; DELETE FROM {table} WHERE id % 50 = 0;\n")
}

fn index_case(rng: &mut fastrand::Rng, table: &str) -> Case {
    let index = rng.usize(..INDEXES.len());
    let direction = pick(rng, &[Direction::Forward, Direction::Backward]);
    let (name, order) = (format!("{table}_index_{index}"), INDEXES[index][direction as usize]);
    let bound = format!("id {} {}", pick(rng, &OPERATORS), rng.i32(-600..1000));
    let others = ["word = 'b'", "amount < 2", "mood IS NULL", "day > '2000-01-01'"];
    let (kind, limit) = (rng.u32(..5), pick(rng, &[7, 5000]));
    let condition = if kind == 0 || rng.bool() { &bound } else { pick(rng, &others) };
    let query = filtered(Query::new(table).direction(direction), condition);
    let rows = format!("FROM {table} WHERE {condition}");
    let ordered = format!("{rows} ORDER BY {order} LIMIT {limit}");
    match kind {
        0 => Case::new(
            query
                .access(AccessPath::IndexOnly(name))
                .output(Output::Columns(vec!["id".into()]))
                .limit(limit),
            format!("SELECT id {ordered}"),
        ),
        1 => Case::new(
            query.access(AccessPath::Bitmap(name)).output(Output::Sum("amount".into())),
            format!("SELECT sum(amount) {rows}"),
        ),
        2 => Case::new(
            query.access(AccessPath::Index(name)).output(Output::Sum("weight".into())).limit(limit),
            format!("SELECT sum(weight) FROM (SELECT weight {ordered}) AS rows"),
        ),
        _ => Case::new(
            query.access(AccessPath::Index(name)).limit(limit),
            format!("SELECT * {ordered}"),
        ),
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn partitions_come_in_the_order_of_their_bounds_or_of_their_index() {
    let (server, mut rng) = (Server::new(), crate::seeded(6));
    let (mut script, mut cases) = (ROWS.to_owned(), Vec::new());
    for (number, (key, bounds)) in TABLES.into_iter().enumerate() {
        let table = format!("t{number}");
        script += &create(&table, key, bounds);
        let sum = Query::new(&table).output(Output::Sum("weight".into()));
        cases.push(Case::new(Query::new(&table), format!("TABLE {table}")));
        cases.push(Case::new(sum, format!("SELECT sum(weight) FROM {table}")));
        cases.extend((0..20).map(|_| index_case(&mut rng, &table)));
    }
    server.sql(&script);
    compare(&server, &cases);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn threads_share_large_partitions_and_add_up_their_sums() {
    let server = Server::new();
    server.sql(
        "CREATE TABLE t (id int, amount numeric, text text) PARTITION BY RANGE (id);
         CREATE TABLE t_rest PARTITION OF t DEFAULT WITH (fillfactor = 10);
         CREATE TABLE t_small PARTITION OF t FOR VALUES FROM (20000) TO (20010);
         CREATE TABLE t_first PARTITION OF t FOR VALUES FROM (0) TO (20000) WITH (fillfactor = 10);
         -- Some stripes print more than a thread may hold.
         INSERT INTO t SELECT n, (n % 1000 - 500) * 10.0 ^ (n / 4000 - 5),
                              CASE WHEN n BETWEEN 900 AND 3000 AND n % 4 = 0 THEN repeat('ab', 30000) END
         FROM generate_series(1, 50000) AS n;",
    );
    let sum = |column: &str| Query::new("t").output(Output::Sum(column.into()));
    let cases = [
        Case::new(Query::new("t"), "TABLE t"),
        Case::new(sum("amount"), "SELECT sum(amount) FROM t"),
        Case::new(filtered(sum("id"), "amount > 0"), "SELECT sum(id) FROM t WHERE amount > 0"),
        Case::new(filtered(sum("id"), "id < 0"), "SELECT sum(id) FROM t WHERE id < 0"),
        Case::new(Query::new("t").output(Output::Count), "SELECT count(*) FROM t"),
    ];
    compare(&server, &cases);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn only_what_depends_on_an_order_that_we_do_not_know_is_refused() {
    let server = Server::new();
    server.sql(
        "CREATE COLLATION foreign_order (locale = 'C.utf8');
         CREATE TABLE t (word text COLLATE foreign_order, id int, weight float8) PARTITION BY LIST (word);
         CREATE TABLE t_b PARTITION OF t FOR VALUES IN ('b');
         CREATE TABLE t_a PARTITION OF t FOR VALUES IN ('a');
         INSERT INTO t VALUES ('b', 2, 0.5), ('b', 1, 0.1), ('a', 3, 0.2);
         CREATE INDEX t_word ON t (word, id);
         CREATE INDEX t_some ON t (id) WHERE id > 1;
         CREATE INDEX t_unfinished ON ONLY t (id);",
    );
    let through = |index: &str| Query::new("t").access(AccessPath::Index(index.into()));
    let cases = [
        Case::new(Query::new("t"), "TABLE t"),
        Case::new(through("t_word").output(Output::Sum("id".into())), "SELECT sum(id) FROM t"),
        Case::new(filtered(through("t_word"), "word = b"), "TABLE t_b ORDER BY id"),
        Case::new(through("t_some").partial(), "SELECT * FROM t WHERE id > 1 ORDER BY id"),
    ];
    compare(&server, &cases);
    server.stop();
    for (query, cause) in [
        (Query::new("t").output(Output::Sum("weight".into())), "cannot order"),
        (through("t_word"), "merge its partitions by \"word\""),
        (through("t_some"), "partial index"),
        (through("t_unfinished"), "is invalid"),
    ] {
        let error = error_of(&server, &query);
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_partition_s_index_that_sorts_the_other_way_gives_no_rows_in_order() {
    let server = Server::new();
    server.sql(
        "CREATE TABLE t (id int, n int) PARTITION BY RANGE (id);
         CREATE TABLE t_low PARTITION OF t FOR VALUES FROM (0) TO (10);
         CREATE TABLE t_high PARTITION OF t FOR VALUES FROM (10) TO (20);
         INSERT INTO t SELECT n, nullif(n, 3) FROM generate_series(0, 19) AS n;
         CREATE INDEX adopted_id ON t_low (id DESC);
         CREATE INDEX adopted_n ON t_low (n NULLS FIRST);
         CREATE INDEX t_id ON t (id);
         CREATE INDEX t_n ON t (n);
         CREATE TABLE one (id int) PARTITION BY RANGE (id);
         CREATE TABLE one_all PARTITION OF one DEFAULT;
         CREATE INDEX adopted_one ON one_all (id DESC);
         CREATE INDEX one_id ON one (id);",
    );
    let through = |table, index: &str| Query::new(table).access(AccessPath::Index(index.into()));
    let bitmap = Query::new("t").access(AccessPath::Bitmap("t_id".into()));
    let cases = [
        Case::new(filtered(bitmap, "id > 4"), "SELECT * FROM t WHERE id > 4 ORDER BY id"),
        Case::new(
            filtered(through("t", "t_id").output(Output::Sum("id".into())), "id < 15"),
            "SELECT sum(id) FROM t WHERE id < 15",
        ),
    ];
    compare(&server, &cases);
    server.stop();
    for query in [through("t", "t_id").limit(3), through("t", "t_n"), through("one", "one_id")] {
        let error = error_of(&server, &query);
        assert!(error.contains("has the part \"adopted_"), "{error}");
    }
}
