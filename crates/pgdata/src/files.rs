//! Reaching a cluster's files, whether they are local or stores.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use btree::{BTree, KeyColumn};
use bufmgr::Pool;
use heapam::relation::map_path;
use heapam::{Heap, Lsn, OpenOptions, PAGE_SIZE};

use crate::Error;
use crate::stores::{Stores, at_once};

#[derive(Clone)]
pub(crate) enum Files {
    Local,
    Stores(Arc<Stores>),
}

impl Files {
    /// Whether `directory` has a file called `name`. An error if it cannot be looked into.
    pub(crate) fn has_file(&self, directory: &Path, name: &str) -> Result<bool, Error> {
        let path = directory.join(name);
        let Self::Stores(stores) = self else {
            let metadata = directory.metadata().map_err(|cause| Error::file(directory, cause))?;
            return Ok(metadata.is_dir() && path.try_exists().unwrap_or(true));
        };
        Ok(stores.find(&path)?.is_some())
    }

    /// Those of `names` that are in `directory`, be it as links that lead nowhere.
    pub(crate) fn present<'n, const N: usize>(
        &self,
        directory: &Path,
        names: [&'n str; N],
    ) -> Result<Vec<&'n str>, Error> {
        let Self::Stores(stores) = self else {
            let is_present = |name: &&str| directory.join(name).symlink_metadata().is_ok();
            return Ok(names.into_iter().filter(is_present).collect());
        };
        let found = at_once(names, |name| Ok(stores.find(&directory.join(name))?.map(|_| name)))?;
        Ok(found.into_iter().flatten().collect())
    }

    /// A file's first page, or as much as it has.
    pub(crate) fn first_page(&self, path: &Path) -> Result<Vec<u8>, Error> {
        if let Self::Stores(stores) = self {
            return stores.read_start(path, PAGE_SIZE);
        }
        let mut bytes = Vec::with_capacity(PAGE_SIZE);
        open_regular(path)
            .and_then(|file| file.take(PAGE_SIZE as u64).read_to_end(&mut bytes))
            .map_err(|cause| Error::file(path, cause))?;
        Ok(bytes)
    }

    /// A whole page of a segment of a transaction log.
    pub(crate) fn log_page(&self, path: &Path, page: u32) -> Result<Vec<u8>, Error> {
        let (mut bytes, offset) = (vec![0; PAGE_SIZE], page as usize * PAGE_SIZE);
        let read = match self {
            Self::Local => {
                open_regular(path).and_then(|it| it.read_exact_at(&mut bytes, offset as u64))
            }
            Self::Stores(stores) => {
                stores.log_segment(path)?.get(offset..).unwrap_or_default().read_exact(&mut bytes)
            }
        };
        read.map(|()| bytes).map_err(|cause| Error::file(path, cause))
    }

    /// The size of the relation whose first segment is `path`.
    pub(crate) fn relation_bytes(&self, path: &Path) -> Result<u64, Error> {
        if let Self::Stores(stores) = self {
            return stores.relation_bytes(path);
        }
        let first = path.metadata().map_err(|cause| Error::file(path, cause))?.len();
        let later =
            (1_u32..).map_while(|n| path.with_added_extension(n.to_string()).metadata().ok());
        Ok(first + later.map(|segment| segment.len()).sum::<u64>())
    }

    pub(crate) fn open_heap(
        &self,
        pool: &Pool,
        path: &Path,
        options: OpenOptions,
        log_end: Option<Lsn>,
    ) -> Result<Heap, Error> {
        let Self::Stores(stores) = self else {
            return Ok(Heap::open_up_to(pool, path, options, log_end)?);
        };
        let (rows, map) = (stores.relation(path)?, stores.find_relation(&map_path(path))?);
        Ok(Heap::attach(pool, rows, map, options.checksums, log_end)?)
    }

    pub(crate) fn open_index(
        &self,
        pool: &Pool,
        path: &Path,
        keys: Vec<KeyColumn>,
        options: OpenOptions,
        log_end: Option<Lsn>,
    ) -> Result<BTree, Error> {
        Ok(match self {
            Self::Local => BTree::open_up_to(pool, path, keys, options, log_end)?,
            Self::Stores(stores) => {
                BTree::attach(pool, stores.relation(path)?, keys, options.checksums, log_end)?
            }
        })
    }
}

/// Opens a file, unless it is one, such as a pipe, that could block for ever.
fn open_regular(path: &Path) -> io::Result<File> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    File::open(path)
}
