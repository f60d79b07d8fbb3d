//! A service with point reads, scans and commits. Prometheus can scrape its pool, and each line on
//! its standard input gets a report on the next two seconds. It ends when that input does.
//!
//! ```sh
//! cargo run -p metrics-example [ADDRESS]    # the default is 127.0.0.1:9464
//! curl 127.0.0.1:9464/metrics
//! ```

use std::net::SocketAddr;
use std::time::Duration;
use std::{env, io, thread};

use anyhow::{Context, Result};
use bufmgr::{File, FileOptions, Label, Pool, Writable, WritePolicy};
use metrics_exporter_prometheus::PrometheusBuilder;
use read_stream::ReadStream;
use tracing_subscriber::prelude::*;

const PAGES: u64 = 4096;

fn main() -> Result<()> {
    let address = env::args().nth(1).unwrap_or("127.0.0.1:9464".into());
    let address: SocketAddr = address.parse().context("the address to listen on")?;
    PrometheusBuilder::new().with_http_listener(address).install()?;
    let (layer, recorder) = qdepth::on_demand();
    tracing_subscriber::registry().with(layer).init();

    let data = tempfile::NamedTempFile::new()?;
    std::fs::write(&data, vec![1; PAGES as usize * 8192])?;
    let pool = Pool::builder().page_size(8192).memory(8 << 20).build()?;
    let file = pool.open(data.path(), FileOptions::writable(WritePolicy::Steal))?;

    repeat("gets", &file, |file| {
        let client = file.pool().client();
        (0..100).try_for_each(|_| client.pin(file.page(fastrand::u64(..PAGES))).map(drop))
    });
    repeat("scans", &file, |file| {
        let mut scan = ReadStream::new(file.pool(), (0..PAGES).map(|block| (file.page(block), ())));
        while scan.next_page()?.is_some() {}
        Ok(())
    });
    repeat("commits", &file, |file| {
        let block = fastrand::u64(..PAGES);
        file.pool().pin(file.page(block))?.write()?[0] ^= 1;
        file.flush_pages([block]).and_then(|()| file.sync())
    });
    repeat("metrics", &file, |file| {
        file.pool().totals().publish("main");
        Ok(())
    });

    println!("Metrics are at http://{address}/metrics. Press Enter for a report, Ctrl-D to stop.");
    for line in io::stdin().lines() {
        line?;
        let report = recorder.report(Duration::from_secs(2))?;
        print!("{}", qdepth::Text(&[("the last two seconds".into(), report)]));
    }
    Ok(())
}

/// Has a thread do `work` under `label` five times a second.
fn repeat(label: &str, file: &File<Writable>, work: fn(&File<Writable>) -> bufmgr::Result<()>) {
    let (label, file) = (Label::new(label), file.clone());
    thread::spawn(move || {
        loop {
            if let Err(error) = label.scope(|| work(&file)) {
                eprintln!("{}: {error}", label.name());
            }
            thread::sleep(Duration::from_millis(200));
        }
    });
}
