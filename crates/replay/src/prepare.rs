//! What is cached when a replay starts.

use std::path::Path;
use std::{fs, io};

use bufmgr::{Error, File};
use rustix::fs::{Advice, fadvise};

use crate::Replay;

/// Brings `blocks` of `file` into its pool.
pub fn warm(file: &File, blocks: impl Iterator<Item = u64>) -> Result<(), Error> {
    Replay::default().run(file, blocks, |_| {}).map(drop)
}

/// Drops a file from the kernel's cache, so that buffered reads of it reach the device.
pub fn uncache(path: impl AsRef<Path>) -> io::Result<()> {
    let file = fs::File::open(path)?;
    // The kernel keeps dirty pages. A file system that cannot sync, being read-only, has none.
    match file.sync_data() {
        Err(error) if error.kind() != io::ErrorKind::InvalidInput => Err(error),
        _ => Ok(fadvise(&file, 0, None, Advice::DontNeed)?),
    }
}
