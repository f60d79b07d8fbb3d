//! A concurrent, crash-safe key-value store, on the public API alone.
//!
//! `cargo run --example kv -- DIR 1=10 2=20 1 3 0..9` stores two pairs, looks up two keys, and
//! lists the keys from 0 up to and including 9.

mod engine;
#[cfg(test)]
mod group_commit;
#[cfg(all(test, target_os = "linux"))]
mod power_cuts;
#[cfg(test)]
mod tests;

use std::{
    fs,
    io::{self, Write},
    path::Path,
    process::ExitCode,
};

use bufmgr::Pool;
use engine::{PAGE_SIZE, Result, store::Store, tree::Session};

fn run(mut arguments: impl Iterator<Item = String>, out: &mut impl Write) -> Result<()> {
    let dir = arguments.next().ok_or("usage: kv DIR [KEY=VALUE | KEY | FIRST..LAST]...")?;
    let (mut pairs, mut keys, mut ranges) = (Vec::new(), Vec::new(), Vec::new());
    for argument in arguments {
        let number = |text: &str| text.parse::<u64>().map_err(|why| format!("`{argument}`: {why}"));
        match (argument.split_once('='), argument.split_once("..")) {
            (Some((key, value)), _) => pairs.push((number(key)?, number(value)?)),
            (_, Some((first, last))) => ranges.push(number(first)?..=number(last)?),
            _ => keys.push(number(&argument)?),
        }
    }

    make_folder(&std::path::absolute(&dir)?).map_err(|why| format!("{dir}: {why}"))?;
    let store = Store::open(&Pool::builder().page_size(PAGE_SIZE).build()?, dir.as_ref())?;
    let session = Session::new(&store);
    pairs.into_iter().try_for_each(|(key, value)| session.put(key, value))?;
    store.commit()?;
    for (key, value) in keys.iter().zip(session.get_many(&keys)?) {
        match value {
            Some(value) => writeln!(out, "{key} = {value}")?,
            None => writeln!(out, "{key} is not set")?,
        }
    }
    for range in ranges {
        for (key, value) in session.scan(range, usize::MAX)? {
            writeln!(out, "{key} = {value}")?;
        }
    }
    Ok(())
}

/// Makes a folder and any above it. Until its parent is synced, a power cut can lose a new one.
fn make_folder(path: &Path) -> io::Result<()> {
    let Some(parent) = path.parent().filter(|_| !path.is_dir()) else { return Ok(()) };
    make_folder(parent)?;
    fs::create_dir_all(path)?;
    fs::File::open(parent)?.sync_all()
}

fn main() -> ExitCode {
    let Err(error) = run(std::env::args().skip(1), &mut std::io::stdout().lock()) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("kv: {error}");
    ExitCode::FAILURE
}
