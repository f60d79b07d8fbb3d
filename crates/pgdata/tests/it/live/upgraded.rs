//! A cluster that `pg_upgrade` brought from PostgreSQL 11, whose bin folder is in
//! `FOREREAD_PG_OLD_BIN`. It keeps the old server's tables and B-trees as they were.

use std::fs;

use heapam::{Checksums, Direction};
use pgdata::{AccessPath, Output, Query};

use super::server::Server;
use super::{Case, OPERATORS, compare, filtered, pick};

/// Long keys make deep trees, and few buckets make runs of equal keys that span many pages.
const TABLE: &str = "
    CREATE TYPE mood AS ENUM ('low', 'high');
    CREATE TABLE t (id int, bucket int, word text, body text, document jsonb, moods mood[]);
    CREATE INDEX t_bucket ON t (bucket);
    CREATE INDEX t_word ON t (word DESC, bucket) INCLUDE (id);
    CREATE FUNCTION add_rows(int, int) RETURNS void LANGUAGE sql AS $$
        INSERT INTO t (id, bucket, word, body, document, moods)
        SELECT n, nullif(n % 10, 0), rpad((n * 7919 % 500)::text, 200, '.'),
               CASE WHEN n % 200 = 0 THEN (SELECT string_agg(md5((n + i)::text), '')
                                           FROM generate_series(1, 300) AS i) END,
               jsonb_build_object('n', n), '{high,low}'
        FROM generate_series($1, $2) AS n $$;
    SELECT add_rows(1, 8000);
    CREATE INDEX t_id ON t (id);
    DELETE FROM t WHERE id BETWEEN 2000 AND 4000 OR bucket = 5; VACUUM t;
    UPDATE t SET bucket = 3 WHERE id % 31 = 0;
    ALTER TABLE t ADD added text DEFAULT 'old';";

/// Each index, its first key, and its order forward and backward.
const INDEXES: [(&str, &str, [&str; 2]); 3] = [
    ("t_id", "id", ["id", "id DESC"]),
    ("t_bucket", "bucket", ["bucket", "bucket DESC"]),
    ("t_word", "word", ["word DESC", "word"]),
];

fn cases(rng: &mut fastrand::Rng) -> Vec<Case> {
    let mut cases = vec![Case::new(Query::new("t"), "TABLE t")];
    for _ in 0..90 {
        let (index, key, orders) = pick(rng, &INDEXES);
        let value = match key {
            "id" => rng.u32(..12_000).to_string(),
            "bucket" => rng.u32(..11).to_string(),
            _ => format!("{:.<200}", rng.u32(..500)),
        };
        let condition = format!("{key} {} '{value}'", pick(rng, &OPERATORS));
        let direction = pick(rng, &[Direction::Forward, Direction::Backward]);
        let query = filtered(Query::new("t").direction(direction), &condition);
        let rows = format!("FROM t WHERE {condition}");
        cases.push(if rng.bool() {
            let query = query.access(AccessPath::Index(index.into()));
            Case::new(query.output(Output::Sum("id".into())), format!("SELECT sum(id) {rows}"))
        } else {
            let query = query.access(AccessPath::IndexOnly(index.into()));
            let sql = format!("SELECT {key} {rows} ORDER BY {}", orders[direction as usize]);
            Case::new(query.output(Output::Columns(vec![key.into()])), sql)
        });
    }
    cases
}

#[test]
#[ignore = "needs PostgreSQL, and PostgreSQL 11"]
fn an_upgraded_cluster_is_read_before_and_after_the_new_server_changes_it() {
    const BTREE_VERSION_AT: usize = 28;
    let [old, new] = ["FOREREAD_PG_OLD_BIN", "FOREREAD_PG_BIN"]
        .map(|variable| Server::unstarted(variable, Checksums::Ignore));
    old.start();
    old.sql(TABLE);
    old.stop();
    let [old_bin, old_data, new_bin] =
        [old.bin(), &old.data(), new.bin()].map(|path| path.to_str().unwrap().to_owned());
    new.run(
        "pg_upgrade",
        &["-U", "test", "-b", &old_bin, "-d", &old_data, "-B", &new_bin, "-D", "data"],
    );
    new.start();
    let by_id = new.file_of("t_id");
    assert_eq!(fs::read(&by_id).unwrap()[BTREE_VERSION_AT], 3);

    let mut rng = crate::seeded(7);
    compare(&new, &cases(&mut rng));
    // Version 2 has fewer fields on its meta page, none of which a scan needs.
    new.stop();
    let mut bytes = fs::read(&by_id).unwrap();
    bytes[BTREE_VERSION_AT] = 2;
    fs::write(&by_id, bytes).unwrap();
    let through = Query::new("t").access(AccessPath::Index("t_id".into()));
    new.start();
    compare(&new, &[Case::new(through, "TABLE t ORDER BY id")]);

    new.sql("SELECT add_rows(8001, 12000); DELETE FROM t WHERE id BETWEEN 5000 AND 6500; VACUUM t");
    compare(&new, &cases(&mut rng));
}
