//! The write-ahead log, with group commit.
//!
//! A page's first change after a checkpoint is logged as its whole image, so recovery needs nothing
//! of a page that a crash has torn. Records collect in memory and are written in batches: a length,
//! a checksum, the records, and zeroes up to a whole block. No block is written twice, so a crash
//! can tear only the last batch.
//!
//! One thread at a time writes a batch, of all the records that there are. It holds no lock
//! meanwhile, so those whom the last batch served go on, and their next records join the next.
//!
//! The log is not cached in the pool. It is written to free a frame, so it must not need one.

use std::{
    collections::HashMap,
    path::Path,
    sync::{Condvar, Mutex, MutexGuard},
};

use bufmgr::{
    Pool,
    pageio::Mode,
    pagestore::{Buffer, Direction, Io, LocalFile, LocalOptions, PageStore, Transfer},
};

use super::Result;

const BLOCK: usize = 4096;
const BATCH_HEADER: usize = 16;
/// Set in the block number of a record that is an image.
const IMAGE: u64 = 1 << 63;

pub enum Change<'a> {
    Image(&'a [u8]),
    Put { key: u64, value: u64 },
}

/// A place in the log is the count of bytes of records before it, since the log was opened.
#[derive(Default)]
struct Tail {
    unwritten: Vec<u8>,
    end: u64,
    /// Where the last record of each page ends, for the pages changed since the last checkpoint.
    ends: HashMap<u64, u64>,
}

#[derive(Clone, Copy, Default)]
struct Written {
    durable: u64,
    file_bytes: u64,
    /// A batch is on its way to the file.
    is_writing: bool,
    /// After a failed write or sync, only recovery can tell what the log holds.
    has_failed: bool,
}

pub struct Log {
    file: LocalFile,
    io: Io,
    tail: Mutex<Tail>,
    written: Mutex<Written>,
    batch_ended: Condvar,
}

impl Tail {
    fn append(&mut self, block: u64, change: Change<'_>) {
        let before = self.unwritten.len();
        let (words, image) = match change {
            Change::Image(image) => ([block | IMAGE, image.len() as u64, 0], image),
            Change::Put { key, value } => ([block, key, value], &[][..]),
        };
        self.unwritten.extend_from_slice(words.map(u64::to_le_bytes).as_flattened());
        self.unwritten.extend_from_slice(image);
        self.end += (self.unwritten.len() - before) as u64;
        self.ends.insert(block, self.end);
    }
}

impl Log {
    pub fn open(pool: &Pool, path: &Path) -> Result<Self> {
        let mut options = LocalOptions::new(BLOCK);
        options.mode = Mode::Create;
        let file = LocalFile::open(pool.io(), path, options)?;
        let (tail, written, batch_ended) = Default::default();
        Ok(Self { file, io: pool.io().clone(), tail, written, batch_ended })
    }

    /// Logs a pair that was put in `leaf`, which is still latched. Gives the bytes yet to be written.
    pub fn append_put(&self, block: u64, leaf: &[u8], key: u64, value: u64) -> usize {
        let mut tail = self.tail.lock().unwrap();
        let has_image = tail.ends.contains_key(&block);
        tail.append(
            block,
            if has_image { Change::Put { key, value } } else { Change::Image(leaf) },
        );
        tail.unwritten.len()
    }

    /// Logs pages that are still latched. They go in one batch, so a crash keeps all or none.
    pub fn append_images(&self, pages: &[(u64, &[u8])]) {
        let mut tail = self.tail.lock().unwrap();
        pages.iter().for_each(|&(block, image)| tail.append(block, Change::Image(image)));
    }

    /// Makes the records of one page durable.
    pub fn commit_page(&self, block: u64) -> Result<()> {
        let end = self.tail.lock().unwrap().ends.get(&block).copied();
        end.map_or(Ok(()), |end| self.make_durable(end).map(drop))
    }

    /// Makes all records durable, and gives the file's length.
    pub fn commit(&self) -> Result<u64> {
        let end = self.tail.lock().unwrap().end;
        self.make_durable(end)
    }

