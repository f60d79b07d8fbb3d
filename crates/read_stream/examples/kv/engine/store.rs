//! The store's files: opening, recovery, commits and checkpoints.
//!
//! The pool may write a page of the tree at any time, and a crash may tear that write. So the hook
//! `before_write` first makes the page's records durable, and recovery builds the page from them.

use std::{
    path::Path,
    sync::{Arc, RwLock},
};

use bufmgr::{File, FileOptions, Pool, Writable, WritePolicy};

use super::{
    Result,
    log::{Change, Log},
    node,
};

/// A commit that finds the log longer than this takes a checkpoint.
const LONGEST_LOG_BYTES: u64 = 64 << 20;

/// What all threads share. Each works on it through a [`Session`](super::tree::Session).
pub struct Store {
    pub(super) tree: File<Writable>,
    pub(super) log: Arc<Log>,
    /// Each change shares this, and a checkpoint has it alone. Readers never take it.
    pub(super) changes: RwLock<()>,
}

impl Store {
    /// Opens the store in `dir` and recovers it, or makes an empty one.
    pub fn open(pool: &Pool, dir: &Path) -> Result<Self> {
        let hash_table = dir.join("table");
        if hash_table.exists() {
            let what =
                "is the hash table of version 0.1.0 of this example, which keeps a B+tree now";
            return Err(format!("{} {what}; use another folder", hash_table.display()).into());
        }
        let log = Arc::new(Log::open(pool, &dir.join("redo"))?);
        let hook_log = log.clone();
        let options = FileOptions::writable(WritePolicy::Steal)
            .create()
            .verify(node::verify)
            .seal(node::seal)
            .before_write(move |block, _| hook_log.commit_page(block));
        let tree = pool.open(dir.join("tree"), options)?;
        let store = Self { tree, log, changes: RwLock::default() };
        store.recover()?;
        store.checkpoint()?;
        Ok(store)
    }

    fn recover(&self) -> Result<()> {
        let (tree, client) = (&self.tree, self.tree.pool().client());
        let grow_to = |block: u64| tree.extend((block + 1).saturating_sub(tree.page_count()));
        grow_to(node::ROOT)?;
        self.log.replay(|block, change| {
            grow_to(block)?;
            let page = tree.page(block);
            match change {
                // Overwriting does not read the page, so it does not matter if that is torn.
                Change::Image(image) => {
                    drop(client.overwrite(page, |it| it.copy_from_slice(image))?)
                }
                Change::Put { key, value } => {
                    node::put(&mut client.pin(page)?.write()?, key, value)
                }
            }
            Ok(())
        })
    }

    /// Makes every change so far durable. Threads that commit at the same time share one sync.
    pub fn commit(&self) -> Result<()> {
        if self.log.commit()? > LONGEST_LOG_BYTES {
            // Most pages are written while changes go on.
            self.tree.flush()?;
            self.checkpoint_if_longer_than(Some(LONGEST_LOG_BYTES))?;
        }
        Ok(())
    }

    /// Makes the tree durable, and empties the log. Changes wait meanwhile.
    pub fn checkpoint(&self) -> Result<()> {
        self.checkpoint_if_longer_than(None)
    }

    /// Of many threads that have found the log too long, only the first still does here.
    fn checkpoint_if_longer_than(&self, log_bytes: Option<u64>) -> Result<()> {
        let _alone = self.changes.write().unwrap();
        if Some(self.log.commit()?) > log_bytes {
            self.tree.checkpoint()?;
            self.log.clear()?;
        }
        Ok(())
    }
}
