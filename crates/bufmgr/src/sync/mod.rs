//! The one source of atomics, locks and threads, so that loom checks the real code.

pub(crate) mod barrier;
pub(crate) mod thread_number;
#[cfg(loom)]
mod word;

#[cfg(not(loom))]
pub(crate) use std::{
    sync::{
        Mutex, MutexGuard,
        atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicU64 as StateWord, fence},
    },
    thread,
};

#[cfg(loom)]
pub(crate) use {
    loom::{
        sync::{
            Mutex, MutexGuard,
            atomic::{AtomicBool, AtomicU32, AtomicU64, fence},
        },
        thread,
    },
    word::StateWord,
};

pub(crate) use std::sync::Arc;
pub(crate) use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

/// Atomics that only count or advise. They order nothing, so loom is spared them.
pub(crate) mod advice {
    pub(crate) use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
}

/// Locks that loom does not model. Nothing that loom does model may be locked or waited for
/// under one of them.
pub(crate) mod unmodelled {
    pub(crate) use std::sync::{Mutex, MutexGuard};

    /// As [`super::lock`].
    pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
        mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

/// A thread-local with a constant first value and no destructor, so that it is always there.
macro_rules! per_thread {
    ($(#[$doc:meta])* static $name:ident: $type:ty = $value:expr;) => {
        #[cfg(not(loom))]
        std::thread_local!($(#[$doc])* static $name: $type = const { $value });
        #[cfg(loom)]
        loom::thread_local!(static $name: $type = $value);
    };
}
pub(crate) use per_thread;

/// Locks `mutex`. Poison is ignored: guards that run while a caller unwinds must still clean up.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// How many locks the calling thread has taken that all files and threads of a pool share.
#[cfg(test)]
pub(crate) mod counted {
    use std::cell::Cell;

    thread_local!(static LOCKS: Cell<usize> = const { Cell::new(0) });

    pub(crate) fn note_pool_wide_lock() {
        LOCKS.set(LOCKS.get() + 1);
    }

    pub(crate) fn pool_wide_locks_in(work: impl FnOnce()) -> usize {
        let before = LOCKS.get();
        work();
        LOCKS.get() - before
    }
}
