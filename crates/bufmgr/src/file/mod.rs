//! Files, as the pool and its users see them.

mod descriptors;
mod id;
mod layout;
mod lifecycle;
mod open;
mod options;
mod resize;
mod state;

use std::{
    fmt,
    marker::PhantomData,
    ops::{Bound, Range, RangeBounds},
    path::Path,
};

pub(crate) use self::{
    descriptors::{Descriptors, Handle},
    id::PageKey,
    layout::{Layout, segment_path},
    open::{Files, random},
    options::Hooks,
    state::{FileState, Segment},
};
pub use self::{
    id::{Access, PageId, ReadOnly, Writable},
    options::{FileOptions, WritePolicy},
};
use crate::{Pool, Result, pool::Core, sync::Arc};
use lifecycle::DirtyPages;

/// A file that is open in a pool. Clones share it, and the last one's drop closes it.
///
/// That drop cannot return an error, so [`close`](File::close) a file whose changes matter. It
/// writes a steal file's dirty pages, through its hooks, and never a no-steal file's; then it syncs.
/// What it discards is reported by a `tracing` warning and in
/// [`PoolStats::pages_discarded`](crate::PoolStats::pages_discarded). Pages that are still pinned
/// stay readable.
#[derive(Clone)]
pub struct File<A = ReadOnly> {
    id: u64,
    open: Arc<Open>,
    access: PhantomData<A>,
}

struct Open {
    pool: Pool,
    state: Arc<FileState>,
}

impl Drop for Open {
    fn drop(&mut self) {
        self.pool.core.abandon(&self.state);
    }
}

fn half_open(blocks: impl RangeBounds<u64>) -> Range<u64> {
    let start = match blocks.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&before) => before.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match blocks.end_bound() {
        Bound::Included(&last) => last.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => u64::MAX,
    };
    start..end.max(start)
}

impl<A: Access> File<A> {
    pub(crate) fn new(pool: Pool, state: Arc<FileState>) -> Self {
        Self { id: state.id, open: Arc::new(Open { pool, state }), access: PhantomData }
    }

    fn parts(&self) -> (&Core, &Arc<FileState>) {
        (&self.open.pool.core, &self.open.state)
    }

    /// Names a page. A block past the end is an error when it is pinned.
    #[inline]
    pub fn page(&self, block: u64) -> PageId<A> {
        PageId::new(PageKey { file: self.id, block })
    }

    /// The number of pages. A partial last page counts, and is an error when it is read.
    pub fn page_count(&self) -> u64 {
        self.open.state.page_count()
    }

    /// The path that the file was opened by.
    pub fn path(&self) -> &Path {
        &self.open.state.path
    }

    /// The pool that the file is open in.
    #[inline]
    pub fn pool(&self) -> &Pool {
        &self.open.pool
    }

    /// Whether its I/O bypasses the kernel's cache.
    pub fn is_direct(&self) -> bool {
        self.open.state.direct && self.why_buffered().is_none()
    }

    /// Why it fell back from direct I/O, if it did, when it was opened or since.
    pub fn why_buffered(&self) -> Option<String> {
        let (core, file) = self.parts();
        file.why_buffered.clone().or_else(|| core.descriptors.why_buffered(file))
    }

    /// Drops the cached copies of `blocks`, so that they are read again. Reads in flight are left
    /// to finish unheeded.
    ///
    /// # Errors
    /// If one of them is pinned or dirty; then none is dropped.
    pub fn invalidate(&self, blocks: impl RangeBounds<u64>) -> Result<()> {
        let (core, file) = self.parts();
        core.drop_pages(file, half_open(blocks), DirtyPages::Refuse, || ())
    }

    /// Closes the file, for all clones. A steal file is flushed; any writable one is synced.
    ///
    /// # Errors
    /// If a page is pinned, a no-steal page is dirty, or a write or the sync fails. The file then
    /// stays open, with its dirty pages.
    pub fn close(&self) -> Result<()> {
        let (core, file) = self.parts();
        core.close(file)
    }
}

/// All of these block, and those that write wait for exclusive latches: hold none on the file.
impl File<Writable> {
    /// Adds `pages` pages of zeroes, without I/O, and gives the first one's block. Fill them with
    /// [`Client::overwrite`](crate::Client::overwrite).
    ///
    /// # Errors
    /// If the file is closed or has failed, or would be too large.
    pub fn extend(&self, pages: u64) -> Result<u64> {
        self.open.state.extend(pages)
    }

    /// Shortens the file to `pages`, on the disk too, dropping changes past the new end. Writes in
    /// flight there are waited for, and reads are left to finish unheeded. It never lengthens.
    ///
    /// # Errors
    /// If a page past the new end is pinned; then nothing changes.
    pub fn truncate(&self, pages: u64) -> Result<()> {
        let (core, file) = self.parts();
        core.truncate(file, pages)
    }

    /// Forgets changes to `blocks` that have not been written: a no-steal file's rollback.
    ///
    /// # Errors
    /// If one of them is pinned; then none is dropped.
    pub fn discard(&self, blocks: impl RangeBounds<u64>) -> Result<()> {
        let (core, file) = self.parts();
        core.drop_pages(file, half_open(blocks), DirtyPages::Discard, || ())
    }

    /// Writes every change made before this call, beside other threads' changes. They are durable
    /// only after [`sync`](Self::sync).
    ///
    /// # Errors
    /// The first failure of a hook or a write. Pages that were not written stay dirty.
    pub fn flush(&self) -> Result<()> {
        let (core, file) = self.parts();
        core.flush_file(file)
    }

    /// As [`flush`](Self::flush), for these blocks only.
    ///
    /// # Errors
    /// As for `flush`.
    pub fn flush_pages(&self, blocks: impl IntoIterator<Item = u64>) -> Result<()> {
        let (core, file) = self.parts();
        let mut blocks: Vec<u64> = blocks.into_iter().collect();
        blocks.sort_unstable();
        blocks.dedup();
        core.flush(file, blocks, crate::write::Latched::Await)
    }

    /// Makes all finished writes durable, with the file's length and name. It writes no page.
    ///
    /// # Errors
    /// [`Error::Sync`](crate::Error::Sync), now and for all later I/O on the file: reopen it, and
    /// recover from the log.
    pub fn sync(&self) -> Result<()> {
        let (core, file) = self.parts();
        core.sync(file)
    }

    /// [`flush`](Self::flush), then [`sync`](Self::sync).
    ///
    /// # Errors
    /// As for those.
    pub fn checkpoint(&self) -> Result<()> {
        self.flush()?;
        self.sync()
    }

    /// The number of pages whose changes the disk may not have yet.
    pub fn dirty_pages(&self) -> usize {
        crate::sync::lock(&self.open.state.dirty).len()
    }

    /// Closes the file without writing it, and durably deletes it with all its segments.
    ///
    /// # Errors
    /// If a page is pinned, and then nothing changes; or if the system refuses.
    pub fn remove(&self) -> Result<()> {
        let (core, file) = self.parts();
        core.remove(file)
    }
}

impl<A> fmt::Debug for File<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("File").field(&self.open.state.path).finish()
    }
}
