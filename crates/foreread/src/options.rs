//! The options that several commands share.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use bufmgr::{Error, File, Pool};
use clap::{Args, value_parser};
use pageio::{Caching, Device, Engine, EngineKind, Simulator};
use read_stream::Depth;
use regression::parse_depth;
pub use regression::parse_size;

use crate::Usage;
use crate::output::note;
use crate::place::is_object;

const DEFAULT_POOL: &str = "256MiB";

/// The engine, the pool and the device.
#[derive(Args, Clone)]
#[command(next_help_heading = "Engine and pool")]
pub struct Setup {
    /// The I/O engine: auto, uring, threads, tokio-uring or sync. auto falls back and says why
    #[arg(long, value_name = "ENGINE", default_value = "auto")]
    pub io: EngineKind,
    /// Insist on direct I/O, which is the default where the file system takes it
    #[arg(long, conflicts_with = "buffered")]
    pub direct: bool,
    /// Read through the kernel's cache
    #[arg(long)]
    pub buffered: bool,
    /// Pool memory, as 256KiB, 64MiB or 2GiB; 16 frames are enough to work
    #[arg(long, value_name = "SIZE", default_value = DEFAULT_POOL, value_parser = parse_size)]
    pub pool: usize,
    #[arg(long, value_name = "DEVICE", help = device_help())]
    pub device: Option<Device>,
}

fn device_help() -> String {
    let names = Device::NAMED.map(|(name, _)| name).join(", ");
    format!(
        "Read the file's bytes with a simulated device's timing: {names}, \
         or LATENCY,IOPS,MB/s as in 2ms,8000,500"
    )
}

/// A pool, and its engine if that is simulated.
pub struct Rig {
    pub pool: Pool,
    pub simulator: Option<Arc<Simulator>>,
}

impl Default for Setup {
    fn default() -> Self {
        let pool = parse_size(DEFAULT_POOL).expect("the default is a size");
        Self { io: EngineKind::Auto, direct: false, buffered: false, pool, device: None }
    }
}

impl Setup {
    /// A fresh pool on a fresh engine.
    pub fn rig(&self, page_size: usize) -> Result<Rig> {
        let simulator = self.device.map(|device| Arc::new(Simulator::new(device)));
        Ok(Rig {
            pool: self.build_pool(page_size, simulator.clone().map(|it| it as _))?,
            simulator,
        })
    }

    /// A fresh pool on `engine`, or else on the one that `--io` names.
    pub fn build_pool(&self, page_size: usize, engine: Option<Arc<dyn Engine>>) -> Result<Pool> {
        let builder = Pool::builder().page_size(page_size).memory(self.pool);
        let builder = match engine {
            Some(engine) => builder.engine(engine),
            None => builder.io(self.io),
        };
        match builder.build() {
            Ok(pool) => Ok(pool),
            Err(error @ Error::PageSize { .. }) => {
                // PostgreSQL, among others, writes 8kB for 8,192 bytes.
                let is_decimal = page_size >= 1000 && page_size.is_multiple_of(1000);
                let hint = if is_decimal { "; write KiB for 1,024 bytes" } else { "" };
                Err(Usage(format!("--page-size: {error}{hint}")).into())
            }
            Err(error @ Error::PoolSize { .. }) => Err(Usage(format!("--pool: {error}")).into()),
            Err(error) => Err(error.into()),
        }
    }

    pub fn caching(&self) -> Caching {
        if self.direct {
            Caching::Direct
        } else if self.buffered || self.device.is_some() {
            // A simulator's timing does not depend on where it gets the bytes, and this is quicker.
            Caching::Buffered
        } else {
            Caching::Auto
        }
    }

    /// How `file` is read, to follow its name in a heading.
    pub fn via(&self, file: &File) -> String {
        match self.device {
            Some(device) => format!("on a simulated device ({device}), in virtual time"),
            None => format!("via {}", route(file.pool(), Some(file))),
        }
    }

    /// Says where the pool is not what the options asked for.
    pub fn explain(&self, pool: &Pool, file: Option<&File>) {
        if file.is_some_and(is_object) {
            if self.io != EngineKind::Auto {
                note(format_args!("note: --io {} has no effect with a URL", self.io));
            }
            return;
        }
        let engine = pool.engine();
        if let Some(why) = &engine.fallback {
            note(format_args!("note: using the {} engine: {why}", engine.name));
        }
        if let (Caching::Auto, Some(why)) = (self.caching(), file.and_then(File::why_buffered)) {
            note(format_args!("note: using buffered I/O: {why}"));
        }
        if engine.simulated && self.io != EngineKind::Auto {
            note(format_args!("note: --io {} has no effect with --device", self.io));
        }
    }
}

/// The engine that reads `file`, and whether it does so directly.
pub fn route(pool: &Pool, file: Option<&File>) -> String {
    if file.is_some_and(is_object) {
        return "object storage".into();
    }
    let caching = if file.is_some_and(File::is_direct) { "direct" } else { "buffered" };
    format!("{}, {caching}", pool.engine().name)
}

/// The options of a command that reads once, or a few times, and records it.
#[derive(Args)]
pub struct RunOptions {
    #[command(flatten)]
    pub setup: Setup,

    /// Keep exactly N reads in flight where there is work for them, or let the stream choose
    #[arg(long, value_name = "N|auto", default_value = "auto", value_parser = parse_depth)]
    #[arg(help_heading = "Look-ahead")]
    pub depth: Depth,
    /// Use no stream: pin each page when it is needed
    #[arg(long, help_heading = "Look-ahead")]
    pub no_readahead: bool,
    #[command(flatten)]
    pub prefetch: Prefetch,

    /// Stop after N pages or rows
    #[arg(long, value_name = "N", help_heading = "Runs")]
    pub limit: Option<u64>,
    /// Run N times on one pool, so that later runs are cached
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    #[arg(help_heading = "Runs")]
    pub repeat: u32,
    /// Write one JSON object a line, one for each run; - is standard output
    #[arg(long, value_name = "FILE", help_heading = "Runs")]
    pub stats: Option<PathBuf>,
    /// Record the runs for `foreread report`, dropping nothing
    #[arg(long, value_name = "FILE", help_heading = "Runs")]
    pub trace: Option<PathBuf>,
}

#[derive(Args, Clone, Copy)]
pub struct Prefetch {
    /// Do not prefetch upcoming pages into the CPU's cache
    #[arg(long, help_heading = "Look-ahead")]
    pub no_cpu_prefetch: bool,
}
