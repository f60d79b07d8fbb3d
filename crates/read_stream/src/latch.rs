//! Reading a page under its shared latch, in code that serves threads and tasks alike.

use std::{
    fmt,
    ops::Deref,
    pin::Pin,
    sync::{Mutex, PoisonError},
    task::{Context, Poll, Waker, ready},
};

use bufmgr::{Access, PageId, Pinned, Pool, ReadGuard, ReadOnly, ahead::Waiter};

/// Waits for a page's latch, and copies the page under it.
type Turn = Pin<Box<dyn Future<Output = bufmgr::Result<Box<[u8]>>> + Send>>;

/// A task's turn among those who wait for a latch, kept from one attempt to the next.
pub struct LatchWait<A = ReadOnly> {
    /// The mutex is never locked. It only keeps this type `Sync`.
    turn: Option<(PageId<A>, Mutex<Turn>)>,
}

impl<A> Default for LatchWait<A> {
    fn default() -> Self {
        Self { turn: None }
    }
}

/// A page's bytes, which no writer is changing.
#[derive(Debug)]
pub enum Latched<'p, A: Access> {
    /// The page itself, under its shared latch.
    Page(ReadGuard<'p, A>),
    /// A copy that was made when a task's turn came. To let go of the latch and take it again
    /// would send the task to the back of the queue.
    Copy(Box<[u8]>),
}

impl<A: Access> Deref for Latched<'_, A> {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Page(guard) => guard,
            Self::Copy(bytes) => bytes,
        }
    }
}

impl<A: Access> LatchWait<A> {
    /// [`Pinned::read_checked`] on a page of `pool`, for a thread or a task. After `Pending`, ask
    /// again or [stop waiting](Self::stop_waiting): others may be queued behind this turn.
    #[inline(always)]
    pub fn read<'p>(
        &mut self,
        pool: &Pool,
        page: &'p Pinned<A>,
        waiter: Waiter<'_>,
    ) -> Poll<bufmgr::Result<Latched<'p, A>>> {
        match waiter {
            Waiter::Task(waker) if A::WRITABLE => {
                if self.turn.is_none()
                    && let Some(guard) = page.try_read()?
                {
                    return Poll::Ready(Ok(Latched::Page(guard)));
                }
                self.await_turn(pool, page, waker).map_ok(Latched::Copy)
            }
            _ => Poll::Ready(page.read_checked().map(Latched::Page)),
        }
    }

    #[cold]
    fn await_turn(
        &mut self,
        pool: &Pool,
        page: &Pinned<A>,
        waker: &Waker,
    ) -> Poll<bufmgr::Result<Box<[u8]>>> {
        self.turn.take_if(|(awaited, _)| *awaited != page.id());
        let (_, turn) = self.turn.get_or_insert_with(|| {
            // A wait that outlives this call cannot borrow the page, so it takes a pin of its own.
            let (pool, page) = (pool.clone(), page.id());
            let turn = async move {
                let page = pool.pin_async(page).await?;
                Ok(page.read_checked_async().await?[..].into())
            };
            (page, Mutex::new(Box::pin(turn)))
        });
        let turn = turn.get_mut().unwrap_or_else(PoisonError::into_inner);
        let copy = ready!(turn.as_mut().poll(&mut Context::from_waker(waker)));
        self.turn = None;
        Poll::Ready(copy)
    }

    /// Gives up a [`read`](Self::read) that was pending.
    #[inline]
    pub fn stop_waiting(&mut self) {
        self.turn = None;
    }
}

impl<A> fmt::Debug for LatchWait<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LatchWait").field("is_waiting", &self.turn.is_some()).finish()
    }
}
