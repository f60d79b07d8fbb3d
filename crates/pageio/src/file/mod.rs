//! Opening files, with direct I/O where it works.

mod anchor;
mod descriptor;
mod identity;

pub use anchor::Anchor;
pub(crate) use descriptor::Descriptor;
pub use identity::FileIdentity;

use crate::{
    Error, monotonic_ns,
    sys::{
        self,
        file::{FileSystem, OpenFlags},
    },
};
use std::{
    fs,
    io::{self, ErrorKind, Seek, SeekFrom},
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
    sync::OnceLock,
    time::SystemTime,
};

/// Whether I/O goes through the kernel's page cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Caching {
    /// Direct where the file system takes it, else buffered; [`File::why_buffered`] says why.
    #[default]
    Auto,
    /// Direct, or an error.
    Direct,
    /// Through the page cache.
    Buffered,
}

/// What may be done to a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Mode {
    /// Only read.
    #[default]
    Read,
    /// Read and write.
    Write,
    /// Read and write, creating the file if it is missing. A new file lasts through a power loss
    /// only once its directory is synced.
    Create,
}

/// How to open a [`File`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenOptions {
    /// What may be done to it.
    pub mode: Mode,
    /// Direct or buffered.
    pub caching: Caching,
    /// Every offset, length and address will be a multiple of this. The default is 4096.
    pub alignment: usize,
}

impl Default for OpenOptions {
    fn default() -> Self {
        Self { mode: Mode::default(), caching: Caching::default(), alignment: 4096 }
    }
}

/// An open file, block device or directory.
///
/// Dropping it leaves the process's `fcntl` locks on the file alone, which a plain close would
/// release: its descriptor stays open until a later open or drop finds the file unlocked.
#[derive(Debug)]
pub struct File {
    pub(crate) descriptor: Descriptor,
    pub(crate) file_system: FileSystem,
    path: PathBuf,
    /// When opening it created it, for the simulator to compare with its directory's syncs.
    pub(crate) created_ns: Option<u64>,
    /// Tells it from a later file that is given its inode, where the file system records that.
    pub(crate) born: Option<SystemTime>,
    identity: FileIdentity,
    file_type: fs::FileType,
    block_size: u64,
    caching: Caching,
    /// Set if it was opened for direct I/O: the unit at which a short transfer may resume.
    direct_unit: Option<usize>,
    why_buffered: OnceLock<String>,
    sync_failure: OnceLock<Error>,
}

impl File {
    /// Opens a regular file or a block device. If another process has a lease on the file, as a
    /// file server may, this waits until it is given up.
    ///
    /// # Errors
    /// If the system refuses, if `path` is anything else, or if [`Caching::Direct`] cannot be had.
    /// A block device that is mounted or otherwise claimed is refused for writing.
    pub fn open(path: &Path, options: OpenOptions) -> Result<Self, Error> {
        let found = fs::metadata(path);
        let is_missing = found.as_ref().is_err_and(|cause| cause.kind() == ErrorKind::NotFound);
        let write = options.mode != Mode::Read;
        let create = is_missing && options.mode == Mode::Create;
        let mut flags = OpenFlags { write, create, ..OpenFlags::default() };
        let mut lingering = None;
        if let Ok(found) = &found {
            check_type(found)?;
            flags.claim_device = write && found.file_type().is_block_device();
            lingering =
                Descriptor::reuse(found.into(), write).filter(|_| sys::file::may_open(path, flags));
        }
        let descriptor = lingering.map_or_else(|| open_descriptor(path, flags), Ok)?;

        // The path may lead somewhere else by now.
        let metadata = descriptor.metadata()?;
        check_type(&metadata)?;
        if write && metadata.file_type().is_block_device() && !flags.claim_device {
            let why = "it became a block device while it was being opened";
            return Err(Error::new(ErrorKind::ResourceBusy, why));
        }
        // io_uring would honour O_NONBLOCK by failing with EAGAIN.
        sys::file::clear_flags(&descriptor)?;

        let mut file = Self::new(descriptor, path, &metadata, options.caching);
        file.created_ns = create.then(monotonic_ns);
        if options.caching != Caching::Buffered {
            match go_direct(&file, options.alignment) {
                Ok(unit) => file.direct_unit = Some(unit),
                Err(why) if options.caching == Caching::Direct => return Err(why),
                Err(why) => file.why_buffered = why.to_string().into(),
            }
        }
        Ok(file)
    }

