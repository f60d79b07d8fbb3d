//! A stored file together with its hooks.
//!
//! Hooks are the user's code, and may own the pool or other files. Dropping them can therefore wait
//! for I/O, so a transfer in flight holds the [`StoredFile`] alone.

use std::{ops::Deref, task::Waker};

use super::{options::Hooks, stored::StoredFile};
use crate::{
    error::{Error, Result},
    sync::{
        Arc, Mutex, lock,
        thread::{self, ThreadId},
    },
};

pub(crate) struct OpenFile {
    pub(crate) stored: Arc<StoredFile>,
    pub(crate) hooks: Hooks,
    writers: Mutex<Writers>,
}

/// The threads that have pages of the file claimed for writing, and may be in its hooks.
#[derive(Default)]
struct Writers {
    threads: Vec<ThreadId>,
    /// Work that one of the hooks has asked for, and that would have waited for the hook itself.
    afterwards: Option<Waker>,
}

impl OpenFile {
    pub(super) fn new(stored: StoredFile, hooks: Hooks) -> Self {
        Self { stored: Arc::new(stored), hooks, writers: Mutex::default() }
    }

    /// Whether a page that has been read needs [`check_read`](Self::check_read) before its first use.
    pub(crate) fn checks_reads(&self) -> bool {
        self.hooks.decode.is_some() || self.hooks.verify.is_some()
    }

    /// Decodes and verifies a page that has been read.
    pub(crate) fn check_read(&self, block: u64, page: &mut [u8]) -> Result<()> {
        let len = if self.policy.is_none() { self.bytes_in(block) } else { page.len() };
        let page = &mut page[..len];
        if let Some(Err(cause)) = self.hooks.decode.as_ref().map(|decode| decode(block, page)) {
            return Err(Error::Decode { path: self.path(), block, cause: cause.into() });
        }
        if let Some(Err(cause)) = self.hooks.verify.as_ref().map(|verify| verify(block, page)) {
            return Err(Error::Verify { path: self.path(), block, cause: cause.into() });
        }
        Ok(())
    }

    /// Marks the calling thread as one that may be in a write hook, until the scope is dropped.
    pub(crate) fn enter_hooks(&self) -> HookScope<'_> {
        lock(&self.writers).threads.push(thread::current().id());
        HookScope(self)
    }

    /// For an operation that waits for the file's writes.
    pub(crate) fn check_not_in_hook(&self) -> Result<()> {
        match lock(&self.writers).threads.contains(&thread::current().id()) {
            true => Err(Error::InHook { path: self.path() }),
            false => Ok(()),
        }
    }

    /// If the calling thread is in a write hook, keeps `work` until its writes have been submitted.
    /// False if it is not.
    pub(crate) fn put_off_until_after_hooks(&self, work: &Waker) -> bool {
        let mut writers = lock(&self.writers);
        let is_in_hook = writers.threads.contains(&thread::current().id());
        if is_in_hook {
            writers.afterwards = Some(work.clone());
        }
        is_in_hook
    }
}

impl Deref for OpenFile {
    type Target = StoredFile;

    fn deref(&self) -> &StoredFile {
        &self.stored
    }
}

/// See [`OpenFile::enter_hooks`].
pub(crate) struct HookScope<'a>(&'a OpenFile);

impl Drop for HookScope<'_> {
    fn drop(&mut self) {
        let mut writers = lock(&self.0.writers);
        let own = writers.threads.iter().position(|&it| it == thread::current().id());
        writers.threads.swap_remove(own.expect("listed on entering"));
        let work = writers.afterwards.take();
        drop(writers);
        work.into_iter().for_each(pagestore::wake);
    }
}
