//! Calls on files.

use rustix::fs::{Access, AtFlags, CWD, OFlags};
use std::{
    fs,
    io::{self, IoSlice, IoSliceMut},
    os::{fd::AsRawFd, unix::fs::OpenOptionsExt},
    path::{Path, PathBuf},
};

/// The flags of [`open`].
#[derive(Clone, Copy, Default)]
pub(crate) struct OpenFlags {
    pub(crate) write: bool,
    pub(crate) create: bool,
    /// Fail with EBUSY on a block device that is mounted or that another open has claimed.
    pub(crate) claim_device: bool,
    /// Wait for a lease to be given up, or for a FIFO's other end.
    pub(crate) wait: bool,
}

pub(crate) fn open(path: &Path, flags: OpenFlags) -> io::Result<fs::File> {
    let claim = if flags.claim_device { libc::O_EXCL } else { 0 };
    let no_wait = if flags.wait { 0 } else { libc::O_NONBLOCK };
    let mut how = fs::OpenOptions::new();
    how.read(true).write(flags.write).create(flags.create);
    how.custom_flags(libc::O_NOCTTY | claim | no_wait).open(path)
}

pub(crate) fn open_directory(path: &Path) -> io::Result<fs::File> {
    fs::OpenOptions::new().read(true).custom_flags(libc::O_DIRECTORY).open(path)
}

/// Whether permissions would let [`open`] succeed.
pub(crate) fn may_open(path: &Path, flags: OpenFlags) -> bool {
    let access = if flags.write { Access::READ_OK | Access::WRITE_OK } else { Access::READ_OK };
    rustix::fs::accessat(CWD, path, access, AtFlags::EACCESS).is_ok()
}

/// Whether there is an `fcntl` lock on the file that was not taken through this open of it.
///
/// Unlike `F_GETLK`, this sees the calling process's own locks. The kernel names only one lock,
/// which may hide others, so its owner says nothing about them.
pub(crate) fn has_record_lock(file: &fs::File) -> bool {
    // SAFETY: the struct holds only integers. Zeros ask about the whole file.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    lock.l_type = libc::F_WRLCK as _;
    // SAFETY: the descriptor is open, and this command takes a pointer to such a struct.
    let answered = unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_GETLK, &raw mut lock) } == 0;
    answered && lock.l_type != libc::F_UNLCK as libc::c_short
}

/// The kernel's name for an open file, which follows renames.
pub(crate) fn name(file: &fs::File) -> Option<PathBuf> {
    #[cfg(target_os = "linux")]
    return fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok();
    #[cfg(target_vendor = "apple")]
    {
        use std::{ffi::OsString, os::unix::ffi::OsStringExt};
        Some(OsString::from_vec(rustix::fs::getpath(file).ok()?.into_bytes()).into())
    }
}

pub(crate) fn read_at(
    file: &fs::File,
    parts: &mut [IoSliceMut<'_>],
    offset: u64,
) -> io::Result<usize> {
    Ok(match parts {
        [part] => rustix::io::pread(file, &mut **part, offset),
        parts => rustix::io::preadv(file, parts, offset),
    }?)
}

/// As [`read_at`] on a buffered file, but it stops or fails where it would wait for the device.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub(crate) fn read_cached_at(
    file: &fs::File,
    parts: &mut [IoSliceMut<'_>],
    offset: u64,
) -> io::Result<usize> {
    #[cfg(target_os = "linux")]
    return Ok(rustix::io::preadv2(file, parts, offset, rustix::io::ReadWriteFlags::NOWAIT)?);
    #[cfg(not(target_os = "linux"))]
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn write_at(file: &fs::File, parts: &[IoSlice<'_>], offset: u64) -> io::Result<usize> {
    Ok(rustix::io::pwritev(file, parts, offset)?)
}

/// Makes the file's data and length durable.
pub(crate) fn sync(file: &fs::File) -> io::Result<()> {
    let result = file.sync_data();
    // On macOS that was F_FULLFSYNC, which SMB and others lack. Any other failure may mean lost
    // writes, which a second call would hide.
    #[cfg(target_vendor = "apple")]
    if let Err(cause) = &result
        && matches!(
            cause.raw_os_error(),
            Some(libc::ENOTSUP | libc::EOPNOTSUPP | libc::ENOTTY | libc::EINVAL)
        )
    {
        return Ok(rustix::fs::fsync(file)?);
    }
    result
}

/// Makes transfers blocking and buffered.
pub(crate) fn clear_flags(file: &fs::File) -> io::Result<()> {
    #[cfg(target_vendor = "apple")]
    let _ = rustix::fs::fcntl_nocache(file, false);
    Ok(rustix::fs::fcntl_setfl(file, OFlags::empty())?)
}

pub(crate) fn set_direct(file: &fs::File) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    return Ok(rustix::fs::fcntl_setfl(file, OFlags::DIRECT)?);
    #[cfg(target_vendor = "apple")]
    Ok(rustix::fs::fcntl_nocache(file, true)?)
}

/// The alignment that the file system states for direct I/O, if it does. Zero means that the file
/// has no direct I/O.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub(crate) fn stated_alignment(file: &fs::File) -> Option<usize> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{StatxFlags, statx};
        statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::DIOALIGN)
            .ok()
            .filter(|stat| stat.stx_mask & StatxFlags::DIOALIGN.bits() != 0)
            .map(|stat| stat.stx_dio_offset_align.max(stat.stx_dio_mem_align) as usize)
    }
    #[cfg(not(target_os = "linux"))]
    None
}

/// The file systems that need something of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) enum FileSystem {
    /// Quietly buffers a direct transfer that is not aligned to its blocks, which are this large.
    BuffersPartialBlocks(usize),
    /// Before version 2.3, which states an alignment, it takes `O_DIRECT` and ignores it.
    Zfs,
    /// May carry out a whole transfer in the call that was only to start it.
    Fuse,
    /// Maps the file beneath it instead of its own.
    Overlay,
    /// Has no device to wait for, but cannot be asked not to.
    Tmpfs,
    Other,
}

#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub(crate) fn file_system(file: &fs::File) -> FileSystem {
    #[cfg(target_os = "linux")]
    if let Ok(stat) = rustix::fs::fstatfs(file) {
        const BTRFS: u32 = 0x9123_683e;
        const F2FS: u32 = 0xf2f5_2010;
        const ZFS: u32 = 0x2fc1_2fc1;
        const FUSE: u32 = 0x6573_5546;
        const OVERLAY: u32 = 0x794c_7630;
        const TMPFS: u32 = 0x0102_1994;
        return match stat.f_type as u32 {
            BTRFS | F2FS => FileSystem::BuffersPartialBlocks(stat.f_bsize as usize),
            ZFS => FileSystem::Zfs,
            FUSE => FileSystem::Fuse,
            OVERLAY => FileSystem::Overlay,
            TMPFS => FileSystem::Tmpfs,
            _ => FileSystem::Other,
        };
    }
    FileSystem::Other
}
