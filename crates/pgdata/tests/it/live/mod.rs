//! Tests beside a real PostgreSQL, whose bin folder is in `FOREREAD_PG_BIN`.

mod accepted;
mod histories;
mod indexes;
mod keys;
mod literals;
mod names;
mod partitions;
mod recovery;
mod server;
mod tallies;
mod toast;
mod upgraded;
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

impl Case {
    fn new(query: Query, sql: impl Into<String>) -> Self {
        Self { query, options: ScanOptions::default(), sql: sql.into(), lines: Lines::InOrder }
    }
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
        let (plan, mut out, mut shared) = (database.plan(&case.query)?, Vec::new(), Vec::new());
        plan.run(&case.options, &mut out)?;
        let threads = plan.threads(3.try_into().unwrap());
        if threads.get() > 1 {
            plan.run_on_threads(threads, &case.options, &mut shared, &mut |_| ())?;
            assert!(shared == out, "threads changed the answer to {:?}", case.query);
        }
        Ok::<_, pgdata::Error>(out)
    };
    let ours: Vec<_> = cases.iter().map(&mut answer).collect();
    server.start();
    let theirs = server.copy(cases.iter().map(|case| &*case.sql));
    for ((case, ours), theirs) in cases.iter().zip(ours).zip(theirs) {
        let what = format!("{:?}\n{}", case.query, case.sql);
        let ours = ours.unwrap_or_else(|error| panic!("{what}\n{error}"));
        let [ours, theirs] = [&ours, &theirs].map(|csv| {
            let mut lines: Vec<_> = csv.split(|&byte| byte == b'\n').collect();
            if case.lines == Lines::InAnyOrder {
                lines.sort_unstable();
            }
            lines
        });
        for (number, (ours, theirs)) in ours.iter().zip(&theirs).enumerate() {
            let [left, right] = [ours, theirs].map(|line| line.escape_ascii());
            assert!(ours == theirs, "line {number} of {what}\nours:   {left}\ntheirs: {right}");
        }
        assert_eq!(ours.len(), theirs.len(), "lines of {what}");
    }
}

fn pick<T: Copy>(rng: &mut fastrand::Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

const OPERATORS: [&str; 6] = ["<", "<=", "=", ">=", ">", "<>"];

fn filtered(query: Query, condition: &str) -> Query {
    query.filter(condition.parse().unwrap())
}

/// Why a query on the stopped server fails.
fn error_of(server: &Server, query: &Query) -> String {
    crate::answer_afresh(&server.data(), query).map(drop).unwrap_err().to_string()
}
