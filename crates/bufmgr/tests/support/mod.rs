//! What the hazard, host and simulation tests share, and the hazard tests of `read_stream`.
#![allow(dead_code, reason = "each test binary uses a part")]

use bufmgr::{
    Access, EngineKind, File, FileOptions, PageId, Pool, PoolBuilder,
    pageio::{Device, Simulator},
};
use read_stream::ReadStream;
use std::{
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    time::Duration,
};
use tempfile::TempDir;

pub const PAGE: usize = 4096;

/// Fills `bytes` with copies of `stamp`.
pub fn stamp(bytes: &mut [u8], stamp: u64) {
    bytes.as_chunks_mut().0.fill(stamp.to_le_bytes());
}

/// The stamp that fills `bytes`.
#[track_caller]
pub fn stamp_of(bytes: &[u8]) -> u64 {
    assert!(bytes[8..] == bytes[..bytes.len() - 8], "the bytes are a mixture");
    u64::from_le_bytes(*bytes.first_chunk().unwrap())
}

/// The name of a file's `number`th segment.
pub fn segment_path(path: &Path, number: usize) -> PathBuf {
    if number == 0 { path.into() } else { path.with_added_extension(number.to_string()) }
}

/// Writes `pages` after `header` bytes, in segments of `segment_bytes`.
pub fn write_segments(path: &Path, header: usize, pages: &[u8], segment_bytes: usize) {
    let (first, rest) = pages.split_at(segment_bytes.min(pages.len()));
    std::fs::write(path, [&vec![0xAA; header], first].concat()).unwrap();
    for (number, segment) in (1..).zip(rest.chunks(segment_bytes)) {
        std::fs::write(segment_path(path, number), segment).unwrap();
    }
}

/// A directory in memory where the system has such a place.
pub fn directory_in_memory() -> TempDir {
    tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap()
}

/// How many descriptors this process has on `directory` and the files in it.
pub fn descriptors_in(directory: &Path) -> usize {
    let open = std::fs::read_dir("/dev/fd").unwrap().flatten();
    open.filter(|fd| fd.path().read_link().is_ok_and(|path| path.starts_with(directory))).count()
}

/// A file in which every page of [`PAGE`] bytes has a stamp of its own.
pub struct Table {
    pub directory: TempDir,
    pub path: PathBuf,
    pub pages: u64,
    segment_pages: Option<u64>,
    salt: u64,
}

impl Table {
    pub fn new(pages: u64) -> Self {
        Self::new_in(tempfile::tempdir().unwrap(), pages, None)
    }

    pub fn segmented(pages: u64, segment_pages: u64) -> Self {
        Self::new_in(tempfile::tempdir().unwrap(), pages, Some(segment_pages))
    }

    pub fn new_in(directory: TempDir, pages: u64, segment_pages: Option<u64>) -> Self {
        let (path, salt) = (directory.path().join("table"), fastrand::u64(1..1 << 30) << 32);
        let table = Self { directory, path, pages, segment_pages, salt };
        let mut bytes = vec![0; pages as usize * PAGE];
        for (block, page) in (0..).zip(bytes.chunks_mut(PAGE)) {
            stamp(page, table.stamp(block));
        }
        write_segments(&table.path, 0, &bytes, segment_pages.unwrap_or(1 << 30) as usize * PAGE);
        table
    }

    pub fn stamp(&self, block: u64) -> u64 {
        self.salt | block
    }

    pub fn open(&self, pool: &Pool) -> File {
        self.open_with(pool, FileOptions::read_only())
    }

    pub fn open_with<A: Access>(&self, pool: &Pool, options: FileOptions<A>) -> File<A> {
        let options = self.segment_pages.into_iter().fold(options, FileOptions::segment_pages);
        pool.open(&self.path, options).unwrap()
    }

    #[track_caller]
    pub fn check(&self, bytes: &[u8], block: u64) {
        assert_eq!(stamp_of(bytes), self.stamp(block), "block {block} has another's bytes");
    }

    /// Every block once, with no two successive ones adjacent.
    pub fn scattered(&self) -> Vec<u64> {
        const PRIME: u64 = 7927;
        let step = PRIME % self.pages;
        assert!((2..self.pages - 1).contains(&step), "{} pages would come in a run", self.pages);
        (0..self.pages).map(|nth| nth * step % self.pages).collect()
    }

