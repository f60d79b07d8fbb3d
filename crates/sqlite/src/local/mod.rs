//! Databases on this machine, which others may be writing.
//!
//! SQLite's own VFS opens the file, takes every lock and maps the WAL index, so we are a reader like
//! any other. It also does the reading, for as long as that is quick. The pool comes on top:
//!
//! 1. Pages are in the pool as part of a [`Snapshot`], which is of one [`Version`] of the file.
//! 2. A transaction uses a snapshot only if it has found that version, under its own lock.
//! 3. A read counts only if some such transaction was going on from its start to its end.
//! 4. Our own descriptor is closed only when that can release no lock.

mod descriptors;
mod snapshot;
mod version;
mod waits;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use bufmgr::{File, pageio::FileIdentity};
use read_stream::ReadAt;

pub(crate) use self::{descriptors::close_idle, snapshot::Snapshots, version::LockChange};
use self::{
    snapshot::{Lease, Snapshot},
    version::Locks,
    waits::Waits,
};
use crate::{
    failure::Failure,
    ffi::StockFile,
    parameters::Parameters,
    pools::LazyPool,
    reader::{IfAbsent, Speed},
};

/// A transaction's use of the pool.
enum Pooling {
    Unasked,
    /// The pool did not have its version when it asked.
    Absent,
    Leased(Lease),
}

pub(crate) struct Local {
    pooling: Pooling,
    /// Keeps the pages of the last transaction in the pool, for the next.
    last_snapshot: Option<Arc<Snapshot>>,
    snapshots: &'static Snapshots,
    pool: Arc<LazyPool>,
    locks: Locks,
    path: PathBuf,
    /// That of the file that SQLite has open; `None` if the path has come to lead elsewhere.
    identity: Option<FileIdentity>,
    uses_kernel_cache: bool,
    waits: Waits,
    pub(crate) stock: StockFile,
}

impl Local {
    pub(crate) fn new(
        stock: StockFile,
        path: &Path,
        parameters: &Parameters,
        pool: Arc<LazyPool>,
        snapshots: &'static Snapshots,
    ) -> Self {
        Self {
            pooling: Pooling::Unasked,
            last_snapshot: None,
            snapshots,
            pool,
            locks: Locks::new(parameters),
            path: path.into(),
            identity: path.metadata().ok().filter(|_| !stock.has_moved()).map(|it| (&it).into()),
            uses_kernel_cache: parameters.uses_kernel_cache,
            waits: Waits::default(),
            stock,
        }
    }

    pub(crate) fn note_lock(&mut self, change: LockChange) {
        self.pooling = Pooling::Unasked;
        if matches!(change, LockChange::UnmapsWalIndex) {
            // The index may now be made afresh, and come to repeat this snapshot's version.
            self.last_snapshot = None;
        }
        self.locks.note(change);
    }

    /// The database in the pool, for the rest of this transaction. If anything stands in the way,
    /// SQLite's own reads still give the right answers.
    pub(crate) fn pooled(&mut self, if_absent: IfAbsent) -> Option<&File> {
        if let (Pooling::Unasked, _) | (Pooling::Absent, IfAbsent::Attach) =
            (&self.pooling, if_absent)
        {
            self.pooling = self.lease(if_absent).map_or(Pooling::Absent, Pooling::Leased);
        }
        match &self.pooling {
            Pooling::Leased(lease) => Some(lease.file()),
            _ => None,
        }
    }

    /// Leases the snapshot of the version that this transaction sees (rule 2).
    fn lease(&mut self, if_absent: IfAbsent) -> Option<Lease> {
        let identity = self.identity?;
        let version = |file: &_| self.locks.version(&self.stock, file);
        let current = self.snapshots.latest(identity).filter(|it| it.is_of(version));
        self.last_snapshot = current.or_else(|| {
            (if_absent == IfAbsent::Attach).then_some(())?;
            let descriptor = descriptors::open(&self.path, identity)?;
            self.snapshots.attach(&self.pool.start().ok()?, version(&descriptor)?, descriptor)
        });
        self.last_snapshot.clone().map(Lease::new)
    }

    pub(crate) fn speed(&self) -> Speed {
        if self.uses_kernel_cache { self.waits.speed() } else { Speed::Slow }
    }

    /// Reads what the pool does not have. It gives `Slow` if reading ahead would now pay.
    pub(crate) fn read(&mut self, buffer: &mut [u8], offset: u64) -> Result<Speed, Failure> {
        if !self.uses_kernel_cache {
            // SQLite tells from the header whether the file has changed, so that is never cached.
            let file = (offset >= 512).then(|| self.pooled(IfAbsent::Attach)).flatten();
            if file.is_none_or(|file| file.read_at(buffer, offset).ok() != Some(buffer.len())) {
                self.stock.read(buffer, offset)?;
            }
            return Ok(Speed::Slow);
        }
        let start = Instant::now();
        self.stock.read(buffer, offset)?;
        Ok(self.waits.note_read(offset..offset + buffer.len() as u64, start.elapsed()))
    }
}
