//! An argument that is a path or a URL.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use bufmgr::pagestore::PageStore;
use bufmgr::{File, FileOptions, Pool};
use foreread_objects::Location;
use pgdata::{Cluster, Directory};
use qdepth::units::{bytes, count};

use crate::Usage;
use crate::options::Setup;
use crate::output::note;

/// Where a file or a data directory is.
pub enum Place {
    Local(PathBuf),
    Url(Location),
}

/// One of an unknown scheme counts unless it names a file, so that it is refused as a URL, and
/// without its signature.
pub fn is_url(argument: &Path) -> bool {
    let text = argument.to_string_lossy();
    let has_scheme = text.split_once("://").is_some_and(|(scheme, _)| !scheme.contains('/'));
    Location::is_url(&text) || (has_scheme && !argument.exists())
}

/// Whether `file` was opened by a URL.
pub fn is_object(file: &File) -> bool {
    Location::is_url(&file.path().to_string_lossy())
}

impl Place {
    /// It is not left to clap, whose complaint would repeat the URL with its signature.
    pub fn of(argument: &Path, setup: &Setup) -> Result<Self> {
        if !is_url(argument) {
            return Ok(Self::Local(argument.into()));
        }
        let local_options = [
            ("direct", setup.direct),
            ("buffered", setup.buffered),
            ("device", setup.device.is_some()),
        ];
        if let Some((option, _)) = local_options.into_iter().find(|&(_, is_given)| is_given) {
            bail!(Usage(format!("--{option} is for local files, and cannot go with a URL")));
        }
        let Some(url) = argument.to_str() else { bail!(Usage("a URL must be UTF-8".into())) };
        Ok(Self::Url(Location::parse(url).map_err(|error| Usage(error.to_string()))?))
    }

    /// The file, and the most reads that it can have in flight.
    pub fn open_file(&self, pool: &Pool, setup: &Setup) -> Result<(File, usize)> {
        let options = FileOptions::read_only().caching(setup.caching());
        Ok(match self {
            Self::Local(path) => (pool.open(path, options)?, pool.engine().max_depth),
            Self::Url(location) => {
                let object = location.open()?;
                let max_depth = object.info().max_depth;
                (pool.attach(object, options)?, max_depth)
            }
        })
    }

    pub fn open_cluster(&self, pool: &Pool, setup: &Setup) -> Result<Cluster> {
        Ok(match self {
            Self::Local(path) => Cluster::open(pool, path, setup.caching())?,
            Self::Url(location) => Cluster::attach(pool, Objects(location.clone()))?,
        })
    }

    /// Says what a store will bill for.
    pub fn note_traffic(&self) {
        if let Self::Url(location) = self {
            let traffic = location.traffic();
            let (requests, received) = (count(traffic.requests), bytes(traffic.bytes));
            note(format_args!("in all, {requests} requests brought {received}"));
        }
    }
}

/// A data directory in object storage.
struct Objects(Location);

impl Directory for Objects {
    fn name(&self) -> &Path {
        self.0.name()
    }

    fn open(&self, relative: &str) -> bufmgr::Result<Arc<dyn PageStore>> {
        Ok(Arc::new(self.0.join(relative)?.open()?))
    }
}
