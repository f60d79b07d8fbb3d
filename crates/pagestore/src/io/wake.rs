//! Calling wakers at a safe moment.
//!
//! A waker is the user's code, and may wait for a page. If it ran between two completions of one
//! batch, the page could be the next in that batch, and it would wait for ever. So wakers are put
//! aside until the thread has handed on every transfer that it holds. A consumer is then also
//! woken once for a batch, rather than for its first completion.

use std::{
    cell::{Cell, RefCell},
    panic::{self, AssertUnwindSafe},
    task::Waker,
};

thread_local! {
    /// `Some` inside `deferring_wakes`.
    static DEFERRED: RefCell<Option<Vec<Waker>>> = const { RefCell::new(None) };
    /// The wakers that were put aside are being called.
    static IS_WAKING: Cell<bool> = const { Cell::new(false) };
    /// This thread runs background jobs. It completes only what it has just submitted itself, and
    /// could not wait for work that it left to the background.
    pub(super) static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

/// Wakes `waker`: at once, or at the end of the [`deferring_wakes`] that this thread is in.
/// A waker's panic goes no further, since it is no reason to fail whoever woke it.
pub fn wake(waker: Waker) {
    let mut waker = Some(waker);
    // The list is out of reach while the thread exits.
    let _ = DEFERRED.try_with(|deferred| {
        if let Some(deferred) = &mut *deferred.borrow_mut() {
            deferred.extend(waker.take());
        }
    });
    if let Some(waker) = waker {
        let _ = panic::catch_unwind(AssertUnwindSafe(|| waker.wake()));
    }
}

/// Runs `work`, which must not wait for anything, and then calls the wakers that it gave to
/// [`wake`]. A store that completes several transfers in a row can do so in here.
pub fn deferring_wakes<T>(work: impl FnOnce() -> T) -> T {
    struct Outermost;
    impl Drop for Outermost {
        fn drop(&mut self) {
            let was_waking = IS_WAKING.replace(true);
            DEFERRED.take().into_iter().flatten().for_each(wake);
            IS_WAKING.set(was_waking);
        }
    }
    // Loom's threads share one real thread, and so would share the list.
    if cfg!(loom) {
        return work();
    }
    let _outermost = DEFERRED.try_with(|deferred| {
        let mut deferred = deferred.borrow_mut();
        deferred.is_none().then(|| {
            *deferred = Some(Vec::new());
            Outermost
        })
    });
    work()
}

/// Whether this thread is inside [`deferring_wakes`], or in a waker that was put aside there. It may
/// then be the only one that completes some store's transfers, so it should leave to
/// [`Io::in_background`](super::Io::in_background) whatever waits for them.
pub fn may_be_completing() -> bool {
    (IS_WAKING.get() && !IS_WORKER.get()) || is_deferring()
}

/// Whether this thread is inside [`deferring_wakes`], and so must not wait.
pub(super) fn is_deferring() -> bool {
    DEFERRED.try_with(|deferred| deferred.borrow().is_some()).unwrap_or(false)
}