    fn make_durable(&self, wanted: u64) -> Result<u64> {
        let mut written = self.await_batch(|it| it.durable < wanted)?;
        if written.durable >= wanted {
            return Ok(written.file_bytes);
        }
        written.is_writing = true;
        let offset = written.file_bytes;
        drop(written);
        let outcome = self.write_batch(offset);
        let failed = Written { has_failed: true, ..Written::default() };
        *self.written.lock().unwrap() = *outcome.as_ref().unwrap_or(&failed);
        self.batch_ended.notify_all();
        Ok(outcome?.file_bytes)
    }

    /// Waits while a batch is being written and the caller `must_wait`.
    fn await_batch(&self, must_wait: impl Fn(&Written) -> bool) -> Result<MutexGuard<'_, Written>> {
        let written = self.written.lock().unwrap();
        let written = self.batch_ended.wait_while(written, |it| it.is_writing && must_wait(it));
        let usable = Some(written.unwrap()).filter(|it| !it.has_failed);
        Ok(usable.ok_or("the log could not be written; open the store again")?)
    }

    /// Writes and syncs all the records that there are.
    fn write_batch(&self, offset: u64) -> Result<Written> {
        let mut tail = self.tail.lock().unwrap();
        let (records, durable) = (std::mem::take(&mut tail.unwritten), tail.end);
        drop(tail);
        let header = [records.len() as u64, crc32fast::hash(&records).into()];
        let mut batch = [header.map(u64::to_le_bytes).as_flattened(), &records].concat();
        batch.resize(batch.len().next_multiple_of(BLOCK), 0);
        self.transfer(Direction::Write, offset, &mut batch)?;
        self.file.sync()?;
        Ok(Written { durable, file_bytes: offset + batch.len() as u64, ..Written::default() })
    }

    /// Empties the log. Every page must be durable, and no change be under way.
    pub fn clear(&self) -> Result<()> {
        let mut written = self.await_batch(|_| true)?;
        written.has_failed = true;
        self.file.resize(0)?;
        self.file.sync()?;
        (written.file_bytes, written.has_failed) = (0, false);
        self.tail.lock().unwrap().ends.clear();
        Ok(())
    }

    /// Gives each record to `redo`, up to the first batch that a crash tore or never wrote.
    pub fn replay(&self, mut redo: impl FnMut(u64, Change<'_>) -> Result<()>) -> Result<()> {
        // After a crash of the process alone, some of it may be only in the disk's cache.
        self.file.sync()?;
        let mut bytes = vec![0; (self.file.length()? as usize).next_multiple_of(BLOCK)];
        if !bytes.is_empty() {
            self.transfer(Direction::Read, 0, &mut bytes)?;
        }
        let mut rest = &bytes[..];
        while let Some([len, checksum]) = take_words(&mut rest)
            && len > 0
            && let Some(mut records) = rest.get(..len as usize)
            && checksum == u64::from(crc32fast::hash(records))
        {
            rest = &rest[(BATCH_HEADER + records.len()).next_multiple_of(BLOCK) - BATCH_HEADER..];
            while let Some([block, key, value]) = take_words(&mut records) {
                if block & IMAGE == 0 {
                    redo(block, Change::Put { key, value })?;
                } else {
                    let image = records.split_off(..key as usize).ok_or("the log is damaged")?;
                    redo(block & !IMAGE, Change::Image(image))?;
                }
            }
        }
        Ok(())
    }

    /// Reads or writes whole blocks, through the pool's engine.
    fn transfer(&self, direction: Direction, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let buffer = Buffer::try_zeroed(bytes.len())?;
        let (moved, buffer) = self.io.await_callback(|done| {
            let mut transfer =
                Transfer::new(direction, offset, buffer, |moved, it| done((moved, it)));
            transfer.copy_from(bytes);
            self.file.run(transfer);
        });
        moved?;
        buffer.iter().flat_map(Buffer::parts).for_each(|part| bytes.copy_from_slice(part));
        Ok(())
    }
}

fn take_words<const N: usize>(bytes: &mut &[u8]) -> Option<[u64; N]> {
    let words = bytes.split_off(..8 * N)?.as_chunks().0;
    Some(std::array::from_fn(|index| u64::from_le_bytes(words[index])))
}
