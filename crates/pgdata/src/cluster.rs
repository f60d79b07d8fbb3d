//! A data directory: whether it can be read, and where its files are.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use btree::{BTree, KeyColumn};
use bufmgr::{Caching, Pool};
use heapam::{Checksums, Heap, OpenOptions, PAGE_SIZE, SEGMENT_PAGES, Snapshot};

use crate::format::{Control, FilenodeMap, Malformed, State};
use crate::transactions::TransactionFiles;
use crate::value::NAME_SIZE;
use crate::{Database, Error, Refusal};

const MAJOR_VERSION: &str = "18";
const CATALOG_VERSION: u32 = 202_506_291;
const DEFAULT_TABLESPACE: u32 = 1663;
const CONTROL_FILE: &str = "global/pg_control";
const LOCK_FILE: &str = "postmaster.pid";

/// A cleanly stopped PostgreSQL 18 cluster, open for reading. Clones are handles to the same one.
#[derive(Clone)]
pub struct Cluster(Arc<Shared>);

struct Shared {
    pool: Pool,
    directory: PathBuf,
    control: Control,
    caching: Caching,
    snapshot: Snapshot,
}

impl Cluster {
    /// Opens the data directory. Tables and catalogs are read through `pool`, whose pages must be
    /// of [`heapam::PAGE_SIZE`]. Nothing in the directory is ever written.
    ///
    /// # Errors
    ///
    /// Refuses a cluster that is running, crashed or a standby, or of another version or build.
    pub fn open(pool: &Pool, directory: impl AsRef<Path>, caching: Caching) -> Result<Self, Error> {
        let directory = directory.as_ref();
        let refuse =
            |reason: String| Err(Refusal::Cluster { path: directory.into(), reason }.into());
        std::fs::metadata(directory).map_err(|cause| Error::file(directory, cause))?;
        let version_file = directory.join("PG_VERSION");
        if !directory.is_dir() || version_file.try_exists().is_ok_and(|exists| !exists) {
            return refuse("is not a PostgreSQL data directory: it has no PG_VERSION file".into());
        }
        let version = read(&version_file, |bytes| Ok(String::from_utf8_lossy(bytes).into_owned()))?;
        if version.trim() != MAJOR_VERSION {
            let version = version.trim().escape_debug();
            return refuse(format!(
                "is of PostgreSQL version {version}; only version {MAJOR_VERSION} can be read"
            ));
        }
        let control = read(&directory.join(CONTROL_FILE), Control::parse)?;
        if let Some(reason) = foreign_build(&control).or_else(|| unsettled(directory, &control)) {
            return refuse(reason);
        }
        let snapshot = Snapshot::latest(Arc::new(TransactionFiles::new(directory, &control)));
        let (pool, directory) = (pool.clone(), directory.into());
        Ok(Self(Arc::new(Shared { pool, directory, control, caching, snapshot })))
    }

    /// Opens the database with this name.
    pub fn database(&self, name: &str) -> Result<Database, Error> {
        Database::open(self, name)
    }

    /// Sees the rows of every committed transaction, as a new session would.
    pub fn snapshot(&self) -> &Snapshot {
        &self.0.snapshot
    }

    /// Checks that no server has run since the cluster was opened. [`Plan::run`](crate::Plan::run)
    /// does so before it ends; call it after scans of your own.
    pub fn check_unchanged(&self) -> Result<(), Error> {
        let Shared { directory, control, .. } = &*self.0;
        let now = read(&directory.join(CONTROL_FILE), Control::parse)?;
        if now == *control && !directory.join(LOCK_FILE).exists() {
            Ok(())
        } else {
            Err(Error::Changed(directory.clone()))
        }
    }

    /// Whether `path` exists and, links followed, lies in the data directory, the log's folder or
    /// a tablespace. Ask before writing to a path that a user gave.
    pub fn contains(&self, path: impl AsRef<Path>) -> bool {
        let Ok(path) = path.as_ref().canonicalize() else { return false };
        let directory = &self.0.directory;
        let tablespaces = directory.join("pg_tblspc").read_dir().into_iter().flatten().flatten();
        let tablespaces = tablespaces.map(|link| link.path().join(tablespace_folder()));
        let folders = [directory.clone(), directory.join("pg_wal")].into_iter().chain(tablespaces);
        folders.flat_map(|folder| folder.canonicalize()).any(|folder| path.starts_with(folder))
    }

