//! Block patterns and block lists, replayed through a read stream.
//!
//! ```
//! use replay::{Fit, Pattern};
//!
//! let pattern: Pattern = "miss-hit".parse()?;
//! let workload = pattern.workload(Fit::file(1 << 20).at_most(5_000).seed(7));
//! assert!(workload.blocks.iter().all(|&block| block < 1 << 20));
//! assert!(workload.warm.contains(&workload.blocks[1]));
//! # Ok::<(), replay::UnknownPattern>(())
//! ```

#![forbid(unsafe_code)]

mod driver;
mod list;
mod memory;
mod mix;
mod pattern;
mod prepare;
mod shuffle;
mod workload;

pub use driver::{Outcome, Replay};
pub use list::{ListError, MAX_LIST_LINES, read_list, read_list_up_to};
pub use mix::{Mix, MixOutcome, Phase, PhaseWork, ScanOrder, Stage};
pub use pattern::{Blocks, Direction, Fit, Pattern, UnknownPattern};
pub use prepare::{uncache, warm};
pub use workload::Workload;
