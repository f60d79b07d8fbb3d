//! A running pool's totals.

#[cfg(feature = "metrics")]
mod metrics;

use std::time::Duration;

use pagestore::Traffic;

use crate::{
    client::Client,
    observe::{Activity, Label},
    pool::Pool,
    stats::PoolStats,
};

/// What [`Pool::totals`] found. Counts run from the pool's start.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// Hits, misses, unused pages and waits, of all the pool's users, open and dropped.
    pub all: Activity,
    /// The same for each label, in the order of their names. A pin that has no client and takes no
    /// wait counts under [`Label::NONE`].
    pub labels: Vec<(Label, Activity)>,
    /// How many pages the pool can hold.
    pub frames: usize,
    /// Pages with changes that have not reached their store.
    pub dirty_pages: usize,
    /// Requests, evictions and losses.
    pub stats: PoolStats,
    /// The devices that its files are on.
    pub devices: Vec<DeviceTotals>,
}

/// One device, as one pool uses it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceTotals {
    /// As [`Device::name`](pagestore::Device::name) gives it.
    pub name: String,
    /// Its depth now, and the count and latency of its requests so far.
    pub traffic: Traffic,
    /// What a read takes when none is ahead of it, once that is known.
    pub unloaded_latency: Option<Duration>,
}

impl Pool {
    /// A client whose work counts under `label`, in totals, metrics and reports.
    pub fn labelled_client(&self, label: impl Into<Label>) -> Client {
        label.into().scope(|| self.client())
    }

    /// Its totals, from any thread and at any time. This looks at each open client and each device,
    /// and at no frame. In a forked child they are empty.
    ///
    /// ```
    /// # let pool = bufmgr::Pool::builder().memory(1 << 20).build()?;
    /// let totals = pool.totals();
    /// let latches = totals.all.waits(bufmgr::Cause::Latch);
    /// println!("{} hits, {} misses, {} ns for latches", totals.all.hits, totals.all.misses, latches.ns);
    /// # Ok::<(), bufmgr::Error>(())
    /// ```
    pub fn totals(&self) -> Totals {
        if self.io().is_forked() {
            return Totals::default();
        }
        let labels = self.layers.cache.observer.by_label();
        let mut all = Activity::default();
        labels.iter().for_each(|&(_, activity)| all += activity);
        let devices = self.layers.files.devices().into_iter().map(|device| DeviceTotals {
            name: device.name().to_owned(),
            traffic: device.traffic(),
            unloaded_latency: device.latency(),
        });
        Totals {
            all,
            labels,
            frames: self.frames(),
            dirty_pages: self.layers.writer.dirty_pages(),
            stats: self.stats(),
            devices: devices.collect(),
        }
    }
}
