//! An input file, which may be standard input.

use std::fs::File;
use std::io;
use std::path::Path;

use anyhow::{Context, Result};

use crate::output::duplicate;

/// What messages call the input at `path`.
pub fn name(path: &Path) -> String {
    if path == "-" { "standard input".into() } else { path.display().to_string() }
}

/// Opens `path`, or standard input for `-`.
pub fn open(path: &Path) -> Result<File> {
    let file = if path == "-" { duplicate(io::stdin()) } else { File::open(path) };
    file.with_context(|| format!("cannot open {}", name(path)))
}
