//! Writes a new relation from first page to last, and publishes it whole or not at all.
//!
//! The pages never enter a pool: nobody can want them before they are published, so caching them
//! would only evict pages that somebody does want.
//!
//! 1. Pages gather in large buffers, several of which are being written while the next one fills.
//! 2. Every file has a temporary name, and is removed if the writer is dropped.
//! 3. Publishing syncs them all, names the later segments and the map, syncs the directory, and
//!    only then names the first file, by which the relation is opened. It replaces no file.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bufmgr::pageio::{
    self, Buffer, Caching, Completion, Engine, EngineKind, File, Mode, Request, Wait,
};
use tempfile::TempPath;

use crate::format::map::MAP_SUFFIX;
use crate::format::with_suffix;
use crate::raw::seal_page;
use crate::{Error, LoadOptions, PAGE_SIZE, SEGMENT_PAGES};

/// One huge page.
const BUFFER_PAGES: usize = 256;
const WRITES_IN_FLIGHT: usize = 8;
/// A segment's length grows by this factor, from one buffer to the whole.
const GROWTH: u64 = 8;
/// The tag of a sync that runs beside the writes; other requests have 0.
const EARLY_SYNC: u64 = 1;

/// A file under its temporary name.
struct Draft {
    file: Arc<File>,
    temporary: TempPath,
    name: PathBuf,
}

/// A relation that is being written. After an error, every later call fails alike.
pub struct BulkFile {
    engine: Arc<dyn Engine>,
    caching: Caching,
    path: PathBuf,
    segments: Vec<Draft>,
    map: Option<Draft>,
    filling: Buffer,
    spare: Vec<Buffer>,
    in_flight: usize,
    syncing: bool,
    pages: u32,
    /// The last segment's length, in pages.
    reserved: u64,
    failure: Option<Error>,
}

impl BulkFile {
    /// Starts the relation `path`. Neither it nor a leftover segment or map of it may exist.
    pub fn create(path: &Path, options: &LoadOptions) -> Result<BulkFile, Error> {
        for name in ["", ".1", MAP_SUFFIX].map(|suffix| with_suffix(path, suffix)) {
            if name.symlink_metadata().is_ok() {
                let cause = io::Error::new(io::ErrorKind::AlreadyExists, "the file already exists");
                return Err(Error::io(&name, cause));
            }
        }
        let engine = match &options.engine {
            Some(engine) => engine.clone(),
            // A ring's completions would interrupt the calls with which the caller fetches rows, and
            // writes of this size gain nothing from one.
            None => EngineKind::Threads.start().map_err(|cause| engine_error(path, cause))?,
        };
        let mut bulk = BulkFile {
            engine,
            caching: options.caching,
            path: path.to_owned(),
            segments: Vec::new(),
            map: None,
            filling: new_buffer(path, BUFFER_PAGES)?,
            spare: Vec::new(),
            in_flight: 0,
            syncing: false,
            pages: 0,
            reserved: 0,
            failure: None,
        };
        bulk.segments.push(bulk.draft("")?);
        Ok(bulk)
    }

    /// The block that [`page`](Self::page) will be.
    #[inline]
    pub fn block(&self) -> u32 {
        self.pages
    }

    /// Fails if an earlier call did.
    #[inline]
    pub fn check(&self) -> Result<(), Error> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// The next page, to be filled in. It starts with arbitrary contents.
    #[inline]
    pub fn page(&mut self) -> &mut [u8; PAGE_SIZE] {
        &mut pages_of(&mut self.filling)[self.pages as usize % BUFFER_PAGES]
    }

    /// Seals the page that [`page`](Self::page) gave, and moves on to the next.
    pub fn advance(&mut self) -> Result<(), Error> {
        self.check()?;
        let block = self.pages;
        seal_page(self.page(), block);
        let result = match block.checked_add(1) {
            None => Err(Error::too_many_pages()),
            Some(pages) => {
                self.pages = pages;
                if (pages as usize).is_multiple_of(BUFFER_PAGES) { self.rotate() } else { Ok(()) }
            }
        };
        self.failure = result.clone().err();
        result
    }

    /// Publishes the relation. `first`, if given, replaces page 0, as an index's meta page must.
    pub fn finish(mut self, first: Option<&[u8; PAGE_SIZE]>) -> Result<(), Error> {
        self.check()?;
        let left = self.pages as usize % BUFFER_PAGES;
        if left > 0 {
            let mut buffer = new_buffer(&self.path, left)?;
            pages_of(&mut buffer).copy_from_slice(&pages_of(&mut self.filling)[..left]);
            self.write_last_pages(buffer)?;
        }
        self.settle(0)?;
        if let Some(first) = first {
            self.write_from_start(self.segments[0].file.clone(), &[*first])?;
        }
        let last_pages = u64::from(self.pages) - (self.segments.len() as u64 - 1) * SEGMENT_PAGES;
        self.resize_last_segment(last_pages)?;
        self.publish()
    }

    /// Writes the heap's visibility map, to be published with it.
    pub(crate) fn write_map(&mut self, pages: &[[u8; PAGE_SIZE]]) -> Result<(), Error> {
        let draft = self.draft(MAP_SUFFIX)?;
        let file = self.map.insert(draft).file.clone();
        self.write_from_start(file, pages)
    }

    fn draft(&self, suffix: &str) -> Result<Draft, Error> {
        let name = with_suffix(&self.path, suffix);
        let temporary = tempfile::Builder::new()
            .prefix(".loading-")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(directory_of(&name))
            .map_err(|cause| Error::io(&name, cause))?
            .into_temp_path();
        let options =
            pageio::OpenOptions { mode: Mode::Write, caching: self.caching, alignment: PAGE_SIZE };
        let file = File::open(&temporary, options).map_err(|cause| engine_error(&name, cause))?;
        Ok(Draft { file: Arc::new(file), temporary, name })
    }

