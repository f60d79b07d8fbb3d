//! Tests beside a real PostgreSQL 18, whose bin folder is in `FOREREAD_PG_BIN`.

mod accepted;
mod histories;
mod server;
mod tallies;
mod toast;
mod values;

use heapam::ScanOptions;
use pgdata::Query;
use server::Server;

/// A query of ours, and the SQL that must give the same CSV.
struct Case {
    query: Query,
    options: ScanOptions,
    sql: String,
    lines: Lines,
}

#[derive(Clone, Copy, PartialEq)]
enum Lines {
    InOrder,
    /// SQL cannot ask for the order of equal keys, which is that of their HOT chains' roots.
    InAnyOrder,
}

/// Stops the server, answers each case, and only then lets PostgreSQL read the rows, which sets
/// their hint bits. The server is left running.
fn compare(server: &Server, cases: &[Case]) {
    server.stop();
    let mut database = crate::open(&server.data()).unwrap().database("postgres").unwrap();
    let mut answer = |case: &Case| {
        let mut out = Vec::new();
        database.plan(&case.query)?.run(&case.options, &mut out).map(|_| out)
    };
    let ours: Vec<_> = cases.iter().map(&mut answer).collect();
    server.start();
    let theirs = server.copy(cases.iter().map(|case| &*case.sql));
    for ((case, ours), theirs) in cases.iter().zip(ours).zip(theirs) {
        let what = format!("{:?}\n{}", case.query, case.sql);
        let ours = ours.unwrap_or_else(|error| panic!("{what}\n{error}"));
        let [ours, theirs] = [&ours, &theirs].map(|csv| {
            let mut lines: Vec<_> = str::from_utf8(csv).unwrap().split('\n').collect();
            if case.lines == Lines::InAnyOrder {
                lines.sort_unstable();
            }
            lines
        });
        for (number, (ours, theirs)) in ours.iter().zip(&theirs).enumerate() {
            assert_eq!(ours, theirs, "line {number} of {what}");
        }
        assert_eq!(ours.len(), theirs.len(), "lines of {what}");
    }
}

fn pick<T: Copy>(rng: &mut fastrand::Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

const OPERATORS: [&str; 5] = ["<", "<=", "=", ">=", ">"];