    /// Opens a directory, so that [`Request::sync`](crate::Request::sync) can make its entries last.
    pub fn open_directory(path: &Path) -> Result<Self, Error> {
        let descriptor = Descriptor::new(sys::file::open_directory(path)?, false);
        let metadata = descriptor.metadata()?;
        Ok(Self::new(descriptor, path, &metadata, Caching::Buffered))
    }

    pub(crate) fn new(
        descriptor: Descriptor,
        path: &Path,
        metadata: &fs::Metadata,
        caching: Caching,
    ) -> Self {
        // The file system that holds a device's node has no part in its transfers.
        let file_system = if metadata.is_file() {
            sys::file::file_system(&descriptor)
        } else {
            FileSystem::Other
        };
        Self {
            descriptor,
            file_system,
            path: path.into(),
            created_ns: None,
            born: metadata.created().ok(),
            identity: metadata.into(),
            file_type: metadata.file_type(),
            block_size: metadata.blksize(),
            caching,
            direct_unit: None,
            why_buffered: OnceLock::new(),
            sync_failure: OnceLock::new(),
        }
    }

    /// Its length in bytes.
    pub fn size(&self) -> Result<u64, Error> {
        // Unlike stat, this also knows the size of a block device.
        Ok(self.as_std().seek(SeekFrom::End(0))?)
    }

    /// The path that it was opened by.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where it is now, after any renames, or `None` if it is unlinked or cannot be found.
    pub fn current_path(&self) -> Option<PathBuf> {
        self.identity.locate(sys::file::name(self.as_std()), &self.path)
    }

    /// Whether its last name has been removed.
    pub fn is_unlinked(&self) -> bool {
        self.descriptor.metadata().is_ok_and(|metadata| metadata.nlink() == 0)
    }

    /// Whether it is a block device.
    pub fn is_block_device(&self) -> bool {
        self.file_type.is_block_device()
    }

    /// Makes an [`Anchor`], which keeps the file open in the kernel after this is dropped.
    ///
    /// # Errors
    /// For a block device, on overlayfs, for a file that cannot be mapped, and once the process's
    /// anchors take a quarter of `vm.max_map_count`.
    pub fn anchor(&self) -> Result<Anchor, Error> {
        Anchor::new(self)
    }

    /// Which file this is.
    pub fn identity(&self) -> FileIdentity {
        self.identity
    }

    /// The size of its file system's blocks. Do not change its length while a direct write is in
    /// flight to a block that holds its end: the kernel zeroes the rest of that block in its own
    /// cache, whose copy can then undo the write.
    pub fn block_size(&self) -> u64 {
        self.block_size
    }

    /// Whether its I/O bypasses the page cache. With [`Caching::Auto`] this turns false if the file
    /// system refuses a transfer later.
    #[inline]
    pub fn is_direct(&self) -> bool {
        self.direct_unit.is_some() && self.why_buffered.get().is_none()
    }

    /// Why [`Caching::Auto`] did not give direct I/O.
    pub fn why_buffered(&self) -> Option<String> {
        self.why_buffered.get().cloned()
    }

    /// The underlying file.
    #[inline]
    pub fn as_std(&self) -> &fs::File {
        &self.descriptor
    }

    /// The underlying file, for a caller that knows when it may be closed. Its drop closes it at
    /// once, which releases the process's `fcntl` locks on it.
    pub fn into_std(self) -> fs::File {
        self.descriptor.into_inner()
    }

    pub(crate) fn resume_unit(&self) -> usize {
        self.direct_unit.filter(|_| self.is_direct()).unwrap_or(1)
    }

    /// Answers a refused transfer by leaving direct I/O, if allowed. True if a retry may now work,
    /// also when another request that was in flight with this one has already made the switch.
    pub(crate) fn fall_back_to_buffered(&self) -> bool {
        let switched = self.caching == Caching::Auto
            && self.direct_unit.is_some()
            && sys::file::clear_flags(&self.descriptor).is_ok();
        if switched {
            self.why_buffered.get_or_init(|| "the file system refused a direct transfer".into());
        }
        switched
    }

    /// Makes a failed sync stick: the kernel reports lost writes once, and then forgets them.
    pub(crate) fn settle_sync(&self, result: Result<usize, Error>) -> Result<usize, Error> {
        // These are how file systems say that they have no sync for directories.
        let unsupported = [libc::EINVAL, libc::EBADF, libc::ENOTSUP, libc::EOPNOTSUPP].map(Some);
        let is_excused =
            |error: &Error| self.file_type.is_dir() && unsupported.contains(&error.raw_os_error());
        match result {
            Err(error) if !is_excused(&error) => {
                Err(self.sync_failure.get_or_init(|| error).clone())
            }
            _ => self.sync_failure.get().cloned().map_or(Ok(0), Err),
        }
    }
}

