//! The process's budget of file descriptors.
//!
//! There can be more segments than descriptors, so all pools together keep at most half of the
//! process's limit open, and give up idle ones in the order in which they were opened.
//!
//! 1. A descriptor is given up under an [`Anchor`], which keeps the file's lock, its inode
//!    number and any write error that a sync has yet to report. So nothing is synced first, and no
//!    other file can pass for this one.
//! 2. An anchor also tells where its file has been renamed to. A file whose name cannot be found,
//!    or that has none left, could not be opened again, so its descriptor is kept.
//! 3. A file may still lose its name later. So read-only files go first, and files with changes
//!    waiting in a pool go last.
//! 4. When the rest of the process has taken every descriptor, ours are exchanged one for one. The
//!    budget does not change, and only a file with changes may take from another such file.
//! 5. Where there can be no anchor, as on overlayfs, the file is synced and really closed. When it
//!    is opened again it is locked again, and must not have changed. A writable file's lock is
//!    given up in this way only when the process has no descriptor left.
//! 6. No system call is made under the list's lock.

use std::{
    collections::VecDeque,
    fs::{self, TryLockError},
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::{Duration, SystemTime},
};

use pageio::{Anchor, File, FileIdentity, PerProcess, Process};
use rustix::{
    io::Errno,
    process::{Resource, getrlimit},
};

use crate::{Io, lock};

/// How often an open is tried, a millisecond apart, while the only descriptors to be had are in
/// other threads' system calls.
const TRIES_WHILE_IN_USE: u32 = 1000;

/// Open descriptors of one kind of file.
#[derive(Default)]
struct List {
    /// Oldest first. Those that were closed since are dropped as they come up.
    queue: Mutex<VecDeque<Weak<Descriptor>>>,
    /// Only steers the budget, so Relaxed.
    open: AtomicUsize,
}

static READ_ONLY: PerProcess<List> = PerProcess::new();
static WRITABLE: PerProcess<List> = PerProcess::new();

/// What an attempt to get a descriptor came to.
pub(super) enum Attempt<T> {
    Got(T),
    /// All descriptors are in use by requests in flight. Try again when one has finished.
    Busy,
}

/// What the owner of a descriptor needs it for.
#[derive(Clone)]
pub(super) enum Purpose {
    Reading,
    /// The flag is set while a pool holds changes for the file.
    Writing(Arc<AtomicBool>),
}

impl Purpose {
    fn is_dirty(&self) -> bool {
        matches!(self, Self::Writing(dirty) if dirty.load(Relaxed))
    }

    /// Takes the lock that goes with it.
    pub(super) fn try_lock(&self, file: &File) -> Result<(), TryLockError> {
        match self {
            Self::Reading => file.as_std().try_lock_shared(),
            Self::Writing(_) => file.as_std().try_lock(),
        }
    }

    fn list(&self) -> &'static List {
        if matches!(self, Self::Reading) { READ_ONLY.get() } else { WRITABLE.get() }
    }
}

/// One file on disk, whose descriptor comes and goes.
pub(super) struct Descriptor {
    identity: FileIdentity,
    purpose: Purpose,
    holds_lock: bool,
    process: Process,
    state: Mutex<State>,
}

struct State {
    /// It is in use while anything else holds it.
    file: Option<Arc<File>>,
    anchor: Option<Anchor>,
    /// How the file was when it was last given up without an anchor (rule 5).
    left_as: Option<Result<Fingerprint, pageio::Error>>,
    /// Where the file was last seen.
    path: PathBuf,
    closed: bool,
}

/// Tells whether a file has been changed, or another has been given its inode.
#[derive(PartialEq, Eq)]
struct Fingerprint {
    len: u64,
    modified: Option<SystemTime>,
    created: Option<SystemTime>,
}

impl Fingerprint {
    fn of(file: &File) -> Result<Self, pageio::Error> {
        let it = file.as_std().metadata()?;
        Ok(Self { len: it.len(), modified: it.modified().ok(), created: it.created().ok() })
    }
}

/// Why a descriptor that was opened again cannot be used.
pub(super) enum Unusable {
    /// It is another file's, or the file has been changed or closed meanwhile.
    Replaced,
    Locked,
    /// The sync before it was given up failed.
    Unsynced(pageio::Error),
}

