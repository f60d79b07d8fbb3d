//! The command, run as a user runs it.

mod command;
mod demo;
mod outputs;
mod refusals;
mod replay;
mod report;
mod scan;
mod signals;
mod sweep;
