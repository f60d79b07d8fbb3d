//! Files, as users hold them.

use std::{
    fmt,
    io::ErrorKind,
    marker::PhantomData,
    ops::{Bound, Range, RangeBounds},
    path::Path,
};

use pageio::FileIdentity;
use pagestore::{Device, LocalFile, PageStore, Priority};

use crate::{
    error::{Error, Result},
    files::{FileOptions, OpenFile},
    frame::Veto,
    id::{Access, PageId, PageKey, ReadOnly, Writable},
    layers::Layers,
    observe::Label,
    orphan::Orphan,
    pool::Pool,
    sync::{Arc, lock},
    write_back::{Latched, flush_blocks, flush_file},
};

/// A local file or another store that is open in a pool. Clones share it, and the last one's drop
/// closes it.
///
/// That drop writes a steal file's dirty pages, through its hooks, and never a no-steal file's;
/// then it syncs. A page that is latched just then is written when its latch is released, and a
/// drop in a waker may leave the work to a thread of the pool's. A drop cannot return an error, so
/// if changes are lost, the pool's next [`checkpoint`](Pool::checkpoint) fails;
/// [`close`](File::close) tells at once, and loses nothing. Pages that are still pinned stay readable.
#[derive(Clone)]
pub struct File<A = ReadOnly> {
    id: u64,
    handle: Arc<Handle>,
    /// That of its flushes, if the user has set one.
    priority: Option<Priority>,
    /// It works for a task, which may never get to hear what its calls return.
    is_for_task: bool,
    access: PhantomData<A>,
}

/// What a file's clones share.
struct Handle {
    file: Arc<OpenFile>,
    pool: Pool,
}

impl Drop for Handle {
    fn drop(&mut self) {
        if self.pool.io().is_forked() {
            std::mem::forget(self.file.clone());
        } else {
            Orphan::close(self.pool.layers.clone(), self.file.clone());
        }
    }
}

impl Pool {
    /// Opens a local file of pages, and locks it against other pools and processes.
    ///
    /// # Errors
    /// If the system refuses, if the file's size contradicts `options`, or if it would be open
    /// twice, once for writing: [`Error::AlreadyOpen`] in this pool, and [`Error::Locked`] elsewhere.
    pub fn open<A: Access>(
        &self,
        path: impl AsRef<Path>,
        options: FileOptions<A>,
    ) -> Result<File<A>> {
        self.layers.check_process()?;
        let path = path.as_ref();
        let is_open_here = || {
            let identity = path.metadata().map(|it| FileIdentity::from(&it).into());
            identity.is_ok_and(|it| self.layers.files.contains(it))
        };
        match LocalFile::open(self.io(), path, options.for_local_file(self.page_size())) {
            Ok(store) => File::new(self, Arc::new(store), options),
            Err(pagestore::Error::Locked { path }) if is_open_here() => {
                Err(Error::AlreadyOpen { path })
            }
            Err(error) => {
                Err(Error::from_store(error, |cause| Error::Open { path: path.into(), cause }))
            }
        }
    }

    /// Caches the pages of any store. It is then used as a file is.
    ///
    /// ```
    /// use bufmgr::{FileOptions, Pool, pagestore::MemoryStore};
    ///
    /// let pool = Pool::builder().page_size(512).memory(1 << 20).build()?;
    /// let file = pool.attach(MemoryStore::new("sevens", [7; 2048]), FileOptions::read_only())?;
    /// assert_eq!((file.page_count(), pool.pin(file.page(3))?[0]), (4, 7));
    /// # Ok::<(), bufmgr::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the store fails or contradicts `options`, if those include one that is about local files,
    /// or if the store would be open twice in this pool, once for writing.
    pub fn attach<A: Access>(
        &self,
        store: impl PageStore,
        options: FileOptions<A>,
    ) -> Result<File<A>> {
        self.layers.check_process()?;
        if let Some(option) = options.needs_a_path() {
            let why = format!("the option `{option}` is only for files that are opened by path");
            let cause = pageio::Error::new(ErrorKind::InvalidInput, why);
            return Err(Error::Open { path: store.info().name, cause });
        }
        File::new(self, Arc::new(store), options)
    }
}

/// `last_end` is the end of a range that has none.
fn bounded(range: impl RangeBounds<u64>, last_end: impl FnOnce() -> u64) -> Range<u64> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&before) => before.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&last) => last.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => last_end(),
    };
    start..end
}

fn half_open(blocks: impl RangeBounds<u64>) -> Range<u64> {
    let Range { start, end } = bounded(blocks, || u64::MAX);
    start..end.max(start)
}

impl<A: Access> File<A> {
    fn new(pool: &Pool, store: Arc<dyn PageStore>, options: FileOptions<A>) -> Result<Self> {
        let file = pool.layers.files.add(store, options, pool.layers.cache.frames())?;
        Ok(Self {
            id: file.id,
            handle: Arc::new(Handle { file, pool: pool.clone() }),
            priority: None,
            is_for_task: false,
            access: PhantomData,
        })
    }

