//! A waker for a thread.

#[cfg(not(loom))]
use std::sync::{Condvar, Mutex};
use std::{
    cell::Cell,
    sync::{Arc, PoisonError},
    task::Wake,
    time::{Duration, Instant},
};

#[cfg(loom)]
use loom::sync::{Condvar, Mutex};

/// About one read from a local SSD. Beside a longer wait, a wake-up is small.
const LONGEST_SPIN: Duration = Duration::from_micros(100);

thread_local! {
    static LAST_WAIT_WAS_SHORT: Cell<bool> = const { Cell::new(true) };
}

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

    /// As [`sleep`](Self::sleep), for I/O. Waking a sleeping core can take as long as a fast device
    /// does, and a read that is handed over takes two wake-ups. So a thread whose last wait was
    /// short stays awake for a moment first, giving way to any other that has work.
    pub(super) fn await_io(&self, deadline: Option<Instant>) {
        if cfg!(loom) {
            return self.sleep(deadline);
        }
        let start = Instant::now();
        if LAST_WAIT_WAS_SHORT.get() {
            while !self.is_woken() && start.elapsed() < LONGEST_SPIN {
                std::thread::yield_now();
            }
        }
        self.sleep(deadline);
        // The wait that is measured includes the wake-up that a spin would have saved.
        LAST_WAIT_WAS_SHORT.set(start.elapsed() < 2 * LONGEST_SPIN);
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
