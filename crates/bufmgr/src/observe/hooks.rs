//! Timing the user's hooks.
//!
//! A hook runs deep inside a miss or a flush, where nobody knows on whose behalf. So its time is
//! left with its thread, for the client or flush above to claim. Write hooks mostly run on the
//! pool's threads, though, and hold up whoever is waiting for a clean frame meanwhile.

use std::cell::Cell;

use super::observer::Observer;
use crate::sync::unmodelled::{Mutex, lock};

thread_local! {
    static UNCLAIMED_NS: Cell<u64> = const { Cell::new(0) };
    /// The thread is in a flush that the user asked for.
    pub(super) static IS_FLUSHING: Cell<bool> = const { Cell::new(false) };
}

/// The time that the calling thread has spent in hooks since the last call.
#[inline]
pub(super) fn claim_ns() -> u64 {
    UNCLAIMED_NS.take()
}

/// A clock that runs while any of a pool's threads is in a write hook.
#[derive(Default)]
pub(super) struct HookClock(Mutex<Running>);

#[derive(Default)]
struct Running {
    threads: usize,
    /// When `threads` last rose from zero.
    since_ns: u64,
    total_ns: u64,
    as_of_ns: u64,
}

impl HookClock {
    pub(super) fn read_ns(&self, now_ns: u64) -> u64 {
        self.update(now_ns, 0)
    }

    /// For how long it has run without a break, up to `now_ns`.
    pub(super) fn unbroken_ns(&self, now_ns: u64) -> u64 {
        let running = lock(&self.0);
        if running.threads > 0 { now_ns.saturating_sub(running.since_ns) } else { 0 }
    }

    fn update(&self, now_ns: u64, more_threads: isize) -> u64 {
        let mut running = lock(&self.0);
        let passed_ns = now_ns.saturating_sub(running.as_of_ns);
        running.as_of_ns += passed_ns;
        match running.threads {
            0 => running.since_ns = running.as_of_ns,
            _ => running.total_ns += passed_ns,
        }
        running.threads = running.threads.saturating_add_signed(more_threads);
        running.total_ns
    }
}

/// Times hooks until it is dropped.
pub(crate) struct HookTimer<'a> {
    observer: &'a Observer,
    since_ns: u64,
    is_in_background: bool,
}

impl Observer {
    /// For the hooks that see a page after it has been read.
    #[inline]
    pub(crate) fn time_read_hooks(&self) -> HookTimer<'_> {
        HookTimer { observer: self, since_ns: self.io.now_ns(), is_in_background: false }
    }

    /// For the hooks of a round of writes.
    pub(crate) fn time_write_hooks(&self) -> HookTimer<'_> {
        // In virtual time, background work runs on the thread that asks for it.
        let is_in_background = !IS_FLUSHING.get() && !self.io.engine_at_start().simulated;
        let since_ns = self.io.now_ns();
        if is_in_background {
            self.write_hooks.update(since_ns, 1);
        }
        HookTimer { observer: self, since_ns, is_in_background }
    }
}

impl Drop for HookTimer<'_> {
    #[inline]
    fn drop(&mut self) {
        let now_ns = self.observer.io.now_ns();
        if self.is_in_background {
            self.observer.write_hooks.update(now_ns, -1);
        } else {
            UNCLAIMED_NS.set(UNCLAIMED_NS.get() + now_ns.saturating_sub(self.since_ns));
        }
    }
}
