//! Faults that other read-ahead layers have shipped, each tried on every engine.

mod combining;
mod drops;
mod pressure;
mod sharing;
mod sources;
#[path = "../../../bufmgr/tests/support/mod.rs"]
mod support;
