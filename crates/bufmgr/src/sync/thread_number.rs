//! Small numbers for threads, so that each can have a cache line of its own in an array.
//!
//! No two live threads have the same number, and the lowest free one is given out first.

use std::cell::Cell;

use super::per_thread;

/// A thread that finds this many in use goes without.
pub(crate) const COUNT: usize = if cfg!(loom) { 4 } else { 512 };

const NOT_ASKED: u32 = u32::MAX;
const REFUSED: u32 = u32::MAX - 1;

per_thread! {
    static NUMBER: Cell<u32> = Cell::new(NOT_ASKED);
}

/// The calling thread's number. It is [`COUNT`] or more if the thread has none.
#[inline(always)]
pub(crate) fn current() -> u32 {
    NUMBER.with(Cell::get)
}

/// Gives the calling thread a number, unless it has asked before.
#[inline]
pub(crate) fn ask() {
    #[cold]
    fn ask_first() {
        let number = supply::take().unwrap_or(REFUSED);
        NUMBER.with(|it| it.set(number));
    }
    if current() == NOT_ASKED {
        ask_first();
    }
}

pub(crate) use self::supply::ever_used;

#[cfg(not(loom))]
mod supply {
    use std::sync::atomic::{
        AtomicBool, AtomicUsize,
        Ordering::{Acquire, Relaxed, Release, SeqCst},
    };

    use super::{COUNT, NUMBER, REFUSED};

    static IS_TAKEN: [AtomicBool; COUNT] = [const { AtomicBool::new(false) }; COUNT];
    static EVER_USED: AtomicUsize = AtomicUsize::new(0);

    /// Gives the number back when its thread ends.
    struct Lease;

    impl Drop for Lease {
        fn drop(&mut self) {
            if let Some(is_taken) = IS_TAKEN.get(NUMBER.replace(REFUSED) as usize) {
                // Release: the next thread to have the number carries on from this one.
                is_taken.store(false, Release);
            }
        }
    }

    pub(super) fn take() -> Option<u32> {
        thread_local!(static LEASE: Lease = const { Lease });
        LEASE.try_with(|_| ()).ok()?;
        let number = IS_TAKEN.iter().position(|it| !it.load(Relaxed) && !it.swap(true, Acquire))?;
        EVER_USED.fetch_max(number + 1, SeqCst);
        Some(number as u32)
    }

    /// No thread has had this number or a higher one. SeqCst: it rises before the number is used.
    pub(crate) fn ever_used() -> usize {
        EVER_USED.load(SeqCst)
    }
}

/// Each of loom's runs counts from zero.
#[cfg(loom)]
mod supply {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    loom::lazy_static! {
        static ref EVER_USED: AtomicUsize = AtomicUsize::new(0);
    }

    pub(super) fn take() -> Option<u32> {
        Some(EVER_USED.fetch_add(1, Relaxed) as u32)
    }

    pub(crate) fn ever_used() -> usize {
        EVER_USED.load(Relaxed)
    }
}
