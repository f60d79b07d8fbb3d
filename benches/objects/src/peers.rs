//! Reading a list of pages with `object_store` alone. Each adds up their first bytes.

use std::{fmt, io::SeekFrom};

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{
    ObjectMeta,
    buffered::{BufReader, DEFAULT_BUFFER_SIZE},
};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncSeekExt};

use crate::bucket::{Bucket, PAGE};

/// One call with every page's range. It sorts them, reads across gaps of up to 1 MiB, and makes ten
/// requests at a time.
pub fn get_ranges(bucket: &Bucket, object: &ObjectMeta, blocks: &[u64]) -> Result<u64> {
    let ranges: Vec<_> = blocks.iter().map(|block| block * PAGE..(block + 1) * PAGE).collect();
    let pages = bucket.runtime.block_on(bucket.store.get_ranges(&object.location, &ranges))?;
    Ok(pages.iter().map(|page| u64::from(page[0])).sum())
}

/// A seek empties its buffer, so short steps forward are read over instead.
pub fn buf_reader(bucket: &Bucket, object: &ObjectMeta, blocks: &[u64]) -> Result<u64> {
    bucket.runtime.block_on(async {
        let mut reader = BufReader::new(bucket.store.clone(), object);
        let (mut position, mut sum) = (0, 0);
        for offset in blocks.iter().map(|block| block * PAGE) {
            match offset.checked_sub(position).filter(|&step| step < DEFAULT_BUFFER_SIZE as u64) {
                Some(step) => {
                    tokio::io::copy_buf(&mut (&mut reader).take(step), &mut tokio::io::sink())
                        .await?
                }
                None => reader.seek(SeekFrom::Start(offset)).await?,
            };
            position = offset;
            sum += u64::from(reader.fill_buf().await?[0]);
        }
        Ok(sum)
    })
}

/// How the hand-written loop is tuned.
#[derive(Clone, Copy)]
pub struct Tuning {
    /// Requests in flight.
    pub depth: usize,
    /// One request covers the next pages of the list that lie in order within this many KiB.
    pub request_kib: u64,
}

impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} x {} KiB", self.depth, self.request_kib)
    }
}

/// A task for each request, which looks at the body as it arrives and keeps none of it.
pub fn tuned_loop(
    bucket: &Bucket,
    object: &ObjectMeta,
    blocks: &[u64],
    tuning: Tuning,
) -> Result<u64> {
    let mut requests: Vec<Vec<u64>> = Vec::new();
    for offset in blocks.iter().map(|block| block * PAGE) {
        match requests.last_mut() {
            Some(pages)
                if (pages[pages.len() - 1]..pages[0] + (tuning.request_kib << 10))
                    .contains(&offset) =>
            {
                pages.push(offset);
            }
            _ => requests.push(vec![offset]),
        }
    }
    let request = |pages: Vec<u64>| {
        let (store, path) = (bucket.store.clone(), object.location.clone());
        let task = bucket.runtime.spawn(async move {
            let range = pages[0]..pages[pages.len() - 1] + PAGE;
            let options = object_store::GetOptions::new().with_range(Some(range.clone()));
            let mut body = store.get_opts(&path, options).await?.into_stream();
            let (mut pages, mut start, mut sum) = (pages.into_iter().peekable(), range.start, 0);
            while let Some(bytes) = body.try_next().await? {
                while let Some(page) = pages.next_if(|&page| page < start + bytes.len() as u64) {
                    sum += u64::from(bytes[(page - start) as usize]);
                }
                start += bytes.len() as u64;
            }
            anyhow::Ok(sum)
        });
        async { task.await? }
    };
    let sums = stream::iter(requests).map(request).buffer_unordered(tuning.depth);
    bucket.runtime.block_on(sums.try_fold(0, async |total, sum| Ok(total + sum)))
}
