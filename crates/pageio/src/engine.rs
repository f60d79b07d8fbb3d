//! The trait that every way of doing I/O implements.

use crate::{Completion, Request, monotonic_ns};
use std::fmt;

/// Runs [`Request`]s and hands them back as [`Completion`]s.
///
/// Requests in flight together are not ordered: wait for a write before asking for the sync that is
/// to cover it, and for one sync of a file before the next. Dropping an engine waits for its requests.
///
/// The trait is safe to implement. A request owns its memory, so a wrong engine can lose or garble
/// data but cannot cause undefined behaviour.
///
/// ```
/// use pageio::{Completion, Engine, EngineInfo, Request, Wait};
/// use std::sync::Mutex;
///
/// #[derive(Default)]
/// struct Inline(Mutex<Vec<Completion>>);
///
/// impl Engine for Inline {
///     fn info(&self) -> EngineInfo {
///         EngineInfo { name: "inline", simulated: false, max_depth: 1, fallback: None }
///     }
///     fn submit(&self, requests: &mut Vec<Request>) {
///         self.0.lock().unwrap().extend(requests.drain(..).map(Request::run));
///     }
///     fn collect(&self, completions: &mut Vec<Completion>, _: Wait) {
///         completions.append(&mut self.0.lock().unwrap());
///     }
/// }
/// ```
pub trait Engine: Send + Sync + 'static {
    /// What this engine is.
    fn info(&self) -> EngineInfo;

    /// Drains `requests` and starts them as one batch.
    ///
    /// What exceeds the engine's depth queues inside it. Each request comes back exactly once,
    /// failures included. This never waits for a thread that is blocked in [`collect`](Self::collect).
    fn submit(&self, requests: &mut Vec<Request>);

    /// Appends finished requests to `completions`.
    ///
    /// Any thread may collect any request, whatever its submitter is doing and even if it has exited.
    fn collect(&self, completions: &mut Vec<Completion>, wait: Wait);

    /// The engine's clock: [`monotonic_ns`], or virtual time on a simulated device.
    fn now_ns(&self) -> u64 {
        monotonic_ns()
    }

    /// Lets virtual time pass until `now_ns`, if that is later. A real clock ignores this.
    fn skip_to(&self, _now_ns: u64) {}

    /// `Some` if requests complete through the thread that submitted them, which the kernel then
    /// interrupts. Such an engine is best given a thread that does all its submitting and
    /// collecting, and that other threads call with the doorbell.
    fn doorbell(&self) -> Option<&dyn Doorbell> {
        None
    }
}

/// Wakes the thread that collects from an [`Engine`].
pub trait Doorbell: Send + Sync {
    /// Makes the current `collect` with [`Wait::ForOne`] return early, or else the next one.
    /// It does not block, and the calling thread is never interrupted because of it.
    fn ring(&self);
}

/// Whether [`Engine::collect`] may block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// Take what has finished. If nothing has, this makes no system call and allocates nothing.
    No,
    /// Block until a request finishes, which may be one that another thread submits meanwhile.
    /// Returns at once if nothing is outstanding, and may return early with nothing.
    ForOne,
}

/// Describes an engine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EngineInfo {
    /// `uring`, `threads`, `sync`, `tokio-uring` or `simulated` for the engines of this crate.
    pub name: &'static str,
    /// Whether its times are virtual.
    pub simulated: bool,
    /// The most requests that it runs at once.
    pub max_depth: usize,
    /// Why this engine runs and not the default: io_uring was refused, or `FOREREAD_IO` chose.
    pub fallback: Option<String>,
}

impl fmt::Display for EngineInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)?;
        self.fallback.iter().try_for_each(|why| write!(f, " ({why})"))
    }
}
