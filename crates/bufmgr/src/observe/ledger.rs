//! A *ledger* lists the accounts that one thread has opened. Each thread has its own, so that making
//! a stream takes no lock that others want.

use pagestore::Io;
use rustc_hash::FxHashMap;

use super::{
    account::{Account, Activity},
    hooks::HookClock,
    label::Label,
};
use crate::sync::{Arc, Relaxed, unmodelled::Mutex};

/// Closed accounts that are kept for later clients, which then allocate none. More would keep the
/// memory of a burst of streams for as long as the pool lives.
const SPARE_ACCOUNTS: usize = 64;

pub(super) type ByLabel = FxHashMap<Label, Activity>;

pub(super) struct Ledger {
    pub(super) io: Io,
    pub(super) write_hooks: Arc<HookClock>,
    pub(super) entries: Mutex<Entries>,
}

#[derive(Default)]
pub(super) struct Entries {
    /// Each account stores its index in this list.
    open: Vec<Arc<Account>>,
    spare: Vec<Arc<Account>>,
    /// The counts of closed accounts, and of calls that had no client.
    closed: ByLabel,
}

impl Entries {
    /// Gives an empty account.
    pub(super) fn open(&mut self, client: u64, label: Label) -> Arc<Account> {
        let account = self.spare.pop().unwrap_or_default();
        account.reset(client, label);
        account.place.store(self.open.len(), Relaxed);
        self.open.push(account.clone());
        account
    }

    pub(super) fn close(&mut self, account: &Account) {
        let place = account.place.load(Relaxed);
        let closed = self.open.swap_remove(place);
        debug_assert!(std::ptr::eq(&*closed, account), "an account is closed once, in its ledger");
        self.open.get(place).inspect(|moved| moved.place.store(place, Relaxed));
        *self.without_client(account.label()) += account.activity();
        if self.spare.len() < SPARE_ACCOUNTS {
            self.spare.push(closed);
        }
        let ample = 2 * self.open.len().max(SPARE_ACCOUNTS);
        if self.open.capacity() > 2 * ample {
            self.open.shrink_to(ample);
        }
    }

    pub(super) fn without_client(&mut self, label: Label) -> &mut Activity {
        self.closed.entry(label).or_default()
    }

    pub(super) fn accounts(&self) -> impl Iterator<Item = &Account> {
        self.open.iter().map(|account| &**account)
    }

    /// Adds what open and closed accounts hold.
    pub(super) fn add_to(&self, by_label: &mut ByLabel) {
        let open = self.accounts().map(|account| (account.label(), account.activity()));
        for (label, activity) in open.chain(self.closed.iter().map(|(&label, &it)| (label, it))) {
            *by_label.entry(label).or_default() += activity;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_of_clients_leaves_its_counts_and_not_its_memory() {
        let mut entries = Entries::default();
        let accounts = Vec::from_iter((0..10_000).map(|id| entries.open(id, Label::NONE)));
        // 7919 and 10,000 have no common factor, so this is every account, out of order.
        for account in (1..10_000).map(|nth| &accounts[nth * 7919 % 10_000]) {
            account.pages.add(3);
            entries.close(account);
        }
        let mut by_label = ByLabel::default();
        entries.add_to(&mut by_label);
        assert_eq!(by_label[&Label::NONE].hits, 3 * 9_999);
        assert_eq!(Vec::from_iter(entries.accounts().map(Account::client)), [0]);
        assert!(entries.open.capacity() + entries.spare.len() <= 5 * SPARE_ACCOUNTS);
    }
}
