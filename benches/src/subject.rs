//! Foreread, used as a new user would: default settings, through the public API.

use std::path::Path;

use anyhow::Result;
use bufmgr::{Access, File, FileOptions, Pool, ReadStats};
use read_stream::{ReadStream, Source};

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
    let mut stream = open_stream(file, blocks);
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
