//! What survives a power loss.
//!
//! The real files always hold what a running system would read. Beside them, a journal for each
//! file with unsynced changes keeps the durable image of the sectors that they touched, and the
//! changes themselves. A sync folds changes into the image; a power loss folds in a random part of
//! them and writes the image back. Files are found again by name, so no descriptor is held.

use crate::{Caching, File, FileIdentity, Mode, OpenOptions, Operation, Request, file::Descriptor};
use fastrand::Rng;
use std::{
    collections::{BTreeMap, HashMap},
    fs,
    io::{self, ErrorKind},
    ops::Range,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

/// The unit that a device writes whole or not at all.
pub(super) const SECTOR: usize = 512;

#[derive(Default)]
pub(super) struct Durability {
    /// In order of first change, so that a seed's result does not depend on inode numbers.
    journals: Vec<Journal>,
    /// Files that were created, with the real time, in order of first use.
    created: Vec<(Location, u64)>,
    /// For each directory, the real time at which its last successful sync was submitted.
    listed_ns: HashMap<FileIdentity, u64>,
    changes_made: u64,
}

/// Marks what a sync submitted now will cover.
#[derive(Clone, Copy)]
pub(super) struct Horizon {
    changes_made: u64,
    real_ns: u64,
}

struct Location {
    identity: FileIdentity,
    /// Tells the file from a later one that is given its inode.
    born: Option<SystemTime>,
    path: PathBuf,
}

struct Found {
    path: PathBuf,
    real: Descriptor,
    len: u64,
}

struct Journal {
    location: Location,
    image: Image,
    changes: Vec<(u64, Change)>,
    /// The real file's length after the last change. Any other means that it was replaced.
    live_len: u64,
    /// A sync failed, so the image differs from the real file even with no changes left.
    lost_changes: bool,
}

/// A file's durable state. Sectors that are absent are as in the real file.
struct Image {
    sectors: BTreeMap<u64, [u8; SECTOR]>,
    len: u64,
}

enum Change {
    Write { offset: u64, bytes: Vec<u8> },
    SetLen(u64),
}

impl Durability {
    /// Notes a request's submission.
    pub(super) fn submitted(&mut self, request: &Request) -> Option<Horizon> {
        let file = request.file();
        if let Some(when) = file.created_ns
            && !self.created.iter().any(|(_, known)| *known == when)
        {
            self.created.push((Location::of(file), when));
        }
        (request.operation() == Operation::Sync)
            .then(|| Horizon { changes_made: self.changes_made, real_ns: crate::monotonic_ns() })
    }

    /// Journals the change that `request` makes, around `apply`, which makes it.
    pub(super) fn change(
        &mut self,
        request: &mut Request,
        apply: impl FnOnce(&mut Request) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let location = Location::of(request.file());
        // Its own descriptor, since the request's may take only aligned reads.
        let Some(Found { real, len, .. }) = location.open()? else { return apply(request) };
        self.journals.retain(|journal| {
            journal.location.identity != location.identity
                || (journal.location.born == location.born && journal.live_len == len)
        });
        let known = self.position(location.identity);
        let index = known.unwrap_or_else(|| {
            self.journals.push(Journal::new(location, len));
            self.journals.len() - 1
        });
        let journal = &mut self.journals[index];

        let offset = request.position();
        let mut change = if request.operation() == Operation::Write {
            let bytes = request.window().collect::<Vec<_>>().concat();
            journal.image.save(&real, offset..offset + bytes.len() as u64, len)?;
            Change::Write { offset, bytes }
        } else {
            journal.image.save(&real, offset..len, len)?;
            Change::SetLen(offset)
        };
        let count = apply(request)?;
        journal.live_len = match &mut change {
            Change::Write { .. } if count == 0 => return Ok(0),
            Change::Write { bytes, .. } => {
                bytes.truncate(count);
                len.max(offset + count as u64)
            }
            Change::SetLen(len) => *len,
        };
        journal.changes.push((self.changes_made, change));
        self.changes_made += 1;
        Ok(count)
    }

    /// Ends a sync. One that failed loses its changes for good, as Linux does.
    pub(super) fn synced(&mut self, file: FileIdentity, horizon: Horizon, succeeded: bool) {
        if succeeded {
            let listed_ns = self.listed_ns.entry(file).or_default();
            *listed_ns = horizon.real_ns.max(*listed_ns);
        }
        let Some(index) = self.position(file) else { return };
        let journal = &mut self.journals[index];
        let covered = journal.changes.partition_point(|(nth, _)| *nth < horizon.changes_made);
        for (_, change) in journal.changes.drain(..covered) {
            if succeeded {
                journal.image.apply(&change, || true);
            } else {
                journal.lost_changes = true;
            }
        }
        if journal.changes.is_empty() && !journal.lost_changes {
            self.journals.remove(index);
        }
    }

    /// Leaves the real files as a power loss might.
    pub(super) fn lose_power(self, rng: &mut Rng) -> io::Result<()> {
        for Journal { location, mut image, changes, live_len, .. } in self.journals {
            let found = location.open()?.filter(|found| found.len == live_len);
            let Some(Found { real, .. }) = found else { continue };
            // A chance for each file makes "all" and "nothing" likely however long the journal is.
            let keep: f64 = [0.0, 0.5, 0.5, 0.9, 1.0][rng.usize(..5)];
            for (_, change) in &changes {
                let (torn, kept) = (keep > 0.0 && rng.f64() > keep.max(0.7), rng.f64() < keep);
                image.apply(change, || if torn { rng.bool() } else { kept });
            }
            for (sector, bytes) in &image.sectors {
                real.write_all_at(bytes, sector * SECTOR as u64)?;
            }
            real.set_len(image.len)?;
        }
        for (location, created_ns) in self.created {
            let Some(Found { path, .. }) = location.open()? else { continue };
            let directory = FileIdentity::from(&fs::metadata(directory_of(&path))?);
            if self.listed_ns.get(&directory).is_none_or(|ns| *ns < created_ns) && rng.bool() {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    fn position(&self, file: FileIdentity) -> Option<usize> {
        self.journals.iter().position(|journal| journal.location.identity == file)
    }
}

impl Journal {
    fn new(location: Location, len: u64) -> Self {
        let image = Image { sectors: BTreeMap::new(), len };
        Self { location, image, changes: Vec::new(), live_len: len, lost_changes: false }
    }
}

impl Image {
    /// Keeps the sectors of `bytes` before they change in `real`, which is `real_len` long.
    fn save(&mut self, real: &fs::File, bytes: Range<u64>, real_len: u64) -> io::Result<()> {
        let start = bytes.start - bytes.start % SECTOR as u64;
        let mut old = vec![0; (bytes.end.saturating_sub(start) as usize).next_multiple_of(SECTOR)];
        let present = real_len.saturating_sub(start).min(old.len() as u64) as usize;
        real.read_exact_at(&mut old[..present], start)?;
        for (sector, bytes) in (start / SECTOR as u64..).zip(old.as_chunks().0) {
            self.sectors.entry(sector).or_insert(*bytes);
        }
        Ok(())
    }

    /// Applies `change`, asking `survives` about each sector of a write.
    fn apply(&mut self, change: &Change, mut survives: impl FnMut() -> bool) {
        match *change {
            Change::Write { offset, ref bytes } => {
                let (mut at, mut rest) = (offset, &bytes[..]);
                while !rest.is_empty() {
                    let (sector, within) = (at / SECTOR as u64, at as usize % SECTOR);
                    let piece = rest.split_off(..rest.len().min(SECTOR - within)).expect("it fits");
                    at += piece.len() as u64;
                    if survives() {
                        let saved = self.sectors.get_mut(&sector).expect("saved before the write");
                        saved[within..][..piece.len()].copy_from_slice(piece);
                        self.len = self.len.max(at);
                    }
                }
            }
            Change::SetLen(len) if survives() => {
                for (sector, saved) in self.sectors.range_mut(len / SECTOR as u64..) {
                    saved[len.saturating_sub(sector * SECTOR as u64) as usize..].fill(0);
                }
                self.len = len;
            }
            Change::SetLen(_) => {}
        }
    }
}

impl Location {
    fn of(file: &File) -> Self {
        Self { identity: file.identity(), born: file.born, path: file.path().into() }
    }

    /// Opens the file under its name, or under another in its directory. `None` if it is gone.
    fn open(&self) -> io::Result<Option<Found>> {
        if let Some(found) = self.open_as(self.path.clone())? {
            return Ok(Some(found));
        }
        let entries = unless_missing(fs::read_dir(directory_of(&self.path)))?;
        let renamed = entries.into_iter().flatten().flatten().find(|entry| {
            entry.metadata().is_ok_and(|metadata| self.identity == FileIdentity::from(&metadata))
        });
        renamed.map_or(Ok(None), |entry| self.open_as(entry.path()))
    }

    fn open_as(&self, path: PathBuf) -> io::Result<Option<Found>> {
        let options =
            OpenOptions { mode: Mode::Write, caching: Caching::Buffered, ..OpenOptions::default() };
        let opened =
            File::open(&path, options).map(|file| file.descriptor).map_err(io::Error::from);
        let Some(real) = unless_missing(opened)? else { return Ok(None) };
        let metadata = real.metadata()?;
        let same = self.identity == (&metadata).into() && self.born == metadata.created().ok();
        Ok(same.then(|| Found { path, real, len: metadata.len() }))
    }
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
