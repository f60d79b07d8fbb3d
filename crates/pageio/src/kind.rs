//! Choosing and starting one of the real engines.

use crate::{
    Completion, Doorbell, Engine, EngineInfo, Error, Request, Wait, blocking::Blocking,
    threads::Threads,
};
use std::{fmt, io::ErrorKind, str::FromStr, sync::Arc};

/// The environment variable that chooses what [`EngineKind::Auto`] starts.
const VARIABLE: &str = "FOREREAD_IO";

/// The engines that do real I/O.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum EngineKind {
    /// io_uring where the host allows it; otherwise worker threads, with the reason in
    /// [`EngineInfo::fallback`].
    ///
    /// The environment variable `FOREREAD_IO` overrides this with an engine's name, for hosts that
    /// kill a process for trying io_uring.
    #[default]
    Auto,
    /// One io_uring shared by all threads.
    Uring,
    /// Blocking calls on worker threads, which start on demand.
    Threads,
    /// Blocking calls on the submitting thread.
    Sync,
    /// A tokio-uring runtime on a thread of its own. Needs the cargo feature `tokio-uring`.
    TokioUring,
}

impl EngineKind {
    const ALL: [Self; 5] = [Self::Auto, Self::Uring, Self::Threads, Self::TokioUring, Self::Sync];

    /// The named engines that this build contains, for running a test on each.
    pub fn built() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(|kind| match kind {
            Self::Auto => false,
            Self::Uring => cfg!(target_os = "linux"),
            Self::TokioUring => cfg!(all(target_os = "linux", feature = "tokio-uring")),
            Self::Threads | Self::Sync => true,
        })
    }

    /// Starts an engine of this kind.
    ///
    /// # Errors
    /// If the host or this build lacks the named engine. `Auto` fails only if `FOREREAD_IO` names
    /// such an engine, or something that is no engine.
    pub fn start(self) -> Result<Arc<dyn Engine>, Error> {
        match self {
            Self::Auto => Self::start_default(),
            Self::Threads => Ok(Arc::new(Threads::default())),
            Self::Sync => Ok(Arc::new(Blocking::default())),
            #[cfg(target_os = "linux")]
            Self::Uring => Ok(Arc::new(crate::uring::Uring::start()?)),
            #[cfg(not(target_os = "linux"))]
            Self::Uring => Err(Error::new(ErrorKind::Unsupported, "io_uring exists only on Linux")),
            #[cfg(all(target_os = "linux", feature = "tokio-uring"))]
            Self::TokioUring => Ok(Arc::new(crate::tokio_ring::TokioUring::start()?)),
            #[cfg(not(all(target_os = "linux", feature = "tokio-uring")))]
            Self::TokioUring => {
                let why = "the tokio-uring engine needs Linux and the cargo feature `tokio-uring`";
                Err(Error::new(ErrorKind::Unsupported, why))
            }
        }
    }

    /// Whether [`start`](Self::start) would try io_uring, given the value of `FOREREAD_IO`.
    pub fn tries_io_uring(self) -> bool {
        let kind = if self == Self::Auto { Self::in_environment().ok() } else { Some(self) };
        matches!(kind, Some(Self::Auto | Self::Uring | Self::TokioUring))
    }

    fn in_environment() -> Result<Self, Error> {
        let value = std::env::var_os(VARIABLE).unwrap_or_default();
        if value.is_empty() { Ok(Self::Auto) } else { value.to_string_lossy().parse() }
    }

    fn start_default() -> Result<Arc<dyn Engine>, Error> {
        let in_variable = |error: Error| Error::with_context(VARIABLE, error.into());
        let kind = Self::in_environment().map_err(in_variable)?;
        let (engine, why) = match kind {
            Self::Auto => match Self::Uring.start() {
                Ok(engine) => return Ok(engine),
                Err(refusal) => (Self::Threads.start()?, refusal.to_string()),
            },
            _ => (kind.start().map_err(in_variable)?, format!("chosen by {VARIABLE}")),
        };
        Ok(Arc::new(Explained { engine, why }))
    }

    fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Uring => "uring",
            Self::Threads => "threads",
            Self::Sync => "sync",
            Self::TokioUring => "tokio-uring",
        }
    }
}

/// A real engine, and why it runs in place of the default.
struct Explained {
    engine: Arc<dyn Engine>,
    why: String,
}

impl Engine for Explained {
    fn info(&self) -> EngineInfo {
        let mut info = self.engine.info();
        info.fallback.get_or_insert_with(|| self.why.clone());
        info
    }

    fn submit(&self, requests: &mut Vec<Request>) {
        self.engine.submit(requests);
    }

    fn collect(&self, completions: &mut Vec<Completion>, wait: Wait) {
        self.engine.collect(completions, wait);
    }

    fn doorbell(&self) -> Option<&dyn Doorbell> {
        self.engine.doorbell()
    }
}

impl fmt::Display for EngineKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for EngineKind {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::ALL.into_iter().find(|kind| kind.name() == text).ok_or_else(|| {
            let names = Self::ALL.map(Self::name).join(", ");
            Error::new(ErrorKind::InvalidInput, format!("{text:?} is not one of {names}"))
        })
    }
}
