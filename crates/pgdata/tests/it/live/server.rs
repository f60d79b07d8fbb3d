//! A throwaway PostgreSQL cluster, on a private Unix socket.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use heapam::Checksums;
use tempfile::TempDir;

/// PostgreSQL will not run as root, so root runs it as this user.
const NOBODY: u32 = 65534;

const SETTINGS: &str = "
listen_addresses = ''
fsync = off
autovacuum = off
timezone = GMT
max_prepared_transactions = 50
max_connections = 8
max_wal_senders = 2
shared_buffers = 16MB
jit = off
max_parallel_workers_per_gather = 0
synchronize_seqscans = off
client_min_messages = error
";

pub struct Server {
    bin: PathBuf,
    folder: TempDir,
    pub major: u32,
}

impl Server {
    /// Makes a cluster with checksums, and starts it.
    pub fn new() -> Self {
        let server = Self::unstarted("FOREREAD_PG_BIN", Checksums::Verify);
        server.start();
        server
    }

    /// Makes a cluster with the programs in the folder that this environment variable names.
    pub fn unstarted(variable: &str, checksums: Checksums) -> Self {
        let bin = std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set"));
        let bin = Path::new(&bin).canonicalize().expect("the folder of programs does not exist");
        let folder = TempDir::with_prefix("foreread-pg-").unwrap();
        hand_over(folder.path());
        let mut server = Self { bin, folder, major: 0 };
        let version = String::from_utf8(server.run("initdb", &["--version"]).stdout).unwrap();
        server.major = version.split([' ', '.']).nth(2).unwrap().parse().unwrap();

        let mut options =
            vec!["-U", "test", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"];
        options.extend(match checksums {
            Checksums::Verify => Some("--data-checksums"),
            Checksums::Ignore => (server.major >= 18).then_some("--no-data-checksums"),
        });
        server.run("initdb", &options);
        let socket = format!("unix_socket_directories = '{}'", server.folder().display());
        let io = if server.major >= 18 { "io_method = sync\n" } else { "" };
        fs::write(server.data().join("postgresql.auto.conf"), socket + SETTINGS + io).unwrap();
        server
    }

    pub fn bin(&self) -> &Path {
        &self.bin
    }

    /// The first file of a table or an index.
    pub fn file_of(&self, relation: &str) -> PathBuf {
        self.data().join(self.sql(&format!("SELECT pg_relation_filepath('{relation}')")).trim())
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn data(&self) -> PathBuf {
        self.folder().join("data")
    }

    fn output(&self, program: &str, arguments: &[&str]) -> Output {
        let mut command = Command::new(self.bin.join(program));
        command.args(arguments).current_dir(self.folder()).env_clear();
        command.env("PGDATA", self.data()).env("PGHOST", self.folder());
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.output().unwrap_or_else(|error| panic!("cannot run {program}: {error}"))
    }

    /// Runs one of PostgreSQL's programs on the cluster.
    pub fn run(&self, program: &str, arguments: &[&str]) -> Output {
        let output = self.output(program, arguments);
        assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
        output
    }

    pub fn start(&self) {
        let started = self.output("pg_ctl", &["start", "-l", "log"]).status.success();
        assert!(started, "{}", fs::read_to_string(self.folder().join("log")).unwrap());
    }

    pub fn stop(&self) {
        self.run("pg_ctl", &["stop", "-m", "fast"]);
    }

    /// Runs a script, and kills the server before the session ends.
    pub fn crash_after(&self, script: &str) {
        let pg_ctl = self.bin.join("pg_ctl");
        self.sql(&format!("{script}\n\\! '{}' stop -m immediate", pg_ctl.display()));
    }

    fn psql(&self, script: &str, on_error_stop: &str) -> Output {
        let path = self.folder().join("script.sql");
        fs::write(&path, script).unwrap();
        hand_over(&path);
        let stop = format!("--set=ON_ERROR_STOP={on_error_stop}");
        self.run("psql", &["-XqAt", "-U", "test", "-d", "postgres", &stop, "-f", "script.sql"])
    }

    /// Runs a script, and returns the rows that it selects.
    pub fn sql(&self, script: &str) -> String {
        String::from_utf8(self.psql(script, "on").stdout).unwrap()
    }

    /// Runs a script to its end, and returns its error messages.
    pub fn sql_despite_errors(&self, script: &str) -> String {
        String::from_utf8(self.psql(script, "off").stderr).unwrap()
    }

    /// The CSV of each query.
    pub fn copy<'a>(&self, queries: impl Iterator<Item = &'a str>) -> Vec<Vec<u8>> {
        let file = |number: usize| self.folder().join(format!("{number}.csv"));
        let statement = |(number, query)| {
            format!("COPY ({query}) TO '{}' (FORMAT csv);\n", file(number).display())
        };
        let statements: Vec<String> = queries.enumerate().map(statement).collect();
        self.sql(&statements.concat());
        (0..statements.len()).map(|number| fs::read(file(number)).unwrap()).collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.output("pg_ctl", &["stop", "-m", "immediate"]);
    }
}

/// Gives a file or a folder to the user that the server runs as.
pub fn hand_over(path: &Path) {
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}
