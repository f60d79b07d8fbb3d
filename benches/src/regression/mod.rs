//! The regression benchmark's patterns against their targets, and on the real disk against
//! PostgreSQL itself. The benchmark is the crate `regression`.

pub mod disk;
pub mod real;
pub mod restraint;
pub mod simulated;

use std::time::Duration;

use crate::table::time;
use crate::{Table, verdict};

/// The pool that the targets are set for.
const POOL_MIB: usize = 512;

/// One case on one device. What was not run is `None`.
#[derive(Clone, Debug, Default)]
pub struct Row {
    /// The case's name.
    pub case: String,
    /// The device's name.
    pub device: String,
    /// The least time possible: the unit in which the other times are shown.
    pub floor: Duration,
    /// Pinning each page when it is needed.
    pub no_read_ahead: Duration,
    /// The model of PostgreSQL 18.
    pub model_18: Option<Duration>,
    /// The model of PostgreSQL 19 at its best setting.
    pub model_19: Option<Duration>,
    /// The real read stream of PostgreSQL 18.
    pub postgres: Option<Duration>,
    /// Our stream.
    pub foreread: Duration,
    /// Reads in flight on average, under the model of 18 and under ours.
    pub depths: Option<(f64, f64)>,
    /// The most time that the targets allow us.
    pub limit: Option<Duration>,
}

/// The rows as one table, with times as multiples of the floor.
pub fn table(rows: &[Row]) -> Table {
    let mut table = Table::new(&[
        "Pattern",
        "Device",
        "Floor",
        "No read-ahead",
        "18 model",
        "19 model",
        "Real 18",
        "Foreread",
        "Depth: 18 model, ours",
        "Target",
        "Met",
    ]);
    for row in rows {
        let ratio = |time: Option<Duration>| {
            time.map(|time| format!("{:.2}x", time.div_duration_f64(row.floor))).unwrap_or_default()
        };
        table.row([
            row.case.clone(),
            row.device.clone(),
            time(row.floor.as_nanos() as f64),
            ratio(Some(row.no_read_ahead)),
            ratio(row.model_18),
            ratio(row.model_19),
            ratio(row.postgres),
            ratio(Some(row.foreread)),
            row.depths.map(|(model, ours)| format!("{model:.1}, {ours:.1}")).unwrap_or_default(),
            ratio(row.limit),
            row.limit.map(|limit| verdict(row.foreread <= limit)).unwrap_or_default(),
        ]);
    }
    table
}
