//! What the name of an output leads to.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

/// As many symbolic links as Linux follows in one name.
const MAX_LINKS: usize = 40;

pub enum Target {
    /// Standard output, by any name.
    StandardOutput,
    /// Standard error, by any name.
    StandardError,
    /// A pipe, a device, or another descriptor that the shell has opened. It is only added to.
    Stream,
    /// A regular file, at this path with its links resolved.
    Existing(PathBuf),
    /// Nothing yet, at this path with its links resolved.
    New(PathBuf),
}

/// Equal for two names of one file.
#[derive(PartialEq)]
pub enum Identity {
    Existing { device: u64, inode: u64 },
    New(PathBuf),
}

impl Identity {
    /// A terminal, `/dev/null` or a socket has none: what is written there changes nothing that is
    /// read from it.
    pub fn of(file: &Metadata) -> Option<Self> {
        let kind = file.file_type();
        (!kind.is_char_device() && !kind.is_socket())
            .then(|| Self::Existing { device: file.dev(), inode: file.ino() })
    }
}

impl Target {
    pub fn find(name: &Path) -> io::Result<Self> {
        if name == "-" {
            return Ok(Self::StandardOutput);
        }
        let path = resolve(name)?;
        if is_descriptor(&path) {
            return Ok(match path.file_name().and_then(|number| number.to_str()) {
                Some("1") => Self::StandardOutput,
                Some("2") => Self::StandardError,
                _ => Self::Stream,
            });
        }
        let file = match fs::metadata(name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::New(path)),
            found => found?,
        };
        let is_behind = |stream: BorrowedFd<'_>| {
            let open = duplicate(stream).and_then(|open| open.metadata());
            open.is_ok_and(|open| Identity::of(&open) == Identity::of(&file))
        };
        Ok(if !file.is_file() {
            Self::Stream
        } else if is_behind(io::stdout().as_fd()) {
            Self::StandardOutput
        } else if is_behind(io::stderr().as_fd()) {
            Self::StandardError
        } else {
            Self::Existing(path)
        })
    }
}

/// Another descriptor for a stream. It shares the stream's position, as opening its name would not.
pub fn duplicate(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

/// Follows symbolic links as far as a file, a free name or a descriptor. `fs::canonicalize` would
/// refuse the second, and go on through the third to the file that the shell has opened.
fn resolve(name: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(name)?;
    for _ in 0..MAX_LINKS {
        let (Some(folder), Some(last)) = (path.parent(), path.file_name()) else { break };
        if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        let folder = folder.canonicalize()?;
        path = folder.join(last);
        match path.read_link() {
            Ok(link) if !is_descriptor(&path) => path = folder.join(link),
            _ => break,
        }
    }
    Ok(path)
}

/// `/dev/stderr`, `/dev/fd/2` and `/proc/self/fd/2` all lead to `/proc/PID/fd/2`.
fn is_descriptor(path: &Path) -> bool {
    let process = Path::new("/proc/self").canonicalize();
    process.is_ok_and(|process| path.starts_with(process))
        && path.parent().is_some_and(|folder| folder.ends_with("fd"))
}
