//! A pool on a simulated device, and files whose pages say which they are.

use std::{sync::Arc, time::Duration};

use bufmgr::{
    Caching, File, FileOptions, PageId, Pool,
    pageio::{Device, Simulator},
};
use read_stream::{Pages, ReadStream, Source};

pub const PAGE: usize = 512;

pub fn stamp_of(page: &[u8]) -> u64 {
    u64::from_le_bytes(page[PAGE - 8..PAGE].try_into().unwrap())
}

pub struct Rig {
    pub pool: Pool,
    pub device: Arc<Simulator>,
    pub dir: tempfile::TempDir,
}

impl Rig {
    pub fn new(device: Device, frames: usize) -> Self {
        let device = Arc::new(Simulator::new(device));
        let pool = Pool::builder().page_size(PAGE).memory(frames * PAGE).engine(device.clone());
        Self { pool: pool.build().unwrap(), device, dir: tempfile::tempdir().unwrap() }
    }

    /// The pool is on the default engine, and `device` is unused.
    pub fn real(frames: usize) -> Self {
        let pool = Pool::builder()
            .page_size(PAGE)
            .memory(frames * PAGE)
            .pin_timeout(Duration::from_secs(20));
        Self { pool: pool.build().unwrap(), ..Self::new(Device::NVME, 1) }
    }

    /// Each page is filled with its number, counted from `first`.
    pub fn stamped(&self, first: u64, pages: u64) -> File {
        let path = self.dir.path().join(first.to_string());
        let bytes: Vec<u8> =
            (first..first + pages).flat_map(|it| it.to_le_bytes().repeat(PAGE / 8)).collect();
        std::fs::write(&path, bytes).unwrap();
        let caching = if self.pool.engine().simulated { Caching::Buffered } else { Caching::Auto };
        self.pool.open(path, FileOptions::read_only().caching(caching)).unwrap()
    }

    /// A file of `len` seeded random bytes, and those bytes.
    pub fn random(&self, len: usize) -> (File, Vec<u8>) {
        let (path, mut bytes) = (self.dir.path().join(format!("random-{len}")), vec![0; len]);
        fastrand::Rng::with_seed(len as u64).fill(&mut bytes);
        std::fs::write(&path, &bytes).unwrap();
        let caching = if self.pool.engine().simulated { Caching::Buffered } else { Caching::Auto };
        let options = FileOptions::read_only().any_length().caching(caching);
        (self.pool.open(path, options).unwrap(), bytes)
    }

    /// Four billion pages of zeroes that take no space.
    pub fn sparse(&self) -> File {
        let path = self.dir.path().join("sparse");
        std::fs::File::create(&path).unwrap().set_len((PAGE as u64) << 32).unwrap();
        self.pool.open(path, FileOptions::read_only()).unwrap()
    }

    /// Takes up to `pages` pages, working on each, and gives the virtual time that passed.
    pub fn consume<S: Source<Error = bufmgr::Error>>(
        &self,
        stream: &mut ReadStream<S>,
        pages: usize,
        work: Duration,
    ) -> Duration {
        let start = self.pool.now_ns();
        for _ in 0..pages {
            if stream.next_page().unwrap().is_none() {
                break;
            }
            self.device.advance(work);
        }
        Duration::from_nanos(self.pool.now_ns() - start)
    }
}

pub type Blocks = Pages<std::vec::IntoIter<(PageId, u64)>>;

/// Each block, with its own number as the payload.
pub fn source(file: &File, blocks: impl IntoIterator<Item = u64>) -> Blocks {
    Pages::new(blocks.into_iter().map(|block| (file.page(block), block)).collect::<Vec<_>>())
}

pub fn stream(file: &File, blocks: impl IntoIterator<Item = u64>) -> ReadStream<Blocks> {
    ReadStream::with_options(file.pool(), source(file, blocks), read_stream::Options::default())
}

/// Distinct blocks of a sparse file, too far apart for any device to read two together.
pub fn scattered() -> impl Iterator<Item = u64> + Clone {
    (0..1 << 19).map(|index| (index * 7919 % (1 << 19)) << 13)
}

/// Drains a stream whose payloads are the stamps to expect, and gives them.
pub fn drain<S>(stream: &mut ReadStream<S>) -> Vec<u64>
where
    S: Source<Access = bufmgr::ReadOnly, Payload = u64, Error: std::fmt::Debug>,
{
    let mut stamps = Vec::new();
    while let Some((page, stamp)) = stream.next_page().unwrap() {
        assert_eq!(stamp_of(&page), stamp);
        stamps.push(stamp);
    }
    stamps
}
