//! The regression benchmark, which `foreread bench` and `cargo bench --bench regression` both run.
//!
//! It takes block patterns or a user's lists through a read stream, on simulated devices and on a
//! real file. [`Results`] can be saved, and later ones held to them. Simulated runs are exact, so
//! such a gate suits any machine.

#![forbid(unsafe_code)]

mod baseline;
mod case;
mod gate;
pub mod model;
mod options;
mod real;
mod results;
mod saving;
mod simulated;

pub use case::{Asked, Case, Setup};
pub use gate::{Outcome, Tolerance};
pub use options::{Misuse, Options, parse_depth, parse_size};
pub use results::{Measured, Results};
pub use simulated::{Simulated, patterns, simulate};
