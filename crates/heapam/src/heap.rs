//! Opening a heap.

use std::path::{Path, PathBuf};

use bufmgr::pagestore::PageStore;
use bufmgr::{Access, Caching, File, FileOptions, Pool, ReadOnly};

use crate::format::checksum::verify_page;
use crate::format::map::MAP_SUFFIX;
use crate::format::slotted::Header;
use crate::format::with_suffix;
use crate::{Damage, Error, HookError, Lsn, PAGE_SIZE, SEGMENT_PAGES};

/// Whether pages are checked against their checksums as they are read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Checksums {
    /// A page whose checksum is wrong is an error.
    #[default]
    Verify,
    /// For files written without checksums. The structure of pages is still checked.
    Ignore,
}

/// How to open a heap or an index.
#[derive(Clone, Copy, Debug, Default)]
pub struct OpenOptions {
    /// Whether to verify checksums.
    pub checksums: Checksums,
    /// Whether to read past the kernel's cache.
    pub caching: Caching,
}

/// Opens the segments of a relation in PostgreSQL's format as one file of `pool`. With a
/// `log_end`, a page that was changed after that place in the log fails verification.
pub fn open_relation<A: Access>(
    pool: &Pool,
    path: &Path,
    file_options: FileOptions<A>,
    options: OpenOptions,
    log_end: Option<Lsn>,
) -> Result<File<A>, Error> {
    let file_options = file_options.segment_pages(SEGMENT_PAGES).caching(options.caching);
    let file_options = with_checks(file_options, options.checksums, log_end);
    open_pages(pool, path, || pool.open(path, file_options))
}

/// As [`open_relation`], for reading a store that holds all the relation's segments.
pub fn attach_relation(
    pool: &Pool,
    store: impl PageStore,
    checksums: Checksums,
    log_end: Option<Lsn>,
) -> Result<File, Error> {
    let file_options = with_checks(FileOptions::read_only(), checksums, log_end);
    open_pages(pool, &store.info().name, || pool.attach(store, file_options))
}

/// Where the visibility map is of the heap whose first segment is `path`.
pub fn map_path(path: &Path) -> PathBuf {
    with_suffix(path, MAP_SUFFIX)
}

fn open_pages<A: Access>(
    pool: &Pool,
    path: &Path,
    open: impl FnOnce() -> bufmgr::Result<File<A>>,
) -> Result<File<A>, Error> {
    if pool.page_size() != PAGE_SIZE {
        return Err(Error::invalid(format!(
            "{} has pages of {PAGE_SIZE} bytes, but the pool's are of {}",
            path.display(),
            pool.page_size()
        )));
    }
    let file = open()?;
    if u32::try_from(file.page_count()).is_err() {
        return Err(Damage::page(u32::MAX, "the relation has too many pages").in_file(path));
    }
    Ok(file)
}

fn with_checks<A>(
    options: FileOptions<A>,
    checksums: Checksums,
    log_end: Option<Lsn>,
) -> FileOptions<A> {
    let has_checksums = checksums == Checksums::Verify;
    if !has_checksums && log_end.is_none() {
        return options;
    }
    options.verify(move |block, bytes| {
        let page = bytes.try_into()?;
        if has_checksums {
            verify_page(page, block as u32)?;
        }
        log_end.map_or(Ok(()), |log_end| check_lsn(Header::of(page).lsn(), log_end))
    })
}

fn check_lsn(lsn: Lsn, log_end: Lsn) -> Result<(), HookError> {
    if lsn.0 <= log_end.0 {
        return Ok(());
    }
    let [changed, end] = [lsn, log_end].map(|Lsn(at)| format!("{:X}/{:X}", at >> 32, at as u32));
    Err(format!(
        "it was changed at {changed} in the log, which ends at {end}: the files do not belong \
         together"
    )
    .into())
}

/// A table's rows, and its visibility map if it has one. Cheap to clone.
///
/// A writable heap comes from a [`Table`](crate::Table).
#[derive(Clone, Debug)]
pub struct Heap<A: Access = ReadOnly> {
    pub(crate) file: File<A>,
    pub(crate) map: Option<File<A>>,
    /// The length of a heap that cannot grow.
    pub(crate) fixed_pages: Option<u32>,
}

impl Heap<ReadOnly> {
    /// Opens the heap whose first segment is `path`, which nothing may change meanwhile.
    ///
    /// As in PostgreSQL, a partial last page is no part of it.
    pub fn open(pool: &Pool, path: impl AsRef<Path>, options: OpenOptions) -> Result<Heap, Error> {
        Heap::open_up_to(pool, path, options, None)
    }

    /// As [`open`](Self::open). With a `log_end`, reading a page that was changed after that place
    /// in the log is an error: the page is of a later time than the files around it.
    pub fn open_up_to(
        pool: &Pool,
        path: impl AsRef<Path>,
        options: OpenOptions,
        log_end: Option<Lsn>,
    ) -> Result<Heap, Error> {
        let open =
            |path: &Path| open_relation(pool, path, FileOptions::read_only(), options, log_end);
        let file = open(path.as_ref())?;
        let map = map_path(path.as_ref());
        let has_map = map.try_exists().map_err(|cause| Error::io(&map, cause))?;
        Ok(Heap::fixed(file, has_map.then(|| open(&map)).transpose()?))
    }

    /// As [`open_up_to`](Self::open_up_to), for a heap and a visibility map in stores of any kind.
    pub fn attach<S: PageStore>(
        pool: &Pool,
        rows: S,
        map: Option<S>,
        checksums: Checksums,
        log_end: Option<Lsn>,
    ) -> Result<Heap, Error> {
        let attach = |store| attach_relation(pool, store, checksums, log_end);
        Ok(Heap::fixed(attach(rows)?, map.map(attach).transpose()?))
    }

    /// It leaves out a partial last page, as a failed extension leaves behind.
    fn fixed(file: File, map: Option<File>) -> Heap {
        let fixed_pages = Some((file.byte_count() / PAGE_SIZE as u64) as u32);
        Heap { file, map, fixed_pages }
    }
}

impl<A: Access> Heap<A> {
    /// The number of pages.
    pub fn page_count(&self) -> u32 {
        self.fixed_pages.unwrap_or_else(|| self.file.page_count() as u32)
    }

    /// The first segment's path.
    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// The pool's file that holds the rows.
    pub fn file(&self) -> &File<A> {
        &self.file
    }

    /// The pool's file that holds the visibility map.
    pub fn map_file(&self) -> Option<&File<A>> {
        self.map.as_ref()
    }

    /// The error for damage that was found in one of this heap's tuples.
    #[cold]
    pub fn damaged(&self, damage: Damage) -> Error {
        damage.in_file(self.path())
    }
}