    pub(crate) fn pool(&self) -> &Pool {
        &self.0.pool
    }

    /// The folder of the catalogs that all databases share.
    pub(crate) fn shared_folder(&self) -> PathBuf {
        self.0.directory.join("global")
    }

    /// The folder of a database's files in a tablespace.
    pub(crate) fn folder(&self, tablespace: u32, database: u32) -> PathBuf {
        self.0.directory.join(match tablespace {
            DEFAULT_TABLESPACE => format!("base/{database}"),
            _ => format!("pg_tblspc/{tablespace}/{}/{database}", tablespace_folder()),
        })
    }

    pub(crate) fn open_heap(&self, path: &Path) -> Result<Heap, Error> {
        Ok(Heap::open(&self.0.pool, path, self.open_options())?)
    }

    pub(crate) fn open_index(&self, path: &Path, keys: Vec<KeyColumn>) -> Result<BTree, Error> {
        Ok(BTree::open(&self.0.pool, path, keys, self.open_options())?)
    }

    fn open_options(&self) -> OpenOptions {
        let checksums =
            if self.0.control.checksums { Checksums::Verify } else { Checksums::Ignore };
        OpenOptions { checksums, caching: self.0.caching }
    }
}

/// What a cluster of our version calls its folder in a tablespace.
fn tablespace_folder() -> String {
    format!("PG_{MAJOR_VERSION}_{CATALOG_VERSION}")
}

/// The map of catalog files in `folder`.
pub(crate) fn filenode_map(folder: &Path) -> Result<FilenodeMap, Error> {
    read(&folder.join("pg_filenode.map"), FilenodeMap::parse)
}

/// Parses a file that is at most a page long.
fn read<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T, Malformed>) -> Result<T, Error> {
    let mut bytes = Vec::with_capacity(PAGE_SIZE);
    open_regular(path)
        .and_then(|file| file.take(PAGE_SIZE as u64).read_to_end(&mut bytes))
        .map_err(|cause| Error::file(path, cause))?;
    parse(&bytes).map_err(|problem| Error::malformed(path, problem))
}

/// Opens a file, unless it is one, such as a pipe, that could block for ever.
pub(crate) fn open_regular(path: &Path) -> io::Result<File> {
    if !std::fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    File::open(path)
}

/// Why the server that wrote the cluster is not one whose files we know.
fn foreign_build(control: &Control) -> Option<String> {
    let settings = [
        ("catalog version", control.catalog_version, CATALOG_VERSION),
        ("block size", control.page_size, PAGE_SIZE as u32),
        ("number of blocks in a segment", control.segment_pages, SEGMENT_PAGES as u32),
        ("maximum alignment", control.max_alignment, 8),
        ("identifier size", control.name_size, NAME_SIZE.into()),
    ];
    let (setting, theirs, ours) = settings.into_iter().find(|(_, theirs, ours)| theirs != ours)?;
    Some(format!("was written by a build whose {setting} is {theirs}; only {ours} can be read"))
}

/// Why the cluster's files may lag behind its log.
fn unsettled(directory: &Path, control: &Control) -> Option<String> {
    const CURE: &str = "stop the server cleanly first, after starting it if it crashed";
    match control.state {
        State::Running => Some(format!("is running, or was not shut down cleanly; {CURE}")),
        State::Recovering => Some(format!("is running in recovery, or crashed in it; {CURE}")),
        State::StoppedInRecovery => {
            Some("was shut down in recovery, as a standby is; promote it first".into())
        }
        State::Stopped if directory.join(LOCK_FILE).exists() => {
            Some(format!("has a {LOCK_FILE} file, so a server may be running; {CURE}"))
        }
        State::Stopped => None,
    }
}
