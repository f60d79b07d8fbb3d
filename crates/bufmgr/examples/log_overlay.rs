//! A store of your own: a base file, with a log's newer pages laid over it.
//!
//! An engine that appends changed pages to a log, as SQLite does in WAL mode, can give the pool
//! this view of its database. Scans still read the base file in long runs, through io_uring, and
//! pages that the log has are replaced as each run arrives.
//!
//! `cargo run --example log_overlay` makes such a database and scans it.

use std::{collections::BTreeMap, error::Error, fs, path::Path, sync::Arc};

use bufmgr::{
    FileOptions, Pool,
    pagestore::{self, Io, LocalFile, LocalOptions, PageStore, StoreInfo, Transfer},
};
use read_stream::ReadStream;

const PAGE: usize = 4096;

/// The newest image of each page in the log, by its offset in the database.
type Images = BTreeMap<u64, Vec<u8>>;

struct Overlay {
    base: LocalFile,
    log: Arc<Images>,
}

impl Overlay {
    /// A record of the log is a block number and then the page. A torn last one is ignored.
    fn open(io: &Io, base: &Path, log: &Path) -> Result<Self, Box<dyn Error>> {
        let mut images = Images::new();
        for record in fs::read(log)?.chunks_exact(8 + PAGE) {
            let (block, page) = record.split_first_chunk().expect("a record starts with a block");
            let offset = u64::from_le_bytes(*block).checked_mul(PAGE as u64);
            images.insert(offset.ok_or("the log names an impossible block")?, page.to_vec());
        }
        Ok(Self { base: LocalFile::open(io, base, LocalOptions::new(PAGE))?, log: images.into() })
    }
}

impl PageStore for Overlay {
    fn info(&self) -> StoreInfo {
        self.base.info()
    }

    /// The log may have added pages.
    fn length(&self) -> pagestore::Result<u64> {
        let end_of_log =
            self.log.last_key_value().map_or(0, |(&at, _)| at.saturating_add(PAGE as u64));
        Ok(self.base.length()?.max(end_of_log))
    }

    fn submit(&self, transfers: Vec<Transfer>) {
        let length = self.length();
        let overlaid = transfers.into_iter().map(|read| {
            let (log, length) = (self.log.clone(), length.clone());
            // This runs when the base file has answered, on whichever thread that is.
            read.then(move |mut read, from_base| {
                let moved = from_base.and_then(|it| Ok(lay_over(&mut read, it, &log, length?)));
                read.complete(moved);
            })
        });
        self.base.submit(overlaid.collect());
    }
}

/// Mends a read of which the base file has filled `from_base` bytes, and says how many it has now.
fn lay_over(read: &mut Transfer, from_base: usize, log: &Images, length: u64) -> usize {
    let (start, len) = (read.offset(), read.len());
    let pages = read.parts_mut().flat_map(|part| part.chunks_mut(PAGE));
    for (at, page) in (0..).step_by(PAGE).zip(pages) {
        match log.get(&(start + at as u64)) {
            Some(image) => page.copy_from_slice(image),
            // Between the end of the base file and a page that the log has added, there are zeroes.
            None => page[from_base.saturating_sub(at).min(PAGE)..].fill(0),
        }
    }
    length.saturating_sub(start).min(len as u64) as usize
}

/// Writes a base file of pages of ones, and a log that changes two of them and adds a third.
fn make_database(folder: &Path) -> std::io::Result<()> {
    let record = |block: u64, byte| [&block.to_le_bytes()[..], &[byte; PAGE]].concat();
    fs::write(folder.join("base"), vec![1; 1000 * PAGE])?;
    fs::write(
        folder.join("log"),
        [record(7, 5), record(500, 3), record(7, 2), record(1001, 4)].concat(),
    )
}

/// The pages that do not start with a one, and what they start with.
fn changed_pages(folder: &Path) -> Result<Vec<(u64, u8)>, Box<dyn Error>> {
    let pool = Pool::builder().page_size(PAGE).memory(16 << 20).build()?;
    let overlay = Overlay::open(pool.io(), &folder.join("base"), &folder.join("log"))?;
    let file = pool.attach(overlay, FileOptions::read_only())?;
    let mut stream = ReadStream::new(&pool, (0..file.page_count()).map(|it| (file.page(it), it)));
    let mut changed = Vec::new();
    while let Some((page, block)) = stream.next_page()? {
        changed.extend((page[0] != 1).then_some((block, page[0])));
    }
    println!("{} via {}", stream.stats(), pool.engine());
    Ok(changed)
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    make_database(folder.path())?;
    for (block, byte) in changed_pages(folder.path())? {
        println!("block {block} holds {byte}");
    }
    Ok(())
}

#[test]
fn a_scan_sees_the_newest_image_of_each_page() {
    let folder = tempfile::tempdir().unwrap();
    make_database(folder.path()).unwrap();
    assert_eq!(changed_pages(folder.path()).unwrap(), [(7, 2), (500, 3), (1000, 0), (1001, 4)]);
}

#[test]
fn the_overlay_conforms() {
    let (pool, root) =
        (Pool::builder().memory(1 << 20).build().unwrap(), tempfile::tempdir().unwrap());
    let make = |bytes: &[u8]| {
        // Every third whole page is right only in the log.
        let (mut base, mut log) = (bytes.to_vec(), Vec::new());
        for (block, page) in (0u64..).zip(base.chunks_exact_mut(PAGE)).step_by(3) {
            log.extend([&block.to_le_bytes()[..], page].concat());
            page.fill(0);
        }
        let folder = tempfile::tempdir_in(&root).unwrap().keep();
        fs::write(folder.join("base"), base).and(fs::write(folder.join("log"), log)).unwrap();
        Overlay::open(pool.io(), &folder.join("base"), &folder.join("log")).unwrap()
    };
    pagestore::conformance::check(make).unwrap();
}
