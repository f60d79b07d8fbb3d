//! Matching a run's cases to the rows of a baseline.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use qdepth::units::bytes;

use crate::case::Case;
use crate::results::{Measured, Results};

/// A baseline's rows, by case and device.
pub(crate) struct Baseline(BTreeMap<(String, String), Measured>);

impl Baseline {
    /// Refuses one that is damaged, or whose times would mean something else.
    pub(crate) fn new(baseline: Results, now: &Results) -> Result<Self> {
        let pool = |it: &Results| (it.page_size as u64, it.pool_bytes as u64);
        let words =
            |(page, pool)| format!("pages of {} and a pool of {}", bytes(page), bytes(pool));
        let (then @ (page_size, pool_bytes), now) = (pool(&baseline), pool(now));
        ensure!(
            then == now,
            "the baseline has {}, not {}: use --page-size {page_size} --pool {pool_bytes}, or save it anew",
            words(then),
            words(now)
        );
        let mut rows = BTreeMap::new();
        for row in baseline.rows {
            let name = format!("{:?} on {:?}", row.case, row.device);
            ensure!(row.elapsed_ns > 0, "the baseline is damaged: {name} took no time");
            if rows.insert((row.case.clone(), row.device.clone()), row).is_some() {
                bail!("the baseline is damaged: it has {name} twice");
            }
        }
        Ok(Self(rows))
    }

    /// Takes out the row of `case` on `device`, if there is one.
    pub(crate) fn take(&mut self, case: &Case, device: &str) -> Result<Option<Measured>> {
        let row = self.0.remove(&(case.name.clone(), device.to_owned()));
        ensure!(
            row.as_ref().is_none_or(|row| row.blocks_crc32 == case.checksum()),
            "the baseline's {:?} has other blocks: use its list, --pages and --seed, or save it anew",
            case.name
        );
        Ok(row)
    }

    /// The rows that have not been taken.
    pub(crate) fn into_rest(self) -> Vec<Measured> {
        self.0.into_values().collect()
    }
}
