//! Where results and messages go.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::Usage;

/// Prints a result. A closed pipe is an error to pass up, where `print!` would panic.
pub fn print(result: impl fmt::Display) -> Result<()> {
    let mut out = io::stdout().lock();
    let written = out.write_all(result.to_string().as_bytes()).and_then(|()| out.flush());
    written.context("cannot write to standard output")
}

/// Prints a line on standard error. If nobody is listening, the work still goes on.
pub fn note(line: impl fmt::Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

pub fn is_standard_output(path: &Path) -> bool {
    path == "-" || path == "/dev/stdout"
}

/// A file that an option names for results.
pub struct Output<'a> {
    pub file: File,
    pub path: &'a Path,
}

impl Output<'_> {
    pub fn write(&mut self, write: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
        write(&mut self.file).with_context(|| cannot_write(self.path))
    }
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Opens the outputs that were asked for. None is emptied until all have opened, and none has
/// turned out to be one of `inputs` or another output.
pub fn create<'a, const N: usize>(
    paths: [Option<&'a Path>; N],
    inputs: &[&Path],
) -> Result<[Option<Output<'a>>; N]> {
    if paths.into_iter().flatten().filter(|path| is_standard_output(path)).count() > 1 {
        bail!(Usage("only one output can be standard output".into()));
    }
    let identity = |file: fs::Metadata| file.is_file().then(|| (file.dev(), file.ino()));
    let input_identity = |&path: &&Path| {
        identity(fs::metadata(if path == "-" { Path::new("/dev/stdin") } else { path }).ok()?)
    };
    let mut taken: Vec<_> = inputs.iter().filter_map(input_identity).collect();
    let mut outputs = [const { None }; N];
    for (output, path) in outputs.iter_mut().zip(paths) {
        let Some(path) = path else { continue };
        if let Some(identity) = fs::metadata(path).ok().and_then(identity)
            && taken.contains(&identity)
        {
            let path = path.display();
            bail!(Usage(format!(
                "will not write to {path}: it is also an input or another output"
            )));
        }
        let file = if is_standard_output(path) {
            io::stdout().as_fd().try_clone_to_owned().map(File::from)
        } else {
            File::options().write(true).create(true).truncate(false).open(path)
        };
        let file = file.with_context(|| cannot_write(path))?;
        taken.extend(identity(file.metadata()?));
        *output = Some(Output { file, path });
    }
    for output in outputs.iter_mut().flatten() {
        if !is_standard_output(output.path) && output.file.metadata()?.is_file() {
            output.write(|file| file.set_len(0))?;
        }
    }
    Ok(outputs)
}
