//! Telling whether a file still holds what an earlier transaction read from it.
//!
//! **With a rollback journal**, nothing writes the file while we have the shared lock, and each
//! commit changes the header. SQLite keeps its own cache by the same test.
//!
//! **In WAL mode**, commits leave the file alone, and a checkpoint may write it at any time. But it
//! writes only pages that have a frame in the log past the *backfilled* ones, and never goes past a
//! reader's last frame. A reader takes every such page from the log. So for as long as the log and
//! its count of backfilled frames stay the same, no page that a reader wants from the file has been
//! written. Other pages may be stale or torn in the pool, where only guesses see them.

use std::os::unix::fs::MetadataExt;

use bufmgr::pageio;

use crate::{
    ffi::{StockFile, WalIndex},
    format::Layout,
    parameters::Parameters,
};

/// Positions in the WAL index, in words: the first copy of its header, and the checkpoint's record.
const HEADER_WORDS: usize = 12;
const LAST_FRAME: usize = 4;
const SALTS: [usize; 2] = [8, 9];
const BACKFILLED: usize = 24;
const BACKFILL_ATTEMPTED: usize = 32;
/// A commit takes nanoseconds to write the header, so a second look nearly always finds it whole.
const LOOKS: usize = 3;

#[derive(PartialEq, Eq)]
pub(super) struct Version {
    contents: Contents,
    /// These also show most changes that were not made by SQLite, such as a copy over the file.
    bytes: u64,
    /// When the inode last changed, in seconds and nanoseconds. A copy can keep the time of
    /// modification, but not this.
    changed: Option<(i64, i64)>,
}

#[derive(PartialEq, Eq)]
enum Contents {
    Immutable,
    Journaled {
        header: [u8; Layout::HEADER_BYTES],
    },
    /// The salts change whenever the log starts again. Recovery keeps them and forgets what was
    /// backfilled, but then sets `attempted` to the log's length.
    Logged {
        salts: [u32; 2],
        backfilled: u32,
        attempted: u32,
    },
}

/// What a connection does with the locks that protect its reads.
pub(crate) enum LockChange {
    TookShared,
    ReleasesShared,
    /// `None` if there is no index that it can share, in which case it keeps a private one.
    MappedWalIndex(Option<WalIndex>),
    UnmapsWalIndex,
    TookReadMark,
    ReleasesReadMark,
}

enum Mode {
    Immutable,
    Journal,
    Wal(Option<WalIndex>),
}

pub(super) struct Locks {
    mode: Mode,
    has_shared: bool,
    has_read_mark: bool,
    sees_times: bool,
}

impl Locks {
    pub(super) fn new(parameters: &Parameters) -> Self {
        let mode = if parameters.is_immutable { Mode::Immutable } else { Mode::Journal };
        Self { mode, has_shared: false, has_read_mark: false, sees_times: parameters.sees_times }
    }

    pub(super) fn note(&mut self, change: LockChange) {
        match change {
            LockChange::TookShared => self.has_shared = true,
            LockChange::ReleasesShared => self.has_shared = false,
            LockChange::MappedWalIndex(index) => self.mode = Mode::Wal(index),
            LockChange::UnmapsWalIndex => (self.mode, self.has_read_mark) = (Mode::Journal, false),
            LockChange::TookReadMark => self.has_read_mark = true,
            LockChange::ReleasesReadMark => self.has_read_mark = false,
        }
    }

    /// The version of a file that is open as both `stock` and `file`, if these locks protect it.
    pub(super) fn version(&self, stock: &StockFile, file: &pageio::File) -> Option<Version> {
        let contents = match &self.mode {
            Mode::Immutable => Contents::Immutable,
            Mode::Journal if self.has_shared => {
                let mut header = [0; Layout::HEADER_BYTES];
                stock.read(&mut header, 0).ok()?;
                // The shared lock keeps no checkpoint out.
                Layout::parse(&header).filter(|layout| !layout.is_wal())?;
                Contents::Journaled { header }
            }
            Mode::Wal(Some(index)) if self.has_read_mark => {
                (0..LOOKS).find_map(|_| logged(index))?
            }
            Mode::Journal | Mode::Wal(_) => return None,
        };
        let metadata = file.as_std().metadata().ok()?;
        let changed = self.sees_times.then(|| (metadata.ctime(), metadata.ctime_nsec()));
        Some(Version { contents, bytes: metadata.len(), changed })
    }
}

/// `None` if a writer is in the middle of changing the index. One that starts the log again writes
/// the second copy of the header, then the first, and only then clears the backfilled count.
fn logged(index: &WalIndex) -> Option<Contents> {
    let header_at = |start| std::array::from_fn::<_, HEADER_WORDS, _>(|it| index.word(start + it));
    let header = header_at(0);
    let (backfilled, attempted) = (index.word(BACKFILLED), index.word(BACKFILL_ATTEMPTED));
    let is_whole = header == header_at(HEADER_WORDS) && backfilled <= header[LAST_FRAME];
    is_whole.then(|| Contents::Logged { salts: SALTS.map(|it| header[it]), backfilled, attempted })
}
