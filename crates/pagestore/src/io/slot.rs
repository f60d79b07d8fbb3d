//! A value on its way from one thread to whoever waits for it.

use std::{
    sync::{Arc, Mutex},
    task::{Poll, Waker},
};

use super::wake;
use crate::lock;

pub(super) struct Slot<T>(Arc<Mutex<Contents<T>>>);

struct Contents<T> {
    value: Option<T>,
    waiter: Option<Waker>,
}

impl<T: Send + 'static> Slot<T> {
    /// An empty slot, and the callback that fills it.
    pub(super) fn new() -> (Self, Box<dyn FnOnce(T) + Send>) {
        let contents = Arc::new(Mutex::new(Contents { value: None, waiter: None }));
        let slot = Self(contents.clone());
        let fill = move |value| {
            let filled = Contents { value: Some(value), waiter: None };
            let before = std::mem::replace(&mut *lock(&contents), filled);
            before.waiter.into_iter().for_each(wake);
        };
        (slot, Box::new(fill))
    }

    pub(super) fn poll(&self, waker: &Waker) -> Poll<T> {
        let emptied = Contents { value: None, waiter: Some(waker.clone()) };
        let before = std::mem::replace(&mut *lock(&self.0), emptied);
        before.value.map_or(Poll::Pending, Poll::Ready)
    }
}
