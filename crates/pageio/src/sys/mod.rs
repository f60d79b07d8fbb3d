//! The crate's system calls, and the differences between systems, behind safe functions.
//!
//! Nothing here decides anything: the modules above say when a call is made and what follows.
//! Only the ring's own calls are elsewhere, in `uring`, beside the rules that make them safe.
#![allow(unsafe_code)]

pub(crate) mod file;
pub(crate) mod memory;
pub(crate) mod process;
#[cfg(target_os = "linux")]
pub(crate) mod wakeup;

use rustix::time::{ClockId, clock_gettime};

/// `CLOCK_MONOTONIC` in nanoseconds.
#[inline]
pub fn monotonic_ns() -> u64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// The number that the kernel shows in the file at `path`, if it has that file.
fn setting(path: &str) -> Option<usize> {
    std::fs::read_to_string(path).ok()?.trim().parse().ok()
}
