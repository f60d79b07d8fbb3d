//! Keeping a file open without a descriptor.

use super::descriptor::AnchorClaim;
use crate::{
    Error, File, FileIdentity,
    sys::{
        file::FileSystem,
        memory::{Region, max_mappings},
    },
};
use std::{
    io::ErrorKind,
    path::PathBuf,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

/// The anchors of the process. Relaxed, as it guards no data.
static ANCHORS: AtomicUsize = AtomicUsize::new(0);

/// Keeps a [`File`] open in the kernel after it is dropped, at the cost of a mapping instead of a
/// descriptor. Its inode number is not given to another file, and its write errors are remembered.
#[derive(Debug)]
pub struct Anchor {
    region: Region,
    identity: FileIdentity,
    last_known_path: PathBuf,
    _claim: AnchorClaim,
    _counted: Counted,
}

impl Anchor {
    /// Whether a `flock` taken through the file lasts as long as its anchor.
    pub const KEEPS_LOCK: bool = cfg!(target_os = "linux");

    pub(super) fn new(file: &File) -> Result<Self, Error> {
        let unsupported = |why| Err(Error::new(ErrorKind::Unsupported, why));
        if file.is_block_device() {
            return unsupported("an anchor would keep a block device from being opened again");
        }
        if file.file_system == FileSystem::Overlay {
            return unsupported("overlayfs maps the file beneath it, so an anchor keeps no lock");
        }
        // The rest are left for the program's own memory, threads and libraries.
        let counted = Counted::within(max_mappings() / 4)?;
        let region = Region::inaccessible(file.as_std())
            .map_err(|cause| Error::with_context("cannot map the file to keep it open", cause))?;
        Ok(Self {
            region,
            identity: file.identity(),
            last_known_path: file.current_path().unwrap_or_else(|| file.path().into()),
            _claim: file.descriptor.claim_for_anchor(),
            _counted: counted,
        })
    }

    /// Where the file is now, after any renames, or `None` if it is unlinked or cannot be found.
    /// Only Linux follows a rename that comes after the anchor was made.
    pub fn current_path(&self) -> Option<PathBuf> {
        self.identity.locate(self.region.file_name(), &self.last_known_path)
    }
}

/// One of [`ANCHORS`].
#[derive(Debug)]
struct Counted;

impl Counted {
    fn within(limit: usize) -> Result<Self, Error> {
        match ANCHORS.fetch_update(Relaxed, Relaxed, |count| (count < limit).then_some(count + 1)) {
            Ok(_) => Ok(Self),
            Err(count) => {
                let why = format!("{count} anchors already take a quarter of vm.max_map_count");
                Err(Error::new(ErrorKind::QuotaExceeded, why))
            }
        }
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        ANCHORS.fetch_sub(1, Relaxed);
    }
}
