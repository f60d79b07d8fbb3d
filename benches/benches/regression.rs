//! Every block pattern on each simulated device and on the real disk, in one table.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;
use clap::builder::PossibleValuesParser;
use foreread_benches::regression::{Asked, Case, real, simulated, table};
use pageio::Device;
use replay::Workload;

/// Times block patterns against no read-ahead, models of PostgreSQL's policies, and the floor.
#[derive(Parser)]
#[command(bin_name = "cargo bench --bench regression --")]
struct Arguments {
    /// Only patterns whose name contains this.
    #[arg(default_value = "")]
    filter: String,

    /// Run your own list of 8 KiB blocks instead of the patterns. May be repeated.
    #[arg(long, value_name = "LIST")]
    blocks: Vec<PathBuf>,

    /// Only these devices. May be repeated.
    #[arg(long, value_parser = device_names(), value_delimiter = ',')]
    device: Vec<String>,

    /// Distinct pages of a pattern on a simulated device.
    #[arg(long, default_value_t = simulated::PAGES, value_parser = clap::value_parser!(u64).range(16..=1_000_000))]
    pages: u64,

    /// Another draw of the patterns' random choices.
    #[arg(long, default_value_t = 0)]
    seed: u64,

    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn device_names() -> PossibleValuesParser {
    let simulated = Device::NAMED.map(|(name, _)| name);
    PossibleValuesParser::new(simulated.into_iter().chain(["disk", "cached"]))
}

fn read_case(path: &PathBuf) -> Result<Case> {
    let name = path.display().to_string();
    let read = || anyhow::Ok(replay::read_list(File::open(path)?)?);
    let blocks = read().with_context(|| format!("reading {name}"))?;
    Ok(Case { name, workload: Workload { blocks, warm: Vec::new() }, asked: Asked::InOrder })
}

fn main() -> Result<()> {
    let Arguments { filter, blocks, device, pages, seed, .. } = Arguments::parse();
    let lists = blocks.iter().map(read_case).collect::<Result<Vec<_>>>()?;
    let is_wanted = |name: &str| device.is_empty() || device.iter().any(|wanted| wanted == name);
    let choose = |mut patterns: Vec<Case>| {
        patterns.retain(|case| case.name.contains(&filter));
        if lists.is_empty() { patterns } else { lists.clone() }
    };

    let devices: Vec<_> = Device::NAMED.into_iter().filter(|d| is_wanted(d.0)).collect();
    let mut rows = simulated::rows(&choose(simulated::patterns(pages, seed)), &devices)?;

    let (cases, too_long): (Vec<_>, _) =
        choose(real::patterns(seed)).into_iter().partition(real::fits);
    for case in too_long {
        eprintln!("{} reaches past the 1 GiB input file, so it is only simulated", case.name);
    }
    if !cases.is_empty() && (is_wanted("disk") || is_wanted("cached")) {
        let rig = real::Rig::start()?;
        for case in cases.iter().filter(|_| is_wanted("disk")) {
            rows.push(rig.cold(case)?);
        }
        for case in cases.iter().filter(|case| is_wanted("cached") && rig.holds(case)) {
            rows.push(rig.cached(case)?);
        }
    }
    println!("Times are multiples of the floor.\n\n{}", table(&rows));
    Ok(())
}
