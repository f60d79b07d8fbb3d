//! A data directory: whether it can be read, and where its files are.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use btree::{BTree, KeyColumn};
use bufmgr::{Caching, Pool};
use heapam::{Checksums, Heap, Lsn, OpenOptions, PAGE_SIZE, SEGMENT_PAGES, Snapshot, Xid};

use crate::files::Files;
use crate::format::{Control, FilenodeMap, Malformed, State, VERSIONS, Version};
use crate::stores::Stores;
use crate::transactions::TransactionFiles;
use crate::value::NAME_SIZE;
use crate::{Database, Directory, Error, Refusal, catalog};

const DEFAULT_TABLESPACE: u32 = 1663;
const CONTROL_FILE: &str = "global/pg_control";
const LOCK_FILE: &str = "postmaster.pid";
/// Files whose presence says that a cluster has not been stopped for good.
const MARKERS: [&str; 5] =
    ["standby.signal", "backup_label", "recovery.signal", "recovery.conf", LOCK_FILE];
/// As many as Linux follows.
const MOST_LINKS: usize = 40;

/// A cleanly stopped PostgreSQL cluster, open for reading. Clones are handles to the same one.
#[derive(Clone)]
pub struct Cluster(Arc<Shared>);

struct Shared {
    pool: Pool,
    files: Files,
    directory: PathBuf,
    version: &'static Version,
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
    /// Refuses a cluster that is running or crashed, a backup or a standby, or of another version or
    /// build.
    pub fn open(pool: &Pool, directory: impl AsRef<Path>, caching: Caching) -> Result<Self, Error> {
        Self::of_files(pool, Files::Local, directory.as_ref(), caching)
    }

    /// As [`open`](Self::open), for a copy of a data directory that is kept elsewhere, as in object
    /// storage. Only the files that a query needs are opened, and nothing is listed.
    ///
    /// # Errors
    ///
    /// As for `open`.
    pub fn attach(pool: &Pool, directory: impl Directory) -> Result<Self, Error> {
        let name = directory.name().to_owned();
        Self::of_files(pool, Files::Stores(Arc::new(Stores::new(directory))), &name, Caching::Auto)
    }

    fn of_files(
        pool: &Pool,
        files: Files,
        directory: &Path,
        caching: Caching,
    ) -> Result<Self, Error> {
        let refuse =
            |reason: String| Err(Refusal::Cluster { path: directory.into(), reason }.into());
        if !files.has_file(directory, "PG_VERSION")? {
            return refuse("is not a PostgreSQL data directory: it has no PG_VERSION file".into());
        }
        let named = version_in(&files, directory)?;
        let Some(version) = Version::named(&named) else {
            let [Version { major: oldest, .. }, .., Version { major: newest, .. }] = &VERSIONS;
            let named = named.escape_debug();
            return refuse(format!(
                "is of PostgreSQL version {named}; only versions {oldest} to {newest} can be read"
            ));
        };
        let control = read_control(&files, directory, version)?;
        let markers = files.present(directory, MARKERS)?;
        let reason = foreign_build(&control, version).or_else(|| unsettled(&markers, &control));
        if let Some(reason) = reason {
            return refuse(reason);
        }
        let transactions = Arc::new(TransactionFiles::new(files.clone(), directory, &control));
        let snapshot = Snapshot::stopped(transactions, Xid(control.next_transaction));
        let (pool, directory) = (pool.clone(), directory.into());
        Ok(Self(Arc::new(Shared { pool, files, directory, version, control, caching, snapshot })))
    }

    /// The major version of the server that wrote it.
    pub fn major_version(&self) -> u32 {
        self.0.version.major
    }

    /// The names of its databases, in order.
    pub fn databases(&self) -> Result<Vec<String>, Error> {
        Ok(catalog::databases(self)?.iter().map(|row| row.name.to_string()).collect())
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
        let Shared { files, directory, version, control, .. } = &*self.0;
        let now = read_control(files, directory, version)?;
        if now == *control && files.present(directory, [LOCK_FILE])?.is_empty() {
            Ok(())
        } else {
            Err(Error::Changed(directory.clone()))
        }
    }

    /// Whether `path`, links followed, lies in the data directory, the log's folder or a tablespace,
    /// or would if it were made. Ask before writing to a path that a user gave.
    pub fn contains(&self, path: impl AsRef<Path>) -> bool {
        if !matches!(self.0.files, Files::Local) {
            return false;
        }
        let mut path = Path::new(".").join(path);
        // A link that leads nowhere yet is followed too, as making the file would follow it.
        for _ in 0..MOST_LINKS {
            let Ok(target) = path.read_link() else { break };
            path.set_file_name(target);
        }
        let Some(path) = path.ancestors().find_map(|it| it.canonicalize().ok()) else {
            return false;
        };
        let (directory, name) = (&self.0.directory, self.0.version.tablespace_folder());
        let links = directory.join("pg_tblspc").read_dir();
        // Links that may be followed but not listed could lead to any folder with a tablespace's name.
        if links.is_err() && path.iter().any(|folder| *folder == *name) {
            return true;
        }
        let tablespaces = links.into_iter().flatten().flatten().map(|link| link.path().join(&name));
        let folders = [directory.clone(), directory.join("pg_wal")].into_iter().chain(tablespaces);
        folders.flat_map(|folder| folder.canonicalize()).any(|folder| path.starts_with(folder))
    }

    pub(crate) fn pool(&self) -> &Pool {
        &self.0.pool
    }

