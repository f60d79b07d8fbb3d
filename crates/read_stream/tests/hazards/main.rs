//! Faults that other buffer pools and read-ahead layers have shipped, each tried on every engine.

mod callbacks;
mod combining;
mod drops;
mod engines;
mod pressure;
mod sharing;
#[path = "../support/mod.rs"]
mod support;
