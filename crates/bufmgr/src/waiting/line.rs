//! The state that is shared by the misses that wait for a frame, so that new misses cannot starve them.

use crate::sync::{Acquire, AtomicU64, Relaxed, Release, advice};

#[derive(Default)]
pub(crate) struct Line {
    /// Until when, on the engine's clock, new misses give way to those that wait; or 0. A miss reads
    /// the count of releases before it gives way, and clearing this is followed by a release. So no
    /// miss sleeps through the end.
    precedence_until_ns: AtomicU64,
    /// How many have got a frame after waiting. It only restarts the others' timeouts, so Relaxed.
    served: advice::AtomicU64,
}

impl Line {
    pub(crate) fn served(&self) -> u64 {
        self.served.load(Relaxed)
    }

    pub(crate) fn note_served(&self) {
        self.served.fetch_add(1, Relaxed);
    }

    pub(crate) fn take_precedence_until(&self, until_ns: u64) {
        self.precedence_until_ns.store(until_ns, Release);
    }

    pub(crate) fn end_precedence(&self) {
        self.precedence_until_ns.store(0, Release);
    }

    /// For how much longer new misses should give way, if they should.
    #[inline]
    pub(crate) fn precedence_left_ns(&self, now_ns: impl FnOnce() -> u64) -> Option<u64> {
        let until_ns = Some(self.precedence_until_ns.load(Acquire)).filter(|&it| it > 0)?;
        let left_ns = until_ns.checked_sub(now_ns()).filter(|&it| it > 0);
        if left_ns.is_none() {
            let _ = self.precedence_until_ns.compare_exchange(until_ns, 0, Release, Relaxed);
        }
        left_ns
    }
}
