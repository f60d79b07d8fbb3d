//! The clients that are open in this process, for a recorder. Events alone do not tell it of those
//! that are older than its recording, nor of hits.

use std::sync::Weak;

use super::{account::Activity, label::Label, observer::Observer, stall::Cause};
use crate::sync::{
    Arc, Relaxed,
    advice::AtomicU32,
    unmodelled::{Mutex, lock},
};

static POOLS: Mutex<Vec<Weak<Observer>>> = Mutex::new(Vec::new());
/// How often [`restate`] has been called.
static RESTATEMENTS: AtomicU32 = AtomicU32::new(0);

/// A client or stream, as [`open_clients`] found it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OpenClient {
    /// The `client` field of its events.
    pub id: u64,
    /// Its label.
    pub label: Label,
    /// What it has done.
    pub activity: Activity,
    /// What it is waiting for, and since when.
    pub waiting: Option<(Cause, u64)>,
    /// The time on its engine's clock.
    pub now_ns: u64,
    /// The name of that engine.
    pub engine: &'static str,
    /// Whether that time is virtual.
    pub simulated: bool,
    /// Its pool's page size.
    pub page_size: usize,
    /// The frames that its pool has now.
    pub frames: usize,
}

pub(super) fn register(observer: &Arc<Observer>) {
    let mut pools = lock(&POOLS);
    pools.retain(|pool| pool.strong_count() > 0);
    pools.push(Arc::downgrade(observer));
}

/// Every client and stream of every pool in this process.
pub fn open_clients() -> Vec<OpenClient> {
    let pools: Vec<_> = lock(&POOLS).iter().filter_map(Weak::upgrade).collect();
    let mut clients = Vec::new();
    for pool in pools.iter().filter(|pool| !pool.io.is_forked()) {
        let (engine, now_ns) = (pool.io.engine_at_start(), pool.io.now_ns());
        let hook_ns = pool.write_hooks.unbroken_ns(now_ns);
        // A wait for clean frames is a write hook's doing, if that has run for most of it.
        let blame = |(cause, since_ns): (Cause, u64)| match cause {
            Cause::WriteBack if hook_ns > now_ns.saturating_sub(since_ns) / 2 => {
                (Cause::Hook, since_ns)
            }
            _ => (cause, since_ns),
        };
        for ledger in &pool.ledgers {
            clients.extend(lock(&ledger.entries).accounts().map(|account| OpenClient {
                id: account.client(),
                label: account.label(),
                activity: account.activity(),
                waiting: account.waiting().map(blame),
                now_ns,
                engine: engine.name,
                simulated: engine.simulated,
                page_size: pool.page_size,
                frames: pool.frames.load(Relaxed),
            }));
        }
    }
    clients
}

/// Has every client repeat, when it next reads, the events that it emits only on a change: `file`,
/// `depth` and `stopped`. Call it when a subscriber begins to listen.
pub fn restate() {
    RESTATEMENTS.fetch_add(1, Relaxed);
}

#[inline]
pub(super) fn restatements() -> u32 {
    RESTATEMENTS.load(Relaxed)
}
