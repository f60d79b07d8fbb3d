//! A file or a store that a seed's pools use, and its model.

use crate::{
    late_store::LateStore,
    model::Model,
    support::{segment_path, write_segments},
};
use bufmgr::{
    Access, File, FileOptions, HookError, Pool, Writable, WritePolicy, pagestore::MemoryStore,
};
use fastrand::Rng;
use std::{
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

/// Where a subject's bytes are.
enum Home {
    /// In a file, or in segments of so many pages.
    Disk(Option<u64>),
    /// In a store that completes each transfer inside `submit`.
    Memory(MemoryStore),
    /// In a store that completes them later, and in any order.
    Late(MemoryStore),
}

pub struct Subject {
    pub path: PathBuf,
    pub policy: Option<WritePolicy>,
    pub header: usize,
    /// Whether it has a hook that checks reads, and the block that the hook refuses.
    pub bad_block: Option<u64>,
    home: Home,
    /// Its pages are stored in a cipher, so that it needs the hooks `seal` and `decode`.
    is_sealed: bool,
    any_length: bool,
    page_size: usize,
    seed: u64,
    model: Arc<Mutex<Model>>,
}

/// Files that are dropped as a failure unwinds still call their hooks, which must not bury it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Zeroes stay as they are. Any other stamp is spoilt by being sealed or unsealed once too often.
fn seal(block: u64, page: &mut [u8]) {
    page.iter_mut().for_each(|byte| *byte = byte.rotate_left(1 + block as u32 % 3));
}

fn unseal(block: u64, page: &mut [u8]) {
    page.iter_mut().for_each(|byte| *byte = byte.rotate_right(1 + block as u32 % 3));
}

impl Subject {
    /// One that starts out as `pages`. If there are none, its file does not exist.
    pub fn new(
        path: PathBuf,
        policy: Option<WritePolicy>,
        mut pages: Vec<u8>,
        page_size: usize,
        rng: &mut Rng,
    ) -> Self {
        let exists = !pages.is_empty();
        let mut model = Model::of(exists.then_some(&pages), page_size);
        let any_length = policy.is_none() && rng.u8(..3) > 0;
        if policy.is_none() && rng.bool() {
            pages.truncate(pages.len() - rng.usize(1..page_size));
            model.ends_at(pages.len() as u64, any_length);
        }
        let is_sealed = rng.u8(..3) == 0;
        if is_sealed {
            (0..).zip(pages.chunks_mut(page_size)).for_each(|(block, page)| seal(block, page));
        }

        let header = [0, 512, 100][rng.usize(..if policy.is_some() { 2 } else { 3 })];
        let in_memory = || {
            let header = vec![0xAA; if exists { header } else { 0 }];
            MemoryStore::new("memory", [&header[..], &pages].concat())
        };
        let home = match rng.u8(..6) {
            0 => Home::Memory(in_memory()),
            1 => Home::Late(in_memory()),
            _ => Home::Disk(rng.bool().then(|| rng.u64(5..30))),
        };
        if let (Home::Disk(segment_pages), true) = (&home, exists) {
            let segment_bytes = segment_pages.unwrap_or(1000) as usize * page_size;
            write_segments(&path, header, &pages, segment_bytes);
        }
        let bad_block = rng.bool().then(|| if policy.is_some() { u64::MAX } else { rng.u64(..80) });
        let (seed, model) = (rng.u64(..), Arc::new(model.into()));
        Self {
            path,
            policy,
            header,
            bad_block,
            home,
            is_sealed,
            any_length,
            page_size,
            seed,
            model,
        }
    }

    pub fn model(&self) -> MutexGuard<'_, Model> {
        lock(&self.model)
    }

    /// What kind of store it is, as an event.
    pub fn kind(&self) -> &'static str {
        match self.home {
            Home::Disk(_) => "store: local",
            Home::Memory(_) => "store: in memory",
            Home::Late(_) => "store: out of order",
        }
    }

    pub fn open<A: Access>(&self, pool: &Pool, options: FileOptions<A>) -> File<A> {
        let bad_block = self.bad_block;
        let check = move |block| -> Result<(), HookError> {
            if Some(block) == bad_block { Err("bad".into()) } else { Ok(()) }
        };
        let mut options = options.header_bytes(self.header as u64);
        if self.is_sealed {
            options = options.decode(move |block, page| {
                unseal(block, page);
                check(block)
            });
        } else if bad_block.is_some() {
            options = options.verify(move |block, _| check(block));
        }
        let opened = match &self.home {
            Home::Disk(None) => pool.open(&self.path, options),
            Home::Disk(Some(pages)) => pool.open(&self.path, options.segment_pages(*pages)),
            Home::Memory(memory) => pool.attach(memory.clone(), options),
            Home::Late(memory) => {
                let (memory, model) = (memory.clone(), self.model.clone());
                pool.attach(LateStore::new(pool, &self.path, memory, model, self.seed), options)
            }
        };
        opened.unwrap()
    }

    pub fn read_only(&self) -> FileOptions {
        let options = FileOptions::read_only();
        if self.any_length { options.any_length() } else { options }
    }

    pub fn writable(&self) -> FileOptions<Writable> {
        self.model().may_write = self.policy == Some(WritePolicy::Steal);
        let model = self.model.clone();
        let options = FileOptions::writable(self.policy.unwrap())
            .before_write(move |block, image| lock(&model).approve(block, image));
        let options = if self.is_sealed { options.seal(seal) } else { options };
        if matches!(self.home, Home::Disk(_)) { options.create() } else { options }
    }

    /// Its pages as the store has them, without the pool, and unsealed.
    pub fn stored(&self) -> Option<Vec<u8>> {
        let mut bytes = match &self.home {
            Home::Memory(memory) | Home::Late(memory) => memory.to_vec(),
            Home::Disk(_) => std::fs::read(&self.path).ok()?,
        };
        bytes.drain(..self.header.min(bytes.len()));
        let later = (1..).map_while(|nth| std::fs::read(segment_path(&self.path, nth)).ok());
        later.for_each(|segment| bytes.extend(segment));
        if self.is_sealed {
            (0..).zip(bytes.chunks_mut(self.page_size)).for_each(|(block, it)| unseal(block, it));
        }
        Some(bytes)
    }

    pub fn is_removed(&self) -> bool {
        match &self.home {
            Home::Memory(memory) | Home::Late(memory) => memory.to_vec().is_empty(),
            Home::Disk(_) => !self.path.exists(),
        }
    }
}