    /// Runs an operation that can fail.
    fn operate<T>(&self, operation: impl FnOnce(&Layers, &OpenFile) -> Result<T>) -> Result<T> {
        let Handle { file, pool } = &*self.handle;
        pool.layers.check_process()?;
        let result = operation(&pool.layers, file);
        if self.is_for_task { result } else { file.report(result) }
    }

    /// As `operate`, and counts the call as a wait for write-back.
    fn write_out(&self, operation: impl FnOnce(&Layers, &OpenFile) -> Result<()>) -> Result<()> {
        let _timer = self.handle.pool.layers.cache.observer.time_flush();
        self.operate(operation)
    }

    /// Names a page. A block past the end is an error when it is pinned.
    #[inline]
    pub fn page(&self, block: u64) -> PageId<A> {
        PageId::new(PageKey { file: self.id, block })
    }

    /// The number of pages. A partial last page counts, and is an error when it is read, unless the
    /// file may have [any length](FileOptions::any_length).
    pub fn page_count(&self) -> u64 {
        self.handle.file.page_count()
    }

    /// The length in bytes, without the [header](FileOptions::header_bytes).
    pub fn byte_count(&self) -> u64 {
        self.handle.file.byte_count()
    }

    /// Names a range of bytes, for `read_stream` to read. Offsets count from the start of block 0.
    /// A range that passes the end is an error when it is read.
    pub fn range(&self, bytes: impl RangeBounds<u64>) -> FileRange<A> {
        FileRange { file: self.clone(), bytes: bounded(bytes, || self.byte_count()) }
    }

    /// Names the bytes of a run of pages, as [`range`](Self::range) does. A partial last page adds
    /// only the bytes that it has.
    pub fn run(&self, blocks: impl RangeBounds<u64>) -> FileRange<A> {
        let (pages, page_size) = (self.page_count(), self.pool().page_size() as u64);
        let offset_of = |block: u64| match block == pages {
            true => self.byte_count(),
            false => block.saturating_mul(page_size),
        };
        let blocks = bounded(blocks, || pages);
        self.range(offset_of(blocks.start)..offset_of(blocks.end))
    }

    /// The path that the file was opened by, or its store's name.
    pub fn path(&self) -> &Path {
        &self.handle.file.info.name
    }

    /// The pool that the file is open in.
    #[inline]
    pub fn pool(&self) -> &Pool {
        &self.handle.pool
    }

    /// The device that it is on, which it may share with other files: what the pool has learnt of
    /// it, and its [rate limit](Device::set_rate_limit).
    pub fn device(&self) -> &Device {
        &self.handle.file.device
    }

    /// Whether its I/O bypasses the kernel's cache.
    pub fn is_direct(&self) -> bool {
        self.handle.file.info.direct && self.why_buffered().is_none()
    }

    /// Why it fell back from direct I/O, if it did, when it was opened or since.
    pub fn why_buffered(&self) -> Option<String> {
        self.operate(|_, file| Ok(file.store.why_buffered())).ok().flatten()
    }

    /// Reads the [`header_bytes`](FileOptions::header_bytes) before block 0 from the store. A new
    /// file's are zeroes. It blocks.
    ///
    /// # Errors
    /// If the read fails, or the file is closed or has failed.
    pub fn read_header(&self) -> Result<Vec<u8>> {
        self.operate(|it, file| it.cache.observer.time_read(|| file.read_header(it.io())))
    }

    /// Drops the cached copies of `blocks`, so that they are read again. Reads in flight are left
    /// to finish unheeded.
    ///
    /// # Errors
    /// If one of them is pinned or dirty; then none is dropped.
    pub fn invalidate(&self, blocks: impl RangeBounds<u64>) -> Result<()> {
        self.operate(|it, file| {
            it.lifecycle.drop_pages(file, half_open(blocks), Veto::PinsAndChanges)
        })
    }

    /// Closes the file, for all clones. A steal file is flushed; any writable one is synced.
    ///
    /// # Errors
    /// If a page is pinned, a no-steal page is dirty, or a write or the sync fails. The file then
    /// stays open, with its dirty pages.
    pub fn close(&self) -> Result<()> {
        self.write_out(|layers, file| layers.lifecycle.close(file))
    }
}

/// All of these block, and those that write wait for exclusive latches: hold none on the file. A
/// task runs them through [`unblocked`](Self::unblocked).
impl File<Writable> {
    /// A clone whose flushes rank on the device at `priority`. Otherwise a flush of up to 256 KiB is
    /// urgent, as a log's usually is, and a longer one is normal.
    #[must_use]
    pub fn with_priority(&self, priority: Priority) -> Self {
        Self { priority: Some(priority), ..self.clone() }
    }

