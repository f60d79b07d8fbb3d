//! A waker for a thread.

#[cfg(not(loom))]
use std::sync::{Condvar, Mutex};
use std::{
    sync::{Arc, PoisonError},
    task::Wake,
    time::Instant,
};

#[cfg(loom)]
use loom::sync::{Condvar, Mutex};

/// One thread sleeps on it until it is woken. It does not park the thread, which could swallow an
/// `unpark` of the user's.
#[derive(Default)]
pub(super) struct Signal {
    state: Mutex<State>,
    woken: Condvar,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Awake,
    Asleep,
    Woken,
}

impl Signal {
    pub(super) fn is_woken(&self) -> bool {
        *self.state.lock().unwrap_or_else(PoisonError::into_inner) == State::Woken
    }

    /// Returns once it has been woken since the last sleep, or at the deadline.
    pub(super) fn sleep(&self, deadline: Option<Instant>) {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        while *state != State::Woken {
            *state = State::Asleep;
            state = match deadline.map(|it| it.checked_duration_since(Instant::now())) {
                None => self.woken.wait(state).unwrap_or_else(PoisonError::into_inner),
                Some(Some(left)) => {
                    self.woken.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner).0
                }
                Some(None) => break,
            };
        }
        *state = State::Awake;
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let was_asleep = std::mem::replace(&mut *state, State::Woken) == State::Asleep;
        drop(state);
        // Notifying is a system call, even with nobody there.
        if was_asleep {
            self.woken.notify_one();
        }
    }
}
