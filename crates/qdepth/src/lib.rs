//! Records Foreread's `tracing` events, and explains why a run waited.
//!
//! [`record`] makes a layer that writes a trace as the run goes. [`Report`] reads one back and
//! says what limited the depth; [`Text`], [`write_html`] and [`Perfetto`] show it. [`Sweep`] finds
//! the depth at which more stops paying.
//!
//! ```
//! use tracing_subscriber::prelude::*;
//! # let dir = tempfile::tempdir()?;
//! # let path = dir.path().join("scan.trace");
//!
//! let (layer, recording) = qdepth::record(std::fs::File::create(&path)?, qdepth::WhenBehind::Drop)?;
//! tracing_subscriber::registry().with(layer).init();
//! // ... run the engine ...
//! recording.finish()?;
//!
//! let report = qdepth::Report::read(std::fs::File::open(&path)?)?;
//! println!("{}", report.verdict);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod analysis;
mod distribution;
mod event;
mod figures;
mod histogram;
mod html;
mod layer;
mod perfetto;
mod recording;
mod report;
mod sweep;
mod text;
mod timeline;
mod trace;
pub mod units;
mod verdict;

pub use event::{Counters, Stop};
pub use histogram::Bin;
pub use html::{write_html, write_sweep_html};
pub use layer::record;
pub use perfetto::Perfetto;
pub use recording::{Recording, WhenBehind};
pub use report::{EngineUse, FileUse, Latency, Report, StopTime};
pub use sweep::{Sweep, SweepPoint};
pub use text::Text;
pub use trace::{Error, TraceReader};
pub use verdict::{Limit, Verdict};
