//! The pool that a VFS's connections share.
//!
//! It starts when a connection first has to read ahead, so look-ups and cached databases never pay
//! for it. It ends with the last connection.

use std::sync::{Arc, Mutex, Weak};

use bufmgr::Pool;
use bytesize::ByteSize;

use crate::{failure::Failure, lock};

/// SQLite's default page size. Its other sizes take several frames, or share one.
const FRAME_BYTES: usize = 4096;
const DEFAULT_BYTES: usize = 256 << 20;

enum State {
    Unstarted { bytes: Option<usize> },
    Started(Pool),
}

pub(crate) struct LazyPool(Mutex<State>);

impl LazyPool {
    pub(crate) fn start(&self) -> bufmgr::Result<Pool> {
        let mut state = lock(&self.0);
        let bytes = match &*state {
            State::Started(pool) => return Ok(pool.clone()),
            State::Unstarted { bytes } => bytes.unwrap_or(DEFAULT_BYTES),
        };
        let pool = Pool::builder().page_size(FRAME_BYTES).memory(bytes).build()?;
        *state = State::Started(pool.clone());
        Ok(pool)
    }

    fn set_size(&self, wanted: usize) -> Result<(), Failure> {
        let (bytes, frame_bytes) = match &mut *lock(&self.0) {
            State::Unstarted { bytes } => (*bytes.get_or_insert(wanted), FRAME_BYTES),
            State::Started(pool) => (pool.frames() * pool.page_size(), pool.page_size()),
        };
        if bytes / frame_bytes == wanted / frame_bytes {
            return Ok(());
        }
        let [wanted, bytes] = [wanted, bytes].map(|it| ByteSize(it as u64));
        Err(Failure::cannot_open(format!(
            "a pool of {wanted} was asked for, but the one that all connections share has {bytes}"
        )))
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
        let pool = shared.upgrade().unwrap_or_else(|| {
            let state = own.cloned().map_or(State::Unstarted { bytes: None }, State::Started);
            Arc::new(LazyPool(state.into()))
        });
        *shared = Arc::downgrade(&pool);
        bytes.into_iter().try_for_each(|bytes| pool.set_size(bytes))?;
        Ok(pool)
    }
}
