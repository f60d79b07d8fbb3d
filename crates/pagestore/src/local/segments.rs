//! The files on disk that make up a local file: finding, adding, syncing and deleting them.
//!
//! 1. Nothing is done by name without checking that the name still leads to our file.
//! 2. A crash must never leave a short segment before one that holds data. So a segment is filled
//!    and synced before the next is made, and emptied and synced before the one before it shrinks.
//! 3. The first segment carries the lock for all of them.

use std::{
    fs::{self, TryLockError},
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{
            AtomicBool, AtomicU64,
            Ordering::{AcqRel, Acquire, Release},
        },
    },
};

use pageio::{File, Mode, Request};

use super::{
    LocalOptions, Locking,
    descriptors::{self, Attempt, Descriptor, Purpose, Unusable, leads_to},
    syncs::Syncs,
};
use crate::{Error, Io, LayoutProblem, Result, Segments, lock};

/// One file on disk.
pub(super) struct Segment {
    pub(super) descriptor: Arc<Descriptor>,
    /// What errors call it.
    name: Arc<Path>,
    /// It has changed since it was last synced. Release and Acquire order a sync after the change.
    pub(super) unsynced: AtomicBool,
}

/// All the segments of one file.
pub(super) struct SegmentSet {
    pub(super) io: Io,
    /// As the user gave it.
    pub(super) name: Arc<Path>,
    pub(super) options: LocalOptions,
    pub(super) layout: Segments,
    pub(super) purpose: Purpose,
    /// Why a segment has left direct I/O. It outlasts that segment's descriptor.
    pub(super) why_buffered: OnceLock<String>,
    /// Set if the file was opened through a symbolic link.
    link: Option<Link>,
    list: Mutex<Vec<Arc<Segment>>>,
    length: AtomicU64,
    /// Held for the length of a sync, so that a second cannot return before the first. It holds the
    /// first segment's path as of the last sync of its directory, unless a segment was added since.
    durable_name: Mutex<Option<PathBuf>>,
    /// The syncs in flight. They are started under the lock of `durable_name`.
    syncs: Syncs,
}

struct Link {
    path: PathBuf,
    /// The later segments lie beside the link, rather than beside its target.
    has_segments: bool,
}

fn numbered(path: &Path, segment: u64) -> PathBuf {
    if segment == 0 { path.into() } else { path.with_added_extension(segment.to_string()) }
}

/// A link that cannot be followed counts, since its target may be on a volume that is not mounted.
fn may_hold_data(path: &Path) -> bool {
    fs::metadata(path).map_or_else(|_| path.is_symlink(), |it| it.len() > 0)
}

impl SegmentSet {
    /// Opens and locks the file, unless its first segment is `already_open`. It also gives that
    /// segment, for its properties.
    pub(super) fn open(
        io: &Io,
        path: &Path,
        options: LocalOptions,
        already_open: Option<Arc<File>>,
    ) -> Result<(Self, Arc<File>)> {
        let name: Arc<Path> = path.into();
        let layout =
            options.segments().map_err(|problem| Error::Layout { path: name.clone(), problem })?;
        let cannot_open =
            |cause: std::io::Error| Error::Open { path: name.clone(), cause: cause.into() };
        let absolute = std::path::absolute(path).map_err(cannot_open)?;
        let link = absolute.is_symlink().then(|| Link {
            has_segments: may_hold_data(&numbered(&absolute, 1)),
            path: absolute.clone(),
        });
        let purpose = match options.is_writable() {
            true => Purpose::Writing(Arc::default()),
            false => Purpose::Reading,
        };
        let set = Self {
            io: io.clone(),
            name: name.clone(),
            options,
            layout,
            purpose,
            why_buffered: OnceLock::new(),
            link,
            list: Mutex::default(),
            length: AtomicU64::new(0),
            // Whoever made the file may have died before syncing its name.
            durable_name: Mutex::new(None),
            syncs: Syncs::default(),
        };
        let first = already_open.map_or_else(|| set.open_first(&absolute), Ok)?;
        // A name under /proc can lead to a file that has no name of its own.
        let target = absolute.canonicalize().unwrap_or(absolute);
        let first = set.push(first, target).1;
        set.measure(&first)?;
        Ok((set, first))
    }

