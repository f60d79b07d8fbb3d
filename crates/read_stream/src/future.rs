//! Waiting for a page in a task.

use std::{
    fmt,
    future::poll_fn,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bufmgr::{Access, ahead::Waiter};

use crate::{ReadStream, Source, stream::Delivery};

/// The future of [`ReadStream::next_page_async`].
#[must_use = "futures do nothing unless they are awaited"]
pub struct NextPage<
    's,
    S: Source,
    A: Access = <S as Source>::Access,
    T = <S as Source>::Payload,
    E = <S as Source>::Error,
>(pub(crate) Option<&'s mut ReadStream<S, A, T, E>>);

impl<'s, S: Source> Future for NextPage<'s, S> {
    type Output = Delivery<'s, S>;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let stream = self.0.take().expect("polled after it finished");
        if let Some(payload) = stream.step_on_planned_hit() {
            return Poll::Ready(Ok(stream.lend(Some(payload))));
        }
        let payload = ready!(self.0.insert(stream).step_in_task(cx));
        let stream = self.0.take().expect("just put back");
        Poll::Ready(payload.map(|payload| stream.lend(payload)))
    }
}

/// A future that is given up must not keep a frame pinned.
impl<S: Source, A: Access, T, E> Drop for NextPage<'_, S, A, T, E> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(stream) = &mut self.0 {
            stream.give_up();
        }
    }
}

impl<S: Source> fmt::Debug for NextPage<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("NextPage").field(&self.0).finish()
    }
}

/// The async form of an operation that is written once, for any [`Waiter`], over streams.
///
/// It calls `attempt` until that is ready. If it is dropped before then it calls `give_up`, which
/// should [stop](ReadStream::stop_waiting) every stream that may be waiting.
#[inline(always)]
pub async fn in_task<T, R>(
    state: &mut T,
    mut attempt: impl FnMut(&mut T, Waiter<'_>) -> Poll<R>,
    give_up: fn(&mut T),
) -> R {
    struct Unfinished<'a, T>(&'a mut T, Option<fn(&mut T)>);

    impl<T> Drop for Unfinished<'_, T> {
        #[inline(always)]
        fn drop(&mut self) {
            if let Some(give_up) = self.1 {
                give_up(self.0);
            }
        }
    }

    let mut unfinished = Unfinished(state, Some(give_up));
    let result = poll_fn(|cx| attempt(unfinished.0, Waiter::Task(cx.waker()))).await;
    unfinished.1 = None;
    result
}
