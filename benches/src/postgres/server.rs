//! A running server at its best settings, and the timings that can be asked of it.

use std::cell::RefCell;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fmt, fs};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::Cluster;
use super::process::{Postmaster, Session, hand_over, run};
use crate::measure::status_bytes;
use crate::peers::ceiling;
use crate::{Sample, data};

/// PostgreSQL's `io_method`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IoMethod {
    /// `io_uring`.
    Uring,
    /// `worker`.
    Worker,
}

/// Whether the server verifies the pages that it reads. It should when its rival does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checksums {
    /// As PostgreSQL 18 does by default.
    On,
    /// Not at all.
    Off,
}

/// What differs between servers. All use direct I/O, one process and no JIT.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How it reads.
    pub io_method: IoMethod,
    /// `shared_buffers`, in mebibytes.
    pub buffers_mib: u64,
    /// Whether it verifies pages.
    pub checksums: Checksums,
}

impl Default for Settings {
    fn default() -> Self {
        Settings { io_method: IoMethod::Worker, buffers_mib: 128, checksums: Checksums::On }
    }
}

impl Settings {
    fn io_method(&self) -> &'static str {
        match self.io_method {
            IoMethod::Uring => "io_uring",
            IoMethod::Worker => "worker",
        }
    }
}

/// The functions of `extension.c`.
const FUNCTIONS: &[&str] = &[
    "time_pins(regclass, bytea) RETURNS text",
    "time_stream(regclass, bytea) RETURNS text",
    "time_catalog_lookups(bytea) RETURNS text",
    "time_compaction(bytea, int) RETURNS text",
    "touch_buffers() RETURNS void",
    "evict(regclass) RETURNS void",
];

/// A server on a clone of the [`Cluster`], with one connection. It displays as its settings.
///
/// Its large tables are the cluster's own files: do not change them. New tables are private.
pub struct Server {
    session: RefCell<Session>,
    postmaster: Postmaster,
    scratch: TempDir,
    backend: String,
    settings: Settings,
}

impl Server {
    /// Starts it, and compiles and loads the extension, which needs `cc`.
    pub fn start(cluster: &Cluster, settings: Settings) -> Result<Server> {
        let programs = &cluster.programs;
        let scratch = data::scratch()?;
        hand_over(scratch.path())?;
        let directory = scratch.path().join("data");
        cluster.clone_to(&directory)?;
        if settings.checksums == Checksums::Off {
            run(programs.command("pg_checksums").args(["--disable", "--no-sync"]).arg(&directory))?;
        }

        fs::write(scratch.path().join("extension.c"), include_str!("extension.c"))?;
        // Some builds' headers include this file, which glibc no longer has.
        fs::write(scratch.path().join("xlocale.h"), "")?;
        let headers = run(programs.command("pg_config").arg("--includedir-server"))?;
        run(Command::new("cc")
            .current_dir(&scratch)
            .args(["-O2", "-shared", "-fPIC", "-fno-plt", "-fno-strict-aliasing", "-D_GNU_SOURCE"])
            .args([&format!("-DPROBE={}", data::PROBE), "-I.", "-I", headers.trim_end()])
            .args(["extension.c", "-o", "extension.so"]))?;

        let options = [
            format!("io_method={}", settings.io_method()),
            format!("shared_buffers={}MB", settings.buffers_mib),
            format!("dynamic_library_path={}", scratch.path().display()),
            "debug_io_direct=data".to_owned(),
            "effective_io_concurrency=64".to_owned(),
        ];
        let postmaster = Postmaster::start(programs, &directory, &options)?;
        let mut session = postmaster.connect()?;
        for function in FUNCTIONS {
            session
                .query(&format!("CREATE FUNCTION {function} AS 'extension' LANGUAGE c STRICT"))?;
        }
        session.query("SELECT touch_buffers()")?;
        let backend = session.query("SELECT pg_backend_pid()")?;
        Ok(Server { session: RefCell::new(session), postmaster, scratch, backend, settings })
    }

    /// Starts a server for each I/O method that this machine allows.
    pub fn start_each_method(cluster: &Cluster, settings: Settings) -> Result<Vec<Server>> {
        let methods = [IoMethod::Worker].into_iter();
        let methods = methods.chain(ceiling::is_available().then_some(IoMethod::Uring));
        methods
            .map(|io_method| Server::start(cluster, Settings { io_method, ..settings }))
            .collect()
    }

