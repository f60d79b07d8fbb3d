//! A service on multi-thread tokio, in which every request's task shares one pool.
//!
//! `cargo run --release --example tokio_service` makes a table of squares and queries it.

use std::{
    io::{BufWriter, Write},
    path::Path,
};

use bufmgr::{File, FileOptions, Pool};
use read_stream::ReadStream;

const PAGE: usize = 4096;
const KEYS_PER_PAGE: u64 = PAGE as u64 / 8;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// An array of numbers on disk. Clones share the file and its pool.
#[derive(Clone)]
struct Table(File);

impl Table {
    /// Opening blocks, so do it before the runtime starts, or in `spawn_blocking`.
    fn open(path: &Path, memory: usize) -> bufmgr::Result<Self> {
        let pool = Pool::builder().page_size(PAGE).memory(memory).build()?;
        pool.open(path, FileOptions::read_only()).map(Self)
    }

    /// One page needs no stream.
    async fn get(&self, key: u64) -> bufmgr::Result<u64> {
        let page = self.0.pool().pin_async(self.0.page(key / KEYS_PER_PAGE)).await?;
        Ok(value(&page, key))
    }

    /// A batch starts its reads together.
    async fn get_many(&self, keys: &[u64]) -> bufmgr::Result<Vec<u64>> {
        let pages = keys.iter().map(|&key| (self.0.page(key / KEYS_PER_PAGE), key));
        let mut stream = ReadStream::batch(self.0.pool(), pages);
        let mut values = Vec::with_capacity(keys.len());
        while let Some((page, key)) = stream.next_page_async().await? {
            values.push(value(&page, key));
        }
        Ok(values)
    }
}

fn value(page: &[u8], key: u64) -> u64 {
    u64::from_le_bytes(page.as_chunks().0[(key % KEYS_PER_PAGE) as usize])
}

/// Answers each request, a list of keys, in a task of its own.
async fn serve(table: &Table, requests: Vec<Vec<u64>>) -> Result<Vec<Vec<u64>>> {
    let spawn = |keys: Vec<u64>| {
        let table = table.clone();
        tokio::spawn(async move {
            match keys[..] {
                [key] => table.get(key).await.map(|value| vec![value]),
                _ => table.get_many(&keys).await,
            }
        })
    };
    let tasks: Vec<_> = requests.into_iter().map(spawn).collect();
    let mut answers = Vec::new();
    for task in tasks {
        answers.push(task.await??);
    }
    Ok(answers)
}

/// Serves 1,000 random requests from a table that is four times the size of its pool.
fn run(pages: usize) -> Result<()> {
    let keys = 0..pages as u64 * KEYS_PER_PAGE;
    let file = tempfile::NamedTempFile::new()?;
    let mut out = BufWriter::new(file.as_file());
    keys.clone().try_for_each(|key| out.write_all(&(key * key).to_le_bytes()))?;
    out.into_inner().map_err(|error| error.into_error())?.sync_all()?;

    let mut rng = fastrand::Rng::with_seed(1);
    let requests: Vec<Vec<u64>> =
        (0..1000).map(|nth| (0..=nth % 16).map(|_| rng.u64(keys.clone())).collect()).collect();
    let table = Table::open(file.path(), pages * PAGE / 4)?;
    let answers = tokio::runtime::Runtime::new()?.block_on(serve(&table, requests.clone()))?;

    let squares = |keys: &Vec<u64>| keys.iter().map(|key| key * key).collect::<Vec<_>>();
    assert!(requests.iter().map(squares).eq(answers), "an answer is wrong");
    let pool = table.0.pool();
    println!("{} requests took {} reads via {}", requests.len(), pool.stats().reads, pool.engine());
    Ok(())
}

fn main() -> Result<()> {
    run(16_384)
}

#[test]
fn answers_more_tasks_than_there_are_frames() -> Result<()> {
    run(256)
}