fn check_type(metadata: &fs::Metadata) -> Result<(), Error> {
    if metadata.is_dir() {
        return Err(io::Error::from_raw_os_error(libc::EISDIR).into());
    }
    if !metadata.is_file() && !metadata.file_type().is_block_device() {
        return Err(Error::new(ErrorKind::InvalidInput, "not a regular file or block device"));
    }
    Ok(())
}

fn open_descriptor(path: &Path, mut flags: OpenFlags) -> Result<Descriptor, Error> {
    // The first try does not wait, in case the path has become a FIFO. Only a lease makes it fail
    // with `WouldBlock`.
    let mut opened = sys::file::open(path, flags);
    if opened.as_ref().is_err_and(|cause| cause.kind() == ErrorKind::WouldBlock) {
        flags.wait = true;
        opened = sys::file::open(path, flags);
    }
    match opened {
        Ok(file) => Ok(Descriptor::new(file, flags.write)),
        Err(cause) if flags.claim_device && cause.kind() == ErrorKind::ResourceBusy => Err(
            Error::with_context("the block device is mounted or claimed by another user", cause),
        ),
        Err(cause) => Err(cause.into()),
    }
}

fn refused(cause: io::Error) -> Error {
    Error::with_context("the file system refuses direct I/O", cause)
}

/// Turns direct I/O on, and returns the alignment that it needs.
fn go_direct(file: &File, alignment: usize) -> Result<usize, Error> {
    let stated = sys::file::stated_alignment(file.as_std());
    let unit = direct_unit(true_alignment(stated, file.file_system), alignment)?;
    sys::file::set_direct(file.as_std()).map_err(refused)?;
    Ok(unit)
}

/// Corrects the stated alignment for file systems that buffer a transfer instead of refusing it.
fn true_alignment(stated: Option<usize>, file_system: FileSystem) -> Option<usize> {
    match (file_system, stated) {
        (_, Some(0)) | (FileSystem::Zfs, None) => Some(0),
        (FileSystem::BuffersPartialBlocks(block), _) => stated.max(Some(block)),
        _ => stated,
    }
}

/// Weighs the alignment that the file system states, if it does, against what the caller promises.
/// Where it states none, the first transfer finds out.
fn direct_unit(stated: Option<usize>, promised: usize) -> Result<usize, Error> {
    let needed = stated.unwrap_or(512);
    if needed == 0 {
        return Err(refused(io::Error::from_raw_os_error(libc::EOPNOTSUPP)));
    }
    if promised == 0 || !promised.is_multiple_of(needed) {
        let why = format!(
            "direct I/O needs {needed}-byte alignment, and the pages are aligned to {promised}"
        );
        return Err(Error::new(ErrorKind::InvalidInput, why));
    }
    Ok(stated.unwrap_or(1 << promised.trailing_zeros().min(12)))
}

#[cfg(test)]
mod tests {
    use super::{FileSystem, direct_unit, true_alignment};

    #[test]
    fn file_systems_that_quietly_buffer_are_not_taken_at_their_word() {
        let unit =
            |stated, file_system, page| direct_unit(true_alignment(stated, file_system), page).ok();
        let btrfs = FileSystem::BuffersPartialBlocks(4096);
        for stated in [None, Some(512)] {
            assert_eq!([512, 8192].map(|page| unit(stated, btrfs, page)), [None, Some(4096)]);
        }
        assert_eq!(unit(Some(0), btrfs, 8192), None);
        assert_eq!(unit(None, FileSystem::Zfs, 8192), None);
        assert_eq!(unit(Some(4096), FileSystem::Zfs, 8192), Some(4096));
    }

    #[test]
    fn stated_alignment_is_weighed_against_the_promised_one() {
        assert_eq!(direct_unit(Some(512), 8192).unwrap(), 512);
        assert!(direct_unit(Some(4096), 512).unwrap_err().to_string().contains("4096-byte"));
        assert!(direct_unit(Some(0), 8192).unwrap_err().to_string().contains("refuses"));
        assert_eq!(direct_unit(None, 8192).unwrap(), 4096);
        assert_eq!(direct_unit(None, 1536).unwrap(), 512);
        assert!(direct_unit(None, 100).is_err());
        assert!(direct_unit(None, 0).is_err());
    }
}
