//! What the pool knows of an open file.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::OnceLock,
    thread::ThreadId,
};

use pageio::{Caching, FileIdentity, Mode, OpenOptions};

use super::{Hooks, Layout, PageKey, WritePolicy, segment_path};
use crate::{
    Error, Result,
    frames::state::STEALABLE,
    sync::{Acquire, Arc, AtomicBool, AtomicU64, Mutex, lock},
};

pub(crate) struct FileState {
    pub(crate) id: u64,
    /// As the user gave it, for messages.
    pub(crate) path: Arc<Path>,
    /// For reopening, wherever the process's directory has gone since.
    pub(crate) absolute_path: PathBuf,
    pub(crate) layout: Layout,
    pub(crate) policy: Option<WritePolicy>,
    pub(crate) hooks: Hooks,
    pub(crate) caching: Caching,
    pub(crate) why_buffered: Option<String>,
    pub(crate) direct: bool,
    /// It can end inside one of the file system's blocks.
    pub(crate) splits_blocks: bool,
    /// Pages as the user sees them. It shrinks only under the directory lock.
    pub(crate) pages: AtomicU64,
    /// Pages that the disk has room for; the others are zeroes unless they are cached. It changes
    /// under `resizing`, and shrinks under the directory lock too.
    pub(crate) stored: AtomicU64,
    /// Set under the directory lock.
    pub(crate) closed: AtomicBool,
    /// Set when what the disk holds is no longer known.
    pub(crate) failure: Arc<OnceLock<Error>>,
    pub(crate) segments: Mutex<Vec<Arc<Segment>>>,
    /// Blocks that are dirty or being written. Held while a page becomes dirty or clean.
    pub(crate) dirty: Mutex<BTreeSet<u64>>,
    pub(crate) resizing: Mutex<()>,
    /// Held for the length of a sync, so that a second one cannot return before the first.
    pub(crate) syncing: Mutex<()>,
    /// A segment was made or removed since the directory was last synced.
    pub(crate) directory_unsynced: AtomicBool,
    pub(crate) rounds: Mutex<Rounds>,
}

/// The rounds of write-back that are under way.
#[derive(Default)]
pub(crate) struct Rounds {
    /// Who is preparing one.
    pub(crate) threads: Vec<ThreadId>,
    /// Writes that a change of length must wait for. It grows only under `resizing`.
    pub(crate) holding_length: usize,
    /// A hook has dropped the file's last handle, so a round must close the file as it ends.
    pub(crate) abandoned: bool,
}

/// One of the files on disk that make up a file.
pub(crate) struct Segment {
    pub(crate) identity: FileIdentity,
    /// Changed since it was last synced.
    pub(crate) unsynced: AtomicBool,
}

impl Segment {
    pub(crate) fn new(file: &pageio::File, unsynced: bool) -> Arc<Self> {
        Arc::new(Self { identity: file.identity(), unsynced: AtomicBool::new(unsynced) })
    }
}

impl FileState {
    pub(crate) fn key(&self, block: u64) -> PageKey {
        PageKey { file: self.id, block }
    }

    /// Acquire, here and below: pairs with the store of whoever resized or closed the file.
    pub(crate) fn page_count(&self) -> u64 {
        self.pages.load(Acquire)
    }

    pub(crate) fn stored_pages(&self) -> u64 {
        self.stored.load(Acquire)
    }

    /// The flags that all frames of this file have.
    pub(crate) fn flags(&self) -> u64 {
        if self.policy == Some(WritePolicy::Steal) { STEALABLE } else { 0 }
    }

    /// Whether `segment` is still the file's: truncation removes later segments, and growth makes
    /// new ones under the same numbers.
    pub(crate) fn has_segment(&self, number: u64, segment: &Arc<Segment>) -> bool {
        number == 0
            || self.policy.is_none()
            || lock(&self.segments).get(number as usize).is_some_and(|it| Arc::ptr_eq(it, segment))
    }

    pub(crate) fn check_usable(&self) -> Result<()> {
        if self.closed.load(Acquire) {
            return Err(Error::Closed);
        }
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    pub(crate) fn check_block(&self, block: u64) -> Result<()> {
        self.check_usable()?;
        let pages = self.page_count();
        if block >= pages {
            return Err(Error::PastEnd { path: self.path.clone(), block, pages });
        }
        Ok(())
    }

    /// Fails the file for good, and gives the first such failure.
    pub(crate) fn fail(&self, error: Error) -> Error {
        self.failure.get_or_init(|| error).clone()
    }

    pub(crate) fn segment_name(&self, segment: u64) -> Arc<Path> {
        segment_path(&self.path, segment).into()
    }

    pub(crate) fn open_segment(
        &self,
        segment: u64,
        mode: Mode,
    ) -> Result<pageio::File, pageio::Error> {
        let options =
            OpenOptions { mode, caching: self.caching, alignment: self.layout.alignment() };
        pageio::File::open(&segment_path(&self.absolute_path, segment), options)
    }
}
