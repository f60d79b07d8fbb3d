//! Telling a forked child from its parent.

use std::{
    ptr,
    sync::atomic::{
        AtomicBool, AtomicPtr, AtomicU64,
        Ordering::{AcqRel, Acquire, Relaxed, Release},
    },
};

/// Rises in the child of each fork. Relaxed, as it changes only while there is one thread.
static FORKS: AtomicU64 = AtomicU64::new(0);

/// The process in which something was made.
///
/// A forked child inherits its parent's values, but not its threads or all of its mappings, and
/// may find any mutex locked for ever.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    forks: u64,
}

impl Process {
    /// The calling process.
    pub fn current() -> Self {
        extern "C" fn count_fork() {
            FORKS.fetch_add(1, Relaxed);
        }
        // A fork could leave a `Once` locked. Threads that race here each add the handler, which
        // only makes the count rise in larger steps.
        static COUNTING: AtomicBool = AtomicBool::new(false);
        // SAFETY: the handler only changes an atomic, which a forked child may do.
        let add_handler = || unsafe { libc::pthread_atfork(None, None, Some(count_fork)) } == 0;
        if !COUNTING.load(Acquire) && add_handler() {
            COUNTING.store(true, Release);
        }
        Self { forks: FORKS.load(Relaxed) }
    }

    /// Whether the caller is a forked child of this process. It costs one load from memory.
    #[inline]
    pub fn is_forked(self) -> bool {
        FORKS.load(Relaxed) != self.forks
    }
}

/// A static of which a forked child gets a new one, and never touches its parent's.
#[derive(Debug, Default)]
pub struct PerProcess<T>(AtomicPtr<(Process, T)>);

impl<T: Default + Send + Sync> PerProcess<T> {
    /// One whose value is made when it is first asked for.
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    /// This process's value. It is never dropped.
    pub fn get(&'static self) -> &'static T {
        loop {
            let seen = self.0.load(Acquire);
            // SAFETY: a pointer that has been stored comes from a box that is never freed.
            if let Some((process, value)) = unsafe { seen.as_ref() }
                && !process.is_forked()
            {
                return value;
            }
            let new = Box::into_raw(Box::new((Process::current(), T::default())));
            if self.0.compare_exchange(seen, new, AcqRel, Acquire).is_err() {
                // SAFETY: the box was made just above, and no other thread has seen it.
                drop(unsafe { Box::from_raw(new) });
            }
        }
    }
}
