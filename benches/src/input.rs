//! The gibibyte of pages that page-level benchmarks read.

use std::path::PathBuf;

use anyhow::Result;

use crate::data;
use crate::postgres::{Checksums, Cluster, IoMethod, Server, Settings};

/// With PostgreSQL, the first segment of one of its tables; without, a file of random bytes.
#[derive(Debug)]
pub struct Input {
    /// The file, of [`GIB_PAGES`](data::GIB_PAGES) pages.
    pub path: PathBuf,
    cluster: Option<Cluster>,
}

impl Input {
    /// PostgreSQL's name for the file.
    pub const TABLE: &str = "indexed";

    /// No other contender verifies these pages, so PostgreSQL does not either.
    pub const SETTINGS: Settings =
        Settings { io_method: IoMethod::Worker, buffers_mib: 128, checksums: Checksums::Off };

    /// Finds the file, or makes it.
    pub fn find() -> Result<Input> {
        let cluster = Cluster::find()?;
        let path = match &cluster {
            Some(cluster) => cluster.table_file(Self::TABLE)?,
            None => data::random_file(1024)?,
        };
        Ok(Input { path, cluster })
    }

    /// A server, if PostgreSQL is installed.
    pub fn server(&self, settings: Settings) -> Result<Option<Server>> {
        self.cluster.as_ref().map(|cluster| Server::start(cluster, settings)).transpose()
    }

    /// A server for each I/O method, if PostgreSQL is installed.
    pub fn servers(&self, settings: Settings) -> Result<Vec<Server>> {
        let start = |cluster| Server::start_each_method(cluster, settings);
        self.cluster.as_ref().map_or(Ok(Vec::new()), start)
    }
}
