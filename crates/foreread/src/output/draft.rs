//! A file that takes the place of another once it is complete.

use std::fs::{self, File, Permissions};
use std::io::{self, Seek};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use crate::scratch::Scratch;

pub struct Draft {
    destination: PathBuf,
    /// The draft's own name, beside the destination. It has none if we may not write that folder.
    name: Option<Scratch>,
    /// The file that is at the destination, if there is one.
    old: Option<File>,
}

impl Draft {
    /// Starts a draft of a file that does not exist yet.
    pub fn of_new(destination: PathBuf) -> io::Result<(File, Self)> {
        // As for any new file, the umask takes away from this.
        let (file, name) = create_beside(&destination, 0o666)?;
        Ok((file, Self { destination, name: Some(name), old: None }))
    }

    /// Starts a draft that will replace a file, which we must be allowed to write.
    pub fn of_existing(destination: PathBuf) -> io::Result<(File, Self)> {
        let old = File::options().write(true).open(&destination)?;
        let (file, name) = match create_beside(&destination, 0o600) {
            Ok((file, name)) => (file, Some(name)),
            Err(error) if allows_only_overwriting(&error) => (tempfile::tempfile()?, None),
            Err(error) => return Err(error),
        };
        // Only root may give a file away, and some file systems have neither owners nor modes.
        let like = old.metadata()?;
        let _ = fchown(&file, None, Some(like.gid()));
        let _ = fchown(&file, Some(like.uid()), None);
        let _ = file.set_permissions(like.permissions());
        Ok((file, Self { destination, name, old: Some(old) }))
    }

    /// Puts `file`, which is this draft's, in its place.
    pub fn publish(&self, mut file: &File) -> io::Result<()> {
        let renamed = match &self.name {
            Some(name) => fs::rename(name.path(), &self.destination),
            None => Err(io::ErrorKind::PermissionDenied.into()),
        };
        match (renamed, self.old.as_ref()) {
            (Err(error), Some(mut old)) if allows_only_overwriting(&error) => {
                file.rewind()?;
                let bytes = io::copy(&mut file, &mut old)?;
                old.set_len(bytes)
            }
            (renamed, _) => renamed,
        }
    }
}

fn create_beside(destination: &Path, mode: u32) -> io::Result<(File, Scratch)> {
    let folder = destination.parent().unwrap_or(destination);
    let mut builder = tempfile::Builder::new();
    builder.prefix(".foreread-").permissions(Permissions::from_mode(mode));
    Scratch::new(|| Ok(builder.tempfile_in(folder)?.keep()?))
}

/// Whether the name is fixed: its folder is not ours to change, or the file is mounted there.
fn allows_only_overwriting(error: &io::Error) -> bool {
    use io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | ResourceBusy)
}
