//! The `foreread` command: arguments in, results out. `docs/command.md` is its manual.

#![forbid(unsafe_code)]

mod bench;
mod demo;
mod input;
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

/// `message` without the secret parts of any URL that it quotes from the arguments.
fn without_secrets(message: &str) -> String {
    std::env::args_os().fold(message.to_owned(), |message, argument| {
        let argument = argument.to_string_lossy();
        let option = argument.split_once('=').filter(|(name, _)| name.starts_with("--"));
        let value = option.filter(|(name, _)| !name.contains("://")).map_or(&*argument, |it| it.1);
        message.replace(value, &foreread_objects::without_signatures(value))
    })
}

fn main() -> ExitCode {
    let arguments = Arguments::try_parse().unwrap_or_else(|error| {
        let text = error.to_string();
        let public = without_secrets(&text);
        if public == text {
            error.exit();
        }
        output::note(format_args!("{}", public.trim_end()));
        std::process::exit(error.exit_code())
    });
    let result = match arguments.command {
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
    output::note(format_args!("error: {}", without_secrets(&format!("{error:#}"))));
    ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
}
