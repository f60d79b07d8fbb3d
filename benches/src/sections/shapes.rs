//! CSV from tables of one kind of value each. Without PostgreSQL these sections are empty.

use std::io;
use std::process::{Command, Stdio};

use anyhow::Result;
use bufmgr::Caching;
use heapam::ScanOptions;
use pgdata::{Output, Plan, Query};

use crate::command::{self, Foreread, time_cached_run, time_process};
use crate::data::wake_free_memory;
use crate::postgres::{Cluster, Server, Settings};
use crate::{Contest, Judge, Sample, Target, measure, subject};

/// Room for any one table.
const CACHE_MIB: usize = 256;

const TABLES: [(&str, &str); 7] = [
    ("One integer", "one_integer"),
    ("Eight integers", "integers"),
    ("Eight other types", "other_types"),
    ("Text full of quotes", "quotes"),
    ("Text out of line", "out_of_line"),
    ("Text in pglz", "pglz"),
    ("Text in lz4", "lz4"),
];

const DOCUMENTS: [(&str, &str); 4] = [
    ("Small `jsonb`", "events"),
    ("Large `jsonb` in pglz", "baskets"),
    ("Arrays of integers", "integer_arrays"),
    ("Arrays of text", "text_arrays"),
];

/// Numbers and text against `COPY`.
pub fn run(judge: &mut dyn Judge) -> Result<()> {
    Cluster::shapes()?.map_or(Ok(()), |cluster| against_copy(judge, &cluster, &TABLES))
}

/// `jsonb` and arrays against `COPY`.
pub fn documents(judge: &mut dyn Judge) -> Result<()> {
    Cluster::documents()?.map_or(Ok(()), |cluster| against_copy(judge, &cluster, &DOCUMENTS))
}

/// Two threads against one: the command from its start to its exit, cold; and its cached run.
pub fn threads(judge: &mut dyn Judge) -> Result<()> {
    let (Some(shapes), Some(documents)) = (&Cluster::shapes()?, &Cluster::documents()?) else {
        return Ok(());
    };
    let foreread = Foreread::find()?;
    let tables = [2, 4, 5, 6].map(|at| (shapes, TABLES[at]));
    for (cluster, (work, table)) in
        tables.into_iter().chain([0, 1].map(|at| (documents, DOCUMENTS[at])))
    {
        let count = Query::new(table).output(Output::Count);
        let rows = plan(cluster, &count)?.run(&ScanOptions::default(), &mut io::sink())?.rows;
        let cold: fn(&mut Command) -> Result<Sample> =
            |line| wake_free_memory(CACHE_MIB).and_then(|()| time_process(line));
        for (state, time) in [("cold", cold), ("cached", time_cached_run)] {
            let on = |threads: &str| {
                let arguments = [table, "--threads", threads];
                time(foreread.line("scan", cluster.directory(), &arguments).stdout(Stdio::null()))
            };
            let contest = Contest::new(format!("{work}, {state}"), rows as usize, "row")
                .rounds(9)
                .subject("two threads", || on("2"))
                .peer("one thread", Target::Speedup(1.8), || on("1"));
            judge.run(contest)?;
        }
    }
    Ok(())
}

/// On a fresh pool.
fn plan(cluster: &Cluster, query: &Query) -> Result<Plan> {
    let ours =
        pgdata::Cluster::open(&subject::pool(CACHE_MIB)?, cluster.directory(), Caching::Auto)?;
    Ok(ours.database("postgres")?.plan(query)?)
}

/// Each table as CSV, thrown away. Only the command starts cold.
fn against_copy(judge: &mut dyn Judge, cluster: &Cluster, tables: &[(&str, &str)]) -> Result<()> {
    let foreread = Foreread::find()?;
    let settings = Settings { buffers_mib: CACHE_MIB as u64, ..Settings::default() };
    let server = Server::start(cluster, settings)?;
    for &(work, table) in tables {
        let plan = plan(cluster, &Query::new(table))?;
        let print = || Ok(plan.run(&ScanOptions::default(), &mut io::sink())?.rows);
        let copy = || server.time_query(&format!("COPY {table} TO '/dev/null' (FORMAT csv)"));
        server.load(table)?;
        copy()?;
        let contest = Contest::new(work, print()? as usize, "row")
            .subject(command::NAME, || {
                wake_free_memory(CACHE_MIB)?;
                let mut line = foreread.line("scan", cluster.directory(), &[table]);
                time_process(line.stdout(Stdio::null()))
            })
            .peer("library, cached", Target::None, || measure(print))
            .peer("`COPY`, cached", Target::Speedup(3.0), copy);
        judge.run(contest)?;
    }
    Ok(())
}