    /// Takes the next page, which must be there and right, and gives its block.
    #[track_caller]
    pub fn take<S>(&self, stream: &mut ReadStream<S>) -> u64
    where
        S: read_stream::Source<Payload = u64, Error = bufmgr::Error>,
    {
        let (page, block) = stream.next_page().unwrap().expect("the stream ended early");
        self.check(&page.read(), block);
        block
    }

    /// Streams `blocks`, and checks their order and bytes.
    #[track_caller]
    pub fn scan<A: Access>(&self, file: &File<A>, blocks: impl IntoIterator<Item = u64>) {
        let blocks: Vec<u64> = blocks.into_iter().collect();
        let mut stream = ReadStream::new(file.pool(), wanted(file, blocks.clone()));
        for block in blocks {
            assert_eq!(self.take(&mut stream), block);
        }
        assert!(stream.next_page().unwrap().is_none());
    }
}

/// The ids of `blocks`, each with its block as the payload. They do not hold the file.
pub fn wanted<A: Access>(
    file: &File<A>,
    blocks: impl IntoIterator<Item = u64>,
) -> std::vec::IntoIter<(PageId<A>, u64)> {
    blocks.into_iter().map(|block| (file.page(block), block)).collect::<Vec<_>>().into_iter()
}

pub fn pool_of(frames: usize) -> PoolBuilder {
    Pool::builder().page_size(PAGE).memory(frames * PAGE)
}

/// Runs `test` with a builder for each engine. On the simulated one, reads stay in flight until
/// someone waits, so it is sure to reach the states that the real ones reach by chance.
pub fn for_every_engine(frames: usize, test: impl Fn(&dyn Fn() -> PoolBuilder)) {
    let _watchdog = Watchdog::new(std::thread::current().name().unwrap_or("a test").into());
    println!("engine: simulated");
    test(&|| pool_of(frames).engine(Arc::new(Simulator::new(Device::CLOUD))));
    for kind in EngineKind::built() {
        println!("engine: {kind}");
        test(&|| pool_of(frames).io(kind));
    }
}

/// Runs `test` on a pool of each engine, and checks that it leaves every frame usable.
pub fn on_every_engine(frames: usize, test: impl Fn(&Pool)) {
    let filler = Table::new(frames as u64);
    for_every_engine(frames, |builder| {
        let pool = builder().build().unwrap();
        test(&pool);
        assert_no_frame_is_lost(&pool, &filler);
    });
}

/// Pins a page of `filler` in every frame at once, and checks them after all I/O has ended.
pub fn assert_no_frame_is_lost(pool: &Pool, filler: &Table) {
    assert_eq!(pool.usage().pinned, 0, "a pin is left");
    let file = filler.open(pool);
    let pin = |block| pool.pin(file.page(block)).expect("a frame is lost");
    let pages: Vec<_> = (0..pool.frames() as u64).map(pin).collect();
    assert_eq!(pool.usage().under_io, 0);
    pages.iter().for_each(|page| filler.check(page, page.id().block()));
}

/// Turns a hang into a failure that has a name, unless it is dropped in time.
pub struct Watchdog(mpsc::Sender<String>);

impl Watchdog {
    pub fn new(mut name: String) -> Self {
        let (sender, renamed) = mpsc::channel();
        std::thread::spawn(move || {
            loop {
                match renamed.recv_timeout(Duration::from_secs(120)) {
                    Ok(next) => name = next,
                    Err(mpsc::RecvTimeoutError::Disconnected) => return,
                    Err(mpsc::RecvTimeoutError::Timeout) => break,
                }
            }
            // Written directly, since the test harness would capture a print and lose it.
            let _ =
                std::io::Write::write_fmt(&mut std::io::stderr(), format_args!("{name} hangs\n"));
            std::process::abort();
        });
        Self(sender)
    }

    /// Starts the time again, for the next piece of work.
    pub fn restart(&self, name: String) {
        self.0.send(name).unwrap();
    }
}

/// Unwinds like a panic, without printing one.
pub fn unwind() -> ! {
    std::panic::resume_unwind(Box::new("on purpose"))
}

/// Whether `work` ended by [`unwind`]. Any other panic is passed on.
pub fn unwinds<T>(work: impl FnOnce() -> T) -> bool {
    match std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)) {
        Ok(_) => false,
        Err(payload) if payload.downcast_ref() == Some(&"on purpose") => true,
        Err(payload) => std::panic::resume_unwind(payload),
    }
}
