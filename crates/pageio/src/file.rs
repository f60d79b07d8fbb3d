//! Opening files, with direct I/O where it works.

use crate::{Error, monotonic_ns};
use rustix::fs::{OFlags, fcntl_setfl};
use std::{
    fs,
    io::{self, ErrorKind, Seek, SeekFrom},
    os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt},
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

/// Tells files apart whatever path they were opened by: device and inode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileIdentity {
    device: u64,
    inode: u64,
}

impl From<&fs::Metadata> for FileIdentity {
    fn from(metadata: &fs::Metadata) -> Self {
        Self { device: metadata.dev(), inode: metadata.ino() }
    }
}

/// An open file, block device or directory.
#[derive(Debug)]
pub struct File {
    inner: fs::File,
    path: PathBuf,
    /// When opening it created it, for the simulator to compare with its directory's syncs.
    pub(crate) created_ns: Option<u64>,
    /// Tells it from a later file that is given its inode, where the file system records that.
    pub(crate) born: Option<SystemTime>,
    identity: FileIdentity,
    block_size: u64,
    caching: Caching,
    /// Set if it was opened for direct I/O: the unit at which a short transfer may resume.
    direct_unit: Option<usize>,
    why_buffered: OnceLock<String>,
    sync_failure: OnceLock<Error>,
}

impl File {
    /// Opens a regular file or a block device.
    ///
    /// # Errors
    /// If the system refuses, if `path` is anything else, or if [`Caching::Direct`] cannot be had.
    pub fn open(path: &Path, options: OpenOptions) -> Result<Self, Error> {
        let mut how = fs::OpenOptions::new();
        how.read(true).write(options.mode != Mode::Read);
        // A FIFO would otherwise block here until it had a writer.
        how.custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
        let (inner, created_ns) = match how.open(path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound && options.mode == Mode::Create => {
                (how.create(true).open(path)?, Some(monotonic_ns()))
            }
            opened => (opened?, None),
        };
        let metadata = inner.metadata()?;
        if metadata.is_dir() {
            return Err(io::Error::from_raw_os_error(libc::EISDIR).into());
        }
        if !metadata.is_file() && !metadata.file_type().is_block_device() {
            return Err(Error::new(ErrorKind::InvalidInput, "not a regular file or block device"));
        }
        // io_uring would honour O_NONBLOCK by failing with EAGAIN.
        clear_flags(&inner)?;

        let mut file = Self { created_ns, ..Self::new(inner, path, &metadata, options.caching) };
        if options.caching != Caching::Buffered {
            match go_direct(&file.inner, options.alignment) {
                Ok(unit) => file.direct_unit = Some(unit),
                Err(why) if options.caching == Caching::Direct => return Err(why),
                Err(why) => file.why_buffered = why.to_string().into(),
            }
        }
        Ok(file)
    }

    /// Opens a directory, so that [`Request::sync`](crate::Request::sync) can make its entries last.
    pub fn open_directory(path: &Path) -> Result<Self, Error> {
        let inner = fs::OpenOptions::new().read(true).custom_flags(libc::O_DIRECTORY).open(path)?;
        let metadata = inner.metadata()?;
        Ok(Self::new(inner, path, &metadata, Caching::Buffered))
    }

    pub(crate) fn new(
        inner: fs::File,
        path: &Path,
        metadata: &fs::Metadata,
        caching: Caching,
    ) -> Self {
        Self {
            inner,
            path: path.into(),
            created_ns: None,
            born: metadata.created().ok(),
            identity: metadata.into(),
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
        Ok((&self.inner).seek(SeekFrom::End(0))?)
    }

    /// The path that it was opened by.
    pub fn path(&self) -> &Path {
        &self.path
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
        &self.inner
    }

    pub(crate) fn resume_unit(&self) -> usize {
        self.direct_unit.filter(|_| self.is_direct()).unwrap_or(1)
    }

    /// Answers a transfer's EINVAL by leaving direct I/O, if allowed. True if a retry may now work,
    /// also when another request that was in flight with this one has already made the switch.
    pub(crate) fn fall_back_to_buffered(&self) -> bool {
        let switched = self.caching == Caching::Auto
            && self.direct_unit.is_some()
            && clear_flags(&self.inner).is_ok();
        if switched {
            self.why_buffered.get_or_init(|| "the file system refused a direct transfer".into());
        }
        switched
    }

    /// Makes a failed sync stick: the kernel reports lost writes once, and then forgets them.
    pub(crate) fn settle_sync(&self, result: Result<usize, Error>) -> Result<usize, Error> {
        match result {
            Err(error) => Err(self.sync_failure.get_or_init(|| error).clone()),
            Ok(_) => self.sync_failure.get().cloned().map_or(Ok(0), Err),
        }
    }
}

fn clear_flags(file: &fs::File) -> io::Result<()> {
    Ok(fcntl_setfl(file, OFlags::empty())?)
}

fn refused(cause: rustix::io::Errno) -> Error {
    Error::with_context("the file system refuses direct I/O", cause.into())
}

/// Turns direct I/O on, and returns the alignment that it needs.
#[cfg(target_os = "linux")]
fn go_direct(file: &fs::File, alignment: usize) -> Result<usize, Error> {
    use rustix::fs::{AtFlags, StatxFlags, statx};

    let stated = statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::DIOALIGN)
        .ok()
        .filter(|stat| stat.stx_mask & StatxFlags::DIOALIGN.bits() != 0)
        .map(|stat| stat.stx_dio_offset_align.max(stat.stx_dio_mem_align) as usize);
    let unit = direct_unit(stated, alignment)?;
    fcntl_setfl(file, OFlags::DIRECT).map_err(refused)?;
    Ok(unit)
}

#[cfg(target_vendor = "apple")]
fn go_direct(file: &fs::File, alignment: usize) -> Result<usize, Error> {
    let unit = direct_unit(None, alignment)?;
    rustix::fs::fcntl_nocache(file, true).map_err(refused)?;
    Ok(unit)
}

/// Weighs the alignment that the file system states, if it does, against what the caller promises.
/// Where it states none, the first transfer finds out.
fn direct_unit(stated: Option<usize>, promised: usize) -> Result<usize, Error> {
    let needed = stated.unwrap_or(512);
    if needed == 0 {
        return Err(refused(rustix::io::Errno::OPNOTSUPP));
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
    use super::direct_unit;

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
