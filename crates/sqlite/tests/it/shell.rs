//! The loadable extension, in programs that have an SQLite of their own.

use std::{env, process::Command};

use crate::rig::*;

/// Cargo builds it beside this test.
fn extension() -> String {
    env::current_exe().unwrap().with_file_name("libforeread_sqlite").display().to_string()
}

/// Its output and its errors.
fn run(command: &mut Command) -> (String, String) {
    let output = command.output().unwrap();
    (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

fn shell(uri: &str) -> Command {
    let mut shell = Command::new("sqlite3");
    shell.args(["-batch", "-init", "/dev/null", ":memory:", ".log stderr"]);
    let load = format!(".load {}", extension());
    shell.args([&load, &load, &format!(".open --readonly '{uri}'")]);
    shell
}

fn assert_reads_ahead(mut shell: Command, database: &Database) {
    let (stock, _) = run(Command::new("sqlite3").arg(&database.path).args([RANGE, SCAN]));
    let (ours, errors) = run(shell.args([RANGE, SCAN, "PRAGMA foreread_stats", "DELETE FROM t"]));
    let stats = ours.strip_prefix(&stock).unwrap_or_else(|| panic!("{ours}{errors}"));
    assert!(stats.starts_with(r#"{"foretold":"#) && !stats.contains(r#""foretold":0"#), "{stats}");
    assert!(errors.contains("attempt to write a readonly database"), "{errors}");
}

#[test]
#[ignore = "needs the program sqlite3"]
fn the_stock_shell_reads_ahead_and_logs_why_an_open_failed() {
    for mode in ["DELETE", "WAL"] {
        let database = Database::aged(&format!("PRAGMA journal_mode = {mode}"), 10_000);
        assert_reads_ahead(shell(&database.uri("foreread", "kernel_cache=off")), &database);
        let (_, errors) = run(&mut shell(&database.uri("foreread", "pool=much")));
        assert!(errors.contains("foreread: pool=much"), "{errors}");
    }
}

#[test]
#[ignore = "needs the program sqlite3"]
#[cfg(feature = "urls")]
fn the_stock_shell_reads_an_object() {
    use object_rig::{BUCKET, Origin, Server, settings};

    let (database, server) = (Database::aged("", 10_000), Origin::start().unwrap());
    server.put("app.db", std::fs::read(&database.path).unwrap());
    let mut shell = shell(&format!("file:app?vfs=foreread&url=s3://{BUCKET}/app.db&pool=1GiB"));
    shell.env_clear().env("PATH", env::var_os("PATH").unwrap()).envs(settings(server.address()));
    assert_reads_ahead(shell, &database);
}

#[test]
fn the_extension_has_no_sqlite_of_its_own() {
    let library = std::fs::read(extension() + env::consts::DLL_SUFFIX).unwrap();
    let has = |text: &[u8]| library.windows(text.len()).any(|it| it == text);
    assert!(has(b"foreread_last_error") && !has(b"database disk image is malformed\0"));
}

const PYTHON: &str = r#"
import json, os, sqlite3, sys
extension, uri, query = sys.argv[1:]
loader = sqlite3.connect(":memory:")
loader.enable_load_extension(True)
loader.load_extension(extension)

def report():
    database = sqlite3.connect(uri, uri=True)
    answer, = database.execute(query).fetchone()
    stats, = database.execute("PRAGMA foreread_stats").fetchone()
    print(answer, json.loads(stats)["foretold"] > 0, flush=True)
    return database

kept = report()
if os.fork() == 0:
    kept.close()
    report()
    os._exit(0)
os.wait()
try:
    sqlite3.connect(uri + "&pool=1", uri=True)
except sqlite3.OperationalError:
    print(loader.execute("SELECT foreread_last_error()").fetchone()[0][:6])
"#;

#[test]
#[ignore = "needs Debian's python3"]
fn python_reads_ahead_also_in_a_forked_child() {
    let database = Database::aged("", 10_000);
    let uri = database.uri("foreread", "kernel_cache=off");
    let (output, errors) =
        run(Command::new("/usr/bin/python3").args(["-c", PYTHON, &extension(), &uri, RANGE]));
    let sum: i64 = database.stock().query_one(RANGE, [], |row| row.get(0)).unwrap();
    assert_eq!(output, format!("{sum} True\n{sum} True\npool=1\n"), "{errors}");
}

/// A query is begun, and then goes on in a forked child and on threads that end in turn.
const PYTHON_HANDS_ON: &str = r#"
import os, sqlite3, sys, threading
extension, uri = sys.argv[1:]
loader = sqlite3.connect(":memory:")
loader.enable_load_extension(True)
loader.load_extension(extension)
loader.close()

database = sqlite3.connect(uri, uri=True, check_same_thread=False)
database.execute("PRAGMA cache_size = 20")
rows = database.execute("SELECT v FROM t ORDER BY k")
seen = rows.fetchmany(50)
for is_used in (False, True):
    if os.fork() == 0:
        if is_used:
            print(sum(v for v, in seen + rows.fetchall()), flush=True)
        rows.close()
        database.close()
        sys.exit()
    print(os.wait()[1], flush=True)
for _ in range(100):
    thread = threading.Thread(target=lambda: seen.extend(rows.fetchmany(100)))
    thread.start()
    thread.join()
print(sum(v for v, in seen))
"#;

#[test]
#[ignore = "needs Debian's python3"]
fn a_query_goes_on_in_a_forked_child_and_on_other_threads() {
    let database = Database::aged("", 10_000);
    let uri = database.uri("foreread", "kernel_cache=off");
    let (output, errors) =
        run(Command::new("/usr/bin/python3").args(["-c", PYTHON_HANDS_ON, &extension(), &uri]));
    assert_eq!((&*output, &*errors), ("0\n50005000\n0\n50005000\n", ""));
}
