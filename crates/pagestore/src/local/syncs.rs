//! Syncs that run side by side, and are waited for together.

use std::{
    path::Path,
    sync::{Arc, Mutex},
    task::{Poll, Waker},
};

use pageio::{Completion, File, Request};

use crate::{Error, Io, Result, lock, wake};

#[derive(Default)]
pub(super) struct Syncs(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    unfinished: usize,
    /// The first. It stays, since the writes that it may have lost are in no later sync.
    failure: Option<Error>,
    waiter: Option<Waker>,
}

impl Syncs {
    /// Starts a sync of `file`, which errors call `path`. It blocks if the thread makes its own calls.
    pub(super) fn start(&self, io: &Io, file: Arc<File>, path: Arc<Path>) {
        lock(&self.0).unfinished += 1;
        let state = self.0.clone();
        let done = move |completion: Completion| {
            let failure = completion.into_parts().0.err().map(|cause| Error::Sync { path, cause });
            let mut state = lock(&state);
            state.unfinished -= 1;
            state.failure = state.failure.take().or(failure);
            let waiter = state.waiter.take();
            drop(state);
            waiter.into_iter().for_each(wake);
        };
        if io.allows_own_calls() {
            done(Request::sync(file, 0).run());
        } else {
            io.submit(vec![(Request::sync(file, io.tag()), Box::new(done))]);
        }
    }

    /// Waits for all that have been started, and gives the first failure of any so far.
    pub(super) fn finish(&self, io: &Io) -> Result<()> {
        io.block_on(|waker| {
            let mut state = lock(&self.0);
            if state.unfinished > 0 {
                state.waiter = Some(waker.clone());
                return Poll::Pending;
            }
            Poll::Ready(state.failure.clone().map_or(Ok(()), Err))
        })
    }
}
