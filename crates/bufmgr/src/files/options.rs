//! How to open a file.

use std::{fmt, marker::PhantomData};

use pageio::{Caching, Mode};
use pagestore::{LocalOptions, Locking};

use crate::{
    error::HookError,
    id::{ReadOnly, Writable},
    sync::Arc,
};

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
type Decode = Arc<dyn Fn(u64, &mut [u8]) -> Result<(), HookError> + Send + Sync>;
type Seal = Arc<dyn Fn(u64, &mut [u8]) + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct Hooks {
    pub(super) decode: Option<Decode>,
    pub(super) verify: Option<Check>,
    pub(crate) before_write: Option<Check>,
    pub(crate) seal: Option<Seal>,
}

/// Options of [`Pool::open`](crate::Pool::open) and [`Pool::attach`](crate::Pool::attach).
///
/// A hook gets a block number and the page's bytes. It runs on a thread that is using the pool, or
/// on one of the pool's own, with no lock of the pool's held. It may use the pool for pages other
/// than those it is given.
#[derive(Clone)]
#[must_use]
pub struct FileOptions<A = ReadOnly> {
    pub(super) policy: Option<WritePolicy>,
    pub(super) header_bytes: u64,
    pub(super) any_length: bool,
    mode: Mode,
    caching: Caching,
    locking: Locking,
    segment_pages: Option<u64>,
    pub(super) hooks: Hooks,
    access: PhantomData<A>,
}

impl<A> FileOptions<A> {
    fn new(mode: Mode, policy: Option<WritePolicy>) -> Self {
        Self {
            mode,
            policy,
            caching: Caching::Auto,
            locking: Locking::On,
            header_bytes: 0,
            any_length: false,
            segment_pages: None,
            hooks: Hooks::default(),
            access: PhantomData,
        }
    }

    /// Block 0 starts this far into the file, or into its first segment. The header is not
    /// cached; see [`File::read_header`](crate::File::read_header). Direct I/O needs it to be a
    /// multiple of the disk's sector.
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

    /// Whether the file is locked while it is open. By default it is: exclusively for writing, and
    /// shared for reading.
    pub fn locking(self, locking: Locking) -> Self {
        Self { locking, ..self }
    }

    /// Undoes [`seal`](FileOptions::seal), as by decrypting: it changes each page in place after it
    /// is read, before [`verify`](Self::verify) sees it. A refusal is
    /// [`Error::Decode`](crate::Error::Decode) for that page alone.
    ///
    /// A page that a file was extended by, and that was never written, was never sealed either. It
    /// comes as zeroes, which the hook should leave as they are, or refuse.
    pub fn decode(
        mut self,
        hook: impl Fn(u64, &mut [u8]) -> Result<(), HookError> + Send + Sync + 'static,
    ) -> Self {
        self.hooks.decode = Some(Arc::new(hook));
        self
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

    pub(crate) fn for_local_file(&self, page_size: usize) -> LocalOptions {
        let mut local = LocalOptions::new(page_size);
        (local.mode, local.caching, local.locking) = (self.mode, self.caching, self.locking);
        (local.header_bytes, local.segment_pages) = (self.header_bytes, self.segment_pages);
        local
    }

    /// An option that is set, and that has a meaning only for a file that is opened by its path.
    pub(crate) fn needs_a_path(&self) -> Option<&'static str> {
        let options = [
            ("create", self.mode == Mode::Create),
            ("caching", self.caching != Caching::Auto),
            ("locking", self.locking != Locking::On),
            ("segment_pages", self.segment_pages.is_some()),
        ];
        options.into_iter().find_map(|(name, is_set)| is_set.then_some(name))
    }
}

impl FileOptions<ReadOnly> {
    /// For a file that nothing changes while it is open.
    pub fn read_only() -> Self {
        Self::new(Mode::Read, None)
    }

    /// The file is bytes rather than pages, so it may end inside a page. That page is then filled
    /// up with zeroes, which hooks do not see. Without this it is taken for damage, and reading it
    /// is [`Error::PartialPage`](crate::Error::PartialPage).
    pub fn any_length(self) -> Self {
        Self { any_length: true, ..self }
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
    /// Under [`WritePolicy::Steal`] it runs in the background, on a round of images that were all
    /// taken before the first call. Any pin can come to wait for it, so do not pin while holding a lock
    /// that it takes. It may run when every frame is dirty, so pin beforehand any page that it needs.
    pub fn before_write(
        mut self,
        hook: impl Fn(u64, &[u8]) -> Result<(), HookError> + Send + Sync + 'static,
    ) -> Self {
        self.hooks.before_write = Some(Arc::new(hook));
        self
    }

    /// Has the last word on each image that is written, to set its checksum or encrypt it. The
    /// cached page does not change.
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
            .field("locking", &self.locking)
            .field("header_bytes", &self.header_bytes)
            .field("any_length", &self.any_length)
            .field("segment_pages", &self.segment_pages)
            .finish_non_exhaustive()
    }
}
