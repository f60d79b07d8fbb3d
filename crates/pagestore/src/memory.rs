//! A store in memory.

use std::{
    io::{self, ErrorKind},
    sync::{Arc, Mutex},
};

use crate::{Direction, Identity, PageStore, Result, StoreInfo, Transfer, lock};

/// A writable store that is a vector of bytes, for tests and temporary data. Clones share it.
#[derive(Clone)]
pub struct MemoryStore {
    info: StoreInfo,
    bytes: Arc<Mutex<Vec<u8>>>,
}

impl MemoryStore {
    /// A store that errors call `name`, and that starts out as `bytes`.
    pub fn new(name: &str, bytes: impl Into<Vec<u8>>) -> Self {
        let info = StoreInfo {
            identity: Some(Identity::unique()),
            removable: true,
            ..StoreInfo::new(name).writable()
        };
        Self { info, bytes: Arc::new(Mutex::new(bytes.into())) }
    }

    /// A copy of what it holds.
    pub fn to_vec(&self) -> Vec<u8> {
        lock(&self.bytes).clone()
    }

    fn carry_out(&self, transfer: &mut Transfer) -> usize {
        let mut bytes = lock(&self.bytes);
        let start = transfer.offset().min(bytes.len() as u64) as usize;
        match transfer.direction() {
            Direction::Read => transfer.copy_from(&bytes[start..]),
            Direction::Write => transfer.copy_to(&mut bytes[start..]),
        }
    }
}

impl PageStore for MemoryStore {
    fn info(&self) -> StoreInfo {
        self.info.clone()
    }

    fn length(&self) -> Result<u64> {
        Ok(lock(&self.bytes).len() as u64)
    }

    fn submit(&self, transfers: Vec<Transfer>) {
        for mut transfer in transfers {
            let moved = self.carry_out(&mut transfer);
            transfer.complete(Ok(moved));
        }
    }

    fn resize(&self, length: u64) -> Result<()> {
        let mut bytes = lock(&self.bytes);
        let length = usize::try_from(length).unwrap_or(usize::MAX);
        let more = length.saturating_sub(bytes.len());
        bytes.try_reserve(more).map_err(|_| io::Error::from(ErrorKind::OutOfMemory))?;
        bytes.resize(length, 0);
        Ok(())
    }

    fn sync(&self) -> Result<()> {
        Ok(())
    }

    fn remove(&self) -> Result<()> {
        *lock(&self.bytes) = Vec::new();
        Ok(())
    }
}

impl std::fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("MemoryStore").field(&self.info.name).finish()
    }
}
