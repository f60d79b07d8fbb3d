//! Databases that are objects. Each is one version, which nothing changes, so there are no locks.

use std::{
    collections::HashMap,
    io::ErrorKind,
    sync::{Arc, Mutex, Weak},
};

use bufmgr::{File, FileOptions};
use foreread_objects::{Location, Object};
use libsqlite3_sys::{SQLITE_IOERR_READ, SQLITE_IOERR_SHORT_READ};
use read_stream::ReadAt;

use crate::{failure::Failure, format::Layout, lock, parameters::Parameters, pools::LazyPool};

type Settings = [(String, String)];

struct Version {
    location: Location,
    object: Arc<Object>,
    file: File,
}

/// The latest version that is open of each URL.
#[derive(Default)]
pub(crate) struct Objects(Mutex<HashMap<String, Weak<Version>>>);

pub(crate) struct Remote {
    version: Arc<Version>,
    _pool: Arc<LazyPool>,
}

fn locate(url: &str, settings: Option<&Settings>) -> bufmgr::Result<Location> {
    match settings {
        Some(settings) => Location::parse_with(url, settings.iter().cloned()),
        None => Location::parse(url),
    }
}

impl Objects {
    /// Opens the version that `url` has now, and shares its pages with the other connections to it.
    pub(crate) fn open(
        &self,
        url: &str,
        settings: Option<&Settings>,
        parameters: &Parameters,
        pool: Arc<LazyPool>,
    ) -> Result<Remote, Failure> {
        let version = self.version(url, settings, &pool).map_err(Failure::cannot_open)?;
        let remote = Remote { version, _pool: pool };
        if !parameters.is_immutable
            && remote.has_log(url, settings).map_err(Failure::cannot_open)?
        {
            return Err(Failure::cannot_open(format!(
                "{} has a write-ahead log beside it, whose changes would be missed: store a \
                 checkpointed copy, or ignore the log with immutable=1",
                remote.file().path().display()
            )));
        }
        Ok(remote)
    }

    fn version(
        &self,
        url: &str,
        settings: Option<&Settings>,
        pool: &LazyPool,
    ) -> bufmgr::Result<Arc<Version>> {
        let latest = |open: &HashMap<String, Weak<Version>>| open.get(url)?.upgrade();
        let known = latest(&lock(&self.0));
        let location = known.map_or_else(|| locate(url, settings), |it| Ok(it.location.clone()))?;
        let object = Arc::new(location.open()?);
        // One that was gone for a while fails its reads for good, though it is back with its ETag.
        let is_same = |it: &Object| it.meta().e_tag == object.meta().e_tag && !it.is_replaced();

        let mut open = lock(&self.0);
        if let Some(same) = latest(&open).filter(|it| is_same(&it.object)) {
            return Ok(same);
        }
        let file = pool.start()?.attach(object.clone(), FileOptions::read_only().any_length())?;
        let version = Arc::new(Version { location, object, file });
        open.retain(|_, version| version.strong_count() > 0);
        open.insert(url.into(), Arc::downgrade(&version));
        Ok(version)
    }
}

impl Remote {
    pub(crate) fn file(&self) -> &File {
        &self.version.file
    }

    /// Whether it is in WAL mode and was stored with a log that is not empty. A signed URL gives no
    /// way to ask for its neighbour.
    fn has_log(&self, url: &str, settings: Option<&Settings>) -> bufmgr::Result<bool> {
        let mut header = [0; Layout::HEADER_BYTES];
        self.file().read_at(&mut header, 0)?;
        // A fragment is no part of the name.
        let url = url.split_once('#').map_or(url, |(before, _)| before);
        if url.contains('?') || !Layout::parse(&header).is_some_and(Layout::is_wal) {
            return Ok(false);
        }
        // To one who may not list a bucket, S3 says that a missing object is forbidden.
        let is_absent = |kind| matches!(kind, ErrorKind::NotFound | ErrorKind::PermissionDenied);
        match locate(&format!("{url}-wal"), settings)?.open() {
            Ok(log) => Ok(log.meta().size > 0),
            Err(error) if is_absent(error.kind()) => Ok(false),
            Err(error) => Err(error),
        }
    }

    pub(crate) fn read(&self, buffer: &mut [u8], offset: u64) -> Result<(), Failure> {
        let read = self.file().read_at(buffer, offset);
        let rest = &mut buffer[read.map_err(|why| Failure::new(SQLITE_IOERR_READ, why))?..];
        // SQLite relies on zeroes past the end.
        rest.fill(0);
        if rest.is_empty() { Ok(()) } else { Err(SQLITE_IOERR_SHORT_READ.into()) }
    }
}
