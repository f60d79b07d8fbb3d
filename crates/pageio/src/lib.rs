//! Page I/O behind one trait: io_uring, worker threads, blocking calls and a simulated device.
//!
//! A [`Request`] owns its [`File`] and its [`Buffer`] until an [`Engine`] hands it back as a
//! [`Completion`], so nothing that the caller drops or forgets can free memory under the kernel.
//!
//! ```
//! use pageio::{Buffer, EngineKind, File, OpenOptions, Request, Wait};
//! use std::sync::Arc;
//!
//! # let dir = tempfile::tempdir()?;
//! # let path = dir.path().join("pages");
//! # std::fs::write(&path, [7; 8192])?;
//! let engine = EngineKind::Auto.start()?;
//! let file = Arc::new(File::open(&path, OpenOptions::default())?);
//! engine.submit(&mut vec![Request::read(file, 4096, Buffer::zeroed(4096), 0)]);
//!
//! let mut finished = Vec::new();
//! while finished.is_empty() {
//!     engine.collect(&mut finished, Wait::ForOne);
//! }
//! let (result, _buffer) = finished.remove(0).into_parts();
//! assert_eq!(result?, 4096);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod blocking;
mod buffer;
mod engine;
mod error;
mod file;
mod kind;
mod mailbox;
mod mapping;
mod request;
mod simulator;
mod sys;
#[cfg(test)]
mod tests;
mod threads;
#[cfg(all(target_os = "linux", feature = "tokio-uring"))]
mod tokio_ring;
#[cfg(target_os = "linux")]
mod uring;

pub use buffer::Buffer;
pub use engine::{Doorbell, Engine, EngineInfo, Wait};
pub use error::Error;
pub use file::{Anchor, Caching, File, FileIdentity, Mode, OpenOptions};
pub use kind::EngineKind;
pub use mapping::Mapping;
pub use request::{Completion, Operation, Request};
pub use simulator::{Counters, Device, Fault, LoggedRequest, Quirks, Share, Simulator};
pub use sys::{
    memory::AfterFork,
    monotonic_ns,
    process::{PerProcess, Process},
};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks `mutex` even if poisoned, so that an engine still drains while a panic unwinds.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

const _: () = {
    const fn send_and_sync<T: Send + Sync>() {}
    send_and_sync::<Anchor>();
    send_and_sync::<Mapping>();
    send_and_sync::<Request>();
    send_and_sync::<Completion>();
};