    /// Starts writing the full buffer, and takes an idle one.
    fn rotate(&mut self) -> Result<(), Error> {
        self.settle(WRITES_IN_FLIGHT - 1)?;
        let idle = self.spare.pop().map_or_else(|| new_buffer(&self.path, BUFFER_PAGES), Ok)?;
        let full = std::mem::replace(&mut self.filling, idle);
        self.write_last_pages(full)
    }

    fn write_last_pages(&mut self, buffer: Buffer) -> Result<(), Error> {
        let first = u64::from(self.pages) - (buffer.len() / PAGE_SIZE) as u64;
        let (segment, offset) = ((first / SEGMENT_PAGES) as usize, first % SEGMENT_PAGES);
        if segment == self.segments.len() {
            self.segments.push(self.draft(&format!(".{segment}"))?);
        }
        // File systems run writes that lengthen a file one at a time, so lengthen it in advance.
        if offset == 0 || offset == self.reserved {
            self.reserved = (offset * GROWTH).clamp(BUFFER_PAGES as u64, SEGMENT_PAGES);
            self.resize_last_segment(self.reserved)?;
        }
        let file = self.segments[segment].file.clone();
        self.start(Request::write(file.clone(), offset * PAGE_SIZE as u64, buffer, 0));
        // A disk that empties its cache while rows are being encoded has little left at the end.
        if offset >= (WRITES_IN_FLIGHT * BUFFER_PAGES) as u64
            && !std::mem::replace(&mut self.syncing, true)
        {
            self.start(Request::sync(file, EARLY_SYNC));
        }
        Ok(())
    }

    fn write_from_start(
        &mut self,
        file: Arc<File>,
        pages: &[[u8; PAGE_SIZE]],
    ) -> Result<(), Error> {
        let mut buffer = new_buffer(&self.path, pages.len())?;
        for ((copy, page), block) in pages_of(&mut buffer).iter_mut().zip(pages).zip(0..) {
            *copy = *page;
            seal_page(copy, block);
        }
        self.run(Request::write(file, 0, buffer, 0))
    }

    fn resize_last_segment(&mut self, pages: u64) -> Result<(), Error> {
        let file = self.segments[self.segments.len() - 1].file.clone();
        self.run(Request::set_len(file, pages * PAGE_SIZE as u64, 0))
    }

    fn start(&mut self, request: Request) {
        self.in_flight += 1;
        self.engine.submit(&mut vec![request]);
    }

    /// Runs `request` alone: after all that was started before, and to its end.
    fn run(&mut self, request: Request) -> Result<(), Error> {
        self.settle(0)?;
        self.start(request);
        self.settle(0)
    }

    /// Waits until at most `limit` requests are in flight.
    fn settle(&mut self, limit: usize) -> Result<(), Error> {
        let mut completions = Vec::new();
        self.engine.collect(&mut completions, Wait::No);
        while self.in_flight - completions.len() > limit {
            self.engine.collect(&mut completions, Wait::ForOne);
        }
        self.in_flight -= completions.len();
        self.syncing &= completions.iter().all(|completion| completion.tag() != EARLY_SYNC);
        for (result, buffer) in completions.into_iter().map(Completion::into_parts) {
            result.map_err(|cause| engine_error(&self.path, cause))?;
            self.spare.extend(buffer.filter(|buffer| buffer.len() == self.filling.len()));
        }
        Ok(())
    }

    fn publish(mut self) -> Result<(), Error> {
        let directory = match File::open_directory(directory_of(&self.path)) {
            Ok(directory) => Some(Arc::new(directory)),
            // A folder that may be written but not listed cannot be synced by anyone.
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => None,
            Err(cause) => return Err(engine_error(&self.path, cause)),
        };
        let sync_names = |bulk: &mut Self| {
            directory.iter().try_for_each(|it| bulk.run(Request::sync(it.clone(), 0)))
        };
        let mut drafts = std::mem::take(&mut self.segments);
        drafts.extend(self.map.take());
        for draft in &drafts {
            self.run(Request::sync(draft.file.clone(), 0))?;
        }
        // Until the end, dropping these takes the names away again.
        let mut named = Vec::new();
        while let Some(Draft { temporary, name, .. }) = drafts.pop() {
            if drafts.is_empty() && !named.is_empty() {
                sync_names(&mut self)?;
            }
            let absolute = std::path::absolute(&name).map_err(|cause| Error::io(&name, cause))?;
            temporary.persist_noclobber(&name).map_err(|cause| Error::io(&name, cause.error))?;
            named.insert(0, TempPath::try_from_path(absolute).map_err(|e| Error::io(&name, e))?);
        }
        sync_names(&mut self)?;
        named.iter_mut().for_each(|name| name.disable_cleanup(true));
        Ok(())
    }
}

impl Drop for BulkFile {
    /// Leaves no completion behind in an engine that the caller may go on to use.
    fn drop(&mut self) {
        let _ = self.settle(0);
    }
}

fn pages_of(buffer: &mut Buffer) -> &mut [[u8; PAGE_SIZE]] {
    buffer.parts_mut().next().map_or(&mut [], |part| part.as_chunks_mut().0)
}

fn new_buffer(path: &Path, pages: usize) -> Result<Buffer, Error> {
    Buffer::try_zeroed(pages * PAGE_SIZE).map_err(|cause| engine_error(path, cause))
}

fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn engine_error(path: &Path, cause: pageio::Error) -> Error {
    Error::io(path, io::Error::new(cause.kind(), cause))
}
