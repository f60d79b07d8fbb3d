//! How to open a file.

use std::{fmt, marker::PhantomData};

use pageio::{Caching, Mode};

use super::{ReadOnly, Writable};
use crate::{HookError, sync::Arc};

/// When a writable file's dirty pages may go to the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WritePolicy {
    /// Whenever the pool needs their frames, once the
    /// [`before_write`](FileOptions::before_write) hook agrees.
    Steal,
    /// Only when the file is told to flush them.
    NoSteal {
        /// The most pages that may be dirty at once; one more is [`Error::DirtyLimit`](crate::Error::DirtyLimit).
        dirty_limit: usize,
    },
}

type Check = Arc<dyn Fn(u64, &[u8]) -> Result<(), HookError> + Send + Sync>;
type Seal = Arc<dyn Fn(u64, &mut [u8]) + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct Hooks {
    pub(crate) verify: Option<Check>,
    pub(crate) before_write: Option<Check>,
    pub(crate) seal: Option<Seal>,
}

/// Options of [`Pool::open`](crate::Pool::open).
///
/// A hook gets a block number and the page's bytes. It runs on a thread that is using the pool,
/// with no lock of the pool's held, and may use the pool for pages other than those it is given.
#[derive(Clone)]
#[must_use]
pub struct FileOptions<A = ReadOnly> {
    pub(super) mode: Mode,
    pub(super) policy: Option<WritePolicy>,
    pub(super) caching: Caching,
    pub(super) header_bytes: u64,
    pub(super) segment_pages: Option<u64>,
    pub(super) hooks: Hooks,
    access: PhantomData<A>,
}

impl<A> FileOptions<A> {
    fn new(mode: Mode, policy: Option<WritePolicy>) -> Self {
        Self {
            mode,
            policy,
            caching: Caching::Auto,
            header_bytes: 0,
            segment_pages: None,
            hooks: Hooks::default(),
            access: PhantomData,
        }
    }

    /// Block 0 starts this far into the file, or into its first segment. The pool never touches
    /// the header. Direct I/O needs it to be a multiple of the disk's sector.
    pub fn header_bytes(self, bytes: u64) -> Self {
        Self { header_bytes: bytes, ..self }
    }

    /// The file is split every `pages` pages, into `path`, `path.1`, `path.2` and so on.
    pub fn segment_pages(self, pages: u64) -> Self {
        Self { segment_pages: Some(pages), ..self }
    }

    /// Direct or buffered I/O. The default is direct where the file system takes it.
    pub fn caching(self, caching: Caching) -> Self {
        Self { caching, ..self }
    }

    /// Checks each page once after it is read, just before its first use. A refusal is
    /// [`Error::Verify`](crate::Error::Verify) for that page alone.
    ///
    /// A page that a file was extended by, and that was never written, is all zeroes.
    pub fn verify(
        mut self,
        hook: impl Fn(u64, &[u8]) -> Result<(), HookError> + Send + Sync + 'static,
    ) -> Self {
        self.hooks.verify = Some(Arc::new(hook));
        self
    }
}

impl FileOptions<ReadOnly> {
    /// For a file that nothing changes while it is open.
    pub fn read_only() -> Self {
        Self::new(Mode::Read, None)
    }
}

impl FileOptions<Writable> {
    /// For a file that is changed through this pool, and by nothing else.
    pub fn writable(policy: WritePolicy) -> Self {
        Self::new(Mode::Write, Some(policy))
    }

    /// Creates the file if it is missing. Its name is durable after the first sync.
    pub fn create(self) -> Self {
        Self { mode: Mode::Create, ..self }
    }

    /// Log before data: sees each image that is about to be written, and returns once the log
    /// covers it. On an error the page stays dirty.
    ///
    /// Under [`WritePolicy::Steal`] any pin can come to run it, so do not pin while holding a lock
    /// that it takes. It may run when every frame is dirty, so pin beforehand any page that it needs.
    pub fn before_write(
        mut self,
        hook: impl Fn(u64, &[u8]) -> Result<(), HookError> + Send + Sync + 'static,
    ) -> Self {
        self.hooks.before_write = Some(Arc::new(hook));
        self
    }

    /// Has the last word on each image that is written, to set its checksum. The cached page does
    /// not change.
    pub fn seal(mut self, hook: impl Fn(u64, &mut [u8]) + Send + Sync + 'static) -> Self {
        self.hooks.seal = Some(Arc::new(hook));
        self
    }
}

impl<A> fmt::Debug for FileOptions<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileOptions")
            .field("policy", &self.policy)
            .field("caching", &self.caching)
            .field("header_bytes", &self.header_bytes)
            .field("segment_pages", &self.segment_pages)
            .finish_non_exhaustive()
    }
}
