//! How a client hears of its finished reads, whichever thread finished them.

use std::task::{Poll, Waker};

use crate::sync::{Acquire, AtomicBool, Mutex, Release, lock};

/// A read that has come back from its store. Times are on the engine's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FinishedRead {
    /// How many reads its client had issued before it.
    pub number: u64,
    /// Its length.
    pub pages: u32,
    /// When it was issued.
    pub issued_ns: u64,
    /// When the pool heard that it had finished.
    pub collected_ns: u64,
    /// Whether all of its pages arrived.
    pub ok: bool,
}

#[derive(Default)]
pub(super) struct Mailbox {
    contents: Mutex<Contents>,
    /// Changed under the lock, to spare the owner from taking it in vain.
    has_mail: AtomicBool,
}

#[derive(Default)]
struct Contents {
    reads: Vec<FinishedRead>,
    owner: Option<Waker>,
}

impl Mailbox {
    #[inline]
    pub(super) fn has_mail(&self) -> bool {
        self.has_mail.load(Acquire)
    }

    pub(super) fn count(&self) -> usize {
        if self.has_mail() { lock(&self.contents).reads.len() } else { 0 }
    }

    /// Posts `read` and runs `settle`, which hands over its pages, as one step: the owner cannot
    /// see either without the other.
    pub(super) fn post(&self, read: FinishedRead, settle: impl FnOnce()) {
        let mut contents = lock(&self.contents);
        contents.reads.push(read);
        self.has_mail.store(true, Release);
        settle();
        let owner = contents.owner.take();
        drop(contents);
        owner.into_iter().for_each(pagestore::wake);
    }

    pub(super) fn take(&self, into: &mut Vec<FinishedRead>) {
        let mut contents = lock(&self.contents);
        into.append(&mut contents.reads);
        self.has_mail.store(false, Release);
    }

    /// Sets or withdraws the waker for the next post. `Ready` if there is mail already.
    pub(super) fn set_waker(&self, mut waker: Option<Waker>) -> Poll<()> {
        let mut contents = lock(&self.contents);
        std::mem::swap(&mut contents.owner, &mut waker);
        if contents.reads.is_empty() { Poll::Pending } else { Poll::Ready(()) }
    }
}
