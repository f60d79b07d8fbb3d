//! `foreread scan`.

use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{ArgGroup, Args};
use heapam::{CpuPrefetch, Direction, PAGE_SIZE, ReadAhead, ScanOptions};
use pgdata::{AccessPath, Cluster, Condition, Error, Outcome, Output, Plan, Query, Refusal};

use crate::key_file::KeyFile;
use crate::options::RunOptions;
use crate::output::note;
use crate::place::Place;
use crate::runs::{Run, Runs};
use crate::{Usage, progress};

/// Each thread has buffers of its own, of up to some tens of MiB.
const MAX_THREADS: usize = 256;

/// Read a table of a stopped PostgreSQL cluster, and print its rows as CSV
#[derive(Args)]
#[command(
    group(ArgGroup::new("access")),
    group(ArgGroup::new("output")),
    after_help = "\
Rows print as COPY ... (FORMAT csv) prints them in UTC. Names are given as `foreread list`
shows them, without quotes.

Examples:
  foreread scan data orders --db shop --header --threads 4 > orders.csv
  foreread scan data sales.orders --where 'placed >= 2024-01-01' --sum amount
  foreread scan data orders --index orders_pkey --backward --limit 10 --columns id,amount
  foreread scan data orders --index orders_pkey --keys ids.txt"
)]
pub struct Scan {
    /// The cluster's data directory, or the URL of a copy of it. Nothing in it is written
    #[arg(value_name = "DATADIR")]
    directory: PathBuf,
    /// A table or a materialized view: schema.name, or a name in pg_catalog or public
    table: String,
    /// The database
    #[arg(long, value_name = "NAME", default_value = "postgres")]
    db: String,
    /// Read the rows through this B-tree, in its order
    #[arg(long, value_name = "NAME", group = "access")]
    index: Option<String>,
    /// As --index, but take the values from the B-tree, which must hold every column used
    #[arg(long, value_name = "NAME", group = "access")]
    index_only: Option<String>,
    /// Find the rows through this B-tree, then read them in the table's order
    #[arg(long, value_name = "NAME", group = "access")]
    bitmap: Option<String>,
    /// Ask for just the rows that the index has, which allows a partial index
    #[arg(long, requires = "access")]
    partial: bool,
    /// Look up the keys in this file, one a line, in the index's first column, and give each key's
    /// rows in turn; `-` is standard input
    #[arg(long, value_name = "FILE", requires = "access")]
    keys: Option<PathBuf>,
    /// Read from the last row to the first
    #[arg(long)]
    backward: bool,
    /// Keep only rows that meet this, where OP is =, <>, <, <=, > or >=; or 'COLUMN IS NULL',
    /// or 'COLUMN IS NOT NULL'.
    /// Repeat it for AND
    #[arg(long = "where", value_name = "COLUMN OP VALUE")]
    conditions: Vec<Condition>,
    /// Print only these columns
    #[arg(long, value_name = "A,B", value_delimiter = ',', group = "output")]
    columns: Option<Vec<String>>,
    /// Print the number of rows
    #[arg(long, group = "output")]
    count: bool,
    /// Print the sum of a column; a sum of no values is an empty line
    #[arg(long, value_name = "COLUMN", group = "output")]
    sum: Option<String>,
    /// Print the names of the columns first
    #[arg(long)]
    header: bool,
    /// Share a sequential scan among N threads. The output is the same, in the same order
    #[arg(long, value_name = "N", default_value = "1", value_parser = parse_threads)]
    threads: NonZeroUsize,
    #[command(flatten)]
    options: RunOptions,
}

impl Scan {
    pub fn run(self) -> Result<()> {
        let options = &self.options;
        let pool = options.setup.rig(PAGE_SIZE)?.pool;
        let place = Place::of(&self.directory, &options.setup)?;
        let cluster = place.open_cluster(&pool, &options.setup)?;
        let plan = self.plan(&cluster)?;
        for path in options.stats.iter().chain(&options.trace) {
            if cluster.contains(path) {
                let path = path.display();
                bail!(Usage(format!("will not write to {path}: it is in DATADIR or linked there")));
            }
        }
        let file = plan.first_heap().map(|heap| heap.file());
        // A bar would be drawn among the rows.
        let quiet = io::stdout().is_terminal() && !self.count && self.sum.is_none();

        let threads = plan.threads(self.threads);
        if threads < self.threads {
            note(format_args!(
                "note: using {threads} of {} threads: an index, a limit or a sum of floats takes \
                 one, and each needs 64KiB of the pool",
                self.threads
            ));
        }

        let mut runs = Runs::start(options, self.keys.as_deref().as_slice())?;
        for _ in 0..options.repeat {
            let bar = (!quiet).then(|| progress::bar("Scanning", plan.steps()));
            let mut report = |steps| bar.iter().for_each(|bar| bar.set_position(steps));
            let ran =
                plan.run_on_threads(threads, &self.scan_options(), &mut io::stdout(), &mut report);
            drop(bar);
            let Outcome { rows, stats, elapsed_ns, .. } = match ran {
                Err(Error::Output(cause)) if cause.kind() == io::ErrorKind::BrokenPipe => break,
                ran => ran?,
            };
            runs.record(&pool, &Run { elapsed_ns, stats, file, rows: Some(rows), crc32: None })?;
        }
        place.note_traffic();
        runs.finish()
    }

    fn plan(&self, cluster: &Cluster) -> Result<Plan> {
        let mut database = cluster.database(&self.db)?;
        let Some(path) = &self.keys else { return Ok(database.plan(&self.query())?) };
        let KeyFile { name, keys, lines } = KeyFile::read(path)?;
        match database.plan(&self.query().keys(keys)) {
            Err(Error::Refused(refusal @ Refusal::Key { position, .. })) => {
                bail!("{name}: line {}: {refusal}", lines[position])
            }
            plan => Ok(plan?),
        }
    }

    fn query(&self) -> Query {
        let access = (self.index.clone().map(AccessPath::Index))
            .or(self.index_only.clone().map(AccessPath::IndexOnly))
            .or(self.bitmap.clone().map(AccessPath::Bitmap));
        let trimmed = |names: &Vec<String>| names.iter().map(|name| name.trim().into()).collect();
        let output = (self.columns.as_ref().map(trimmed).map(Output::Columns))
            .or(self.sum.clone().map(Output::Sum))
            .or(self.count.then_some(Output::Count));
        let query = Query::new(&self.table)
            .access(access.unwrap_or(AccessPath::Sequential))
            .direction(if self.backward { Direction::Backward } else { Direction::Forward })
            .output(output.unwrap_or(Output::All));
        let query = self.conditions.iter().cloned().fold(query, Query::filter);
        let query = if self.header { query.header() } else { query };
        let query = if self.partial { query.partial() } else { query };
        self.options.limit.into_iter().fold(query, Query::limit)
    }

    fn scan_options(&self) -> ScanOptions {
        let RunOptions { no_readahead, prefetch, depth, .. } = self.options;
        let read_ahead = if no_readahead { ReadAhead::Off } else { ReadAhead::On(depth) };
        let options = ScanOptions::default().read_ahead(read_ahead);
        if prefetch.no_cpu_prefetch { options.cpu_prefetch(CpuPrefetch::OFF) } else { options }
    }
}

fn parse_threads(text: &str) -> Result<NonZeroUsize, String> {
    let threads = text.trim().parse().ok().filter(|n: &NonZeroUsize| n.get() <= MAX_THREADS);
    threads.ok_or_else(|| format!("expected a number from 1 to {MAX_THREADS}"))
}
