//! The queue of planned pages, and the source that fills it.

use std::{
    collections::VecDeque,
    task::{Context, Poll},
};

use bufmgr::{PageId, ahead::Guess};

use crate::{Answer, Next, Source, Urgency};

/// A queue that has room for more entries than this gives it back once it is short again.
const KEPT_ENTRIES: usize = 256;

pub(crate) struct Entry<A, T> {
    pub(crate) page: PageId<A>,
    pub(crate) payload: T,
    pub(crate) frame: Guess,
    /// The plan holds its page. This means nothing until the entry has been planned.
    pub(crate) is_held: bool,
    /// It was the first to want a missing page.
    pub(crate) was_missing: bool,
}

enum Status<E> {
    Open,
    Finished,
    /// To be delivered once the entries before it have been.
    Failed(E),
}

pub(crate) struct Feed<
    S: Source,
    A = <S as Source>::Access,
    T = <S as Source>::Payload,
    E = <S as Source>::Error,
> {
    pub(crate) entries: VecDeque<Entry<A, T>>,
    pub(crate) source: S,
    status: Status<E>,
}

impl<S: Source> Feed<S> {
    pub(crate) fn new(source: S) -> Self {
        Self { entries: VecDeque::new(), source, status: Status::Open }
    }

    /// Takes one more page from the source, if it has one now.
    #[inline(always)]
    pub(crate) fn pull(&mut self) -> Option<PageId<S::Access>> {
        if !matches!(self.status, Status::Open) {
            return None;
        }
        let urgency = if self.entries.is_empty() { Urgency::Now } else { Urgency::Ahead };
        let answer = self.source.next(urgency);
        self.accept(answer)
    }

    /// As [`pull`](Self::pull), for a task that has nothing else to go on with.
    #[inline(never)]
    pub(crate) fn poll_pull(&mut self, cx: &mut Context<'_>) -> Poll<Option<PageId<S::Access>>> {
        if !matches!(self.status, Status::Open) {
            return Poll::Ready(None);
        }
        self.source.poll_next(cx).map(|answer| self.accept(answer))
    }

    #[inline(always)]
    pub(crate) fn accept(&mut self, answer: Answer<S>) -> Option<PageId<S::Access>> {
        match answer {
            Ok(Next::Page(page, payload)) => {
                self.entries.push_back(Entry {
                    page,
                    payload,
                    frame: Guess::default(),
                    is_held: false,
                    was_missing: false,
                });
                return Some(page);
            }
            Ok(Next::NotYet) => {}
            Ok(Next::Finished) => self.status = Status::Finished,
            Err(error) => self.status = Status::Failed(error),
        }
        None
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.entries.is_empty() && matches!(self.status, Status::Finished)
    }

    /// What to tell a consumer who finds no entry.
    pub(crate) fn ending(&mut self) -> Result<(), S::Error> {
        match std::mem::replace(&mut self.status, Status::Open) {
            Status::Failed(error) => return Err(error),
            status => self.status = status,
        }
        Ok(())
    }

    /// The source may have more now.
    #[inline]
    pub(crate) fn reopen(&mut self) {
        if matches!(self.status, Status::Finished) {
            self.status = Status::Open;
        }
    }

    /// Whether it has far more memory than its entries need.
    #[inline(always)]
    pub(crate) fn is_oversized(&self) -> bool {
        self.entries.capacity() > KEPT_ENTRIES && self.entries.len() <= KEPT_ENTRIES
    }

    pub(crate) fn shrink(&mut self) {
        self.entries.shrink_to(KEPT_ENTRIES);
    }

    pub(crate) fn clear(&mut self) {
        self.entries.clear();
        self.status = Status::Open;
    }
}
