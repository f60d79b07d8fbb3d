//! Where a stream's page ids come from.

use std::{
    collections::VecDeque,
    iter::Fuse,
    task::{Context, Poll},
};

use bufmgr::{Access, PageId, ReadOnly};

/// Tells a stream which pages will be wanted, in order.
///
/// For a plain iterator there is [`Pages`], and for pages found along the way [`Queue`]. A source
/// may block, and may pin pages of the same pool: it is never called with reads half submitted.
///
/// To wait without blocking an executor, answer [`Urgency::Ahead`] with [`Next::NotYet`] whenever
/// an answer would take a wait, and implement [`poll_next`](Self::poll_next).
pub trait Source {
    /// Whether its pages are read-only or writable.
    type Access: Access;
    /// What is delivered with each page.
    type Payload;
    /// Its own errors, and the pool's.
    type Error: From<bufmgr::Error>;

    /// The next page.
    ///
    /// # Errors
    /// An error is delivered in its turn, after the pages before it. The source is asked again
    /// only if the consumer carries on past it.
    fn next(&mut self, urgency: Urgency) -> Answer<Self>;

    /// What a task calls in place of `next(Urgency::Now)`, which is also the default.
    ///
    /// ```
    /// use std::task::{Context, Poll};
    ///
    /// use bufmgr::{PageId, ReadOnly};
    /// use read_stream::{Answer, Next, Source, Urgency};
    /// use tokio::sync::mpsc::Receiver;
    ///
    /// struct Channel(Receiver<PageId>);
    ///
    /// impl Source for Channel {
    ///     type Access = ReadOnly;
    ///     type Payload = ();
    ///     type Error = bufmgr::Error;
    ///
    ///     fn next(&mut self, _: Urgency) -> Answer<Self> {
    ///         Ok(self.0.try_recv().map_or(Next::NotYet, |page| Next::Page(page, ())))
    ///     }
    ///
    ///     fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Answer<Self>> {
    ///         let received = self.0.poll_recv(cx);
    ///         received.map(|page| Ok(page.map_or(Next::Finished, |page| Next::Page(page, ()))))
    ///     }
    /// }
    /// ```
    #[inline]
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Answer<Self>> {
        let _ = cx;
        Poll::Ready(self.next(Urgency::Now))
    }

    /// The task for which [`poll_next`](Self::poll_next) was pending has given up. A source that
    /// waits on a stream of its own passes this on to [that stream](crate::ReadStream::stop_waiting).
    #[inline]
    fn stop_waiting(&mut self) {}
}

/// What a [`Source`] returns.
pub type Answer<S> =
    Result<Next<<S as Source>::Payload, <S as Source>::Access>, <S as Source>::Error>;

/// A [`Source`] for a consumer that finds its own way, as a cursor over an index does, and names
/// each page to [`ReadStream::visit`](crate::ReadStream::visit).
///
/// The source only foretells those visits. It is not asked while pages are cached, it is always
/// asked with [`Urgency::Ahead`], and if it is wrong or fails, only time is lost. A payload says
/// where in its walk the consumer will be, which tells two visits to one page apart.
pub trait Forecast: Source<Payload: PartialEq, Error = bufmgr::Error> {
    /// Makes [`next`](Source::next) go on with the visit that follows the one at `place`. Returns
    /// false if it can foretell nothing from there.
    fn resume_after(&mut self, place: &Self::Payload) -> bool;
}

/// Why a [`Source`] is being asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// The consumer has nothing else to go on with.
    Now,
    /// The stream is looking ahead. If an answer would be costly, [`Next::NotYet`] will do.
    Ahead,
}

/// A [`Source`]'s answer.
#[derive(Debug)]
pub enum Next<T, A = ReadOnly> {
    /// A page, and what to deliver with it.
    Page(PageId<A>, T),
    /// Nothing now; ask again later.
    NotYet,
    /// Nothing more, until the stream is reset or its source is changed.
    Finished,
}

/// An iterator of page ids and payloads, as a [`Source`].
#[derive(Clone, Debug)]
pub struct Pages<I>(Fuse<I>);

impl<I: Iterator> Pages<I> {
    /// Wraps `pages`.
    pub fn new(pages: impl IntoIterator<IntoIter = I>) -> Self {
        Self(pages.into_iter().fuse())
    }
}

impl<A: Access, T, I: Iterator<Item = (PageId<A>, T)>> Source for Pages<I> {
    type Access = A;
    type Payload = T;
    type Error = bufmgr::Error;

    #[inline]
    fn next(&mut self, _: Urgency) -> bufmgr::Result<Next<T, A>> {
        Ok(self.0.next().map_or(Next::Finished, |(page, payload)| Next::Page(page, payload)))
    }
}

/// A [`Source`] that is fed while reads are in flight, as in a graph search. When it is empty it
/// says "not yet". See [`ReadStream::push`](crate::ReadStream::push).
#[derive(Clone, Debug)]
pub struct Queue<T, A = ReadOnly>(VecDeque<(PageId<A>, T)>);

impl<T, A> Queue<T, A> {
    /// An empty queue.
    pub fn new() -> Self {
        Self(VecDeque::new())
    }

    /// Adds a page at the back.
    pub fn push(&mut self, page: PageId<A>, payload: T) {
        self.0.push_back((page, payload));
    }

    /// Drops the pages that the stream has not taken yet.
    pub fn clear(&mut self) {
        self.0.clear();
    }
}

impl<T, A> Default for Queue<T, A> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, A: Access> Source for Queue<T, A> {
    type Access = A;
    type Payload = T;
    type Error = bufmgr::Error;

    #[inline]
    fn next(&mut self, _: Urgency) -> bufmgr::Result<Next<T, A>> {
        Ok(self.0.pop_front().map_or(Next::NotYet, |(page, payload)| Next::Page(page, payload)))
    }
}
