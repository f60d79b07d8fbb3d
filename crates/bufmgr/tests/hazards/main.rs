//! Faults that other buffer pools have shipped, each tried on every engine.
#![cfg(not(loom))]

mod callbacks;
mod drops;
mod engines;
mod sharing;
#[path = "../support/mod.rs"]
mod support;