    fn open_first(&self, path: &Path) -> Result<Arc<File>> {
        loop {
            let file = self.open_file(0, path, self.options.mode)?;
            self.take_lock(&file)?;
            // The last holder of the lock may have renamed another file over this one.
            if self.options.locking == Locking::Off || leads_to(path, file.identity()) {
                return Ok(file.into());
            }
        }
    }

    fn take_lock(&self, file: &File) -> Result<()> {
        let outcome = match self.options.locking {
            Locking::On => self.purpose.try_lock(file),
            Locking::Off => Ok(()),
        };
        match outcome {
            Err(TryLockError::WouldBlock) => Err(Error::Locked { path: self.name.clone() }),
            Err(TryLockError::Error(cause)) if self.options.is_writable() => {
                let context = "it cannot be locked; `Locking::Off` opens it without";
                let cause = pageio::Error::with_context(context, cause);
                Err(Error::Open { path: self.name.clone(), cause })
            }
            // Where there are no locks, no writer holds one either.
            Ok(()) | Err(TryLockError::Error(_)) => Ok(()),
        }
    }

    fn name_of(&self, segment: u64) -> Arc<Path> {
        numbered(&self.name, segment).into()
    }

    fn try_open(&self, path: &Path, mode: Mode) -> Result<Attempt<File>, pageio::Error> {
        let open = || File::open(path, self.options.for_segment(mode));
        descriptors::try_open(&self.io, &self.purpose, open)
    }

    fn open_file(&self, segment: u64, path: &Path, mode: Mode) -> Result<File> {
        descriptors::retry_while_busy(&self.io, || self.try_open(path, mode))
            .map_err(|cause| Error::Open { path: self.name_of(segment), cause })
    }

    fn existing_mode(&self) -> Mode {
        if self.options.is_writable() { Mode::Write } else { Mode::Read }
    }

    /// Adds a segment at the end.
    fn push(&self, file: impl Into<Arc<File>>, path: PathBuf) -> (Arc<Segment>, Arc<File>) {
        let file = file.into();
        self.note_caching(&file);
        let mut list = lock(&self.list);
        let is_locked = list.is_empty() && self.options.locking == Locking::On;
        let (descriptor, file) = Descriptor::new(file, path, self.purpose.clone(), is_locked);
        let segment = Arc::new(Segment {
            descriptor,
            name: self.name_of(list.len() as u64),
            // An earlier process's writes may not have been synced either.
            unsynced: AtomicBool::new(self.options.is_writable()),
        });
        list.push(segment.clone());
        (segment, file)
    }

    pub(super) fn note_caching(&self, file: &File) {
        if !file.is_direct()
            && self.why_buffered.get().is_none()
            && let Some(why) = file.why_buffered()
        {
            self.why_buffered.get_or_init(|| why);
        }
    }

    /// The path that later segments are named after; `None` if the file has been deleted.
    fn stem(&self) -> Option<PathBuf> {
        let first = self.get(0)?;
        match &self.link {
            Some(Link { path, has_segments: true })
                if leads_to(path, first.descriptor.identity()) =>
            {
                Some(path.clone())
            }
            _ => first.descriptor.locate(),
        }
    }

    /// Finds the later segments and the length.
    fn measure(&self, first: &Arc<File>) -> Result<()> {
        let stem = self.options.segment_pages.and_then(|_| self.stem());
        let mut file = first.clone();
        for number in 0.. {
            let wrong = |number, problem| Error::Layout { path: self.name_of(number), problem };
            let size =
                file.size().map_err(|cause| Error::Open { path: self.name_of(number), cause })?;
            drop(file);
            let bytes = self.layout.bytes_of(number);
            if size > bytes.end - bytes.start {
                return Err(wrong(number, LayoutProblem::LongSegment));
            }
            self.length.store(bytes.start + size, Release);
            let Some(stem) = &stem else { break };
            // A partial last page counts, as it does at the end of the file.
            let is_full = bytes.end - bytes.start - size < self.options.page_size as u64;
            if is_full {
                let path = numbered(stem, number + 1);
                match self.open_file(number + 1, &path, self.existing_mode()) {
                    Ok(next) => {
                        file = self.push(next, path).1;
                        continue;
                    }
                    Err(Error::Open { cause, .. })
                        if cause.kind() == ErrorKind::NotFound && !path.is_symlink() => {}
                    Err(error) => return Err(error),
                }
            }
            // Empty segments past the end are what truncation leaves; any other is lost data.
            if (number + 1..=number + 2).any(|later| may_hold_data(&numbered(stem, later))) {
                return Err(wrong(number + u64::from(is_full), LayoutProblem::ShortSegment));
            }
            break;
        }
        Ok(())
    }

