//! What a file may hold: in the pool, on the running disk, and after a power loss.
//!
//! Each version of a page has a stamp of its own, and zero is a page never written. Where the model
//! cannot know, as after a failed write, it keeps every stamp that a sector may have.

use crate::support::stamp_of;
use std::ops::Range;

const SECTOR: usize = 512;

#[derive(Clone)]
pub struct Page {
    /// What a reader may see.
    now: Vec<u64>,
    /// What the running disk may hold.
    stored: Vec<u64>,
    pub maybe_dirty: bool,
    /// The file ends inside it, and that counts as damage.
    pub partial: bool,
}

#[derive(Default)]
pub struct Model {
    pub pages: Vec<Page>,
    page_size: u64,
    /// Where a read-only file ends, if that is inside its last page.
    end: Option<u64>,
    /// What each block may hold after a power loss. No block beyond these may come back.
    survivors: Vec<Vec<u64>>,
    /// The pages that a power loss must leave; `None` if the file itself may be lost.
    promised: Option<usize>,
    /// Whether the pool has leave to write now.
    pub may_write: bool,
    /// How many more images the log hook is to refuse.
    pub refusals: u32,
    /// What a hook or a store saw that it should not have. A panic there might be swallowed.
    pub violation: Option<String>,
}

fn stamps(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.chunks(SECTOR).map(stamp_of)
}

fn add(set: &mut Vec<u64>, stamp: u64) {
    if !set.contains(&stamp) {
        set.push(stamp);
    }
}

impl Page {
    fn holding(stamps: Vec<u64>) -> Self {
        Self { now: stamps.clone(), stored: stamps, maybe_dirty: false, partial: false }
    }

    pub fn is_torn(&self) -> bool {
        self.now.len() > 1
    }
}

impl Model {
    /// A file whose durable content is `bytes`, or that does not exist.
    pub fn of(bytes: Option<&[u8]>, page_size: usize) -> Self {
        let page = |bytes: &[u8]| {
            let partial = bytes.len() < page_size;
            let mut set = Vec::new();
            stamps(bytes).chain(partial.then_some(0)).for_each(|stamp| add(&mut set, stamp));
            Page { partial, ..Page::holding(set) }
        };
        let pages: Vec<_> = bytes.unwrap_or_default().chunks(page_size).map(page).collect();
        let survivors = pages.iter().map(|page| page.stored.clone()).collect();
        let (promised, page_size) = (bytes.map(|_| pages.len()), page_size as u64);
        Self { promised, pages, page_size, survivors, ..Self::default() }
    }

    /// A read-only file has been cut inside its last page.
    pub fn ends_at(&mut self, end: u64, any_length: bool) {
        self.end = Some(end);
        self.pages.last_mut().unwrap().partial = !any_length;
    }

    pub fn len(&self) -> u64 {
        self.pages.len() as u64
    }

    pub fn range(&mut self, blocks: Range<u64>) -> &mut [Page] {
        let end = blocks.end.min(self.len());
        &mut self.pages[blocks.start.min(end) as usize..end as usize]
    }

    /// Checks what a reader was given from `offset` on.
    #[track_caller]
    pub fn check(&self, mut offset: u64, bytes: &[u8]) {
        let within = self.end.map_or(u64::MAX, |end| end.saturating_sub(offset));
        let (mut bytes, padding) = bytes.split_at(within.min(bytes.len() as u64) as usize);
        assert!(padding.iter().all(|&byte| byte == 0), "the last page does not end in zeroes");
        while !bytes.is_empty() {
            let len = bytes.len().min(SECTOR - offset as usize % SECTOR);
            let (piece, block) = (bytes.split_off(..len).unwrap(), offset / self.page_size);
            let allowed = &self.pages.get(block as usize).expect("a page past the end").now;
            let (head, tail) = piece.split_at(len.min(8));
            let begins = |stamp: &u64| {
                stamp.rotate_right(8 * (offset % 8) as u32).to_le_bytes().starts_with(head)
            };
            assert!(piece.starts_with(tail), "block {block} is a mixture");
            assert!(allowed.iter().any(begins), "block {block} holds {head:?}, not {allowed:?}");
            offset += len as u64;
        }
    }

