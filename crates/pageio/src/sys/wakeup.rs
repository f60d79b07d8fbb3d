//! Waking a thread that sleeps on a descriptor.

use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};
use std::{
    io,
    os::fd::{BorrowedFd, OwnedFd},
};

/// An eventfd.
pub(crate) struct Wakeup(OwnedFd);

impl Wakeup {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
    }

    /// Ends the current sleep, or else the next.
    pub(crate) fn wake(&self) {
        // The write fails only if the counter is full, and then the sleeper wakes anyway.
        let _ = rustix::io::write(&self.0, &1_u64.to_ne_bytes());
    }

    /// Sleeps until `other` can be read or [`wake`](Self::wake) is called.
    pub(crate) fn sleep_on(&self, other: BorrowedFd<'_>) -> io::Result<usize> {
        let mut both = [PollFd::new(&self.0, PollFlags::IN), PollFd::new(&other, PollFlags::IN)];
        let ready = poll(&mut both, None)?;
        if !both[0].revents().is_empty() {
            rustix::io::read(&self.0, &mut [0; 8])?;
        }
        Ok(ready)
    }
}
