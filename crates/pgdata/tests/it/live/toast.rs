//! Values that are stored out of line are read ahead, in whatever order their rows want them.

use std::sync::Arc;

use bufmgr::pageio::{Device, Simulator};
use bufmgr::{Caching, Pool};
use heapam::{Direction, PAGE_SIZE, ScanOptions};
use pgdata::{AccessPath, Cluster, Output, Query};

use super::server::Server;
use super::{Case, compare};

/// `a` takes two to six chunks, and `b` is null, in line or out of line. The update leaves dead
/// chunks, and rows whose values are not in the TOAST table's order. `huge` has more chunks than
/// are looked up at once. `ordered` has its values in order, and only a few rows on a page.
const TABLES: &str = "
    CREATE TABLE t (id int PRIMARY KEY, a text, b text);
    ALTER TABLE t ALTER a SET STORAGE EXTERNAL, ALTER b SET STORAGE EXTERNAL;
    INSERT INTO t SELECT id, repeat(md5(id::text), 80 + id % 250),
                         nullif(repeat(id || ',\"', id % 3 * id), '')
    FROM generate_series(1, 1200) AS id;
    UPDATE t SET a = a || id WHERE id % 7 = 0;
    CREATE TABLE ordered (id int PRIMARY KEY, pad char(1500), a text);
    ALTER TABLE ordered ALTER pad SET STORAGE PLAIN, ALTER a SET STORAGE EXTERNAL;
    INSERT INTO ordered SELECT id, '', a FROM t ORDER BY id;
    DELETE FROM ordered WHERE id % 100 = 0;
    CREATE TABLE huge (a text, b text);
    ALTER TABLE huge ALTER a SET STORAGE EXTERNAL, ALTER b SET STORAGE EXTERNAL;
    INSERT INTO huge SELECT repeat(id::text, 12000000), repeat('b', 3000 * id)
    FROM generate_series(1, 4) AS id;";

#[test]
#[ignore = "needs PostgreSQL"]
fn out_of_line_values_are_right_and_read_ahead() {
    let server = Server::new();
    server.sql(TABLES);
    let t = || Query::new("t");
    let filtered = |condition: &str| t().filter(condition.parse().unwrap());
    let columns = Output::Columns(["b", "a", "b"].map(String::from).into());
    let by_index = Query::new("ordered").access(AccessPath::Index("ordered_pkey".into()));
    let cases = [
        (t(), "TABLE t"),
        (t().output(columns), "SELECT b, a, b FROM t"),
        (t().direction(Direction::Backward), "TABLE t ORDER BY ctid DESC"),
        (t().access(AccessPath::Index("t_pkey".into())), "TABLE t ORDER BY id"),
        (filtered("a > 8").limit(300), "SELECT * FROM t WHERE a > '8' LIMIT 300"),
        (Query::new("ordered"), "TABLE ordered"),
        (by_index.clone(), "TABLE ordered ORDER BY id"),
        (Query::new("huge"), "TABLE huge"),
    ];
    compare(&server, &cases.map(|(query, sql)| Case::new(query, sql)));

    server.stop();
    let reads = |query: Query| {
        let pool = Pool::builder().page_size(PAGE_SIZE).memory(64 << 20);
        let pool = pool.engine(Arc::new(Simulator::new(Device::CLOUD))).build().unwrap();
        let cluster = Cluster::open(&pool, server.data(), Caching::Buffered).unwrap();
        let plan = cluster.database("postgres").unwrap().plan(&query).unwrap();
        plan.run(&ScanOptions::default(), &mut std::io::sink()).unwrap().stats
    };
    for query in [t(), filtered("a > 8").output(Output::Count), Query::new("ordered"), by_index] {
        let stats = reads(query);
        println!("{stats:?}");
        let latencies = stats.wait_ns / Device::CLOUD.latency.as_nanos() as u64;
        assert!(stats.pages_read > 1000 && latencies < stats.pages_read / 5, "{stats:?}");
    }
    let few = reads(t().limit(3));
    assert!(few.pages_read < 12, "{few:?}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_row_that_was_brought_back_has_its_value_though_the_chunks_are_deleted() {
    let server = Server::new();
    server.sql(
        "CREATE EXTENSION pg_surgery;
         CREATE TABLE t (id int, a text); ALTER TABLE t ALTER a SET STORAGE EXTERNAL;
         INSERT INTO t SELECT id, repeat(md5(id::text), 200) FROM generate_series(1, 5) AS id;
         DELETE FROM t WHERE id IN (2, 3);
         SELECT heap_force_freeze('t', ARRAY['(0,2)']::tid[]);",
    );
    compare(&server, &[Case::new(Query::new("t"), "TABLE t")]);
    assert_eq!(server.sql("SELECT count(a) FROM t"), "4\n");
}