    /// Runs statements and returns their rows, one to a line, with `|` between columns.
    pub fn query(&self, sql: &str) -> Result<String> {
        self.session.borrow_mut().query(sql)
    }

    /// Reads every page of a table or an index into the shared buffers.
    pub fn load(&self, relation: &str) -> Result<()> {
        let bytes: u64 = self.query(&format!("SELECT pg_relation_size('{relation}')"))?.parse()?;
        self.time_stream(relation, &data::forward(bytes / data::PAGE as u64)).map(drop)
    }

    /// Drops tables and indexes from the shared buffers.
    pub fn evict(&self, relations: &[&str]) -> Result<()> {
        relations
            .iter()
            .try_for_each(|name| self.query(&format!("SELECT evict('{name}')")).map(drop))
    }

    /// Times a statement from the client. A lone number that it returns is its answer.
    pub fn time_query(&self, sql: &str) -> Result<Sample> {
        let (rows, sample) = self.observe(sql)?;
        Ok(Sample { answer: rows.parse().ok(), ..sample })
    }

    /// Times `ReadBuffer`, a shared latch, reading the probe byte and the release, for each block.
    pub fn time_pins(&self, table: &str, blocks: &[u64]) -> Result<Sample> {
        self.time_call(&format!("time_pins('{table}', {})", self.numbers(blocks)?))
    }

    /// Times PostgreSQL's read stream fed `blocks`, reading the probe byte of each.
    pub fn time_stream(&self, table: &str, blocks: &[u64]) -> Result<Sample> {
        self.time_call(&format!("time_stream('{table}', {})", self.numbers(blocks)?))
    }

    /// Times `SearchSysCache1` and its release for each oid of `pg_class`. The answer is the sum
    /// of `relnatts`.
    pub fn time_catalog_lookups(&self, oids: &[u64]) -> Result<Sample> {
        self.time_call(&format!("time_catalog_lookups({})", self.numbers(oids)?))
    }

    /// Times copying each of `pages` and calling `PageRepairFragmentation` on the copy, `passes`
    /// times over. The answer is the sum of `pd_upper` afterwards.
    pub fn time_compaction(&self, pages: &[u8], passes: u32) -> Result<Sample> {
        self.time_call(&format!("time_compaction({}, {passes})", self.bytes(pages)?))
    }

    /// An SQL expression for these bytes, good until the next call.
    fn bytes(&self, bytes: &[u8]) -> Result<&'static str> {
        let path = self.scratch.path().join("argument");
        fs::write(&path, bytes)?;
        hand_over(&path)?;
        Ok("pg_read_binary_file('../argument')")
    }

    fn numbers(&self, numbers: &[u64]) -> Result<&'static str> {
        let narrowed = numbers.iter().map(|&number| u32::try_from(number).map(u32::to_ne_bytes));
        self.bytes(narrowed.collect::<Result<Vec<_>, _>>()?.as_flattened())
    }

    fn time_call(&self, call: &str) -> Result<Sample> {
        let (row, sample) = self.observe(&format!("SELECT {call}"))?;
        let (ns, answer) = row.split_once(' ').context("a timing is two numbers")?;
        let wall = Duration::from_nanos(ns.parse()?);
        // What the call spent outside its own timing went on fetching its argument.
        let cpu = sample.cpu.map(|cpu| cpu.saturating_sub(sample.wall.saturating_sub(wall)));
        Ok(Sample { wall, cpu, answer: Some(answer.parse()?), ..sample })
    }

    fn observe(&self, sql: &str) -> Result<(String, Sample)> {
        let cpu_before = self.postmaster.cpu_time()?;
        let start = Instant::now();
        let rows = self.query(sql)?;
        let wall = start.elapsed();
        let cpu = Some(self.postmaster.cpu_time()?.saturating_sub(cpu_before));
        let peak_bytes = status_bytes(&self.backend, "VmHWM")?;
        Ok((rows, Sample { wall, cpu, peak_bytes, answer: None }))
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.settings.io_method())
    }
}
