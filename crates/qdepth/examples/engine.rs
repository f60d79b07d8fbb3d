//! An engine that records three kinds of work beside its own logging, then explains them.
//!
//! ```sh
//! cargo run -p qdepth --example engine [TRACE]    # keeps the trace, for `foreread report`
//! ```

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs, thread};

use bufmgr::{File, FileOptions, Label, Pool, Writable, WritePolicy};
use qdepth::{Report, Text, WhenBehind};
use read_stream::ReadStream;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

const PAGES: u64 = 4096;

type Work = fn(&File<Writable>) -> bufmgr::Result<()>;

fn main() -> Result<(), Box<dyn Error>> {
    let dir = tempfile::tempdir()?;
    let table = dir.path().join("table");
    fs::write(&table, vec![1; PAGES as usize * 8192])?;
    fs::File::open(&table)?.sync_all()?;
    let trace = env::args_os().nth(1).map_or(dir.path().join("engine.trace"), PathBuf::from);
    let own_logging = tracing_subscriber::fmt::layer().with_filter(LevelFilter::INFO);

    let (layer, recording) = qdepth::record(fs::File::create_new(&trace)?, WhenBehind::Drop)?;
    tracing_subscriber::registry().with(layer).with(own_logging).init();

    let pool = Pool::builder().page_size(8192).memory(8 << 20).build()?;
    let file = &pool.open(&table, FileOptions::writable(WritePolicy::Steal))?;
    let kinds: [(&str, Work); 3] = [("gets", gets), ("export", export), ("commits", commits)];
    thread::scope(|scope| {
        let threads = kinds.map(|(name, work)| {
            scope.spawn(move || {
                Label::new(name).scope(|| work(file)).map(|()| tracing::info!(name, "done"))
            })
        });
        threads.into_iter().try_for_each(|thread| thread.join().expect("the work does not panic"))
    })?;

    recording.finish()?;
    print!("\n{}", Text(&[("the engine".into(), Report::read(fs::File::open(&trace)?)?)]));
    Ok(())
}

fn gets(file: &File<Writable>) -> bufmgr::Result<()> {
    let (client, mut random) = (file.pool().client(), fastrand::Rng::with_seed(1));
    (0..1000).try_for_each(|_| client.pin(file.page(random.u64(..PAGES))).map(drop))
}

fn export(file: &File<Writable>) -> bufmgr::Result<()> {
    let wanted = (0..2 * PAGES).map(|nth| (file.page(nth * 1009 % PAGES), ()));
    let mut stream = ReadStream::new(file.pool(), wanted);
    while stream.next_page()?.is_some() {}
    Ok(())
}

fn commits(file: &File<Writable>) -> bufmgr::Result<()> {
    let client = file.pool().client();
    for commit in 0..50 {
        for block in (commit..PAGES).step_by(256) {
            drop(client.overwrite(file.page(block), |bytes| bytes.fill(2))?);
        }
        file.checkpoint()?;
    }
    Ok(())
}