/// Why descriptors are being given up.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pressure {
    Budget,
    /// The process has none left. `for_dirty_file` says whether the file that needs one has changes.
    Exhausted {
        for_dirty_file: bool,
    },
}

/// What came of trying to give up a descriptor.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum GivenUp {
    None,
    /// None, but one that is in use might be later.
    NotYet,
    One,
}

impl Descriptor {
    /// Takes over `file`, which is at `path` and holds a lock if `is_locked`, and lends it back.
    pub(super) fn new(
        file: Arc<File>,
        path: PathBuf,
        purpose: Purpose,
        is_locked: bool,
    ) -> (Arc<Self>, Arc<File>) {
        let descriptor = Arc::new(Self {
            identity: file.identity(),
            purpose,
            holds_lock: is_locked,
            process: Process::current(),
            state: Mutex::new(State {
                file: Some(file.clone()),
                anchor: None,
                left_as: None,
                path,
                closed: false,
            }),
        });
        descriptor.purpose.list().add(&descriptor);
        (descriptor, file)
    }

    pub(super) fn identity(&self) -> FileIdentity {
        self.identity
    }

    /// The open file, unless its descriptor has been given up.
    pub(super) fn file(&self) -> Option<Arc<File>> {
        lock(&self.state).file.clone()
    }

    /// Takes a descriptor that was opened again.
    pub(super) fn restore(self: &Arc<Self>, file: File) -> Result<Arc<File>, Unusable> {
        let mut state = lock(&self.state);
        if let Some(restored_by_another) = &state.file {
            return Ok(restored_by_another.clone());
        }
        if file.identity() != self.identity || state.closed {
            return Err(Unusable::Replaced);
        }
        if let Some(left_as) = &state.left_as {
            let left_as = left_as.as_ref().map_err(|cause| Unusable::Unsynced(cause.clone()))?;
            if self.holds_lock
                && matches!(self.purpose.try_lock(&file), Err(TryLockError::WouldBlock))
            {
                return Err(Unusable::Locked);
            }
            if !Fingerprint::of(&file).is_ok_and(|now| now == *left_as) {
                return Err(Unusable::Replaced);
            }
        }
        state.left_as = None;
        self.purpose.list().add(self);
        Ok(state.file.insert(file.into()).clone())
    }

    /// A name that leads to the file now, if it has one.
    pub(super) fn locate(&self) -> Option<PathBuf> {
        let last_seen = self.last_seen();
        if leads_to(&last_seen, self.identity) {
            return Some(last_seen);
        }
        let mut state = lock(&self.state);
        let by_anchor = || state.anchor.as_ref()?.current_path();
        state.path = state.file.as_ref().and_then(|it| it.current_path()).or_else(by_anchor)?;
        Some(state.path.clone())
    }

    pub(super) fn last_seen(&self) -> PathBuf {
        lock(&self.state).path.clone()
    }

    /// Closes the file for good, once the requests that use it have finished.
    pub(super) fn close(&self) {
        let mut state = lock(&self.state);
        (state.closed, state.anchor) = (true, None);
        if state.file.take().is_some() {
            self.purpose.list().open.fetch_sub(1, Relaxed);
        }
    }

    fn give_up(&self, pressure: Pressure) -> GivenUp {
        let mut state = lock(&self.state);
        let Some(file) = state.file.as_ref().filter(|it| !it.is_block_device()) else {
            return GivenUp::None;
        };
        if Arc::strong_count(file) > 1 {
            return GivenUp::NotYet;
        }
        // Rule 2. A path under `/proc` can lead to a file that has no name, but only for a time.
        let is_found = || leads_to(&state.path, self.identity) || file.current_path().is_some();
        if file.is_unlinked() || !is_found() {
            return GivenUp::None;
        }
        if state.anchor.is_none() {
            let is_writable = matches!(self.purpose, Purpose::Writing(_));
            match (Anchor::KEEPS_LOCK || !self.holds_lock).then(|| file.anchor()) {
                Some(Ok(anchor)) => state.anchor = Some(anchor),
                _ if is_writable && self.holds_lock && pressure == Pressure::Budget => {
                    return GivenUp::None;
                }
                _ => {
                    let synced = if is_writable { file.as_std().sync_data() } else { Ok(()) };
                    state.left_as = Some(synced.map_err(Into::into).and(Fingerprint::of(file)));
                }
            }
        }
        state.file = None;
        self.purpose.list().open.fetch_sub(1, Relaxed);
        GivenUp::One
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        if !self.process.is_forked() {
            self.close();
        }
    }
}

