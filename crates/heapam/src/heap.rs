//! Opening a heap.

use std::path::Path;

use bufmgr::{Access, Caching, File, FileOptions, Pool, ReadOnly};

use crate::format::checksum::verify_page;
use crate::format::map::MAP_SUFFIX;
use crate::format::with_suffix;
use crate::{Damage, Error, PAGE_SIZE, SEGMENT_PAGES};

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

/// Opens the segments of a relation in PostgreSQL's format as one file of `pool`.
pub fn open_relation<A: Access>(
    pool: &Pool,
    path: &Path,
    file_options: FileOptions<A>,
    options: OpenOptions,
) -> Result<File<A>, Error> {
    if pool.page_size() != PAGE_SIZE {
        return Err(Error::invalid(format!(
            "{} has pages of {PAGE_SIZE} bytes, but the pool's are of {}",
            path.display(),
            pool.page_size()
        )));
    }
    let mut file_options = file_options.segment_pages(SEGMENT_PAGES).caching(options.caching);
    if options.checksums == Checksums::Verify {
        file_options =
            file_options.verify(|block, bytes| verify_page(bytes.try_into()?, block as u32));
    }
    let file = pool.open(path, file_options)?;
    if u32::try_from(file.page_count()).is_err() {
        return Err(Damage::page(u32::MAX, "the relation has too many pages").in_file(path));
    }
    Ok(file)
}

/// A table's rows, and its visibility map if it has one. Cheap to clone.
///
/// A writable heap comes from a [`Table`](crate::Table).
#[derive(Clone, Debug)]
pub struct Heap<A: Access = ReadOnly> {
    pub(crate) file: File<A>,
    pub(crate) map: Option<File<A>>,
}

impl Heap<ReadOnly> {
    /// Opens the heap whose first segment is `path`, which nothing may change meanwhile.
    pub fn open(pool: &Pool, path: impl AsRef<Path>, options: OpenOptions) -> Result<Heap, Error> {
        let open = |path: &Path| open_relation(pool, path, FileOptions::read_only(), options);
        let file = open(path.as_ref())?;
        let map = with_suffix(path.as_ref(), MAP_SUFFIX);
        let has_map = map.try_exists().map_err(|cause| Error::io(&map, cause))?;
        Ok(Heap { file, map: has_map.then(|| open(&map)).transpose()? })
    }
}

impl<A: Access> Heap<A> {
    /// The number of pages.
    pub fn page_count(&self) -> u32 {
        self.file.page_count() as u32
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
