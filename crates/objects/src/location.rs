//! Naming and opening objects.

use std::{fmt, io::ErrorKind, sync::Arc, time::Duration};

use bufmgr::{Error, Result, pageio, pagestore::Estimate};
use object_store::{ObjectStore, path::Path};

use crate::{Object, Traffic, runtime::Runtime, service::Service};

/// What a large cloud's store gives one machine in its own region.
const FIRST_GUESS: Estimate = Estimate {
    latency: Duration::from_millis(30),
    requests_per_second: 3500.0,
    bytes_per_second: 1e9,
};

/// An object, or a folder of objects, that may or may not exist.
///
/// Its clones, and all that are [joined](Self::join) to it, share one client and its connections,
/// and are one device to a pool. So make one for a bucket, and join the objects' names to it.
#[derive(Clone)]
pub struct Location {
    pub(crate) service: Arc<Service>,
    pub(crate) path: Path,
    /// What errors and traces call it. It holds no secret.
    pub(crate) name: Arc<std::path::Path>,
    pub(crate) first_guess: Estimate,
    /// The store was made for one web address, so its root is an object and not a bucket.
    pub(crate) is_web: bool,
    /// Its URL in a bucket ends in a slash, which `path` cannot hold.
    pub(crate) is_folder: bool,
    /// Fetches a web address whose path ends in a slash. The service's store leaves that out, since
    /// it puts one before each name that is joined to it.
    pub(crate) exact_store: Option<Arc<dyn ObjectStore>>,
}

pub(crate) fn cannot_open(name: &str, kind: ErrorKind, why: impl ToString) -> Error {
    Error::Open {
        path: std::path::Path::new(name).into(),
        cause: pageio::Error::new(kind, why.to_string()),
    }
}

impl Location {
    /// `path` in a store that you have set up, with its own credentials, retries and timeouts.
    ///
    /// A client's connections are served by the runtime that opened them. If you also use `store`
    /// on a runtime of yours, that must keep running while the pool reads.
    ///
    /// # Errors
    /// If `path` is not an object's, as with `..` or `//` in it, or no thread can be started.
    pub fn new(store: Arc<dyn ObjectStore>, path: &str) -> Result<Self> {
        let parsed =
            Path::parse(path).map_err(|it| cannot_open(path, ErrorKind::InvalidInput, it))?;
        Self::named(store, parsed, path)
    }

    pub(crate) fn named(store: Arc<dyn ObjectStore>, path: Path, name: &str) -> Result<Self> {
        let runtime = Runtime::get().map_err(|it| cannot_open(name, it.kind(), it))?;
        let service = Arc::new(Service::new(store, runtime));
        let name = std::path::Path::new(name).into();
        Ok(Self {
            service,
            path,
            name,
            first_guess: FIRST_GUESS,
            is_web: false,
            is_folder: false,
            exact_store: None,
        })
    }

    /// What lies at `relative`, such as `2024/part-0.parquet`, in this folder.
    ///
    /// # Errors
    /// If `relative` has `..` or `//` in it, or a control character.
    pub fn join(&self, relative: &str) -> Result<Self> {
        let name = self.name.join(relative.trim_start_matches('/'));
        let relative = Path::parse(relative)
            .map_err(|it| cannot_open(&name.to_string_lossy(), ErrorKind::InvalidInput, it))?;
        let path = self.path.parts().chain(relative.parts()).collect();
        Ok(Self { path, name: name.into(), is_folder: false, exact_store: None, ..self.clone() })
    }

    /// What a pool takes the store's reads to cost until it has measured some. The default is a
    /// cloud's store seen from its own region: 30 ms, 3,500 requests and 1 GB a second.
    #[must_use]
    pub fn with_first_guess(self, first_guess: Estimate) -> Self {
        Self { first_guess, ..self }
    }

    /// What errors and traces call it: its URL without any signature, or its path.
    pub fn name(&self) -> &std::path::Path {
        &self.name
    }

    /// The store and the path in it, for what a pool does not do, such as listing or writing.
    /// [`new`](Self::new) says what to heed when you use them.
    pub fn store_and_path(&self) -> (&Arc<dyn ObjectStore>, &Path) {
        (&self.service.store, &self.path)
    }

    /// What has been asked of the store, for all the locations that share it.
    pub fn traffic(&self) -> Traffic {
        self.service.counters.snapshot()
    }

    /// Finds the object's length and its present version, with one request. It blocks.
    ///
    /// # Errors
    /// [`Error::Open`], whose [kind](Error::kind) is `NotFound` if there is no such object. A
    /// server is refused if it ignores ranges, or gives no strong ETag to tell versions apart by.
    pub fn open(&self) -> Result<Object> {
        self.opened(self.service.runtime.wait_for(Object::open(self.clone())))
    }

    /// As [`open`](Self::open), without blocking the executor, whichever it is.
    ///
    /// # Errors
    /// As for `open`.
    pub async fn open_async(&self) -> Result<Object> {
        self.opened(self.service.runtime.run(Object::open(self.clone())).await)
    }

    fn opened(&self, outcome: Option<Result<Object, pageio::Error>>) -> Result<Object> {
        let lost = || match self.service.runtime.is_ours() {
            true => "its store has panicked",
            false => "its location belongs to the process that this one was forked from",
        };
        outcome
            .unwrap_or_else(|| Err(pageio::Error::new(ErrorKind::Other, lost())))
            .map_err(|cause| Error::Open { path: self.name.clone(), cause })
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Location").field(&self.name).finish()
    }
}
