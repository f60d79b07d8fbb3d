//! Waking a collector from another thread.
//!
//! The ringer never enters the ring. The kernel remembers every thread that has submitted, even a
//! no-op, and interrupts each of them when the ring is closed.

use crate::{Doorbell, sys::wakeup::Wakeup};
use std::{
    io,
    os::fd::BorrowedFd,
    sync::atomic::{AtomicU8, Ordering::AcqRel},
};

const QUIET: u8 = 0;
const COLLECTOR_ASLEEP: u8 = 1;
const RUNG: u8 = 2;

/// Ringing makes a system call only if the collector is asleep.
pub(super) struct Bell {
    /// Every change acquires and releases, so that a collector sees what its ringer did before.
    state: AtomicU8,
    wakeup: Wakeup,
}

impl Bell {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self { state: AtomicU8::new(QUIET), wakeup: Wakeup::new()? })
    }

    /// Calls `sleep` unless the bell has rung. True if it has rung by the end.
    pub(super) fn rings_during(&self, sleep: impl FnOnce()) -> bool {
        let rung_before = self.state.swap(COLLECTOR_ASLEEP, AcqRel) == RUNG;
        if !rung_before {
            sleep();
        }
        self.state.swap(QUIET, AcqRel) == RUNG || rung_before
    }

    /// Sleeps until `ring` has a completion or the bell rings.
    pub(super) fn sleep_on(&self, ring: BorrowedFd<'_>) -> io::Result<usize> {
        self.wakeup.sleep_on(ring)
    }
}

impl Doorbell for Bell {
    fn ring(&self) {
        if self.state.swap(RUNG, AcqRel) == COLLECTOR_ASLEEP {
            self.wakeup.wake();
        }
    }
}
