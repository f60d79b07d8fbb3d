//! Closing a file without releasing the process's `fcntl` locks.
//!
//! Closing any descriptor of a file releases every such lock that the process has on that file,
//! whichever descriptor took it. So a descriptor *lingers*, unclosed, while its file has one.
//!
//! 1. Every open and close looks again at a few lingering descriptors, and closes those it may.
//! 2. An open reuses a lingering descriptor of the same file and access, so repeats do not leak.
//! 3. A lingering descriptor loses its `flock` just when a closed one would: at once, or with its
//!    last anchor. Until then it is not reused, or two opens would share one lock.
//! 4. A forked child has a list of its own, and adds no inherited descriptor to it.
//! 5. No system call is made under the list's lock.

use crate::{
    FileIdentity, Process, lock,
    sys::{self, process::PerProcess},
};
use std::{
    collections::VecDeque,
    fs,
    ops::Deref,
    os::fd::IntoRawFd,
    sync::{Arc, Mutex, OnceLock, Weak},
};

/// More than the one that a close can add, so the list drains; few, so no call takes long.
const RETRIES_PER_CALL: usize = 4;

static LINGERING: PerProcess<Mutex<VecDeque<Lingering>>> = PerProcess::new();

/// An open file whose drop leaves `fcntl` locks alone.
#[derive(Debug)]
pub(crate) struct Descriptor {
    /// Taken by the drop.
    file: Option<fs::File>,
    writable: bool,
    process: Process,
    /// Shared with its anchors.
    claim: OnceLock<AnchorClaim>,
}

struct Lingering {
    /// Its [`Anchors`] refer to this weakly until they have released the `flock` (rule 3).
    file: Arc<fs::File>,
    /// `None` if the system would not say, which only prevents reuse.
    identity: Option<FileIdentity>,
    writable: bool,
}

/// Keeps the `flock` of a lingering descriptor until the last clone is dropped.
#[derive(Clone, Debug)]
pub(super) struct AnchorClaim(Arc<Anchors>);

#[derive(Debug)]
struct Anchors {
    process: Process,
    /// Set if the descriptor lingers.
    lingering: OnceLock<Weak<fs::File>>,
}

impl Descriptor {
    pub(crate) fn new(file: fs::File, writable: bool) -> Self {
        retry_lingering();
        Self { file: Some(file), writable, process: Process::current(), claim: OnceLock::new() }
    }

    /// A lingering descriptor of that file, if there is one to reuse (rule 2).
    pub(super) fn reuse(identity: FileIdentity, writable: bool) -> Option<Self> {
        let mut list = lock(LINGERING.get());
        let index = list.iter().position(|it| {
            (it.identity, it.writable) == (Some(identity), writable)
                && Arc::weak_count(&it.file) == 0
                && Arc::strong_count(&it.file) == 1
        })?;
        let file = Arc::into_inner(list.remove(index)?.file)?;
        drop(list);
        Some(Self::new(file, writable))
    }

    /// The file alone, whose drop is a plain close.
    pub(super) fn into_inner(mut self) -> fs::File {
        self.file.take().expect("only this and the drop take it")
    }

    pub(super) fn claim_for_anchor(&self) -> AnchorClaim {
        let new = || Anchors { process: self.process, lingering: OnceLock::new() };
        self.claim.get_or_init(|| AnchorClaim(Arc::new(new()))).clone()
    }

    fn linger(&self, file: fs::File) {
        let identity = file.metadata().ok().map(|metadata| (&metadata).into());
        let file = Arc::new(file);
        // With no anchor, this is the last claim, and dropping it with `self` unlocks the file.
        let AnchorClaim(anchors) = self.claim_for_anchor();
        anchors.lingering.get_or_init(|| Arc::downgrade(&file));
        let entry = Lingering { file, identity, writable: self.writable };
        lock(LINGERING.get()).push_back(entry);
    }
}

impl Deref for Descriptor {
    type Target = fs::File;

    #[inline]
    fn deref(&self) -> &fs::File {
        self.file.as_ref().expect("it is taken only from a descriptor that is going")
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        let Some(file) = self.file.take() else { return };
        let is_locked = sys::file::has_record_lock(&file);
        if self.process.is_forked() {
            if is_locked {
                let _open_until_exit = file.into_raw_fd();
            }
            return;
        }
        retry_lingering();
        if is_locked {
            self.linger(file);
        }
    }
}

impl Drop for Anchors {
    fn drop(&mut self) {
        // A child's unlock would release its parent's lock.
        if !self.process.is_forked()
            && let Some(file) = self.lingering.get().and_then(Weak::upgrade)
        {
            // It fails only where the file system has no such locks.
            let _ = file.unlock();
        }
    }
}

/// Closes the longest-waiting descriptors if their files are no longer locked (rule 1).
fn retry_lingering() {
    let list = LINGERING.get();
    let count = lock(list).len().min(RETRIES_PER_CALL);
    for _ in 0..count {
        let Some(oldest) = lock(list).pop_front() else { return };
        if sys::file::has_record_lock(&oldest.file) {
            lock(list).push_back(oldest);
        }
    }
}
