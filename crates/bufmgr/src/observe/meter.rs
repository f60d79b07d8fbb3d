//! A client's handle to its account. It times each wait for a page, and splits it among its causes.

use crossbeam_utils::CachePadded;
use pagestore::Io;
use tracing::{Level, event};

use super::{
    account::Account,
    hooks,
    label::Label,
    ledger::Ledger,
    observer::Observer,
    registry,
    stall::{self, Cause},
};
use crate::sync::{Arc, unmodelled::lock};

/// Time in hooks outside a wait is reported once it adds up to this, and not for each page.
const HOOK_REPORT_NS: u64 = 200_000;

pub(crate) struct Meter {
    pub(crate) account: Arc<Account>,
    /// The ledger that lists the account, unless this is a forked child.
    ledger: Arc<CachePadded<Ledger>>,
    wait: Option<Wait>,
    unreported_hook_ns: u64,
    /// The client's last try for a frame found only dirty ones. Its waits then count as write-back,
    /// since that is what keeps it from reading ahead.
    pub(crate) lacks_clean_frames: bool,
}

/// A wait for one page, which may have a frame to wait for, then a read, and then a hook.
struct Wait {
    since_ns: u64,
    parts_ns: [u64; Cause::ALL.len()],
    /// The part that is under way.
    cause: Cause,
    cause_since_ns: u64,
    /// Where the clock of write hooks stood then, if the cause is write-back.
    write_hooks_ns: u64,
}

impl Wait {
    fn end_part(&mut self, ledger: &Ledger, now_ns: u64) {
        let part_ns = now_ns.saturating_sub(self.cause_since_ns);
        let mut hook_ns = hooks::claim_ns();
        if self.cause == Cause::WriteBack {
            hook_ns += ledger.write_hooks.read_ns(now_ns) - self.write_hooks_ns;
        }
        self.parts_ns[Cause::Hook as usize] += hook_ns.min(part_ns);
        self.parts_ns[self.cause as usize] += part_ns.saturating_sub(hook_ns);
        self.cause_since_ns += part_ns;
    }
}

impl Meter {
    /// For a new client, which takes the calling thread's label.
    pub(crate) fn new(observer: &Observer, client: u64) -> Self {
        let ledger = observer.ledger_of_this_thread().clone();
        let account = if ledger.io.is_forked() {
            Arc::default()
        } else {
            lock(&ledger.entries).open(client, Label::current())
        };
        Self { account, ledger, wait: None, unreported_hook_ns: 0, lacks_clean_frames: false }
    }

    pub(crate) fn io(&self) -> &Io {
        &self.ledger.io
    }

    /// Changes whenever events that are emitted only on a change should be repeated.
    #[inline]
    pub(crate) fn restatements(&self) -> u32 {
        registry::restatements()
    }

    #[inline]
    pub(crate) fn is_waiting(&self) -> bool {
        self.wait.is_some()
    }

    /// Begins a wait at `now_ns`, or goes on with one, perhaps for another cause.
    pub(crate) fn wait_for(&mut self, cause: Cause, now_ns: impl FnOnce() -> u64) {
        let cause = match cause {
            Cause::Read | Cause::Frame if self.lacks_clean_frames => Cause::WriteBack,
            cause => cause,
        };
        if self.wait.as_ref().is_some_and(|wait| wait.cause == cause) {
            return;
        }
        self.claim_hooks();
        let now_ns = now_ns();
        self.wait.iter_mut().for_each(|wait| wait.end_part(&self.ledger, now_ns));
        let wait = self.wait.get_or_insert(Wait {
            since_ns: now_ns,
            parts_ns: Default::default(),
            cause,
            cause_since_ns: now_ns,
            write_hooks_ns: 0,
        });
        wait.cause = cause;
        if cause == Cause::WriteBack {
            wait.write_hooks_ns = self.ledger.write_hooks.read_ns(now_ns);
        }
        self.account.set_waiting(Some((cause, wait.since_ns)));
    }

    /// Takes the time of the hooks that the calling thread has just run for this client.
    #[inline]
    pub(crate) fn claim_hooks(&mut self) {
        let hook_ns = hooks::claim_ns();
        if let Some(wait) = &mut self.wait {
            wait.parts_ns[Cause::Hook as usize] += hook_ns;
            wait.cause_since_ns += hook_ns;
        } else {
            self.unreported_hook_ns += hook_ns;
            if self.unreported_hook_ns >= HOOK_REPORT_NS {
                self.report_hooks();
            }
        }
    }

    pub(crate) fn report_hooks(&mut self) {
        let hook_ns = std::mem::take(&mut self.unreported_hook_ns);
        if hook_ns > 0 {
            stall::note(&self.ledger.io, &self.account, Cause::Hook, hook_ns);
        }
    }

    /// Ends the wait for `block`, if there was one, and gives its length.
    pub(crate) fn end_wait(&mut self, block: u64) -> Option<u64> {
        let mut wait = self.wait.take()?;
        let now_ns = self.ledger.io.now_ns();
        wait.end_part(&self.ledger, now_ns);
        self.account.set_waiting(None);
        let part_ns = |cause: Cause| Some(wait.parts_ns[cause as usize]).filter(|&ns| ns > 0);
        for cause in Cause::ALL {
            part_ns(cause).inspect(|&ns| self.account.note_wait(cause, ns));
        }
        let wait_ns = now_ns.saturating_sub(wait.since_ns);
        event!(
            name: "waited",
            target: "foreread",
            Level::DEBUG,
            client = self.account.client(),
            now_ns,
            wait_ns,
            block,
            used = self.account.pages.get(),
            frame_ns = part_ns(Cause::Frame),
            write_back_ns = part_ns(Cause::WriteBack),
            hook_ns = part_ns(Cause::Hook),
        );
        Some(wait_ns)
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if !self.ledger.io.is_forked() {
            lock(&self.ledger.entries).close(&self.account);
        }
    }
}
