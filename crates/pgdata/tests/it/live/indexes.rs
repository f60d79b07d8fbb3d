//! A condition that an index's entry can decide costs no fetch from the table.

use heapam::ScanOptions;
use pgdata::{AccessPath, Output, Query};

use super::server::Server;
use super::{Case, compare, filtered};

#[test]
#[ignore = "needs PostgreSQL"]
fn only_the_rows_that_the_entries_allow_are_fetched() {
    let server = Server::new();
    // We do not know the order of the C library's C.utf8, as we know that of no other locale.
    server.sql(
        "CREATE COLLATION foreign_order (locale = 'C.utf8');
         CREATE TABLE t WITH (fillfactor = 10) AS
         SELECT id, md5(id::text) COLLATE foreign_order AS word, nullif(id % 5000, 0) AS later,
                (id = 77)::int AS extra, CASE WHEN id = 9 THEN point(1, 2) END AS spot
         FROM generate_series(1, 10000) AS id;
         CREATE INDEX t_word ON t (word, later) INCLUDE (extra, spot);",
    );
    let index_pages = server.file_of("t_word").metadata().unwrap().len() / 8192;
    let mut cases = Vec::new();
    for access in [AccessPath::Index, AccessPath::Bitmap] {
        for condition in [
            "word = 'c4ca4238a0b923820dcc509a6f75849b'",
            "later = 12",
            "later IS NULL",
            "extra <> 0",
            "spot IS NOT NULL",
        ] {
            let query = Query::new("t").access(access("t_word".into()));
            let query = filtered(query, condition).output(Output::Sum("id".into()));
            cases.push(Case::new(query, format!("SELECT sum(id) FROM t WHERE {condition}")));
        }
    }
    compare(&server, &cases);
    server.stop();
    let outcome = |query: &Query| {
        let plan = crate::open(&server.data()).unwrap().database("postgres").unwrap().plan(query);
        plan.unwrap().run(&ScanOptions::default(), &mut std::io::sink()).unwrap()
    };
    for case in &cases {
        let pgdata::Outcome { rows, stats, .. } = outcome(&case.query);
        assert!(rows > 0 && stats.pages_read <= index_pages + rows, "{}: {stats:?}", case.sql);
    }
    let nulls =
        filtered(Query::new("t").access(AccessPath::Index("t_word".into())), "word IS NULL");
    assert!(outcome(&nulls.output(Output::Count)).stats.pages_read <= 3);
}
