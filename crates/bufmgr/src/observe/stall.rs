//! Waits for anything but a page: latches, flushes, hooks and files' headers.

use std::cell::Cell;

use pagestore::Io;
use tracing::{Level, event};

use super::{
    account::Account,
    hooks::{self, IS_FLUSHING},
    label::Label,
    observer::Observer,
};
use crate::sync::unmodelled::lock;

/// A shorter stall is not counted: it was spent spinning, and cost less than counting it would.
const SHORTEST_NS: u64 = 2_000;

thread_local! {
    /// How long the thread's flush has waited for latches so far.
    static FLUSH_LATCH_NS: Cell<u64> = const { Cell::new(0) };
}

/// What a thread or task was waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Cause {
    /// A read, its own or another's, with its turn on the device.
    Read,
    /// A frame, when all were pinned or being read into.
    Frame,
    /// Writes: those of its own flush, sync or truncation, those of pages that it drops, or those
    /// that would give it clean frames.
    WriteBack,
    /// One of the user's hooks, on its own thread or on one that it was waiting for.
    Hook,
    /// A page's latch.
    Latch,
}

impl Cause {
    /// Each of them.
    pub const ALL: [Self; 5] = [Self::Read, Self::Frame, Self::WriteBack, Self::Hook, Self::Latch];

    /// Its name in events and metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Frame => "frame",
            Self::WriteBack => "write_back",
            Self::Hook => "hook",
            Self::Latch => "latch",
        }
    }
}

/// Counts a stall of a client that has just ended.
pub(super) fn note(io: &Io, account: &Account, cause: Cause, stall_ns: u64) {
    account.note_wait(cause, stall_ns);
    emit(io, Some(account), account.label(), cause, stall_ns);
}

fn emit(io: &Io, account: Option<&Account>, label: Label, cause: Cause, stall_ns: u64) {
    event!(
        name: "stalled",
        target: "foreread",
        Level::DEBUG,
        client = account.map_or(0, Account::client),
        now_ns = io.now_ns(),
        cause = cause.name(),
        stall_ns,
        used = account.map(|it| it.pages.get()),
        label = label.name(),
        simulated = io.engine_at_start().simulated,
    );
}

/// Times a wait for a latch, until it is dropped.
pub(crate) struct LatchTimer<'a> {
    observer: &'a Observer,
    account: Option<&'a Account>,
    label: Label,
    since_ns: u64,
}

impl Drop for LatchTimer<'_> {
    fn drop(&mut self) {
        let Self { observer, account, label, since_ns } = *self;
        let stall_ns = observer.io.now_ns().saturating_sub(since_ns);
        account.inspect(|account| account.set_waiting(None));
        match account {
            Some(_) if stall_ns < SHORTEST_NS => {}
            Some(account) => note(&observer.io, account, Cause::Latch, stall_ns),
            None => observer.note_without_client(label, Cause::Latch, stall_ns),
        }
    }
}

/// Times a call that waits for writes, such as a flush, until it is dropped.
pub(crate) struct FlushTimer<'a> {
    observer: &'a Observer,
    since_ns: u64,
}

impl Drop for FlushTimer<'_> {
    fn drop(&mut self) {
        IS_FLUSHING.set(false);
        let all_ns = self.observer.io.now_ns().saturating_sub(self.since_ns);
        let hook_ns = hooks::claim_ns().min(all_ns);
        let latch_ns = FLUSH_LATCH_NS.take().min(all_ns - hook_ns);
        let write_ns = all_ns - hook_ns - latch_ns;
        for (cause, ns) in
            [(Cause::Hook, hook_ns), (Cause::Latch, latch_ns), (Cause::WriteBack, write_ns)]
        {
            self.observer.note_without_client(Label::current(), cause, ns);
        }
    }
}

impl Observer {
    /// For a pin of the client with this `account`, or else of none.
    pub(crate) fn time_latch<'a>(&'a self, account: Option<&'a Account>) -> LatchTimer<'a> {
        let since_ns = self.io.now_ns();
        account.inspect(|account| account.set_waiting(Some((Cause::Latch, since_ns))));
        LatchTimer { observer: self, account, label: Label::current(), since_ns }
    }

    /// `None` inside another flush, which covers this one.
    #[must_use]
    pub(crate) fn time_flush(&self) -> Option<FlushTimer<'_>> {
        (!IS_FLUSHING.replace(true))
            .then(|| FlushTimer { observer: self, since_ns: self.io.now_ns() })
    }

    /// Runs `read`, which has no client, and counts its time as a wait for a read.
    pub(crate) fn time_read<T>(&self, read: impl FnOnce() -> T) -> T {
        let since_ns = self.io.now_ns();
        let result = read();
        let stall_ns = self.io.now_ns().saturating_sub(since_ns);
        self.note_without_client(Label::current(), Cause::Read, stall_ns);
        result
    }

    /// Runs `wait`, in which the calling thread's flush waits for a page's latch.
    pub(crate) fn time_latch_in_flush<T>(&self, wait: impl FnOnce() -> T) -> T {
        let since_ns = self.io.now_ns();
        let outcome = wait();
        if IS_FLUSHING.get() {
            FLUSH_LATCH_NS.set(FLUSH_LATCH_NS.get() + self.io.now_ns().saturating_sub(since_ns));
        }
        outcome
    }

    fn note_without_client(&self, label: Label, cause: Cause, stall_ns: u64) {
        if stall_ns < SHORTEST_NS || self.io.is_forked() {
            return;
        }
        let mut entries = lock(&self.ledger_of_this_thread().entries);
        let waits = &mut entries.without_client(label).waits[cause as usize];
        (waits.count, waits.ns) = (waits.count + 1, waits.ns + stall_ns);
        drop(entries);
        emit(&self.io, None, label, cause, stall_ns);
    }
}
