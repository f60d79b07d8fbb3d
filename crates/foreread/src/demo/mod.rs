//! `foreread demo`.

mod table;

use std::fs;
use std::io::BufWriter;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, value_parser};
use heapam::{OpenOptions, PAGE_SIZE, ReadAhead, SEGMENT_PAGES, ScanOptions};
use pageio::Device;
use qdepth::units::{bytes, count, duration, ratio};

use crate::options::{Setup, route};
use crate::output::{self, Appears, cannot_write, despite_closed_pipe, note, print};
use crate::runs::Trace;
use crate::scratch::{Scratch, uninterrupted};
use crate::workload::uncache;
use table::{Answer, Scan, Table};

/// Marks a folder's table as the demo's own, which a later demo may replace.
const MARKER: &str = "foreread-demo.txt";
const MARKER_TEXT: &str = "`foreread demo` wrote heap, index, the traces and report.html in this \
    folder, and replaces them when it runs here again.\n";
const REPORT: &str = "report.html";
const TRACES: [&str; 2] = ["without-read-ahead.trace", "with-read-ahead.trace"];

/// Build a table and an index, and compare cold scans with and without read-ahead
///
/// It needs no set-up, takes seconds, and ends with an HTML report of the index scan.
#[derive(Args)]
pub struct Demo {
    /// Work in this folder, on the disk to be measured, and leave the table (heap) and its B-tree
    /// (index) there. Otherwise a temporary folder is used, and only the report and traces stay
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Rows of (id int4, key int4, value int4, pad char(84))
    #[arg(long, value_name = "N", default_value_t = 1_000_000)]
    #[arg(value_parser = value_parser!(u32).range(1..=100_000_000))]
    rows: u32,
}

/// One cold scan.
struct Timing {
    answer: Answer,
    elapsed_ns: u64,
    avg_depth: f64,
}

/// Prints. The table and the report are still wanted if nobody reads this.
fn say(text: impl std::fmt::Display) -> Result<()> {
    despite_closed_pipe(print(text))
}

impl Demo {
    pub fn run(self) -> Result<()> {
        let report = match &self.dir {
            Some(dir) => self.run_and_move_to(dir)?,
            None => self.run_in_temporary_folder()?,
        };
        say(format_args!("The two index scans on this disk are charted in {}\n", report.display()))
    }

    /// Gives the report's path. `dir` is as it was until the demo has succeeded.
    fn run_and_move_to(&self, dir: &Path) -> Result<PathBuf> {
        fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
        refuse_files_of_others(dir)?;
        let work = Scratch::folder(dir, ".foreread-demo-").with_context(|| cannot_write(dir))?;
        self.run_in(work.path(), dir)?;
        uninterrupted(|| replace_demo(work.path(), dir))?;
        Ok(dir.join(REPORT))
    }

    /// Gives the report's path.
    fn run_in_temporary_folder(&self) -> Result<PathBuf> {
        let work = Scratch::folder(&std::env::temp_dir(), "foreread-demo-")
            .context("cannot make a temporary folder; name one with --dir")?;
        self.run_in(work.path(), work.path())?;
        table_files(work.path()).try_for_each(remove)?;
        let report = work.path().join(REPORT);
        work.keep();
        Ok(report)
    }

    /// Works in the empty folder `dir`, which the user knows as `shown`.
    fn run_in(&self, dir: &Path, shown: &Path) -> Result<()> {
        let rows = count(self.rows.into());
        note(format_args!("Building {rows} rows and their index in {}", shown.display()));
        table::build(dir, self.rows)?;
        say(self.introduction(dir)?)?;

        let traces = TRACES.map(|name| dir.join(name));
        for (device, place) in [(None, "this disk"), (Some(Device::CLOUD), "simulated cloud")] {
            for (scan, name) in [(Scan::Sequential, "sequential"), (Scan::Index, "index")] {
                let setup = Setup { device, ..Setup::default() };
                let trace =
                    |run: usize| (device.is_none() && scan == Scan::Index).then(|| &*traces[run]);
                let off = ScanOptions::default().read_ahead(ReadAhead::Off);
                let without = self.time(dir, &setup, scan, &off, trace(0))?;
                let with = self.time(dir, &setup, scan, &ScanOptions::default(), trace(1))?;
                ensure!(with.answer == without.answer, "the two {name} scans found different rows");
                say(format_args!(
                    "{name:<11} {place:<16} {:>11} {:>10} {:>10} {:>8.1}x {:>6.1}\n",
                    count(with.answer.rows),
                    duration(without.elapsed_ns),
                    duration(with.elapsed_ns),
                    ratio(without.elapsed_ns, with.elapsed_ns),
                    with.avg_depth,
                ))?;
            }
        }

        let mut reports = Vec::new();
        for (name, path) in TRACES.into_iter().zip(&traces) {
            reports.push((name.to_owned(), qdepth::Report::read(fs::File::open(path)?)?));
        }
        let report = dir.join(REPORT);
        let write = |file| qdepth::write_html(&reports, BufWriter::new(file));
        fs::File::create(&report).and_then(write).with_context(|| cannot_write(&report))?;
        say(format_args!(
            "\nThe simulated device ({} a read) is timed in virtual time, without CPU time.\n",
            duration(Device::CLOUD.latency.as_nanos() as u64),
        ))
    }

