//! The regression benchmark, in parts that are short enough to be sections.

use anyhow::Result;
use pageio::Device;

use crate::regression::real::{self, Rig};
use crate::regression::{restraint, simulated, table};
use crate::{Judge, Table, verdict};

/// Every pattern on every simulated device.
pub fn simulated(judge: &mut dyn Judge) -> Result<()> {
    let cases = simulated::patterns(simulated::PAGES, 0);
    judge.show(table(&simulated::rows(&cases, &Device::NAMED)?));
    Ok(())
}

/// What a stream reads when it is stopped early, and how deep it goes for a slow consumer.
pub fn restraint(judge: &mut dyn Judge) -> Result<()> {
    let mut stops = Table::new(&["Stopped after", "Most pages read", "Target", "Met"]);
    for wanted in [1, 2, 4, 16, 64, 256, 1024] {
        let (read, limit) = restraint::stopped_after(wanted)?;
        stops.row(
            [wanted, read, limit]
                .map(|n| n.to_string())
                .into_iter()
                .chain([verdict(read <= limit)]),
        );
    }
    judge.show(stops);
    let mut depths = Table::new(&["Device (simulated)", "Work per page", "Depth", "Target", "Met"]);
    for (name, device) in Device::NAMED {
        for work in [device.latency * 2, device.latency / 2, device.latency / 10] {
            let (depth, limit) = restraint::slow_consumer(device, work)?;
            let cells = [format!("{depth:.1}"), format!("{limit:.1}"), verdict(depth <= limit)];
            depths.row([name.to_owned(), format!("{work:?}")].into_iter().chain(cells));
        }
    }
    judge.show(depths);
    Ok(())
}

fn on_disk(judge: &mut dyn Judge, names: &[&str]) -> Result<()> {
    let rig = Rig::start()?;
    let cases = real::patterns(0).into_iter().filter(|case| names.contains(&&*case.name));
    judge.show(table(&cases.map(|case| rig.cold(&case)).collect::<Result<Vec<_>>>()?));
    Ok(())
}

/// Patterns that cover a stretch of the file, cold.
pub fn dense(judge: &mut dyn Judge) -> Result<()> {
    let names =
        ["forward", "backward", "interleaved", "jitter", "jitter-back", "wide-jitter", "revisit"];
    on_disk(judge, &names)
}

/// Patterns that jump about the file, cold.
pub fn scattered(judge: &mut dyn Judge) -> Result<()> {
    on_disk(judge, &["random", "pairs", "miss-hit", "rare-miss", "dense-random", "phases"])
}

/// Every pattern with its pages cached.
pub fn cached(judge: &mut dyn Judge) -> Result<()> {
    let rig = Rig::start()?;
    let rows = real::patterns(0).iter().map(|case| rig.cached(case)).collect::<Result<Vec<_>>>()?;
    judge.show(table(&rows));
    Ok(())
}
