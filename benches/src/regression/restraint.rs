//! Looking ahead no further than is useful. Each function returns its figure and the target.

use std::task::Waker;
use std::time::Duration;

use anyhow::Result;
use bufmgr::pagestore::Driven;
use pageio::Device;
use read_stream::ReadStream;
use regression::model::channel_time;
use replay::{Fit, Pattern};

use super::simulated::SETUP;
use crate::data::{PAGE, scattered};

const FILE_PAGES: u64 = 100_000;
/// No device reads two pages together that are this far apart.
const APART: u64 = 1024;

/// The most that a fresh stream has cost its device, in reads of one page, over all patterns and
/// devices, when it is stopped after `wanted` pages.
pub fn stopped_after(wanted: u64) -> Result<(u64, u64)> {
    let mut most = 0;
    for (_, device) in Device::NAMED {
        for (_, pattern) in Pattern::NAMED {
            let (file, simulator) = SETUP.open_simulated(device, FILE_PAGES)?;
            let pages = pattern.blocks(Fit::file(FILE_PAGES)).map(|block| (file.page(block), ()));
            let mut stream = ReadStream::new(file.pool(), pages);
            for _ in 0..wanted {
                stream.next_page()?;
            }
            while matches!(file.pool().io().drive(Waker::noop()), Driven::Moved) {}
            let busy_ps = u128::from(simulator.counters().busy_ns) * 1000;
            most = most.max(busy_ps.div_ceil(device.channel_ps(PAGE)) as u64);
        }
    }
    Ok((most, if wanted == 1 { 1 } else { 2 * wanted + 2 }))
}

/// The average depth for a consumer that spends `work` on each random page.
pub fn slow_consumer(device: Device, work: Duration) -> Result<(f64, f64)> {
    let (file, simulator) = SETUP.open_simulated(device, FILE_PAGES * APART)?;
    let pages = scattered(5000, FILE_PAGES).into_iter().map(|it| (file.page(it * APART), ()));
    let mut stream = ReadStream::new(file.pool(), pages);
    let start_ns = file.pool().now_ns();
    while stream.next_page()?.is_some() {
        simulator.advance(work);
    }
    let depth = stream.stats().depth_ns as f64 / (file.pool().now_ns() - start_ns) as f64;
    let needed = (device.latency + channel_time(device, PAGE)).div_duration_f64(work);
    Ok((depth, 2.0 * needed + 2.0))
}
