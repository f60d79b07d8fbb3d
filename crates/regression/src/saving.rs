//! Storing a baseline without harm to the old one, or to an input.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::results::Results;

impl Results {
    /// Stores them as a baseline. A file that is at `path` already is replaced in one step.
    ///
    /// # Errors
    /// If `path` leads to one of `inputs` or to a block device, or cannot be written.
    pub fn save(&self, path: &Path, inputs: &[&Path]) -> Result<()> {
        replace(path, &self.to_json(), inputs)
            .with_context(|| format!("cannot save the baseline {}", path.display()))
    }
}

fn replace(path: &Path, text: &str, inputs: &[&Path]) -> Result<()> {
    let old = fs::metadata(path).ok();
    if let Some(old) = &old {
        let is_old = |it: fs::Metadata| (it.dev(), it.ino()) == (old.dev(), old.ino());
        ensure!(!inputs.iter().flat_map(fs::metadata).any(is_old), "it is also an input");
        ensure!(!old.file_type().is_block_device(), "it is a block device");
        if !old.is_file() {
            return Ok(fs::write(path, text)?);
        }
    }
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let permissions = old.map_or(Permissions::from_mode(0o666), |old| old.permissions());
    let folder = path.parent().context("it names no file")?;
    let mut draft = tempfile::Builder::new().permissions(permissions).tempfile_in(folder)?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_data()?;
    draft.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_baseline_is_replaced_and_an_input_is_not() {
        let folder = tempfile::tempdir().unwrap();
        let [base, list, link] = ["base", "list", "link"].map(|name| folder.path().join(name));
        fs::write(&list, "7\n").unwrap();
        std::os::unix::fs::symlink(&list, &link).unwrap();
        for results in [Results::new(512, 1024), Results::new(1024, 4096)] {
            results.save(&base, &[&list]).unwrap();
            assert_eq!(Results::read(&base).unwrap(), results);
            assert!(results.save(&link, &[&list]).is_err());
        }
        assert_eq!(fs::read_to_string(&list).unwrap(), "7\n");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
    }
}
