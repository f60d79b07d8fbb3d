//! Foreread, used as a new user would: default settings, through the public API.

use std::path::Path;

use anyhow::Result;
use bufmgr::{Access, File, FileOptions, Pool, ReadOnly, ReadStats};
use read_stream::{Options, Order, Pages, ReadStream, Source};

use crate::data::{PAGE, probe};

/// What tables call it.
pub const NAME: &str = "Foreread";

/// A pool of `mib` mebibytes.
pub fn pool(mib: usize) -> Result<Pool> {
    Ok(Pool::builder().page_size(PAGE).memory(mib << 20).build()?)
}

/// A file in a new pool of `mib` mebibytes.
pub fn open(path: &Path, mib: usize) -> Result<File> {
    Ok(pool(mib)?.open(path, FileOptions::read_only())?)
}

/// Pins, latches, probes and releases each block when it is needed.
pub fn pin<A: Access>(file: &File<A>, blocks: &[u64]) -> Result<u64> {
    let client = file.pool().client();
    let mut sum = 0;
    for &block in blocks {
        sum += probe(&client.pin(file.page(block))?.read());
    }
    Ok(sum)
}

/// A stream of `blocks`.
pub fn open_stream<A: Access>(
    file: &File<A>,
    blocks: &[u64],
) -> ReadStream<impl Source<Access = A, Payload = (), Error = bufmgr::Error> + Send> {
    ReadStream::new(file.pool(), blocks.iter().map(|&block| (file.page(block), ())))
}

/// Probes each block through a read stream.
pub fn stream(file: &File, blocks: &[u64]) -> Result<u64> {
    Ok(stream_with_stats(file, blocks)?.0)
}

/// The same, with the stream's counters.
pub fn stream_with_stats(file: &File, blocks: &[u64]) -> Result<(u64, ReadStats)> {
    probe_all(open_stream(file, blocks))
}

/// The same, for a consumer that will take all of the blocks, in any order.
pub fn batch_with_stats(file: &File, blocks: &[u64]) -> Result<(u64, ReadStats)> {
    let pages = Pages::new(blocks.iter().map(|&block| (file.page(block), ())));
    let options = Options::default().order(Order::Completion);
    let mut batch = ReadStream::with_options(file.pool(), pages, options);
    batch.expect_pages(u64::MAX);
    probe_all(batch)
}

#[inline(always)]
fn probe_all(
    mut stream: ReadStream<impl Source<Access = ReadOnly, Payload = (), Error = bufmgr::Error>>,
) -> Result<(u64, ReadStats)> {
    let mut sum = 0;
    while let Some((page, ())) = stream.next_page()? {
        sum += probe(&page);
    }
    Ok((sum, stream.stats()))
}

/// The same, from a task.
pub async fn stream_async(file: &File, blocks: &[u64]) -> Result<u64> {
    let mut stream = open_stream(file, blocks);
    let mut sum = 0;
    while let Some((page, ())) = stream.next_page_async().await? {
        sum += probe(&page);
    }
    Ok(sum)
}
