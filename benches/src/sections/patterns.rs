//! The regression benchmark, in parts that are short enough to be sections.

use anyhow::Result;
use pageio::Device;
use replay::{Direction, Fit, Pattern};

use crate::regression::real::{self, Rig};
use crate::regression::{restraint, simulated, table};
use crate::table::time;
use crate::{Judge, Table, verdict};

/// Every pattern on every simulated device.
pub fn simulated(judge: &mut dyn Judge) -> Result<()> {
    let cases = [regression::patterns, simulated::variations].map(|it| it(simulated::PAGES, 0));
    judge.show(table(&simulated::rows(&cases.concat(), &Device::NAMED)?));
    judge.show(table(&simulated::rows(&simulated::short_scans(), &Device::NAMED)?));
    Ok(())
}

/// What a stream reads when it is stopped early, and how deep it goes for a slow consumer.
pub fn restraint(judge: &mut dyn Judge) -> Result<()> {
    let mut stops =
        Table::new(&["Stopped after", "Most device time, in single reads", "Target", "Met"]);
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
    on_disk(
        judge,
        &["random", "pairs", "miss-hit", "rare-miss", "dense-random", "phases", "ranges"],
    )
}

/// Sorted parts of a stretch of the file, cold, against all of it.
pub fn gaps(judge: &mut dyn Judge) -> Result<()> {
    let stride = |step, direction| Pattern::Stride { step, direction };
    let strides = [2, 3, 4, 6, 16].map(|step| stride(step, Direction::Forward));
    let others = [stride(3, Direction::Backward), Pattern::Clusters { width: 48 }];
    let samples = [50, 33, 20, 5].map(|percent| Pattern::Sample { percent });
    let (rig, fit) = (Rig::start()?, Fit::file(2 * real::PAGES));
    let whole = Pattern::Sequential(Direction::Forward).workload(fit);
    let mut table = Table::new(&["Part", "Time", "Of the whole's time", "Target", "Met"]);
    for pattern in strides.into_iter().chain(others).chain(samples) {
        let [part, all] = rig.cold_beside(&pattern.workload(fit), &whole)?;
        let ratio = part.div_duration_f64(all);
        let cells = [time(part.as_nanos() as f64), format!("{ratio:.2}x"), "1.15x".to_owned()];
        table
            .row([format!("{pattern:?}")].into_iter().chain(cells).chain([verdict(ratio <= 1.15)]));
    }
    judge.show(table);
    Ok(())
}

/// Every pattern with its pages cached.
pub fn cached(judge: &mut dyn Judge) -> Result<()> {
    let rig = Rig::start()?;
    let rows = real::patterns(0).iter().map(|case| rig.cached(case)).collect::<Result<Vec<_>>>()?;
    judge.show(table(&rows));
    Ok(())
}
