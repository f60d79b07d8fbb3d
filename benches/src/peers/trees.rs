//! Other homes for a B+tree: an array of pages in memory, redb and LMDB.

use std::ops::Deref;
use std::path::Path;
use std::sync::{RwLock, RwLockReadGuard};

use anyhow::{Context, Result};
use heed::byteorder::BigEndian;
use heed::types::U64;
use redb::{ReadableDatabase, TableDefinition};

use super::slots::{Slot, slots};

/// Pages on huge pages, with a lock for each. It has no keys, no eviction and no pins.
pub struct PageArray {
    memory: Slot,
    page_size: usize,
    locks: Vec<PaddedLock>,
}

/// On a line of its own, which is the best case for threads.
#[derive(Default)]
#[repr(align(64))]
struct PaddedLock(RwLock<()>);

/// A page of a [`PageArray`] under its shared lock.
pub struct LockedPage<'a> {
    bytes: &'a [u8],
    _lock: RwLockReadGuard<'a, ()>,
}

impl Deref for LockedPage<'_> {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        self.bytes
    }
}

impl PageArray {
    /// A copy of `bytes`.
    pub fn new(bytes: &[u8], page_size: usize) -> Result<Self> {
        let mut memory = slots(1, bytes.len())?.remove(0);
        memory.copy_from_slice(bytes);
        let locks = bytes.chunks(page_size).map(|_| PaddedLock::default()).collect();
        Ok(Self { memory, page_size, locks })
    }

    /// A page without its lock, as only a tree that never changes could take it.
    #[inline(always)]
    pub fn unlocked(&self, block: u64) -> &[u8] {
        &self.memory[block as usize * self.page_size..][..self.page_size]
    }

    /// A page under its lock.
    #[inline(always)]
    pub fn read(&self, block: u64) -> LockedPage<'_> {
        let lock = self.locks[block as usize].0.read().expect("nothing writes");
        LockedPage { bytes: self.unlocked(block), _lock: lock }
    }
}

/// A table in redb, with its default cache of 1 GiB.
pub struct Redb(redb::Database);

const TABLE: TableDefinition<'_, u64, u64> = TableDefinition::new("pairs");

impl Redb {
    /// Makes a database of `pairs` in `folder`.
    pub fn load(folder: &Path, pairs: impl Iterator<Item = (u64, u64)>) -> Result<Self> {
        let database = redb::Database::create(folder.join("redb"))?;
        let change = database.begin_write()?;
        let mut table = change.open_table(TABLE)?;
        for (key, value) in pairs {
            table.insert(key, value)?;
        }
        drop(table);
        change.commit()?;
        Ok(Self(database))
    }

    /// Gives `work` a look-up, in one read transaction.
    pub fn read<T>(&self, work: impl FnOnce(&dyn Fn(u64) -> Result<u64>) -> T) -> Result<T> {
        let table = self.0.begin_read()?.open_table(TABLE)?;
        Ok(work(&|key| Ok(table.get(key)?.context("a key is missing")?.value())))
    }
}

/// A database in LMDB.
pub struct Lmdb(heed::Env, heed::Database<U64<BigEndian>, U64<BigEndian>>);

impl Lmdb {
    /// Makes a database of `pairs` in `folder`, which nothing else may touch.
    pub fn load(folder: &Path, pairs: impl Iterator<Item = (u64, u64)>) -> Result<Self> {
        #[allow(unsafe_code)]
        // SAFETY: the file is new, and only this environment maps or changes it.
        let env = unsafe { heed::EnvOpenOptions::new().map_size(1 << 30).open(folder) }?;
        let mut change = env.write_txn()?;
        let database = env.create_database(&mut change, None)?;
        for (key, value) in pairs {
            database.put(&mut change, &key, &value)?;
        }
        change.commit()?;
        Ok(Self(env, database))
    }

    /// Gives `work` a look-up, in one read transaction.
    pub fn read<T>(&self, work: impl FnOnce(&dyn Fn(u64) -> Result<u64>) -> T) -> Result<T> {
        let reading = self.0.read_txn()?;
        Ok(work(&|key| self.1.get(&reading, &key)?.context("a key is missing")))
    }
}
