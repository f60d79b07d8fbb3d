//! The pool that a VFS's connections share.
//!
//! Unless a size is asked for, it starts when a connection first has to read ahead, so look-ups and
//! cached databases never pay for it. It ends with the last connection.

use std::{
    fmt::Display,
    sync::{Arc, Mutex, Weak},
};

use bufmgr::Pool;
use bytesize::ByteSize;

use crate::{failure::Failure, lock};

/// SQLite's default page size. Its other sizes take several frames, or share one.
const FRAME_BYTES: usize = 4096;
const DEFAULT_BYTES: usize = 256 << 20;

pub(crate) struct LazyPool(Mutex<Option<Pool>>);

impl LazyPool {
    pub(crate) fn start(&self) -> bufmgr::Result<Pool> {
        self.start_with(DEFAULT_BYTES)
    }

    fn start_with(&self, bytes: usize) -> bufmgr::Result<Pool> {
        let mut started = lock(&self.0);
        let build = || Pool::builder().page_size(FRAME_BYTES).memory(bytes).build();
        let pool = started.clone().map_or_else(build, Ok)?;
        Ok(started.insert(pool).clone())
    }

    /// It starts the pool, so that whoever asks for a size hears if that cannot be had.
    fn require_size(&self, bytes: usize) -> Result<(), Failure> {
        let refuse = |why: &dyn Display| {
            Failure::cannot_open(format!(
                "there can be no pool of {}: {why}",
                ByteSize(bytes as u64)
            ))
        };
        let pool = self.start_with(bytes).map_err(|why| refuse(&why))?;
        if pool.frames() == bytes / pool.page_size() {
            return Ok(());
        }
        let actual = ByteSize((pool.frames() * pool.page_size()) as u64);
        Err(refuse(&format!("the one that all connections share has {actual}")))
    }
}

#[derive(Default)]
pub(crate) struct Pools(Mutex<Weak<LazyPool>>);

impl Pools {
    /// The pool of the open connections. If there are none it is the user's `own`, or a new one.
    pub(crate) fn join(
        &self,
        own: Option<&Pool>,
        bytes: Option<usize>,
    ) -> Result<Arc<LazyPool>, Failure> {
        let mut shared = lock(&self.0);
        let pool = shared.upgrade().unwrap_or_else(|| Arc::new(LazyPool(own.cloned().into())));
        *shared = Arc::downgrade(&pool);
        bytes.into_iter().try_for_each(|bytes| pool.require_size(bytes))?;
        Ok(pool)
    }
}
