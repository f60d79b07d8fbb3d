//! Where results and messages go.
//!
//! 1. No output may be an input, another output or a block device.
//! 2. What the shell has opened, and any pipe or device, is added to and never emptied.
//! 3. A file that exists is replaced only by [`publish`], once the whole command has succeeded.

mod draft;
mod target;

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::Usage;
use crate::scratch::{Scratch, uninterrupted};
use draft::Draft;
pub use target::duplicate;
use target::{Identity, Target};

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

/// Whether the reader of standard output has left, as `head` does. That is no failure of the command's.
/// Any other output was asked for by name, so it is one if that pipe breaks.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let mut io_errors = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    let stdout = io::stdout();
    let mut polled = [PollFd::new(&stdout, PollFlags::OUT)];
    io_errors.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
        && poll(&mut polled, Some(&Timespec::default())).is_ok()
        && polled[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
}

/// For a write after which there is more to do, even if nobody reads standard output.
pub fn despite_closed_pipe(written: Result<()>) -> Result<()> {
    written.or_else(|error| if is_closed_pipe(&error) { Ok(()) } else { Err(error) })
}

pub fn is_standard_output(path: &Path) -> bool {
    matches!(Target::find(path), Ok(Target::StandardOutput))
}

/// When an output appears, if no file has its name yet.
#[derive(Clone, Copy)]
pub enum Appears {
    /// At the start, since it is of use as far as it goes, as a trace is.
    AtOnce,
    /// When it is published.
    WhenComplete,
}

/// A file that an option names for results. Pass it to [`publish`] when it is complete.
pub struct Output<'a> {
    pub file: File,
    pub path: &'a Path,
    draft: Option<Draft>,
}

impl Output<'_> {
    pub fn write(&mut self, write: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
        write(&mut self.file).with_context(|| cannot_write(self.path))
    }
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Opens the outputs that were asked for. If one is refused or fails to open, nothing has changed.
pub fn create<'a, const N: usize>(
    paths: [Option<&'a Path>; N],
    inputs: &[&Path],
    appears: Appears,
) -> Result<[Option<Output<'a>>; N]> {
    if paths.into_iter().flatten().filter(|path| is_standard_output(path)).count() > 1 {
        bail!(Usage("only one output can be standard output".into()));
    }
    let input_identity = |&path: &&Path| Identity::of(&metadata(path, io::stdin()).ok()?);
    let mut taken: Vec<_> = inputs.iter().filter_map(input_identity).collect();
    let mut targets = [const { None }; N];
    for (target, path) in targets.iter_mut().zip(paths) {
        *target = path.map(|path| check(path, &mut taken)).transpose()?;
    }

    let (mut outputs, mut created) = ([const { None }; N], Vec::new());
    for ((output, path), target) in outputs.iter_mut().zip(paths).zip(targets) {
        let (Some(path), Some(target)) = (path, target) else { continue };
        let opened = open(path, target, appears, &mut created);
        *output = Some(opened.with_context(|| cannot_write(path))?);
    }
    created.into_iter().for_each(Scratch::keep);
    Ok(outputs)
}

/// Puts complete outputs in their places. None replaces a file until all are on the disk.
pub fn publish<'a>(outputs: impl IntoIterator<Item = Option<Output<'a>>>) -> Result<()> {
    let outputs = Vec::from_iter(outputs.into_iter().flatten());
    let drafts = || outputs.iter().filter_map(|output| Some((output, output.draft.as_ref()?)));
    for (output, _) in drafts() {
        output.file.sync_data().with_context(|| cannot_write(output.path))?;
    }
    uninterrupted(|| {
        drafts().try_for_each(|(output, draft)| {
            draft.publish(&output.file).with_context(|| cannot_write(output.path))
        })
    })
}

/// Describes the file at `path`, where `-` stands for `stream`.
fn metadata(path: &Path, stream: impl AsFd) -> io::Result<fs::Metadata> {
    if path == "-" { duplicate(stream)?.metadata() } else { fs::metadata(path) }
}

/// Finds what `path` leads to, refuses it if it may not be written, and adds it to `taken`.
fn check(path: &Path, taken: &mut Vec<Identity>) -> Result<Target> {
    let refusal = |why| Usage(format!("will not write to {}: it is {why}", path.display()));
    let target = Target::find(path).with_context(|| cannot_write(path))?;
    let identity = if let Target::New(resolved) = &target {
        Some(Identity::New(resolved.clone()))
    } else {
        let file = metadata(path, io::stdout()).with_context(|| cannot_write(path))?;
        if file.file_type().is_block_device() {
            bail!(refusal("a block device"));
        }
        Identity::of(&file)
    };
    if identity.as_ref().is_some_and(|identity| taken.contains(identity)) {
        bail!(refusal("also an input or another output"));
    }
    taken.extend(identity);
    Ok(target)
}

/// A file that this creates under its final name is added to `created`.
fn open<'a>(
    path: &'a Path,
    target: Target,
    appears: Appears,
    created: &mut Vec<Scratch>,
) -> io::Result<Output<'a>> {
    let direct = |file| Output { file, path, draft: None };
    let drafted = |(file, draft)| Output { file, path, draft: Some(draft) };
    match (target, appears) {
        (Target::StandardOutput, _) => duplicate(io::stdout()).map(direct),
        (Target::StandardError, _) => duplicate(io::stderr()).map(direct),
        (Target::Stream, _) => File::options().append(true).open(path).map(direct),
        (Target::Existing(resolved), _) => Draft::of_existing(resolved).map(drafted),
        (Target::New(resolved), Appears::WhenComplete) => Draft::of_new(resolved).map(drafted),
        (Target::New(resolved), Appears::AtOnce) => {
            let (file, name) = Scratch::new(|| Ok((File::create_new(&resolved)?, resolved)))?;
            created.push(name);
            Ok(direct(file))
        }
    }
}
