//! Short ways to change a file through a pool, and to see what the disk has.

use crate::{child::limit, support::*};
use bufmgr::{File, FileOptions, Pool, Writable, WritePolicy};
use read_stream::ReadStream;
use rustix::process::Resource;
use std::path::Path;
use tempfile::TempDir;

/// The limit on descriptors that [`with_few_descriptors`] sets.
const FEW_DESCRIPTORS: u64 = 48;

/// Something to do to a file.
pub type Act = fn(&File<Writable>) -> bufmgr::Result<()>;

pub fn steal() -> FileOptions<Writable> {
    FileOptions::writable(WritePolicy::Steal)
}

pub fn no_steal() -> FileOptions<Writable> {
    FileOptions::writable(WritePolicy::NoSteal { dirty_limit: 16 })
}

/// Gives a page a new stamp.
#[track_caller]
pub fn put(file: &File<Writable>, block: u64, value: u64) {
    stamp(&mut file.pool().pin(file.page(block)).unwrap().write().unwrap(), value);
}

/// The stamp of each page on the disk, through all segments.
pub fn on_disk(path: &Path) -> Vec<u64> {
    let segments = (0..).map_while(|nth| std::fs::read(segment_path(path, nth)).ok());
    segments.collect::<Vec<_>>().concat().chunks(PAGE).map(stamp_of).collect()
}

/// The stamps that `table` was made with.
pub fn as_made(table: &Table) -> Vec<u64> {
    (0..table.pages).map(|block| table.stamp(block)).collect()
}

/// The names in `directory`, sorted.
pub fn names_in(directory: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(directory).unwrap();
    let mut names = Vec::from_iter(entries.map(|it| it.unwrap().file_name().display().to_string()));
    names.sort();
    names
}

/// Many files of one page, whose stamp is the file's number.
pub struct Crowd {
    pub files: Vec<File<Writable>>,
    pub directory: TempDir,
}

impl Crowd {
    pub fn open(pool: &Pool, files: u64) -> Self {
        let directory = directory_in_memory();
        let open = |number: u64| {
            let path = directory.path().join(number.to_string());
            std::fs::write(&path, number.to_le_bytes().repeat(PAGE / 8)).unwrap();
            pool.open(path, steal()).unwrap()
        };
        Self { files: (0..files).map(open).collect(), directory }
    }

    /// Pins the page of each file in turn.
    pub fn read(&self) {
        for (number, file) in (0..).zip(&self.files) {
            assert_eq!(stamp_of(&file.pool().pin(file.page(0)).unwrap().read()), number);
        }
    }

    pub fn descriptors(&self) -> usize {
        descriptors_in(self.directory.path())
    }
}

/// Runs `test` on a small pool of each engine. Its second argument uses more other files than the
/// process has descriptors or the pool has frames, so that the pool gives up all that it can.
/// Call this in a child process.
pub fn with_few_descriptors(test: impl Fn(&Pool, &dyn Fn())) {
    limit(Resource::Nofile, FEW_DESCRIPTORS);
    for_every_engine(16, |builder| {
        let pool = builder().build().unwrap();
        let crowd = Crowd::open(&pool, 2 * FEW_DESCRIPTORS);
        test(&pool, &|| (0..2).for_each(|_| crowd.read()));
    });
}

/// Opens files until the process has no descriptor left.
pub fn take_every_descriptor() -> Vec<std::fs::File> {
    std::iter::from_fn(|| std::fs::File::open("/").ok()).collect()
}

/// Reads a table in three orders and from a task, changes all of it, and checks the disk.
pub fn exercise(pool: &Pool, table: &Table) {
    let file = table.open_with(pool, steal());
    let all = 0..table.pages;
    table.scan(&file, all.clone().chain(all.clone().rev()).chain(table.scattered()));

    let mut stream = ReadStream::new(pool, wanted(&file, table.scattered()));
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        while let Some((page, block)) = stream.next_page_async().await.unwrap() {
            stamp(&mut page.write_async().await.unwrap(), !table.stamp(block));
        }
    });
    file.close().unwrap();

    assert!(on_disk(&table.path).into_iter().eq(all.map(|block| !table.stamp(block))));
}
