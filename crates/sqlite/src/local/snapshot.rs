//! One version of a local database, as a file of the pool.
//!
//! Reads that were started ahead outlive their transaction, and nobody waits for them. Without a
//! lock they may see a writer's changes, which it may then roll back without a trace in the header.
//! So a read fails unless some transaction has held a [`Lease`] from its start to its end.

use std::{
    collections::HashMap,
    io,
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use bufmgr::{
    File, FileOptions, Pool,
    pageio::{self, FileIdentity},
    pagestore::{self, LocalFile, PageStore, StoreInfo, Transfer},
};

use super::version::Version;
use crate::lock;

pub(super) struct Snapshot {
    version: Version,
    file: File,
    descriptor: Arc<pageio::File>,
    leases: Arc<Leases>,
}

impl Snapshot {
    /// Whether it has the version that `version_of` finds its file to have.
    pub(super) fn is_of(&self, version_of: impl Fn(&pageio::File) -> Option<Version>) -> bool {
        version_of(&self.descriptor).is_some_and(|version| version == self.version)
    }
}

/// The latest snapshot of each file, while some connection keeps it.
#[derive(Default)]
pub(crate) struct Snapshots(Mutex<HashMap<FileIdentity, Weak<Snapshot>>>);

impl Snapshots {
    pub(super) fn latest(&self, file: FileIdentity) -> Option<Arc<Snapshot>> {
        lock(&self.0).get(&file)?.upgrade()
    }

    /// Makes the latest, unless another connection has just done so.
    pub(super) fn attach(
        &self,
        pool: &Pool,
        version: Version,
        descriptor: Arc<pageio::File>,
    ) -> Option<Arc<Snapshot>> {
        let (mut all, identity) = (lock(&self.0), descriptor.identity());
        let latest = all.get(&identity).and_then(Weak::upgrade);
        if let Some(same) = latest.filter(|it| it.version == version) {
            return Some(same);
        }
        let store = Leased {
            file: LocalFile::from_file(pool.io(), descriptor.clone(), pool.page_size()).ok()?,
            leases: Arc::default(),
        };
        let leases = store.leases.clone();
        let file = pool.attach(store, FileOptions::read_only().any_length()).ok()?;
        let snapshot = Arc::new(Snapshot { version, file, descriptor, leases });
        all.retain(|_, snapshot| snapshot.strong_count() > 0);
        all.insert(identity, Arc::downgrade(&snapshot));
        Some(snapshot)
    }
}

/// Its low half counts the leases that are held, and its high half how often the last one has been
/// given up. It is no mutex, which a child that closes an inherited connection could find locked for
/// ever. All uses are SeqCst, so that they stay in order with the reads and locks around them.
#[derive(Default)]
struct Leases(AtomicU64);

impl Leases {
    const ONE_LAPSE: u64 = 1 << 32;

    fn take(&self) {
        self.0.fetch_add(1, SeqCst);
    }

    fn give_up(&self) {
        self.0.update(SeqCst, SeqCst, |both| {
            let was_last = both % Self::ONE_LAPSE == 1;
            (both - 1).wrapping_add(if was_last { Self::ONE_LAPSE } else { 0 })
        });
    }

    /// A number that stays the same for as long as some lease is held without a break. `None` if none
    /// is held.
    fn stretch(&self) -> Option<u64> {
        let both = self.0.load(SeqCst);
        let (held, lapses) = (both % Self::ONE_LAPSE, both / Self::ONE_LAPSE);
        (held > 0).then_some(lapses)
    }
}

/// Proof that a transaction holds a lock, and has checked the snapshot's version under it. It must be
/// dropped before that lock is released.
pub(super) struct Lease(Arc<Snapshot>);

impl Lease {
    pub(super) fn new(snapshot: Arc<Snapshot>) -> Self {
        snapshot.leases.take();
        Self(snapshot)
    }

    pub(super) fn file(&self) -> &File {
        &self.0.file
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.leases.give_up();
    }
}

/// A local file whose reads count only under a lease.
struct Leased {
    file: LocalFile,
    leases: Arc<Leases>,
}

impl Leased {
    /// The read to make, unless it has failed already.
    fn admit(&self, read: Transfer) -> Option<Transfer> {
        let lapsed = || Err(io::Error::other("the transaction that wanted it has ended").into());
        let Some(stretch) = self.leases.stretch() else {
            read.complete(lapsed());
            return None;
        };
        let leases = self.leases.clone();
        Some(read.then(move |read, outcome| {
            let was_covered = leases.stretch() == Some(stretch);
            read.complete(if was_covered { outcome } else { lapsed() });
        }))
    }
}

impl PageStore for Leased {
    fn info(&self) -> StoreInfo {
        self.file.info()
    }

    fn length(&self) -> pagestore::Result<u64> {
        self.file.length()
    }

    fn submit(&self, reads: Vec<Transfer>) {
        self.file.submit(reads.into_iter().filter_map(|read| self.admit(read)).collect());
    }

    fn run(&self, read: Transfer) {
        self.admit(read).into_iter().for_each(|read| self.file.run(read));
    }

    fn close(&self) {
        self.file.close();
    }

    fn why_buffered(&self) -> Option<String> {
        self.file.why_buffered()
    }
}
