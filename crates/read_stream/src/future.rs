//! Waiting for a page in a task.

use std::{
    fmt,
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
/// It calls `attempt` until that is ready, and then `finish`, whose result may borrow from `state`.
/// If it is dropped before then it calls `give_up`, which should [stop](ReadStream::stop_waiting)
/// every stream that may be waiting. Unlike an `async fn`, it is inlined into its caller's loop.
#[inline(always)]
pub fn in_task<'a, T, R, O>(
    state: &'a mut T,
    attempt: impl FnMut(&mut T, Waiter<'_>) -> Poll<R>,
    finish: impl Fn(&'a mut T, R) -> O,
    give_up: impl Fn(&mut T),
) -> impl Future<Output = O> {
    InTask { state: Some(state), attempt, finish, give_up }
}

struct InTask<'a, T, A, F, G: Fn(&mut T)> {
    /// `None` once it has finished.
    state: Option<&'a mut T>,
    attempt: A,
    finish: F,
    give_up: G,
}

impl<T, A, F, G: Fn(&mut T)> Unpin for InTask<'_, T, A, F, G> {}

impl<'a, T, R, O, A, F, G: Fn(&mut T)> Future for InTask<'a, T, A, F, G>
where
    A: FnMut(&mut T, Waiter<'_>) -> Poll<R>,
    F: Fn(&'a mut T, R) -> O,
{
    type Output = O;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<O> {
        let state = self.state.take().expect("polled after it finished");
        match (self.attempt)(state, Waiter::Task(cx.waker())) {
            Poll::Ready(result) => Poll::Ready((self.finish)(state, result)),
            Poll::Pending => {
                self.state = Some(state);
                Poll::Pending
            }
        }
    }
}

impl<T, A, F, G: Fn(&mut T)> Drop for InTask<'_, T, A, F, G> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(state) = &mut self.state {
            (self.give_up)(state);
        }
    }
}
