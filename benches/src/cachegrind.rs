//! Counts instructions and simulated branch misses, by running `compare` again under valgrind.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::Table;

/// Tells that process which variant of which case to run, as `CASE VARIANT`.
const UNDER_CACHEGRIND: &str = "FOREREAD_BENCH_KERNEL";

/// Whether valgrind is installed. Says so if not.
pub fn is_installed() -> bool {
    let found = Command::new("valgrind").arg("--version").output().is_ok();
    if !found {
        eprintln!("valgrind is not installed, so branch misses are not counted");
    }
    found
}

/// The case and variant to run, if this process was started by [`add_rows`].
pub fn choice() -> Result<Option<[usize; 2]>> {
    let Ok(choice) = std::env::var(UNDER_CACHEGRIND) else { return Ok(None) };
    let (case, variant) = choice.split_once(' ').context(UNDER_CACHEGRIND)?;
    Ok(Some([case.parse()?, variant.parse()?]))
}

/// Adds a row for each of the `variants` of a case, with its counts for one of `units` of work.
///
/// The variant past the last must do everything but the work, and its counts are taken off.
pub fn add_rows(
    table: &mut Table,
    (section, case): (&str, usize),
    work: &str,
    variants: &[&str],
    units: u64,
) -> Result<()> {
    let around = count(section, [case, variants.len()])?;
    for (variant, name) in variants.iter().enumerate() {
        let counts = count(section, [case, variant])?;
        let per_unit = |event: usize| (counts[event] - around[event]).max(0.0) / units as f64;
        table.row([
            if variant == 0 { work.to_owned() } else { String::new() },
            name.to_string(),
            format!("{:.0}", per_unit(0)),
            format!("{:.3}", per_unit(1)),
        ]);
    }
    Ok(())
}

/// Instructions and simulated branch misses of a process that runs `section` with this choice.
fn count(section: &str, [case, variant]: [usize; 2]) -> Result<[f64; 2]> {
    let counts = tempfile::NamedTempFile::new()?;
    let output = Command::new("valgrind")
        .args(["--tool=cachegrind", "--cache-sim=no", "--branch-sim=yes"])
        .arg(format!("--cachegrind-out-file={}", counts.path().display()))
        .arg(std::env::current_exe()?)
        .arg(section)
        .env(UNDER_CACHEGRIND, format!("{case} {variant}"))
        .env_remove("FOREREAD_PG_BIN")
        .output()?;
    ensure!(output.status.success(), "valgrind: {}", String::from_utf8_lossy(&output.stderr));
    let counts = std::fs::read_to_string(counts.path())?;
    let line = |name| {
        let line = counts.lines().find_map(|line| line.strip_prefix(name));
        line.map(str::split_whitespace).with_context(|| format!("cachegrind wrote no {name}"))
    };
    let total = |names: &[&str]| -> Result<f64> {
        let events = line("events:")?.zip(line("summary:")?);
        events.filter(|(event, _)| names.contains(event)).map(|(_, n)| Ok(n.parse::<f64>()?)).sum()
    };
    Ok([total(&["Ir"])?, total(&["Bcm", "Bim"])?])
}
