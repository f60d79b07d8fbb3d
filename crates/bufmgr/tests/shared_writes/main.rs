//! Counts the cache lines that a hit writes and that the same hit on another thread writes too.
//!
//! Two cores cannot show how a hit scales to a hundred, and this count can. A lock that threads
//! share is such a line. The test needs its process to itself, so it has no harness.

#[cfg(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64", not(loom)))]
#[path = "."]
mod supported {
    pub mod hits;
    mod watch;
}

fn main() {
    #[cfg(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64", not(loom)))]
    supported::hits::check();
    #[cfg(not(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64", not(loom))))]
    println!("ignored: needs Linux and glibc on x86-64");
}
