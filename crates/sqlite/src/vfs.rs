//! Setting a VFS up, and opening databases on it.

use std::{
    ffi::c_int,
    io::{self, ErrorKind},
    path::Path,
};

use bufmgr::{Pool, pageio::PerProcess};

use crate::{
    failure::Failure,
    ffi::{self, Host, StockFile},
    local::{Local, Snapshots},
    parameters::Parameters,
    pools::Pools,
    reader::Reader,
};

/// Registers the VFS `foreread` with the SQLite that this program is linked with, unless it is
/// there already. It does not become the default.
///
/// # Errors
/// If SQLite cannot start, or lacks its VFS `unix`.
pub fn register() -> io::Result<()> {
    register_with(Host::linked())
}

pub(crate) fn register_with(host: Host) -> io::Result<()> {
    match ffi::register(host, Vfs::named("foreread")) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        result => result,
    }
}

/// A VFS with settings of your own, for when [`register`] will not do.
#[must_use]
pub struct Vfs {
    pub(crate) name: String,
    pool: Option<Pool>,
    #[cfg(feature = "urls")]
    object_settings: Option<Vec<(String, String)>>,
    shared: PerProcess<Shared>,
}

/// What its connections have in common. A forked child starts afresh.
#[derive(Default)]
struct Shared {
    pools: Pools,
    snapshots: Snapshots,
    #[cfg(feature = "urls")]
    objects: crate::remote::Objects,
}

impl Vfs {
    /// One that a URI chooses with `vfs=name`.
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            pool: None,
            #[cfg(feature = "urls")]
            object_settings: None,
            shared: PerProcess::new(),
        }
    }

    /// Reads into your pool, whatever its page size, instead of starting one.
    pub fn pool(self, pool: Pool) -> Self {
        Self { pool: Some(pool), ..self }
    }

    /// The endpoint, keys and other settings for `url`, in place of the process's variables. They
    /// have the same names, such as `AWS_ENDPOINT_URL`.
    #[cfg(feature = "urls")]
    pub fn object_settings(
        self,
        settings: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        let settings = settings.into_iter().map(|(name, value)| (name.into(), value.into()));
        Self { object_settings: Some(settings.collect()), ..self }
    }

    /// Registers it with the SQLite that this program is linked with, for as long as that runs.
    ///
    /// # Errors
    /// `AlreadyExists` if its name is taken; otherwise as for [`register`].
    pub fn register(self) -> io::Result<()> {
        ffi::register(Host::linked(), self)
    }

    /// Opens a database. A local one is at `path`, and SQLite's own VFS opens it with `open_stock`.
    pub(crate) fn open(
        &'static self,
        path: &Path,
        parameters: &Parameters,
        open_stock: impl FnOnce() -> Result<StockFile, c_int>,
    ) -> Result<Reader, Failure> {
        let shared = self.shared.get();
        let pool = shared.pools.join(self.pool.as_ref(), parameters.pool_bytes)?;
        let storage = match &parameters.url {
            None => {
                let stock = open_stock().map_err(|code| why_not_opened(path, code))?;
                Local::new(stock, path, parameters, pool, &shared.snapshots).into()
            }
            #[cfg(feature = "urls")]
            Some(url) => {
                let settings = self.object_settings.as_deref();
                shared.objects.open(url, settings, parameters, pool)?.into()
            }
            #[cfg(not(feature = "urls"))]
            Some(_) => return Err(Failure::cannot_open("url= needs the cargo feature `urls`")),
        };
        Ok(Reader::new(storage, parameters))
    }
}

/// Words for the `code` with which SQLite's own VFS has just failed to open `path`. The file is not
/// opened to find out more, since closing it again would release the process's locks.
fn why_not_opened(path: &Path, code: c_int) -> Failure {
    let why = match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            format!("{error}; this VFS only reads, so to create it give its URI vfs=unix")
        }
        Err(error) => error.to_string(),
        Ok(_) => "SQLite's own VFS cannot open it for reading".into(),
    };
    Failure::new(code, format!("cannot open {}: {why}", path.display()))
}
