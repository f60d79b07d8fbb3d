//! Finding out, without waiting, that a page cannot be had.
//!
//! A read ahead that fails leaves its page missing and tells nobody why: only whoever is waiting for
//! the page gets the error. A consumer that only asks whether its next page is ready never waits, and
//! would ask for ever. So once a read has failed, a second cursor waits for that page in its place.

use std::task::Waker;

use bufmgr::{
    Access, Error, PageId, Pool, Residency,
    ahead::{Cursor, Fetched, Waiter},
};

/// One more try for one page.
pub(crate) struct Retry<A: Access> {
    page: PageId<A>,
    state: State<A>,
}

enum State<A: Access> {
    Reading(Box<Cursor<A>>),
    /// It failed at once, as for a page past the end. The next try will too, unless the cause has gone.
    Refused,
    /// The read failed, and another would take a wait.
    Failed(Error),
}

impl<A: Access> Retry<A> {
    /// Tries for `page`. `None` as for [`step`](Self::step).
    pub(crate) fn start(pool: &Pool, page: PageId<A>) -> Option<Self> {
        let mut retry = Self { page, state: State::Reading(Cursor::new(pool).into()) }.step()?;
        if matches!(retry.state, State::Failed(_)) {
            retry.state = State::Refused;
        }
        Some(retry)
    }

    /// Goes on as far as it can. It ends if the page has come, and also if there is no frame for it:
    /// nobody would take up a turn that it was given.
    pub(crate) fn step(mut self) -> Option<Self> {
        if let State::Reading(cursor) = &mut self.state {
            cursor.finished_reads().for_each(drop);
            match cursor.fetch(self.page, Waiter::Task(Waker::noop())) {
                Err(error) => self.state = State::Failed(error),
                Ok(Fetched::Blocked)
                    if cursor.pool().residency(self.page) != Residency::Missing => {}
                Ok(_) => return None,
            }
        }
        Some(self)
    }

    pub(crate) fn is_for(&self, page: PageId<A>) -> bool {
        page == self.page
    }

    /// Whether it has found that its page cannot be had.
    pub(crate) fn has_failed(&self) -> bool {
        !matches!(self.state, State::Reading(_))
    }

    /// The error to deliver in place of `page`, if finding it again would take a wait.
    pub(crate) fn into_error(self, page: PageId<A>) -> Option<Error> {
        match self.state {
            State::Failed(error) if page == self.page => Some(error),
            _ => None,
        }
    }
}
