//! The crate's system calls, and the differences between systems, behind safe functions.
//!
//! Nothing here decides anything: the modules above say when a call is made and what follows.
#![allow(unsafe_code)]

pub(crate) mod file;
pub(crate) mod memory;
pub(crate) mod process;
#[cfg(target_os = "linux")]
pub(crate) mod wakeup;

/// The number that the kernel shows in the file at `path`, if it has that file.
fn setting(path: &str) -> Option<usize> {
    std::fs::read_to_string(path).ok()?.trim().parse().ok()
}
