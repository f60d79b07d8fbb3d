//! Runs Foreread and its peers on a real S3 server, and prints the tables of `docs/benchmarks`.
//!
//! It is a program of its own, so that `compare` need not build a cloud's clients and Arrow.

mod bucket;
mod columns;
mod fresh;
mod lists;
mod peers;
mod results;

use std::path::PathBuf;

use anyhow::{Context, Result};
use bench_harness::replace_tables;
use clap::{Parser, builder::PossibleValuesParser};

use crate::bucket::Bucket;

/// Each section's name, and what makes its tables.
type Section = (&'static str, fn(&Bucket) -> Result<String>);

const SECTIONS: [Section; 3] =
    [("object-lists", lists::run), ("object-fresh", fresh::run), ("object-parquet", columns::run)];

/// Runs Foreread and its peers against MinIO on loopback, behind a delay of 30 ms and a limit of
/// 80 MB/s for each connection. FOREREAD_MINIO must name the program `minio`.
#[derive(Parser)]
struct Arguments {
    /// Sections to run; all of them by default.
    #[arg(value_parser = PossibleValuesParser::new(SECTIONS.map(|(name, _)| name)))]
    sections: Vec<String>,

    /// Also put each section's tables into the pages of this folder, between `<!-- NAME -->` and `<!-- end -->`.
    #[arg(long, value_name = "FOLDER")]
    update: Option<PathBuf>,
}

fn main() -> Result<()> {
    let Arguments { sections, update } = Arguments::parse();
    let bucket = Bucket::start()?;
    for (name, run) in SECTIONS {
        if sections.is_empty() || sections.iter().any(|wanted| wanted == name) {
            let tables = run(&bucket).with_context(|| format!("in section {name}"))?;
            print!("### {name}\n\n{tables}");
            update.iter().try_for_each(|folder| replace_tables(folder, name, &tables))?;
        }
    }
    Ok(())
}