    /// Checks the length in bytes that the pool gives the file.
    #[track_caller]
    pub fn check_length(&self, bytes: u64) {
        if self.end.is_none() && self.pages.last().is_some_and(|last| last.partial) {
            assert_eq!(bytes.div_ceil(self.page_size), self.len());
        } else {
            assert_eq!(bytes, self.end.unwrap_or(self.len() * self.page_size));
        }
    }

    /// Checks what a power loss left.
    pub fn check_remains(&self, bytes: Option<&[u8]>, page_size: usize) {
        let found = bytes.map(|bytes| bytes.len().div_ceil(page_size));
        assert!(found >= self.promised, "{found:?} pages are left of {:?}", self.promised);
        for (block, page) in bytes.unwrap_or_default().chunks(page_size).enumerate() {
            let allowed = self.survivors.get(block).expect("a truncated page came back");
            for stamp in stamps(page) {
                assert!(allowed.contains(&stamp), "block {block} kept {stamp}, not {allowed:?}");
            }
        }
    }

    pub fn change(&mut self, block: u64, stamp: u64) {
        let page = &mut self.pages[block as usize];
        (page.now, page.maybe_dirty) = (vec![stamp], true);
    }

    /// The log hook. Only what it has approved may ever be found on the disk.
    pub fn approve(&mut self, block: u64, image: &[u8]) -> Result<(), bufmgr::HookError> {
        let stamp = stamp_of(image);
        let page = self.pages.get_mut(block as usize).filter(|page| page.now == [stamp]);
        let Some(page) = page.filter(|_| self.may_write) else {
            self.violation =
                Some(format!("an untimely or stale write of {stamp} to block {block}"));
            return Err("a violation".into());
        };
        if self.refusals > 0 {
            self.refusals -= 1;
            return Err("the log is full".into());
        }
        add(&mut page.stored, stamp);
        add(&mut self.survivors[block as usize], stamp);
        Ok(())
    }

    pub fn flushed(&mut self, blocks: Range<u64>) {
        for page in self.range(blocks) {
            (page.stored, page.maybe_dirty) = (page.now.clone(), false);
        }
    }

    pub fn discarded(&mut self, blocks: Range<u64>) {
        for page in self.range(blocks) {
            (page.now, page.maybe_dirty) = (page.stored.clone(), false);
        }
    }

    pub fn synced(&mut self) {
        self.survivors = self.pages.iter().map(|page| page.stored.clone()).collect();
        self.promised.get_or_insert(0);
    }

    pub fn checkpointed(&mut self) {
        self.flushed(0..u64::MAX);
        self.synced();
        self.promised = Some(self.pages.len());
    }

    pub fn extended(&mut self, pages: u64) {
        let added = self.pages.len()..self.pages.len() + pages as usize;
        self.pages.resize(added.end, Page::holding(vec![0]));
        self.survivors.resize(self.survivors.len().max(added.end), Vec::new());
        self.survivors[added].iter_mut().for_each(|set| add(set, 0));
    }

    pub fn truncated(&mut self, pages: u64) {
        self.pages.truncate(pages as usize);
        self.survivors.iter_mut().skip(pages as usize).for_each(|set| add(set, 0));
        self.promised = self.promised.map(|promised| promised.min(pages as usize));
    }

    /// A file that was dropped unsaved has come back with `pages`.
    pub fn reopened(&mut self, pages: u64) {
        assert!((self.promised.unwrap_or(0) as u64..=self.len()).contains(&pages));
        self.truncated(pages);
        self.discarded(0..pages);
    }

    /// A removal has begun, so any part of the file may be gone.
    pub fn removing(&mut self) {
        self.promised = None;
    }
}