impl List {
    fn add(&self, descriptor: &Arc<Descriptor>) {
        let open = self.open.fetch_add(1, Relaxed) + 1;
        let mut queue = lock(&self.queue);
        if queue.len() > 2 * open {
            queue.retain(|it| it.strong_count() > 0);
        }
        queue.push_back(Arc::downgrade(descriptor));
    }

    /// Gives up the oldest idle descriptor of a file that has changes, or of one that has none.
    fn give_up_one(&self, of_dirty_file: bool, pressure: Pressure) -> GivenUp {
        let mut best = GivenUp::None;
        let listed = lock(&self.queue).len();
        for _ in 0..listed {
            let Some(oldest) = lock(&self.queue).pop_front() else { break };
            let Some(descriptor) = oldest.upgrade() else {
                continue;
            };
            if descriptor.purpose.is_dirty() == of_dirty_file {
                best = best.max(descriptor.give_up(pressure));
            }
            if best == GivenUp::One {
                break;
            }
            lock(&self.queue).push_back(oldest);
        }
        best
    }
}

/// Rule 3. Read-only files keep a quarter of the budget, or many writable ones would leave them a
/// single descriptor to take turns with.
fn give_up_one(budget: usize, pressure: Pressure) -> GivenUp {
    let even_dirty = pressure != Pressure::Exhausted { for_dirty_file: false };
    let mut order = vec![(READ_ONLY.get(), false), (WRITABLE.get(), false)];
    if READ_ONLY.get().open.load(Relaxed) <= budget / 4 {
        order.reverse();
    }
    order.extend(even_dirty.then_some((WRITABLE.get(), true)));
    let mut best = GivenUp::None;
    for (list, of_dirty_file) in order {
        best = best.max(list.give_up_one(of_dirty_file, pressure));
        if best == GivenUp::One {
            break;
        }
    }
    best
}

pub(super) fn leads_to(path: &Path, file: FileIdentity) -> bool {
    fs::metadata(path).is_ok_and(|it| FileIdentity::from(&it) == file)
}

fn is_out_of_descriptors(error: &pageio::Error) -> bool {
    [Errno::MFILE, Errno::NFILE].iter().any(|it| error.raw_os_error() == Some(it.raw_os_error()))
}

/// Calls `open` when there is room for one more descriptor.
pub(super) fn try_open(
    io: &Io,
    purpose: &Purpose,
    open: impl Fn() -> Result<File, pageio::Error>,
) -> Result<Attempt<File>, pageio::Error> {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let budget = usize::try_from(limit / 2).unwrap_or(usize::MAX).max(1);
    while READ_ONLY.get().open.load(Relaxed) + WRITABLE.get().open.load(Relaxed) >= budget {
        match give_up_one(budget, Pressure::Budget) {
            GivenUp::One => {}
            GivenUp::NotYet if io.is_busy() => return Ok(Attempt::Busy),
            // Nothing that this pool can wait for would make room, so the budget must stretch.
            GivenUp::NotYet | GivenUp::None => break,
        }
    }
    let mut tries = 0;
    loop {
        match open() {
            Err(error) if is_out_of_descriptors(&error) => {
                match give_up_one(
                    budget,
                    Pressure::Exhausted { for_dirty_file: purpose.is_dirty() },
                ) {
                    GivenUp::One => {}
                    GivenUp::NotYet if io.is_busy() => return Ok(Attempt::Busy),
                    GivenUp::NotYet if tries < TRIES_WHILE_IN_USE => {
                        tries += 1;
                        thread::sleep(Duration::from_millis(1));
                    }
                    GivenUp::NotYet | GivenUp::None => return Err(error),
                }
            }
            result => return result.map(Attempt::Got),
        }
    }
}

/// Repeats `attempt` until it is not busy.
pub(super) fn retry_while_busy<T, E>(
    io: &Io,
    mut attempt: impl FnMut() -> Result<Attempt<T>, E>,
) -> Result<T, E> {
    loop {
        match attempt()? {
            Attempt::Got(value) => return Ok(value),
            Attempt::Busy => io.await_completion(),
        }
    }
}
