//! The command, run as a user runs it.

mod bench;
mod command;
mod demo;
#[path = "../../../pgdata/tests/fixture/mod.rs"]
mod fixture;
mod list;
mod mix;
mod outputs;
mod refusals;
mod replay;
mod report;
mod scan;
mod signals;
mod sweep;
mod urls;
