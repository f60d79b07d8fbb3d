//! PostgreSQL's programs as child processes, on a private Unix socket.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

/// PostgreSQL refuses to run as root, so root runs it as `nobody`.
const NOBODY: u32 = 65534;

/// The database role.
pub const ROLE: &str = "bench";

/// Lets the server's user own a file or directory.
pub fn hand_over(path: &Path) -> Result<()> {
    if geteuid().is_root() {
        std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY))?;
    }
    Ok(())
}

/// Runs a program to its end, and returns its output.
pub fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("starting {program}"))?;
    ensure!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// A directory of PostgreSQL's programs.
#[derive(Clone, Debug)]
pub struct Programs(pub PathBuf);

impl Programs {
    /// One of them, deaf to the `PG*` variables that could point it at another server.
    pub fn command(&self, name: &str) -> Command {
        let mut command = Command::new(self.0.join(name));
        command.env_clear().current_dir("/");
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

/// A running server, shut down cleanly when dropped.
pub struct Postmaster {
    programs: Programs,
    child: Child,
    socket: TempDir,
}

impl Postmaster {
    pub fn start(programs: &Programs, data: &Path, settings: &[String]) -> Result<Postmaster> {
        let socket = TempDir::with_prefix("foreread-pg-")?;
        hand_over(socket.path())?;
        let log = socket.path().join("log");
        let mut command = programs.command("postgres");
        command.arg("-D").arg(data).arg("-k").arg(socket.path()).arg("--listen_addresses=");
        command.args(settings.iter().map(|setting| format!("--{setting}")));
        stop_with_this_thread(&mut command);
        let child = command.stderr(File::create(&log)?).spawn().context("starting postgres")?;
        let mut postmaster = Postmaster { programs: programs.clone(), child, socket };
        while !postmaster.client("pg_isready").arg("--quiet").status()?.success() {
            if postmaster.child.try_wait()?.is_some() {
                bail!("postgres did not start: {}", fs::read_to_string(log)?);
            }
            std::thread::sleep(Duration::from_millis(30));
        }
        Ok(postmaster)
    }

    fn client(&self, name: &str) -> Command {
        let mut command = self.programs.command(name);
        command.arg("-h").arg(self.socket.path()).args(["-U", ROLE, "-d", "postgres"]);
        command
    }

    pub fn connect(&self) -> Result<Session> {
        let mut psql = self.client("psql");
        psql.args(["-XAtq", "-v", "ON_ERROR_STOP=1"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut psql = psql.spawn().context("starting psql")?;
        let output = BufReader::new(psql.stdout.take().expect("it was piped"));
        Ok(Session { psql, output })
    }

    /// The CPU time so far of the server's processes, I/O workers included.
    pub fn cpu_time(&self) -> Result<Duration> {
        let mut ns = 0;
        for entry in fs::read_dir("/proc")? {
            let process = entry?.path();
            // Most entries are not processes, and a process can end while we look.
            let field = |file, index| {
                let text = fs::read_to_string(process.join(file)).ok()?;
                text.rsplit(')').next()?.split_whitespace().nth(index)?.parse::<u64>().ok()
            };
            if field("stat", 1) == Some(self.child.id().into()) {
                ns += field("schedstat", 0).unwrap_or(0);
            }
        }
        Ok(Duration::from_nanos(ns))
    }
}

/// A benchmark that is killed must not leave a server behind.
#[allow(unsafe_code)]
fn stop_with_this_thread(command: &mut Command) {
    let ask = || Ok(rustix::process::set_parent_process_death_signal(Some(Signal::QUIT))?);
    // SAFETY: between fork and exec this makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(ask) };
}

impl Drop for Postmaster {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = kill_process(Pid::from_child(&self.child), Signal::INT);
            let _ = self.child.wait();
        }
    }
}

/// One connection, through `psql`.
pub struct Session {
    psql: Child,
    output: BufReader<ChildStdout>,
}

impl Session {
    /// Runs statements and returns their rows, one to a line.
    pub fn query(&mut self, sql: &str) -> Result<String> {
        const END: &str = "end-of-rows\n";
        let input = self.psql.stdin.as_mut().expect("it was piped");
        input.write_all(format!("{sql};\n\\echo {END}").as_bytes())?;
        let mut rows = String::new();
        while !rows.ends_with(END) {
            ensure!(self.output.read_line(&mut rows)? > 0, "PostgreSQL refused: {sql}");
        }
        Ok(rows[..rows.len() - END.len()].trim_end().to_owned())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let _ = self.psql.wait();
    }
}
