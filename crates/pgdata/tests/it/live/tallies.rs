//! Counts and sums of integers that are made a column at a time.

use heapam::ScanOptions;
use pgdata::{Output, Query};

use super::server::Server;
use super::{Case, Lines, OPERATORS, compare};

#[test]
#[ignore = "needs PostgreSQL"]
fn extreme_values_and_bounds_that_no_value_reaches() {
    let server = Server::new();
    server.sql(
        "CREATE TABLE even AS
         SELECT (ARRAY[-32768, -1, 0, 32767])[n % 4 + 1]::int2 AS small,
                (ARRAY[-2147483648, -1, 2147483647, 2147483647, 0])[n % 5 + 1]::int4 AS medium,
                (ARRAY[-9223372036854775808, -1, 9223372036854775807])[n % 3 + 1]::int8 AS large
         FROM generate_series(1, 1000) AS n;
         CREATE TABLE uneven AS SELECT *, repeat('x', medium % 9) AS pad FROM even;
         INSERT INTO uneven VALUES (NULL, 1, 1, ''), (1, NULL, NULL, '');
         DELETE FROM uneven WHERE small = 0 AND medium = 0;",
    );
    let outputs = [
        (Output::Count, "count(*)"),
        (Output::Sum("medium".into()), "sum(medium)"),
        (Output::Sum("large".into()), "sum(large)"),
    ];
    let mut cases = Vec::new();
    for (table, (column, bits)) in ["even", "uneven"].into_iter().flat_map(|table| {
        [("small", 16), ("medium", 32), ("large", 64)].map(|column| (table, column))
    }) {
        let limit = 1i128 << (bits - 1);
        for bound in [-2 * limit, -limit - 1, -limit, 0, limit - 1, limit, 2 * limit - 1] {
            for condition in OPERATORS.map(|operator| format!("{column} {operator} {bound}")) {
                cases.extend(outputs.clone().map(|(output, total)| Case {
                    query: Query::new(table).filter(condition.parse().unwrap()).output(output),
                    options: ScanOptions::default(),
                    sql: format!("SELECT {total} FROM {table} WHERE {condition}"),
                    lines: Lines::InOrder,
                }));
            }
        }
    }
    compare(&server, &cases);
}