    fn introduction(&self, dir: &Path) -> Result<String> {
        let setup = Setup::default();
        let pool = setup.rig(PAGE_SIZE)?.pool;
        let heap = Table::open(&pool, dir, self.rows, OpenOptions::default())?.heap;
        setup.explain(&pool, Some(heap.file()));
        Ok(format!(
            "Cold scans of a table of {} via {}, without and with read-ahead:\n\n\
             scan        device                  rows    without       with  speed-up  depth\n",
            bytes(heap.file().page_count() * PAGE_SIZE as u64),
            route(&pool, Some(heap.file())),
        ))
    }

    fn time(
        &self,
        dir: &Path,
        setup: &Setup,
        scan: Scan,
        options: &ScanOptions,
        trace: Option<&Path>,
    ) -> Result<Timing> {
        let pool = setup.rig(PAGE_SIZE)?.pool;
        let open = OpenOptions { caching: setup.caching(), ..OpenOptions::default() };
        let table = Table::open(&pool, dir, self.rows, open)?;
        if setup.device.is_none() {
            table_files(dir).try_for_each(|path| uncache(&path))?;
        }
        let [trace] = output::create([trace], &[], Appears::AtOnce)?;
        let trace = trace.map(Trace::start).transpose()?;
        let start_ns = pool.now_ns();
        let (answer, stats) = table.scan(scan, options)?;
        let elapsed_ns = pool.now_ns() - start_ns;
        output::publish([trace.map(Trace::finish).transpose()?])?;
        Ok(Timing { answer, elapsed_ns, avg_depth: ratio(stats.depth_ns, elapsed_ns) })
    }
}

/// The files of the table and its index that exist, segments and visibility map included.
fn table_files(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let names = [table::HEAP, table::INDEX].into_iter().flat_map(|name| {
        let segments = (1..u64::from(u32::MAX) / SEGMENT_PAGES).map(move |n| format!("{name}.{n}"));
        let existing = segments.take_while(|segment| dir.join(segment).exists());
        [name.to_owned(), format!("{name}_vm")].into_iter().chain(existing)
    });
    Vec::from_iter(names.map(|name| dir.join(name)).filter(|path| is_taken(path))).into_iter()
}

/// Those of a demo's files that exist in `dir`.
fn demo_files(dir: &Path) -> impl Iterator<Item = PathBuf> {
    let results = TRACES.into_iter().chain([REPORT]).map(|name| dir.join(name));
    table_files(dir).chain(results.filter(|path| is_taken(path)))
}

/// Whether anything has this name, even a link that leads nowhere.
fn is_taken(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn refuse_files_of_others(dir: &Path) -> Result<()> {
    match demo_files(dir).next() {
        Some(path) if !is_taken(&dir.join(MARKER)) => {
            bail!("{} exists and is not from an earlier demo; choose another --dir", path.display())
        }
        _ => Ok(()),
    }
}

/// Moves the demo's files from `work` to `dir`, in place of an earlier demo's.
fn replace_demo(work: &Path, dir: &Path) -> Result<()> {
    // Someone may have put a file there while the demo ran.
    refuse_files_of_others(dir)?;
    let marker = dir.join(MARKER);
    if !is_taken(&marker) {
        fs::write(&marker, MARKER_TEXT).with_context(|| cannot_write(&marker))?;
    }
    table_files(dir).try_for_each(remove)?;
    for made in demo_files(work) {
        let path = dir.join(made.strip_prefix(work)?);
        fs::rename(made, &path).with_context(|| cannot_write(&path))?;
    }
    Ok(())
}

fn remove(path: PathBuf) -> Result<()> {
    fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))
}
