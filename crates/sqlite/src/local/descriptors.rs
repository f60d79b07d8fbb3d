//! Our own descriptors of databases, and when they may be closed.
//!
//! Closing any descriptor of a file releases every POSIX lock that the process has on it. Asking
//! first whether it has one will not do, since another thread may take one a moment later. So a
//! descriptor is closed only if it is the process's last for its file, and while SQLite is kept from
//! opening another. Until then it stays in this list, and is used again.

use std::{
    collections::HashSet,
    fs,
    os::fd::{AsRawFd, RawFd},
    path::Path,
    sync::{Arc, Mutex},
};

use bufmgr::pageio::{File, FileIdentity, OpenOptions, PerProcess};

use crate::{ffi::Host, lock};

/// It has each file once.
static OPEN: PerProcess<Mutex<Vec<Arc<File>>>> = PerProcess::new();

/// A descriptor of `file`, if there is one already or `path` still leads to it.
pub(super) fn open(path: &Path, file: FileIdentity) -> Option<Arc<File>> {
    let mut open = lock(OPEN.get());
    let find = |open: &[Arc<File>]| open.iter().find(|it| it.identity() == file).cloned();
    if find(&open).is_none() && FileIdentity::from(&path.metadata().ok()?) == file {
        // If the path has just been given to another database, that must not be closed either.
        open.push(File::open(path, OpenOptions::default()).ok()?.into());
    }
    find(&open)
}

/// Closes the descriptors that nothing uses, as far as that is safe.
pub(crate) fn close_idle(host: &Host) {
    let mut open = lock(OPEN.get());
    let is_idle = |file: &Arc<File>| Arc::strong_count(file) == 1;
    if !open.iter().any(is_idle) {
        return;
    }
    host.while_no_file_opens(|| {
        let ours = open.iter().map(|file| file.as_std().as_raw_fd()).collect();
        let Some(open_elsewhere) = files_of_other_descriptors(&ours) else { return };
        open.extract_if(.., |file| is_idle(file) && !open_elsewhere.contains(&file.identity()))
            .filter_map(Arc::into_inner)
            .for_each(|file| drop(file.into_std()));
    });
}

/// `None` if the system will not list the process's descriptors.
fn files_of_other_descriptors(ours: &HashSet<RawFd>) -> Option<HashSet<FileIdentity>> {
    let mut files = HashSet::new();
    let mut has_seen_ours = false;
    // Linux shows each descriptor as a link, whose metadata is that of its file.
    for entry in fs::read_dir("/proc/thread-self/fd").ok()? {
        let entry = entry.ok()?;
        if ours.contains(&entry.file_name().to_str()?.parse().ok()?) {
            has_seen_ours = true;
        } else if let Ok(metadata) = fs::metadata(entry.path()) {
            files.insert((&metadata).into());
        }
    }
    has_seen_ours.then_some(files)
}
