//! Page 0, which says where the root is.

use heapam::relation::{HEADER_SIZE, SlottedPage, init_meta_page};
use heapam::{Damage, PAGE_SIZE};

use super::node::{Links, META, SPECIAL_SIZE};
use super::word_at;

const MAGIC: u32 = 0x05_3162;
/// What we write, and PostgreSQL since 12. `pg_upgrade` keeps older indexes as they are.
const VERSION: u32 = 4;
const OLDEST_VERSION: u32 = 2;
/// More than a tree of 2³² pages with two children to a page has.
const MAX_LEVEL: u32 = 64;

/// Where descents start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Root {
    /// The page.
    pub block: u32,
    /// Its level; leaves are at 0.
    pub level: u32,
}

impl Root {
    /// Reads a meta page. An index that never had an entry has no root.
    pub fn parse(bytes: &[u8]) -> Result<Option<Root>, Damage> {
        let not_a_btree = Damage::page(0, "it is not a B-tree's meta page");
        let page = SlottedPage::parse(bytes, 0, SPECIAL_SIZE).map_err(|_| not_a_btree)?;
        let [magic, version, true_root, _, block, level] =
            std::array::from_fn(|index| word_at(page.bytes(), HEADER_SIZE + 4 * index));
        if magic != MAGIC || Links::of(page.bytes()).flags & META == 0 {
            return Err(not_a_btree);
        }
        if !(OLDEST_VERSION..=VERSION).contains(&version) {
            return Err(Damage::page(0, "the B-tree is not of version 2, 3 or 4"));
        }
        // The second pair skips upper levels that have shrunk to one page.
        if level > MAX_LEVEL || (block == 0) != (true_root == 0) {
            return Err(Damage::page(0, "the root's address is invalid"));
        }
        Ok((block != 0).then_some(Root { block, level }))
    }
}

/// Whether a tree's pivots can be told from its entries by their headers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pivots {
    /// Each has a flag, as in version 4.
    Flagged,
    /// In versions 2 and 3, one that keeps all its columns looks like an entry. Entries that equal
    /// a pivot may then lie on both sides of it. That changes no search, since a range starts
    /// before, and ends after, all entries with equal keys.
    MayBePlain,
}

impl Pivots {
    /// Reads a meta page that [`Root::parse`] accepts.
    pub fn of(meta_page: &[u8]) -> Pivots {
        match meta_page.first_chunk::<PAGE_SIZE>() {
            Some(page) if word_at(page, HEADER_SIZE + 4) < VERSION => Pivots::MayBePlain,
            _ => Pivots::Flagged,
        }
    }
}

/// What becomes of entries with equal keys.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Duplicates {
    /// Equal keys are always equal bytes, so they share posting lists.
    Merged,
    Separate,
}

/// The meta page of a tree.
pub(crate) fn meta_page(root: Option<Root>, duplicates: Duplicates) -> [u8; PAGE_SIZE] {
    let Root { block, level } = root.unwrap_or(Root { block: 0, level: 0 });
    let (deleted_pages, padding, heap_rows_unknown) = (0, 0, -1.0f64);
    let words = [MAGIC, VERSION, block, level, block, level, deleted_pages, padding];
    let mut contents = words.map(u32::to_le_bytes).concat();
    contents.extend(heap_rows_unknown.to_le_bytes());
    contents.extend(u64::from(duplicates == Duplicates::Merged).to_le_bytes());
    let mut page = [0; PAGE_SIZE];
    init_meta_page(&mut page, SPECIAL_SIZE, &contents);
    Links { left: 0, right: 0, level: 0, flags: META }.store(&mut page);
    page
}
