//! Opening a file, and the pool's table of open files.

use std::{
    hash::BuildHasher,
    io::ErrorKind,
    path::Path,
    sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard},
};

use pageio::{FileIdentity, Mode};
use rustc_hash::FxHashMap;

use super::{Access, FileOptions, FileState, Layout, Segment, id::file_id, segment_path};
use crate::{
    Error, LayoutProblem, Result,
    pool::Core,
    sync::{Arc, AtomicBool, AtomicU64, Mutex, lock},
};

struct Register {
    next_serial: u32,
    next_base: u32,
    /// How often each file on disk is open, and whether for writing.
    opened: FxHashMap<FileIdentity, (usize, bool)>,
}

type ById = FxHashMap<u64, Arc<FileState>>;

pub(crate) struct Files {
    /// Nothing else is locked or waited for under this lock, so loom need not see it.
    by_id: RwLock<ById>,
    register: Mutex<Register>,
}

/// A number that differs from pool to pool, except under loom, whose runs must repeat.
pub(crate) fn random() -> u64 {
    if cfg!(loom) { 0 } else { std::hash::RandomState::new().hash_one(0) }
}

impl Files {
    pub(crate) fn new() -> Self {
        // Starting anywhere, an id that strays into another pool names no file there.
        let register =
            Register { next_serial: random() as u32, next_base: 0, opened: FxHashMap::default() };
        Self { by_id: RwLock::default(), register: Mutex::new(register) }
    }

    fn by_id(&self) -> RwLockReadGuard<'_, ById> {
        self.by_id.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn by_id_mut(&self) -> RwLockWriteGuard<'_, ById> {
        self.by_id.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn get(&self, id: u64) -> Result<Arc<FileState>> {
        self.by_id().get(&id).cloned().ok_or(Error::Closed)
    }

    /// In the order of opening, so that a simulated run repeats.
    pub(crate) fn all(&self) -> Vec<Arc<FileState>> {
        let mut files: Vec<_> = self.by_id().values().cloned().collect();
        files.sort_unstable_by_key(|file| file.id);
        files
    }

    /// Gives `file` its id, with `span` slots of the translation array to itself.
    fn add<A: Access>(&self, mut file: FileState, span: u64) -> Result<Arc<FileState>> {
        let identity = lock(&file.segments)[0].identity;
        let mut register = lock(&self.register);
        let (count, writable) = register.opened.entry(identity).or_insert((0, A::WRITABLE));
        if *count > 0 && (*writable || A::WRITABLE) {
            return Err(Error::AlreadyOpen { path: file.path });
        }
        *count += 1;
        loop {
            register.next_serial = register.next_serial.wrapping_add(1);
            file.id = file_id::<A>(register.next_serial, register.next_base);
            if !self.by_id().contains_key(&file.id) {
                break;
            }
        }
        register.next_base = register.next_base.wrapping_add(span as u32);
        let file = Arc::new(file);
        self.by_id_mut().insert(file.id, file.clone());
        Ok(file)
    }

    pub(crate) fn remove(&self, file: &FileState) {
        let identity = lock(&file.segments)[0].identity;
        self.by_id_mut().remove(&file.id);
        let mut register = lock(&self.register);
        let (count, _) = register.opened.get_mut(&identity).expect("counted when added");
        *count -= 1;
        if *count == 0 {
            register.opened.remove(&identity);
        }
    }
}

