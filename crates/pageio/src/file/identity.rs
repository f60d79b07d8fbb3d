//! Telling files apart.

use std::{
    fs,
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
};

/// No file has this inode number, so it marks the identity of a block device.
const NO_INODE: u64 = 0;

/// Tells files apart whatever path they were opened by: device and inode. All nodes of one block
/// device have the same identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileIdentity {
    device: u64,
    inode: u64,
}

impl FileIdentity {
    /// The number of the device that holds the file, or of the block device itself.
    pub fn device(self) -> u64 {
        self.device
    }

    /// A path, free of symbolic links, that leads to this file now: the kernel's name for it, or
    /// else where it was last known to be.
    pub(super) fn locate(self, kernel_name: Option<PathBuf>, last_known: &Path) -> Option<PathBuf> {
        let leads_here =
            |path: &PathBuf| fs::symlink_metadata(path).is_ok_and(|found| self == (&found).into());
        kernel_name.filter(leads_here).or_else(|| last_known.canonicalize().ok().filter(leads_here))
    }
}

impl From<&fs::Metadata> for FileIdentity {
    fn from(metadata: &fs::Metadata) -> Self {
        if metadata.file_type().is_block_device() {
            return Self { device: metadata.rdev(), inode: NO_INODE };
        }
        Self { device: metadata.dev(), inode: metadata.ino() }
    }
}
