//! Records Foreread's `tracing` events, and explains why a run waited.
//!
//! [`record`] makes a layer that writes a trace as the run goes, and [`on_demand`] one for a service
//! that records now and then. [`Report`] reads a trace back and says what each label lost its time
//! to; [`Text`], [`write_html`] and [`Perfetto`] show it. [`Sweep`] finds the depth at which more
//! stops paying.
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

mod analysis;
mod blocks;
mod buffer;
mod distribution;
mod event;
mod fields;
mod figures;
mod histogram;
mod html;
mod layer;
mod lost;
mod perfetto;
mod recorder;
mod recording;
mod report;
mod series;
mod sweep;
mod text;
mod timeline;
mod trace;
pub mod units;
mod verdict;
mod version_1;

pub use blocks::BlockList;
pub use buffer::WhenBehind;
pub use event::{Counters, Stop};
pub use histogram::Bin;
pub use html::{write_html, write_sweep_html};
pub use lost::Lost;
pub use perfetto::Perfetto;
pub use recorder::{Recorder, on_demand, record};
pub use recording::Recording;
pub use report::{DeviceUse, EngineUse, FileUse, Filler, Latency, Report, StopTime};
pub use sweep::{Sweep, SweepPoint};
pub use text::Text;
pub use trace::{Error, TraceReader};
pub use verdict::{Limit, Verdict};
