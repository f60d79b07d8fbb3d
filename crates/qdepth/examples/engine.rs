//! An engine that records two threads' scans beside its own logging, then explains them.

use std::error::Error;
use std::fs::File;
use std::thread;

use bufmgr::{FileOptions, Pool};
use qdepth::{Report, Text, WhenBehind};
use read_stream::ReadStream;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

const PAGES: u64 = 4096;

fn main() -> Result<(), Box<dyn Error>> {
    let dir = tempfile::tempdir()?;
    let (table, trace) = (dir.path().join("table"), dir.path().join("scan.trace"));
    std::fs::write(&table, vec![1; PAGES as usize * 8192])?;
    let own_logging = tracing_subscriber::fmt::layer().with_filter(LevelFilter::INFO);

    let (layer, recording) = qdepth::record(File::create(&trace)?, WhenBehind::Drop)?;
    tracing_subscriber::registry().with(layer).with(own_logging).init();

    let pool = Pool::builder().page_size(8192).memory(64 << 20).build()?;
    let file = pool.open(&table, FileOptions::read_only())?;
    let scan = |first: u64| -> Result<(), bufmgr::Error> {
        let wanted = (first..PAGES).step_by(4).map(|block| (file.page(block), ()));
        let mut stream = ReadStream::new(&pool, wanted);
        let mut total = 0;
        while let Some((page, ())) = stream.next_page()? {
            total += u64::from(page[0]);
        }
        tracing::info!(first, total, "scanned");
        Ok(())
    };
    thread::scope(|scope| {
        let other = scope.spawn(|| scan(2));
        scan(0).and(other.join().expect("the scan does not panic"))
    })?;

    recording.finish()?;
    print!("\n{}", Text(&[("scan.trace".into(), Report::read(File::open(&trace)?)?)]));
    Ok(())
}
