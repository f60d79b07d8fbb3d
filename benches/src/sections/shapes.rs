//! CSV from tables of one kind of value each. Without PostgreSQL the section is empty.

use std::io;
use std::process::Stdio;

use anyhow::Result;
use bufmgr::Caching;
use heapam::ScanOptions;
use pgdata::Query;

use crate::command::{self, Foreread, time_process};
use crate::data::wake_free_memory;
use crate::postgres::{Cluster, Server, Settings};
use crate::{Contest, Judge, Target, measure, subject};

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

/// Each table as CSV, thrown away. Only the command starts cold.
pub fn run(judge: &mut dyn Judge) -> Result<()> {
    let Some(cluster) = &Cluster::shapes()? else { return Ok(()) };
    let foreread = Foreread::find()?;
    let settings = Settings { buffers_mib: CACHE_MIB as u64, ..Settings::default() };
    let server = Server::start(cluster, settings)?;
    for (work, table) in TABLES {
        let pool = subject::pool(CACHE_MIB)?;
        let ours = pgdata::Cluster::open(&pool, cluster.directory(), Caching::Auto)?;
        let plan = ours.database("postgres")?.plan(&Query::new(table))?;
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
