//! The regression benchmark, as `foreread bench` runs it, with the benchmarks' gibibyte as its file.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use clap::Parser;
use foreread_benches::Table;
use foreread_benches::input::Input;
use regression::{Options, Outcome};

/// Times block patterns or your own lists, and holds them to a baseline.
#[derive(Parser)]
#[command(bin_name = "cargo bench --bench regression --")]
struct Arguments {
    #[command(flatten)]
    options: Options,

    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn read_list(path: &Path) -> Result<Vec<u64>> {
    let read = || anyhow::Ok(replay::read_list(File::open(path)?)?);
    read().with_context(|| format!("reading {}", path.display()))
}

fn main() -> Result<()> {
    let mut options = Arguments::parse().options;
    if options.file.is_none() && options.wants_a_file() {
        options.file = Some(Input::find()?.path);
    }
    let outcome = options.run(read_list, |_, _| {})?;
    outcome.notes.iter().for_each(|note| eprintln!("note: {note}"));
    if options.json {
        print!("{}", outcome.to_json());
    } else {
        let mut table = Table::new(&Outcome::HEADINGS);
        outcome.rows().for_each(|row| table.row(row));
        println!("{table}");
    }
    outcome.check()?;
    let save = |path| outcome.next_baseline().save(path, &options.inputs());
    options.save_baseline.as_deref().map_or(Ok(()), save)
}