    pub(super) fn length(&self) -> u64 {
        self.length.load(Acquire)
    }

    pub(super) fn get(&self, segment: u64) -> Option<Arc<Segment>> {
        lock(&self.list).get(usize::try_from(segment).ok()?).cloned()
    }

    fn all(&self) -> Vec<Arc<Segment>> {
        lock(&self.list).clone()
    }

    fn last(&self) -> Result<(u64, Arc<Segment>)> {
        let list = lock(&self.list);
        let last = list.last().ok_or_else(|| Error::new(ErrorKind::NotFound, "it is closed"))?;
        Ok((list.len() as u64 - 1, last.clone()))
    }

    /// The segment's open file, which is opened again if need be.
    pub(super) fn try_file(&self, segment: &Segment) -> Result<Attempt<Arc<File>>> {
        if let Some(file) = segment.descriptor.file() {
            return Ok(Attempt::Got(file));
        }
        let replaced = || Error::Replaced { path: segment.name.clone() };
        let path = segment.descriptor.locate().ok_or_else(replaced)?;
        match self.try_open(&path, self.existing_mode()) {
            Ok(Attempt::Got(file)) => match segment.descriptor.restore(file) {
                Ok(file) => Ok(Attempt::Got(file)),
                Err(Unusable::Replaced) => Err(replaced()),
                Err(Unusable::Locked) => Err(Error::Locked { path: segment.name.clone() }),
                Err(Unusable::Unsynced(cause)) => {
                    Err(Error::Sync { path: segment.name.clone(), cause })
                }
            },
            Ok(Attempt::Busy) => Ok(Attempt::Busy),
            Err(cause) => Err(Error::Open { path: segment.name.clone(), cause }),
        }
    }

    pub(super) fn file(&self, segment: &Segment) -> Result<Arc<File>> {
        descriptors::retry_while_busy(&self.io, || self.try_file(segment))
    }

    /// Sets the length one segment at a time, in the order that rule 2 requires.
    pub(super) fn resize(&self, length: u64) -> Result<()> {
        let wanted = self.layout.segment_at(length.saturating_sub(1));
        loop {
            let (number, last) = self.last()?;
            let bytes = self.layout.bytes_of(number);
            let end = length.clamp(bytes.start, bytes.end);
            let file = self.file(&last)?;
            let outcome = self.io.run(|tag| Request::set_len(file, end - bytes.start, tag));
            last.unsynced.store(true, Release);
            outcome?;
            self.length.store(end, Release);
            if number == wanted {
                return Ok(());
            }
            self.sync()?;
            if number < wanted {
                self.add_segment(number + 1)?;
            } else {
                lock(&self.list).pop();
                unlink(&last)?;
            }
        }
    }

    fn is_deleted(&self) -> Result<bool> {
        self.get(0).map_or(Ok(true), |first| Ok(self.file(&first)?.is_unlinked()))
    }

    fn add_segment(&self, number: u64) -> Result<()> {
        let stem = self.stem();
        let path = match &stem {
            Some(stem) => numbered(stem, number),
            // It goes by a name that we cannot find, such as a second hard link. Whoever opens
            // that would not find the segment.
            None if !self.is_deleted()? => return Err(Error::Replaced { path: self.name.clone() }),
            // The file has been deleted, and its name may be another's by now. Like it, the
            // segment will have no name.
            None => numbered(&self.last()?.1.descriptor.last_seen(), fastrand::u64(1 << 63..)),
        };
        let file = self.open_file(number, &path, Mode::Create)?;
        if file.size()? > 0 {
            // Someone else's file, or what is left of a damaged one: neither is ours to overwrite.
            let problem = LayoutProblem::ShortSegment;
            return Err(Error::Layout { path: self.name_of(number - 1), problem });
        }
        let (segment, _in_use) = self.push(file, path);
        if stem.is_none() {
            unlink(&segment)?;
        }
        *lock(&self.durable_name) = None;
        Ok(())
    }

