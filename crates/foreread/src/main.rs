//! The `foreread` command: arguments in, results out. `docs/command.md` is its manual.

#![forbid(unsafe_code)]

mod bench;
mod demo;
mod key_file;
mod list;
mod mix;
mod options;
mod output;
mod place;
mod progress;
mod replay;
mod report;
mod runs;
mod scan;
mod scratch;
mod sweep;
mod table;
mod workload;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Reads files through Foreread's buffer pool and read stream, and explains where the time went.
#[derive(Parser)]
#[command(version, after_help = "Start with `foreread demo`. Each command has its own --help.")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Demo),
    Replay(replay::Replay),
    Sweep(sweep::Sweep),
    Mix(mix::Mix),
    Bench(bench::Bench),
    List(list::List),
    Scan(scan::Scan),
    Report(report::Report),
}

/// Arguments that parse but cannot be right. The command exits with 2, as when they do not parse.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

fn main() -> ExitCode {
    let result = match Arguments::parse().command {
        Command::Demo(demo) => demo.run(),
        Command::Replay(replay) => replay.run(),
        Command::Sweep(sweep) => sweep.run(),
        Command::Mix(mix) => mix.run(),
        Command::Bench(bench) => bench.run(),
        Command::List(list) => list.run(),
        Command::Scan(scan) => scan.run(),
        Command::Report(report) => report.run(),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    if output::is_closed_pipe(&error) {
        return ExitCode::SUCCESS;
    }
    output::note(format_args!("error: {error:#}"));
    ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
}
