//! The pool's table of open files.

use std::{
    cell::RefCell,
    hash::BuildHasher,
    sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard, Weak},
};

use pagestore::{Device, Devices, Identity, Io, PageStore};
use rustc_hash::FxHashMap;

use super::{open_file::OpenFile, options::FileOptions, stored::StoredFile};
use crate::{
    directory::next_base,
    error::{Error, Result},
    frame::Frames,
    id::{Access, file_id, serial_of},
    sync::{Arc, Relaxed, advice::AtomicU64},
};

/// Enough for the tables and indexes that one thread goes between.
const RECENT_FILES: usize = 8;

thread_local! {
    /// Files that this thread has looked up, each with its table's number, to spare it the lock.
    static RECENT: RefCell<[(u64, Weak<OpenFile>); RECENT_FILES]> = RefCell::default();
}

pub(crate) struct Files {
    /// Nothing else is locked or waited for under this lock, so loom need not see it.
    table: RwLock<Table>,
    /// No other table of the process has it.
    number: u64,
    devices: Devices,
}

struct Table {
    by_id: FxHashMap<u64, Arc<OpenFile>>,
    /// How each store is open.
    by_identity: FxHashMap<Identity, Opened>,
    next_serial: u32,
    /// Where the next file starts in the translation array.
    next_base: u32,
}

#[derive(Clone, Copy)]
enum Opened {
    ForReading { times: usize },
    ForWriting,
}

/// A number that differs from pool to pool, except under loom, whose runs must repeat.
pub(crate) fn random() -> u64 {
    if cfg!(loom) { 0 } else { std::hash::RandomState::new().hash_one(0) }
}

impl Files {
    pub(crate) fn new(io: &Io) -> Self {
        let (by_id, by_identity) = Default::default();
        // Starting anywhere, an id that strays into another pool names no file there.
        let table = Table { by_id, by_identity, next_serial: random() as u32, next_base: 0 };
        static TABLES: AtomicU64 = AtomicU64::new(0);
        Self {
            table: RwLock::new(table),
            number: TABLES.fetch_add(1, Relaxed),
            devices: Devices::new(io),
        }
    }

    fn read(&self) -> RwLockReadGuard<'_, Table> {
        #[cfg(test)]
        crate::sync::counted::note_pool_wide_lock();
        self.table.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Table> {
        self.table.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn get(&self, id: u64) -> Result<Arc<OpenFile>> {
        let place = serial_of(id) as usize % RECENT_FILES;
        // Loom's threads would share the list, and its runs would inherit each other's.
        let recent = RECENT.try_with(|recent| {
            let (table, file) = &recent.borrow()[place];
            if *table == self.number && !cfg!(loom) { file.upgrade() } else { None }
        });
        // A file leaves the table only after it has been marked as closed.
        if let Some(file) = recent.ok().flatten().filter(|it| it.id == id && !it.is_closed()) {
            return Ok(file);
        }
        let file = self.read().by_id.get(&id).cloned().ok_or(Error::Closed)?;
        let _ = RECENT.try_with(|it| it.borrow_mut()[place] = (self.number, Arc::downgrade(&file)));
        Ok(file)
    }

    /// In the order of opening, so that a simulated run repeats.
    pub(crate) fn all(&self) -> Vec<Arc<OpenFile>> {
        let mut files: Vec<_> = self.read().by_id.values().cloned().collect();
        files.sort_unstable_by_key(|file| file.id);
        files
    }

    pub(crate) fn devices(&self) -> Vec<Device> {
        self.devices.all()
    }

    pub(crate) fn contains(&self, store: Identity) -> bool {
        self.read().by_identity.contains_key(&store)
    }

    /// Measures `store`, and gives it an id and a stretch of the translation array.
    pub(crate) fn add<A: Access>(
        &self,
        store: Arc<dyn PageStore>,
        options: FileOptions<A>,
        frames: &Frames,
    ) -> Result<Arc<OpenFile>> {
        let mut file = StoredFile::new(store, &self.devices, &options, frames.page_size())?;
        // An odd share of the array, so that the bases of growing files do not come round again.
        let room_to_grow = if A::WRITABLE { (frames.len() as u64 * 5 / 7) | 1 } else { 0 };
        let span = file.page_count() + room_to_grow;
        let mut table = self.write();
        if let Some(identity) = file.info.identity {
            let opened = match (table.by_identity.get(&identity), A::WRITABLE) {
                (None, true) => Opened::ForWriting,
                (None, false) => Opened::ForReading { times: 1 },
                (Some(Opened::ForReading { times }), false) => {
                    Opened::ForReading { times: times + 1 }
                }
                (Some(_), _) => return Err(Error::AlreadyOpen { path: file.path() }),
            };
            table.by_identity.insert(identity, opened);
        }
        loop {
            table.next_serial = table.next_serial.wrapping_add(1);
            file.id = file_id::<A>(table.next_serial, table.next_base);
            if !table.by_id.contains_key(&file.id) {
                break;
            }
        }
        table.next_base = next_base(table.next_base, span, frames.len());
        let file = Arc::new(OpenFile::new(file, options.hooks));
        table.by_id.insert(file.id, file.clone());
        Ok(file)
    }

    /// The caller holds `file`, so no hook is dropped under the lock.
    pub(crate) fn remove(&self, file: &OpenFile) {
        let mut table = self.write();
        table.by_id.remove(&file.id);
        let Some(identity) = file.info.identity else { return };
        match table.by_identity.get_mut(&identity) {
            Some(Opened::ForReading { times }) if *times > 1 => *times -= 1,
            _ => drop(table.by_identity.remove(&identity)),
        }
    }
}
