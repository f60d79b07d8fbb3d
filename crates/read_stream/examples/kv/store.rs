//! The store: a table of buckets, and a log of the pages that changed since the last checkpoint.
//!
//! Eviction may write a table page at any time, and a crash may tear that write. So the page's
//! whole image is durable in the log first, and recovery copies it back.

use std::{
    path::Path,
    sync::{Arc, Mutex},
};

use bufmgr::{Client, Error, File, FileOptions, PageId, Pool, Writable, WritePolicy};
use read_stream::ReadStream;

use crate::page;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Log records that may wait in memory.
const LOG_BUFFER: usize = 4;

struct Log {
    file: File<Writable>,
    /// How many records are known to be durable.
    durable: Mutex<u64>,
}

impl Log {
    fn make_durable(&self, records: u64) -> Result<()> {
        let mut durable = self.durable.lock().unwrap();
        if *durable < records {
            self.file.checkpoint()?;
            *durable = records;
        }
        Ok(())
    }
}

pub struct Store {
    client: Client,
    table: File<Writable>,
    log: Arc<Log>,
}

impl Store {
    /// Opens the store in `dir` and recovers it, or makes one with this many buckets.
    pub fn open(pool: &Pool, dir: &Path, buckets: u64) -> Result<Self> {
        let options =
            |policy| FileOptions::writable(policy).create().verify(page::verify).seal(page::seal);
        let file =
            pool.open(dir.join("log"), options(WritePolicy::NoSteal { dirty_limit: LOG_BUFFER }))?;
        let log = Arc::new(Log { durable: Mutex::new(0), file });
        let hook_log = log.clone();
        let log_first =
            move |_, page: &[u8]| hook_log.make_durable(page::word(page, page::LOG_END));
        let table =
            pool.open(dir.join("table"), options(WritePolicy::Steal).before_write(log_first))?;
        if table.page_count() == 0 {
            table.extend(buckets)?;
        }
        let mut store = Self { client: pool.client(), table, log };
        store.redo()?;
        store.checkpoint()?;
        Ok(store)
    }

    /// Copies the log's pages back, up to the first that a crash tore or never wrote.
    fn redo(&self) -> Result<()> {
        let log = &self.log.file;
        let mut records =
            ReadStream::new(log.pool(), (0..log.page_count()).map(|at| (log.page(at), at)));
        loop {
            let image = match records.next_page() {
                Ok(Some((record, at))) if page::word(&record.read(), page::LOG_END) == at + 1 => {
                    record.read().to_vec()
                }
                Ok(_) | Err(Error::Verify { .. } | Error::PartialPage { .. }) => return Ok(()),
                Err(error) => return Err(error.into()),
            };
            // Overwriting does not read the page, so it does not matter if that is torn.
            let bucket = self.table.page(page::word(&image, page::BUCKET));
            drop(self.client.overwrite(bucket, |bytes| bytes.copy_from_slice(&image))?);
        }
    }

    fn bucket(&self, key: u64) -> PageId<Writable> {
        self.table.page((key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) % self.table.page_count())
    }

    /// Stores a pair. It may be lost in a crash until the next `commit`.
    pub fn put(&mut self, key: u64, value: u64) -> Result<()> {
        let log = &self.log.file;
        let bucket = self.client.pin(self.bucket(key))?;
        let mut image = bucket.read().to_vec();
        page::put(&mut image, key, value)?;
        page::set_word(&mut image, page::BUCKET, bucket.id().block());
        page::set_word(&mut image, page::LOG_END, log.page_count() + 1);

        if log.dirty_pages() == LOG_BUFFER {
            log.flush()?;
        }
        let at = log.extend(1)?;
        if let Err(error) =
            self.client.overwrite(log.page(at), |record| record.copy_from_slice(&image))
        {
            // A gap would hide every later record from recovery.
            log.truncate(at)?;
            return Err(error.into());
        }
        bucket.write()?.copy_from_slice(&image);
        Ok(())
    }

    /// Makes every `put` so far durable.
    pub fn commit(&mut self) -> Result<()> {
        self.log.make_durable(self.log.file.page_count())
    }

    /// Makes the table durable, and empties the log.
    pub fn checkpoint(&mut self) -> Result<()> {
        self.table.checkpoint()?;
        self.log.file.truncate(0)?;
        *self.log.durable.lock().unwrap() = 0;
        Ok(self.log.file.sync()?)
    }

    /// Looks up many keys at once: their pages are read together.
    pub fn get_many(&self, keys: &[u64]) -> Result<Vec<Option<u64>>> {
        let mut buckets =
            ReadStream::batch(self.table.pool(), keys.iter().map(|&key| (self.bucket(key), key)));
        let mut values = Vec::with_capacity(keys.len());
        while let Some((bucket, key)) = buckets.next_page()? {
            values.push(page::get(&bucket.read(), key));
        }
        Ok(values)
    }
}