    /// Runs blocking calls on a thread of the pool's, for a task on any executor:
    /// `file.unblocked(File::checkpoint).await`. Once it has been polled, it goes on even if the
    /// future is dropped. A pool runs 64 such calls at once, and more if all of those are stuck.
    ///
    /// # Errors
    /// Those of `work`.
    pub async fn unblocked<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.pool().layers.check_process()?;
        let (file, label) = (Self { is_for_task: true, ..self.clone() }, Label::current());
        let result = self.pool().io().unblock(move || label.scope(|| work(&file))).await;
        self.operate(|_, _| result)
    }

    /// Adds `pages` pages of zeroes, without I/O, and gives the first one's block. Fill them with
    /// [`Client::overwrite`](crate::Client::overwrite).
    ///
    /// # Errors
    /// If the file is closed or has failed, would be too large, or has a fixed length.
    pub fn extend(&self, pages: u64) -> Result<u64> {
        self.operate(|_, file| file.extend(pages))
    }

    /// Replaces the whole header, at once and past the hooks. Like a page, it is durable after the
    /// next [`sync`](Self::sync), and a power loss before that can tear it between sectors.
    ///
    /// # Errors
    /// If `bytes` is not as long as the header, or the write fails.
    pub fn write_header(&self, bytes: &[u8]) -> Result<()> {
        self.write_out(|layers, file| file.write_header(layers.io(), bytes))
    }

    /// Shortens the file to `pages`, on the disk too, dropping changes past the new end. Writes in
    /// flight there are waited for, and reads are left to finish unheeded. It never lengthens.
    ///
    /// # Errors
    /// If a page past the new end is pinned, or the length is fixed; then nothing changes.
    pub fn truncate(&self, pages: u64) -> Result<()> {
        self.write_out(|layers, file| layers.lifecycle.truncate(file, pages))
    }

    /// Forgets changes to `blocks` that have not been written: a no-steal file's rollback.
    ///
    /// # Errors
    /// If one of them is pinned; then none is dropped.
    pub fn discard(&self, blocks: impl RangeBounds<u64>) -> Result<()> {
        self.operate(|it, file| it.lifecycle.drop_pages(file, half_open(blocks), Veto::Pins))
    }

    /// Writes every change made before this call, beside other threads' changes. They are durable
    /// only after [`sync`](Self::sync).
    ///
    /// # Errors
    /// The first failure of a hook or a write. Pages that were not written stay dirty.
    pub fn flush(&self) -> Result<()> {
        self.write_out(|layers, file| {
            flush_file(&layers.writer, file, Latched::Await, self.priority)
        })
    }

    /// As [`flush`](Self::flush), for these blocks only.
    ///
    /// # Errors
    /// As for `flush`.
    pub fn flush_pages(&self, blocks: impl IntoIterator<Item = u64>) -> Result<()> {
        let mut blocks: Vec<u64> = blocks.into_iter().collect();
        blocks.sort_unstable();
        blocks.dedup();
        self.write_out(|layers, file| {
            flush_blocks(&layers.writer, file, blocks, Latched::Await, self.priority)
        })
    }

    /// Makes all finished writes durable, with the file's length and name. It writes no page.
    ///
    /// # Errors
    /// [`Error::Sync`], now and for all later I/O on the file: reopen it, and
    /// recover from the log.
    pub fn sync(&self) -> Result<()> {
        self.write_out(|_, file| file.sync())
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
        self.operate(|_, file| Ok(lock(&file.dirty).len())).unwrap_or(0)
    }

    /// Closes the file without writing it, and durably deletes it with all its segments. A name
    /// that has come to lead to another file is left alone.
    ///
    /// # Errors
    /// If a page is pinned or the store cannot be removed, and then nothing changes; or if the system refuses.
    pub fn remove(&self) -> Result<()> {
        self.write_out(|layers, file| layers.lifecycle.remove(file))
    }
}

/// Names some adjacent bytes of a file, and keeps that open. Made by [`File::range`] and [`File::run`].
#[derive(Clone, Debug)]
pub struct FileRange<A = ReadOnly> {
    file: File<A>,
    bytes: Range<u64>,
}

impl<A: Access> FileRange<A> {
    /// The file that it is of.
    pub fn file(&self) -> &File<A> {
        &self.file
    }

    /// Its offsets.
    pub fn bytes(&self) -> Range<u64> {
        self.bytes.clone()
    }

    /// The blocks that hold its bytes.
    ///
    /// # Errors
    /// [`Error::Range`] if it runs backwards or past the file's end.
    pub fn blocks(&self) -> Result<Range<u64>> {
        let (Range { start, end }, bytes) = (self.bytes(), self.file.byte_count());
        if start > end || end > bytes {
            return Err(Error::Range { path: self.file.path().into(), range: start..end, bytes });
        }
        let page_size = self.file.pool().page_size() as u64;
        Ok(if start == end { 0..0 } else { start / page_size..end.div_ceil(page_size) })
    }
}

impl<A> fmt::Debug for File<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("File").field(&self.handle.file.info.name).finish()
    }
}
