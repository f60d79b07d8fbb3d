//! The pool among limits, other programs and its own program's mistakes.
//!
//! A test that needs a limit runs itself again in a child process.
#![cfg(all(target_os = "linux", not(loom)))]

mod child;
mod descriptors;
mod devices;
mod drops;
mod durability;
mod engines;
mod files;
mod forks;
mod locks;
mod memory;
mod misuse;
mod names;
mod neighbours;
mod space;
#[path = "../support/mod.rs"]
mod support;
