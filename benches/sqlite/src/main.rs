//! Runs the stock shell with and without the VFS, and prints the tables of `docs/benchmarks`.

mod sections;
mod shell;
mod shop;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bench_harness::{Judge, judges::SideBySide, replace_tables};
use clap::{Parser, builder::PossibleValuesParser};

/// Each section's name, and what runs its contests with an extension.
type Section = (&'static str, fn(&mut dyn Judge, &Path) -> Result<()>);

const SECTIONS: [Section; 5] = [
    ("sqlite-aged", sections::aged),
    ("sqlite-even", sections::even),
    ("sqlite-cached", sections::cached),
    ("sqlite-objects", sections::objects),
    ("sqlite-large", sections::large),
];

/// Times the program `sqlite3` with and without Foreread's VFS. For sqlite-objects, FOREREAD_MINIO
/// must name the program `minio`. sqlite-large takes 9 GB of disk, and as much memory to write it.
#[derive(Parser)]
struct Arguments {
    /// Sections to run; all of them by default.
    #[arg(value_parser = PossibleValuesParser::new(SECTIONS.map(|(name, _)| name)))]
    sections: Vec<String>,

    /// The extension, as `cargo build --release -p foreread-sqlite` leaves it.
    #[arg(long, default_value = "target/release/libforeread_sqlite")]
    extension: PathBuf,

    /// Also put each section's tables into the pages of this folder, between `<!-- NAME -->` and `<!-- end -->`.
    #[arg(long, value_name = "FOLDER")]
    update: Option<PathBuf>,
}

fn main() -> Result<()> {
    let Arguments { sections, extension, update } = Arguments::parse();
    for (name, run) in SECTIONS {
        if sections.is_empty() || sections.iter().any(|wanted| wanted == name) {
            let mut judge = SideBySide::default();
            run(&mut judge, &extension).with_context(|| format!("in section {name}"))?;
            print!("### {name}\n\n{judge}");
            update
                .iter()
                .try_for_each(|folder| replace_tables(folder, name, &judge.to_string()))?;
        }
    }
    Ok(())
}
