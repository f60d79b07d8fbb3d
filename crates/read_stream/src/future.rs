//! Waiting for a page in a task.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use crate::{ReadStream, Source, stream::Delivery};

/// The future of [`ReadStream::next_page_async`].
#[must_use = "futures do nothing unless they are awaited"]
#[derive(Debug)]
pub struct NextPage<'s, S: Source>(pub(crate) Option<&'s mut ReadStream<S>>);

impl<'s, S: Source> Future for NextPage<'s, S> {
    type Output = Delivery<'s, S>;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        const DONE: &str = "polled after it finished";
        let payload = ready!(self.0.as_mut().expect(DONE).poll_advance(cx));
        let stream = self.0.take().expect(DONE);
        Poll::Ready(payload.map(|payload| stream.lend(payload)))
    }
}

/// A future that is given up must not keep a frame pinned.
impl<S: Source> Drop for NextPage<'_, S> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(stream) = &mut self.0 {
            stream.stop_waiting();
        }
    }
}
