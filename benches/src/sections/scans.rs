//! Queries on ten million rows that PostgreSQL wrote: the library, the command, and the server.
//! Without PostgreSQL there are no tables, and these sections are empty.

use std::io;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use bufmgr::{Caching, Pool};
use heapam::{CpuPrefetch, Direction, ScanOptions};
use pgdata::{AccessPath, Output, Plan, Query};

use crate::command::{self, Foreread, time_cached_run, time_process};
use crate::data::wake_free_memory;
use crate::peers::ceiling;
use crate::postgres::{Cluster, Server, Settings};
use crate::subject::{self, NAME};
use crate::{Contest, Judge, Sample, Target, measure};

const POSTGRES: &str = "PostgreSQL 18";
const TABLE_ROWS: usize = 10_000_000;
/// Room for any one table with its indexes.
const CACHE_MIB: usize = 1792;
const COLD_POOL_MIB: usize = 256;

/// One query, which each contender has its own words for.
#[derive(Clone, Copy)]
enum Scan {
    /// Counts the rows of a table where `a = 0`.
    Table(&'static str),
    /// Sums `value` over the rows of `indexed` where the column is at most this, by its index.
    Index(&'static str, usize, Direction),
    /// The same, by a bitmap.
    Bitmap(&'static str, usize),
}

impl Scan {
    fn rows(self) -> usize {
        match self {
            Scan::Table(_) => TABLE_ROWS,
            Scan::Index(_, rows, _) | Scan::Bitmap(_, rows) => rows,
        }
    }

    fn table(self) -> &'static str {
        if let Scan::Table(table) = self { table } else { "indexed" }
    }

    fn condition(self) -> String {
        match self {
            Scan::Table(_) => "a = 0".to_owned(),
            Scan::Index(column, last, _) | Scan::Bitmap(column, last) => {
                format!("{column} <= {last}")
            }
        }
    }

    fn plan(self, cluster: &Cluster, pool: &Pool) -> Result<Plan> {
        let query = Query::new(self.table()).filter(self.condition().parse()?);
        let sum = Output::Sum("value".into());
        let query = match self {
            Scan::Table(_) => query.output(Output::Count),
            Scan::Index(column, _, direction) => {
                query.output(sum).access(AccessPath::Index(index(column))).direction(direction)
            }
            Scan::Bitmap(column, _) => query.output(sum).access(AccessPath::Bitmap(index(column))),
        };
        plan(cluster, pool, &query)
    }

    /// The command that prints the rows, in the table's order.
    fn printing(self, foreread: &Foreread, cluster: &Cluster, pool_mib: usize) -> Command {
        let arguments =
            [self.table(), "--where", &self.condition(), "--pool", &format!("{pool_mib}MiB")];
        foreread.line("scan", cluster.directory(), &arguments)
    }

    fn command(self, foreread: &Foreread, cluster: &Cluster, pool_mib: usize) -> Command {
        let mut line = self.printing(foreread, cluster, pool_mib);
        match self {
            Scan::Table(_) => line.arg("--count"),
            Scan::Index(column, _, direction) => line
                .args(["--sum", "value", "--index", &index(column)])
                .args((direction == Direction::Backward).then_some("--backward")),
            Scan::Bitmap(column, _) => line.args(["--sum", "value", "--bitmap", &index(column)]),
        };
        line
    }

    /// Times the server, once it has shown that it would scan in the same way.
    fn on_server(self, server: &Server) -> Result<Sample> {
        let rows = format!("{} WHERE {}", self.table(), self.condition());
        let (sql, method, node) = match self {
            Scan::Table(_) => (format!("SELECT count(*) FROM {rows}"), "seq", "Seq Scan"),
            Scan::Index(column, _, Direction::Backward) => (
                format!("SELECT sum(value) FROM (SELECT value FROM {rows} ORDER BY {column} DESC)"),
                "index",
                "Index Scan Backward",
            ),
            Scan::Index(..) => {
                (format!("SELECT sum(value) FROM {rows}"), "index", "Index Scan using")
            }
            Scan::Bitmap(..) => {
                (format!("SELECT sum(value) FROM {rows}"), "bitmap", "Bitmap Heap Scan")
            }
        };
        for other in ["seq", "index", "bitmap"] {
            server.query(&format!("SET enable_{other}scan = {}", other == method))?;
        }
        let plan = server.query(&format!("EXPLAIN {sql}"))?;
        ensure!(plan.contains(node), "PostgreSQL chose another plan:\n{plan}");
        server.time_query(&sql)
    }
}

fn index(column: &str) -> String {
    format!("indexed_{column}")
}

fn plan(cluster: &Cluster, pool: &Pool, query: &Query) -> Result<Plan> {
    let cluster = pgdata::Cluster::open(pool, cluster.directory(), Caching::Auto)?;
    Ok(cluster.database("postgres")?.plan(query)?)
}

fn time_plan(plan: &Plan, options: &ScanOptions) -> Result<Sample> {
    let mut printed = Vec::new();
    measure(|| {
        plan.run(options, &mut printed)?;
        Ok(str::from_utf8(&printed)?.trim_end().parse()?)
    })
}

/// Holds the library and then the command to a target, with every page cached.
fn cached(judge: &mut dyn Judge, cases: &[(&str, Scan, f64)], relations: &[&str]) -> Result<()> {
    let Some(cluster) = &Cluster::find()? else { return Ok(()) };
    let (foreread, pool) = (Foreread::find()?, subject::pool(CACHE_MIB)?);
    let server =
        Server::start(cluster, Settings { buffers_mib: CACHE_MIB as u64, ..Settings::default() })?;
    relations.iter().try_for_each(|relation| server.load(relation))?;
    let options = ScanOptions::default();
    for &(name, scan, speedup) in cases {
        let plan = scan.plan(cluster, &pool)?;
        time_plan(&plan, &options)?;
        let target = Target::Speedup(speedup);
        let prefetch_target = match scan {
            Scan::Index("key", ..) => Target::Speedup(1.4),
            _ => Target::None,
        };
        let no_prefetch = options.clone().cpu_prefetch(CpuPrefetch::OFF);
        let mut contest = Contest::new(name, scan.rows(), "row")
            .subject(NAME, || time_plan(&plan, &options))
            .peer("without CPU prefetch", prefetch_target, || time_plan(&plan, &no_prefetch))
            .peer(POSTGRES, target, || scan.on_server(&server));
        if let Scan::Table(table) = scan {
            let lines = ceiling::cache_lines(&cluster.table_file(table)?)?;
            contest = contest.peer("reading each cache line", Target::Within(1.3), lines);
        }
        judge.run(contest)?;
        let mut contest = Contest::new(name, scan.rows(), "row")
            .rounds(3)
            .subject(command::NAME, || {
                time_cached_run(&mut scan.command(&foreread, cluster, CACHE_MIB))
            })
            .peer(POSTGRES, target, || scan.on_server(&server));
        if let Scan::Table(_) = scan {
            contest = contest.peer("without `--count`", Target::None, || {
                Ok(time_cached_run(&mut scan.printing(&foreread, cluster, CACHE_MIB))?.unchecked())
            });
        }
        judge.run(contest)?;
    }
    Ok(())
}

/// Cached `WHERE a = 0`.
pub fn cached_tables(judge: &mut dyn Judge) -> Result<()> {
    let cases = [
        ("One column", Scan::Table("narrow"), 8.0),
        ("Sixteen columns", Scan::Table("wide"), 5.0),
        ("Never vacuumed", Scan::Table("unvacuumed"), 4.0),
    ];
    cached(judge, &cases, &cases.map(|(_, scan, _)| scan.table()))
}

/// Cached index scans.
pub fn cached_indexes(judge: &mut dyn Judge) -> Result<()> {
    let cases = [
        ("500,000 rows in random order", Scan::Index("key", 500_000, Direction::Forward), 8.0),
        ("4M rows in heap order", Scan::Index("id", 4_000_000, Direction::Forward), 5.0),
    ];
    cached(judge, &cases, &["indexed", "indexed_key", "indexed_id"])
}

fn cold_against_postgres(
    judge: &mut dyn Judge,
    name: &str,
    ours: impl Fn(&Cluster, Scan) -> Result<Sample>,
) -> Result<()> {
    let Some(cluster) = &Cluster::find()? else { return Ok(()) };
    let servers =
        Server::start_each_method(cluster, Settings { buffers_mib: 1024, ..Settings::default() })?;
    let cases = [
        ("Sequential, sixteen columns", Scan::Table("wide"), 2.0),
        ("30,000 rows in random order", Scan::Index("key", 30_000, Direction::Forward), 2.5),
        ("1.5M rows in heap order", Scan::Index("id", 1_500_000, Direction::Forward), 5.0),
        (
            "1.5M rows in heap order, backward",
            Scan::Index("id", 1_500_000, Direction::Backward),
            5.0,
        ),
        ("30,000 rows by a bitmap", Scan::Bitmap("key", 30_000), 1.0),
    ];
    for (work, scan, speedup) in cases {
        let contest = Contest::new(work, scan.rows(), "row")
            .rounds(3)
            .subject(name, || {
                wake_free_memory(2 * COLD_POOL_MIB).and_then(|()| ours(cluster, scan))
            })
            .peer_at_best(POSTGRES, Target::Speedup(speedup), &servers, |server| {
                server.evict(&[scan.table(), "indexed_key", "indexed_id"])?;
                scan.on_server(server)
            });
        judge.run(contest)?;
    }
    Ok(())
}

/// Cold scans, the index cold too, through a fresh pool.
pub fn cold(judge: &mut dyn Judge) -> Result<()> {
    cold_against_postgres(judge, NAME, |cluster, scan| {
        time_plan(&scan.plan(cluster, &subject::pool(COLD_POOL_MIB)?)?, &ScanOptions::default())
    })
}

/// The same through the command, from its start to its exit.
pub fn cold_command(judge: &mut dyn Judge) -> Result<()> {
    let foreread = Foreread::find()?;
    cold_against_postgres(judge, command::NAME, |cluster, scan| {
        time_process(&mut scan.command(&foreread, cluster, COLD_POOL_MIB))
    })
}

/// A table of mixed types as CSV, thrown away. Only the command starts cold.
pub fn csv(judge: &mut dyn Judge) -> Result<()> {
    let Some(cluster) = &Cluster::find()? else { return Ok(()) };
    let foreread = Foreread::find()?;
    let server = Server::start(cluster, Settings { buffers_mib: 512, ..Settings::default() })?;
    server.load("orders")?;
    let plan = plan(cluster, &subject::pool(512)?, &Query::new("orders"))?;
    let print = || Ok(plan.run(&ScanOptions::default(), &mut io::sink()).map(|_| 0)?);
    print()?;
    let contest = Contest::new("1M rows of eight types", 1_000_000, "row")
        .subject(command::NAME, || {
            time_process(
                foreread.line("scan", cluster.directory(), &["orders"]).stdout(Stdio::null()),
            )
        })
        .peer("library, cached", Target::None, || measure(print))
        .peer("`COPY`, cached", Target::Speedup(3.0), || {
            server.time_query("COPY orders TO '/dev/null' (FORMAT csv)")
        });
    judge.run(contest)
}
