//! The command, run as a user runs it.

mod command;
mod refusals;
mod replay;
mod report;
mod sweep;
