//! Runs Foreread and its peers side by side, and prints the tables of `docs/benchmarks`.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use bench_harness::replace_tables;
use clap::Parser;
use clap::builder::PossibleValuesParser;
use foreread_benches::judges::SideBySide;
use foreread_benches::postgres::Cluster;
use foreread_benches::sections::ALL;

/// Runs Foreread and its peers side by side, and prints Markdown tables.
///
/// PostgreSQL 18 joins when FOREREAD_PG_BIN names its bin directory. Data is made on first use, in
/// FOREREAD_BENCH_DIR or else target/bench-data.
#[derive(Parser)]
struct Arguments {
    /// Sections to run; all of them by default.
    #[arg(value_parser = PossibleValuesParser::new(ALL.iter().map(|section| section.name)))]
    sections: Vec<String>,

    /// Also put each section's tables into the pages of this folder, between `<!-- NAME -->` and `<!-- end -->`.
    #[arg(long, value_name = "FOLDER")]
    update: Option<PathBuf>,
}

fn main() -> Result<()> {
    let Arguments { sections, update } = Arguments::parse();
    if Cluster::find()?.is_none() {
        eprintln!("FOREREAD_PG_BIN is not set, so PostgreSQL does not take part");
    }
    for section in ALL {
        if !sections.is_empty() && !sections.iter().any(|name| name == section.name) {
            continue;
        }
        let start = Instant::now();
        let mut judge = SideBySide::default();
        (section.run)(&mut judge).with_context(|| format!("in section {}", section.name))?;
        let tables = judge.to_string();
        if tables.is_empty() {
            continue;
        }
        print!("### {}\n\n{tables}", section.name);
        eprintln!("{} took {:.0?}", section.name, start.elapsed());
        if let Some(folder) = &update {
            replace_tables(folder, section.name, &tables)
                .with_context(|| format!("updating {}", folder.display()))?;
        }
    }
    Ok(())
}
