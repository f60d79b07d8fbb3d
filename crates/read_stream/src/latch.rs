//! Taking a page's shared latch in code that serves threads and tasks alike.

use std::{
    fmt,
    pin::{Pin, pin},
    sync::{Mutex, PoisonError},
    task::{Context, Poll, Waker, ready},
};

use bufmgr::{Access, Pinned, Pool, ReadGuard, ahead::Waiter};

type Turn = Pin<Box<dyn Future<Output = bufmgr::Result<()>> + Send>>;

/// A task's turn among those who wait for a latch, kept from one attempt to the next.
#[derive(Default)]
pub struct LatchWait {
    /// The mutex is never locked. It only keeps this type `Sync`.
    turn: Option<Mutex<Turn>>,
}

impl LatchWait {
    /// [`Pinned::read_checked`] on a page of `pool`, for a thread or a task.
    #[inline(always)]
    pub fn read<'p, A: Access>(
        &mut self,
        pool: &Pool,
        page: &'p Pinned<A>,
        waiter: Waiter<'_>,
    ) -> Poll<bufmgr::Result<ReadGuard<'p, A>>> {
        match waiter {
            Waiter::Task(waker) if A::WRITABLE => self.read_in_task(pool, page, waker),
            _ => Poll::Ready(page.read_checked()),
        }
    }

    fn read_in_task<'p, A: Access>(
        &mut self,
        pool: &Pool,
        page: &'p Pinned<A>,
        waker: &Waker,
    ) -> Poll<bufmgr::Result<ReadGuard<'p, A>>> {
        let cx = &mut Context::from_waker(waker);
        loop {
            if let Some(turn) = &mut self.turn {
                let waited = ready!(
                    turn.get_mut().unwrap_or_else(PoisonError::into_inner).as_mut().poll(cx)
                );
                self.turn = None;
                waited?;
            }
            if let Poll::Ready(guard) = pin!(page.read_checked_async()).poll(cx) {
                return Poll::Ready(guard);
            }
            // A wait that outlives this call cannot borrow the page, so it takes a pin of its own.
            let (pool, page) = (pool.clone(), page.id());
            self.turn = Some(Mutex::new(Box::pin(async move {
                pool.pin_async(page).await?.read_checked_async().await.map(drop)
            })));
        }
    }

    /// Gives up a [`read`](Self::read) that was pending.
    #[inline]
    pub fn stop_waiting(&mut self) {
        self.turn = None;
    }
}

impl fmt::Debug for LatchWait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LatchWait").field("is_waiting", &self.turn.is_some()).finish()
    }
}