impl Core {
    pub(crate) fn open<A: Access>(
        &self,
        path: &Path,
        options: FileOptions<A>,
    ) -> Result<Arc<FileState>> {
        let path: Arc<Path> = path.into();
        let layout = Layout::new(
            self.frames.memory.page_size(),
            options.header_bytes,
            options.segment_pages,
        )
        .map_err(|problem| Error::Layout { path: path.clone(), problem })?;
        let absolute_path = std::path::absolute(&path)
            .map_err(|cause| Error::Open { path: path.clone(), cause: cause.into() })?;
        let mut file = FileState {
            id: 0,
            path,
            absolute_path,
            layout,
            policy: options.policy,
            hooks: options.hooks,
            caching: options.caching,
            why_buffered: None,
            direct: false,
            splits_blocks: false,
            pages: AtomicU64::new(0),
            stored: AtomicU64::new(0),
            closed: AtomicBool::new(false),
            failure: Arc::default(),
            segments: Mutex::default(),
            dirty: Mutex::default(),
            resizing: Mutex::default(),
            syncing: Mutex::default(),
            // Whoever made the file may have died before syncing its name.
            directory_unsynced: AtomicBool::new(A::WRITABLE),
            rounds: Mutex::default(),
        };
        let first = self.open_first(&file, options.mode)?;
        (file.direct, file.why_buffered) = (first.is_direct(), first.why_buffered());
        file.splits_blocks = (file.layout.alignment() as u64) < first.block_size();
        let (segments, pages) = self.measure::<A>(&file, &first)?;
        let first_segment = segments[0].clone();
        file.segments = Mutex::new(segments);
        (file.pages, file.stored) = (AtomicU64::new(pages), AtomicU64::new(pages));
        // An odd share of the array, so that the bases of growing files do not come round again.
        let room_to_grow = if A::WRITABLE { (self.frames.len() as u64 * 5 / 7) | 1 } else { 0 };
        let file = self.files.add::<A>(file, pages + room_to_grow)?;
        self.descriptors.keep(&file, 0, first_segment, first);
        Ok(file)
    }

    fn open_first(&self, file: &FileState, mode: Mode) -> Result<pageio::File> {
        self.open_descriptor(|| file.open_segment(0, mode))
            .map_err(|cause| Error::Open { path: file.path.clone(), cause })
    }

    /// The file's segments, and how many pages they hold.
    fn measure<A: Access>(
        &self,
        file: &FileState,
        first: &pageio::File,
    ) -> Result<(Vec<Arc<Segment>>, u64)> {
        let mode = if A::WRITABLE { Mode::Write } else { Mode::Read };
        let (mut segments, mut later) = (Vec::new(), None);
        loop {
            let number = segments.len() as u64;
            let unreadable = |number, cause| Error::Open { path: file.segment_name(number), cause };
            let wrong =
                |number, problem| Error::Layout { path: file.segment_name(number), problem };
            let open = later.as_ref().unwrap_or(first);
            let bytes = open.size().map_err(|cause| unreadable(number, cause))?;
            let pages = match file.layout.pages_in(number, bytes) {
                // A new file gets its header's room with its first page.
                Err(LayoutProblem::ShortHeader) if A::WRITABLE && bytes == 0 => 0,
                pages => pages.map_err(|problem| wrong(number, problem))?,
            };
            // An earlier process's writes may not have been synced either.
            segments.push(Segment::new(open, A::WRITABLE));
            let blocks = file.layout.blocks_of(number);
            let total = blocks.start + pages;
            if !file.layout.is_segmented() {
                return Ok((segments, total));
            }
            let full = total == blocks.end;
            if full {
                drop(later.take());
                match self.open_descriptor(|| file.open_segment(number + 1, mode)) {
                    Ok(next) => {
                        later = Some(next);
                        continue;
                    }
                    Err(cause) if cause.kind() == ErrorKind::NotFound => {}
                    Err(cause) => return Err(unreadable(number + 1, cause)),
                }
            }
            // Empty segments past the end are what truncation leaves; any other is lost data.
            let holds_data = |later| {
                std::fs::metadata(segment_path(&file.absolute_path, later))
                    .is_ok_and(|it| it.len() > 0)
            };
            if (number + 1..=number + 2).any(holds_data) {
                return Err(wrong(number + u64::from(full), LayoutProblem::ShortSegment));
            }
            return Ok((segments, total));
        }
    }
}