    pub(super) fn sync(&self) -> Result<()> {
        let mut durable_name = lock(&self.durable_name);
        let begun = self.start_syncs(&mut durable_name);
        self.syncs.finish(&self.io).and(begun)
    }

    /// Starts the syncs without waiting, if the engine can run them meanwhile. An error is ignored,
    /// since `sync` will try again and report it.
    pub(super) fn begin_sync(&self) {
        if !self.io.allows_own_calls() {
            let _ = self.start_syncs(&mut lock(&self.durable_name));
        }
    }

    fn start_syncs(&self, durable_name: &mut Option<PathBuf>) -> Result<()> {
        let segments = self.all();
        for segment in segments.iter().filter(|it| it.unsynced.load(Acquire)) {
            let file = match self.file(segment) {
                // A resize has just synced it and deleted it.
                Err(_) if !self.all().iter().any(|it| Arc::ptr_eq(it, segment)) => continue,
                file => file?,
            };
            // Cleared first, so that a write that finishes meanwhile sets it again.
            segment.unsynced.swap(false, AcqRel);
            self.syncs.start(&self.io, file, segment.name.clone());
        }
        let name = segments.first().and_then(|first| first.descriptor.locate());
        if name != *durable_name {
            let beside_link = self.link.iter().filter(|it| it.has_segments).map(|it| &it.path);
            name.iter()
                .chain(beside_link)
                .try_for_each(|path| self.start_sync_of_directory(path, &self.syncs))?;
            *durable_name = name;
        }
        Ok(())
    }

    fn sync_directory_of(&self, path: &Path) -> Result<()> {
        let syncs = Syncs::default();
        self.start_sync_of_directory(path, &syncs)?;
        syncs.finish(&self.io)
    }

    fn start_sync_of_directory(&self, path: &Path, syncs: &Syncs) -> Result<()> {
        let path: Arc<Path> = path.parent().unwrap_or(Path::new("/")).into();
        // Syncing is a file's last step to the disk, so it has the first claim on descriptors.
        let purpose = Purpose::Writing(Arc::new(AtomicBool::new(true)));
        let open = || descriptors::try_open(&self.io, &purpose, || File::open_directory(&path));
        match descriptors::retry_while_busy(&self.io, open) {
            Ok(directory) => {
                syncs.start(&self.io, Arc::new(directory), path);
                Ok(())
            }
            // There is no way to sync a directory that may not be read. The usual file systems
            // store a new file's name when the file itself is synced.
            Err(cause) if cause.kind() == ErrorKind::PermissionDenied => Ok(()),
            Err(cause) => Err(Error::Open { path, cause }),
        }
    }

    /// Deletes from the last, so that a crash leaves a shorter file and never one with a gap.
    pub(super) fn remove(&self) -> Result<()> {
        let segments = self.all();
        let is_ours = |link: &&Link| {
            segments.first().is_some_and(|first| leads_to(&link.path, first.descriptor.identity()))
        };
        let link = self.link.as_ref().filter(is_ours);
        for segment in segments.iter().rev() {
            unlink(segment)?.map_or(Ok(()), |path| self.sync_directory_of(&path))?;
        }
        if let Some(Link { path, .. }) = link.filter(|it| it.path.is_symlink()) {
            fs::remove_file(path)?;
            self.sync_directory_of(path)?;
        }
        Ok(())
    }

    /// Releases the lock at once, and each descriptor when its requests have finished.
    pub(super) fn close(&self) {
        let segments = std::mem::take(&mut *lock(&self.list));
        // Closing would not be enough while a request or a forked child has the descriptor.
        if self.options.locking == Locking::On
            && let Some(first) = segments.first().and_then(|it| it.descriptor.file())
        {
            let _ = first.as_std().unlock();
        }
        segments.iter().for_each(|segment| segment.descriptor.close());
    }
}

impl Drop for SegmentSet {
    fn drop(&mut self) {
        if !self.io.is_forked() {
            self.close();
        }
    }
}

/// Deletes the name that leads to `segment`, if any does, and gives it.
fn unlink(segment: &Segment) -> Result<Option<PathBuf>> {
    let path = segment.descriptor.locate();
    path.iter().try_for_each(fs::remove_file)?;
    Ok(path)
}
