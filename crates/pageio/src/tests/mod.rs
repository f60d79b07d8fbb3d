//! The crate's tests, inside it so that they can reach the boundary with the kernel.
#![allow(unsafe_code)]

mod cached;
mod conformance;
mod files;
mod power_loss;
#[cfg(target_os = "linux")]
mod ring;
mod simulator;

use crate::{Buffer, Caching, Engine, Error, File, Mode, OpenOptions, Request, Wait};
use std::{path::PathBuf, ptr::NonNull, sync::Arc};
use tempfile::TempDir;

const PAGE: usize = 4096;

/// A file of random bytes in a directory of its own.
struct Sample {
    directory: TempDir,
    path: PathBuf,
    bytes: Vec<u8>,
}

impl Sample {
    fn new(len: usize) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("pages");
        let mut bytes = vec![0; len];
        fastrand::Rng::with_seed(len as u64).fill(&mut bytes);
        std::fs::write(&path, &bytes).unwrap();
        Self { directory, path, bytes }
    }

    fn open(&self, mode: Mode, caching: Caching) -> Arc<File> {
        Arc::new(File::open(&self.path, OpenOptions { mode, caching, alignment: PAGE }).unwrap())
    }

    fn on_disk(&self) -> Vec<u8> {
        std::fs::read(&self.path).unwrap()
    }

    /// Makes the next buffered reads wait for the device.
    fn evict(&self) {
        let file = std::fs::File::open(&self.path).unwrap();
        file.sync_data().unwrap();
        #[cfg(target_os = "linux")]
        rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
    }

    /// `count` reads of one page each, spread over the file and tagged with their offsets.
    fn page_reads(&self, file: &Arc<File>, count: usize) -> Vec<Request> {
        let offsets = (0..count).map(|nth| (nth * 37 % (self.bytes.len() / PAGE) * PAGE) as u64);
        let read = |(offset, buffer)| Request::read(Arc::clone(file), offset, buffer, offset);
        offsets.zip(carve(count, 1)).map(read).collect()
    }

    /// Checks `count` completions of `page_reads`.
    fn check_page_reads(&self, finished: Vec<Finished>, count: usize) {
        assert_eq!(finished.len(), count);
        for Finished { tag, result, bytes } in finished {
            assert_eq!(result.unwrap(), PAGE);
            assert!(bytes == self.bytes[tag as usize..][..PAGE], "wrong bytes at {tag}");
        }
    }
}

/// `count` buffers of `pages` one-page parts each, which descend in memory.
fn carve(count: usize, pages: usize) -> impl Iterator<Item = Buffer> {
    let mut whole = Buffer::zeroed(count * pages * PAGE);
    let start = NonNull::from(whole.parts_mut().next().unwrap()).cast::<u8>();
    let whole = Arc::new(whole);
    (0..count).map(move |nth| {
        // SAFETY: each page lies within `whole`, which is not used again, and is lent once.
        unsafe {
            let part = |page| NonNull::slice_from_raw_parts(start.add(page * PAGE), PAGE);
            Buffer::from_raw((nth * pages..(nth + 1) * pages).rev().map(part), whole.clone())
        }
    })
}

fn scattered(pages: usize) -> Buffer {
    carve(1, pages).next().unwrap()
}

fn filled(mut buffer: Buffer, mut bytes: &[u8]) -> Buffer {
    for part in buffer.parts_mut() {
        part.copy_from_slice(bytes.split_off(..part.len()).unwrap());
    }
    buffer
}

fn write(file: &Arc<File>, offset: usize, bytes: &[u8]) -> Request {
    Request::write(Arc::clone(file), offset as u64, filled(Buffer::zeroed(bytes.len()), bytes), 0)
}

struct Finished {
    tag: u64,
    result: Result<usize, Error>,
    bytes: Vec<u8>,
}

impl Finished {
    fn errno(self) -> Option<i32> {
        self.result.unwrap_err().raw_os_error()
    }
}

/// Collects until `count` requests have come back.
fn finish(engine: &dyn Engine, count: usize) -> Vec<Finished> {
    let mut completions = Vec::new();
    while completions.len() < count {
        engine.collect(&mut completions, Wait::ForOne);
    }
    completions.into_iter().map(unpack).collect()
}

fn unpack(completion: crate::Completion) -> Finished {
    let tag = completion.tag();
    let (result, buffer) = completion.into_parts();
    let bytes = buffer.iter().flat_map(Buffer::parts).collect::<Vec<_>>().concat();
    Finished { tag, result, bytes }
}

fn run(engine: &dyn Engine, request: Request) -> Finished {
    engine.submit(&mut vec![request]);
    finish(engine, 1).remove(0)
}