    pub(crate) fn version(&self) -> &'static Version {
        self.0.version
    }

    /// The map of catalog files in `folder`.
    pub(crate) fn filenode_map(&self, folder: &Path) -> Result<FilenodeMap, Error> {
        read(&self.0.files, &folder.join("pg_filenode.map"), |bytes| {
            FilenodeMap::parse(bytes, self.0.version)
        })
    }

    /// Refuses a database's folder that a server of another version wrote.
    pub(crate) fn check_version_of(&self, folder: &Path) -> Result<(), Error> {
        let (theirs, ours) = (version_in(&self.0.files, folder)?, self.0.version);
        if Version::named(&theirs) == Some(ours) {
            return Ok(());
        }
        let (theirs, ours) = (theirs.escape_debug(), ours.major);
        let reason = format!(
            "is of version {theirs}, in a cluster of version {ours}: the files do not belong together"
        );
        Err(Refusal::Cluster { path: folder.into(), reason }.into())
    }

    /// The folder of the catalogs that all databases share.
    pub(crate) fn shared_folder(&self) -> PathBuf {
        self.0.directory.join("global")
    }

    /// The folder of a database's files in a tablespace.
    pub(crate) fn folder(&self, tablespace: u32, database: u32) -> PathBuf {
        self.0.directory.join(match tablespace {
            DEFAULT_TABLESPACE => format!("base/{database}"),
            _ => {
                format!("pg_tblspc/{tablespace}/{}/{database}", self.0.version.tablespace_folder())
            }
        })
    }

    pub(crate) fn open_heap(&self, path: &Path) -> Result<Heap, Error> {
        self.0.files.open_heap(&self.0.pool, path, self.open_options(), self.log_end())
    }

    pub(crate) fn open_index(&self, path: &Path, keys: Vec<KeyColumn>) -> Result<BTree, Error> {
        self.0.files.open_index(&self.0.pool, path, keys, self.open_options(), self.log_end())
    }

    pub(crate) fn relation_bytes(&self, path: &Path) -> Result<u64, Error> {
        self.0.files.relation_bytes(path)
    }

    /// A clean shutdown ends the log with a checkpoint, so no page was changed after that.
    fn log_end(&self) -> Option<Lsn> {
        Some(Lsn(self.0.control.checkpoint))
    }

    fn open_options(&self) -> OpenOptions {
        let checksums =
            if self.0.control.checksums { Checksums::Verify } else { Checksums::Ignore };
        OpenOptions { checksums, caching: self.0.caching }
    }
}

/// What the `PG_VERSION` file in `folder` says.
fn version_in(files: &Files, folder: &Path) -> Result<String, Error> {
    read(files, &folder.join("PG_VERSION"), |bytes| {
        Ok(String::from_utf8_lossy(bytes).trim().into())
    })
}

fn read_control(files: &Files, directory: &Path, version: &Version) -> Result<Control, Error> {
    read(files, &directory.join(CONTROL_FILE), |bytes| Control::parse(bytes, version))
}

/// Parses a file that is at most a page long.
fn read<T>(
    files: &Files,
    path: &Path,
    parse: impl FnOnce(&[u8]) -> Result<T, Malformed>,
) -> Result<T, Error> {
    parse(&files.first_page(path)?).map_err(|problem| Error::malformed(path, problem))
}

/// Why the server that wrote the cluster is not one whose files we know.
fn foreign_build(control: &Control, version: &Version) -> Option<String> {
    let settings = [
        ("catalog version", control.catalog_version, version.catalog),
        ("block size", control.page_size, PAGE_SIZE as u32),
        ("number of blocks in a segment", control.segment_pages, SEGMENT_PAGES as u32),
        ("maximum alignment", control.max_alignment, 8),
        ("identifier size", control.name_size, NAME_SIZE.into()),
    ];
    let (setting, theirs, ours) = settings.into_iter().find(|(_, theirs, ours)| theirs != ours)?;
    Some(format!("was written by a build whose {setting} is {theirs}; only {ours} can be read"))
}

/// Why the cluster's files may lag behind its log. `markers` are those that it has.
fn unsettled(markers: &[&str], control: &Control) -> Option<String> {
    // Starting a server changes the files, so no advice is to start one on a directory that may be
    // someone's only backup.
    const RECOVER: &str = "recover a copy: copy the directory, start a server on the copy";
    const FINISH: &str = "stop it cleanly, and read the copy";
    let has = |file: &str| markers.contains(&file);
    let (what, then) = match control.state {
        _ if has("standby.signal") => ("is a standby", "promote it"),
        _ if has("backup_label") => ("is a backup that has not been recovered", "let it recover"),
        _ if has("recovery.signal") || has("recovery.conf") => {
            ("is set to recover from archived logs", "let it recover")
        }
        State::StoppedInRecovery => ("was shut down in recovery, as a standby is", "promote it"),
        State::Recovering => ("is running in recovery, or crashed in it", "let it recover"),
        State::Running => {
            return Some(format!(
                "is running, or was not shut down cleanly; if a server runs on it, stop that \
                 cleanly; otherwise {RECOVER}, {FINISH}"
            ));
        }
        State::Stopped if has(LOCK_FILE) => {
            return Some(format!(
                "has a {LOCK_FILE} file, so a server may be running; stop it cleanly first"
            ));
        }
        State::Stopped => return None,
    };
    Some(format!("{what}, so its files may lag behind its log; {RECOVER}, {then}, {FINISH}"))
}
