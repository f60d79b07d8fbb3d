//! The file's header, and the pages of its B-trees.

use std::cmp::Ordering;

use super::{Key, KeyShape, u16_at, u32_at, varint};

/// What the file's header says of all its pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    page_size: usize,
    /// The page size without the bytes that are reserved at each page's end.
    usable: usize,
    is_wal: bool,
}

impl Layout {
    /// The length of the file's header, with which page 1 begins.
    pub const HEADER_BYTES: usize = 100;

    /// Reads the start of a file.
    pub fn parse(header: &[u8]) -> Option<Self> {
        if !header.starts_with(b"SQLite format 3\0") {
            return None;
        }
        let page_size = match u16_at(header, 16)? {
            1 => 1 << 16,
            size => size,
        };
        let usable = page_size.checked_sub((*header.get(20)?).into())?;
        let is_wal = header[19] == 2;
        (page_size.is_power_of_two() && usable >= 480).then_some(Self { page_size, usable, is_wal })
    }

    /// The size of a page, in bytes.
    pub fn page_size(self) -> usize {
        self.page_size
    }

    /// Whether changes go to a write-ahead log.
    pub fn is_wal(self) -> bool {
        self.is_wal
    }

    /// The page that starts at `offset`, if one does. Pages count from 1.
    pub fn page_at(self, offset: u64) -> Option<u32> {
        let is_start = offset.trailing_zeros() >= self.page_size.ilog2();
        u32::try_from((offset >> self.page_size.ilog2()) + 1).ok().filter(|_| is_start)
    }

    /// How much of a payload of `bytes` stays in its cell. The rest goes to overflow pages.
    fn local_bytes(self, tree: Tree, bytes: u64) -> usize {
        let share = |of_255: usize| (self.usable - 12) * of_255 / 255 - 23;
        let (least, most) =
            (share(32), if tree == Tree::Table { self.usable - 35 } else { share(64) });
        if bytes <= most as u64 {
            return bytes as usize;
        }
        let filling_the_chain = least + ((bytes - least as u64) % self.overflow_bytes()) as usize;
        if filling_the_chain <= most { filling_the_chain } else { least }
    }

    /// What an overflow page holds beside the number of the next.
    fn overflow_bytes(self) -> u64 {
        self.usable as u64 - 4
    }
}

/// The two kinds of B-tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tree {
    /// Keyed by rowid, with the rows in its leaves.
    Table,
    /// Keyed by whole records, of which its interior pages hold some. A `WITHOUT ROWID` table is one.
    Index,
}

/// Which way a walk goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// To higher keys.
    Forward,
    /// To lower keys.
    Backward,
}

impl Direction {
    /// That of a step between two positions.
    pub fn of_step(from: usize, to: usize) -> Self {
        if to < from { Self::Backward } else { Self::Forward }
    }

    /// The positions below `count` that come after `position`, in order; without one, all of them.
    pub fn after(self, position: Option<usize>, count: usize) -> impl Iterator<Item = usize> {
        let mut rest = match self {
            Self::Forward => position.map_or(0, |it| it + 1)..count,
            Self::Backward => 0..position.unwrap_or(count),
        };
        std::iter::from_fn(
            move || if self == Self::Forward { rest.next() } else { rest.next_back() },
        )
    }
}

/// The overflow pages of one cell. Each names the next, so only the first is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chain {
    /// Its first page.
    pub first: u32,
    /// How many pages it has.
    pub pages: u32,
}

/// A page of a B-tree.
#[derive(Clone, Copy, Debug)]
pub struct Page<'a> {
    bytes: &'a [u8],
    layout: Layout,
    tree: Tree,
    is_leaf: bool,
    /// Where each cell starts, in the order of their keys.
    offsets: &'a [[u8; 2]],
}

/// The part of a cell after its child, its length and its rowid.
struct Payload<'a> {
    local: &'a [u8],
    chain: Option<Chain>,
}

impl<'a> Page<'a> {
    /// Reads a whole page other than the first.
    pub fn parse(bytes: &'a [u8], layout: Layout) -> Option<Self> {
        let (tree, is_leaf) = match bytes.first().filter(|_| bytes.len() == layout.page_size)? {
            2 => (Tree::Index, false),
            5 => (Tree::Table, false),
            10 => (Tree::Index, true),
            13 => (Tree::Table, true),
            _ => return None,
        };
        let after_header = &bytes[if is_leaf { 8 } else { 12 }..];
        let offsets = after_header.as_chunks().0.get(..u16_at(bytes, 3)?)?;
        Some(Self { bytes, layout, tree, is_leaf, offsets })
    }

    /// The kind of tree that it is of.
    pub fn tree(&self) -> Tree {
        self.tree
    }

    /// Whether it has no children.
    pub fn is_leaf(&self) -> bool {
        self.is_leaf
    }

    /// The number of its cells. An interior page has one child more.
    pub fn cells(&self) -> usize {
        self.offsets.len()
    }

    fn cell(&self, cell: usize) -> Option<&'a [u8]> {
        self.bytes.get(u16::from_be_bytes(*self.offsets.get(cell)?).into()..)
    }

    /// The child that holds the keys before `cell`; for [`cells`](Self::cells), those after the last.
    pub fn child(&self, cell: usize) -> Option<u32> {
        match self.is_leaf {
            true => None,
            false if cell == self.cells() => u32_at(self.bytes, 8),
            false => u32_at(self.cell(cell)?, 0),
        }
    }

    fn rowid(&self, cell: usize) -> Option<i64> {
        let cell = self.cell(cell)?;
        let rest = if self.is_leaf { varint(cell)?.1 } else { cell.get(4..)? };
        Some(varint(rest)?.0.cast_signed())
    }

    fn payload(&self, cell: usize) -> Option<Payload<'a>> {
        let cell = self.cell(cell)?;
        let (bytes, rest) = match (self.tree, self.is_leaf) {
            (Tree::Table, false) => return None,
            (Tree::Table, true) => {
                let (bytes, rest) = varint(cell)?;
                (bytes, varint(rest)?.1)
            }
            (Tree::Index, false) => varint(cell.get(4..)?)?,
            (Tree::Index, true) => varint(cell)?,
        };
        let (local, rest) = rest.split_at_checked(self.layout.local_bytes(self.tree, bytes))?;
        let chain = match (bytes - local.len() as u64).div_ceil(self.layout.overflow_bytes()) {
            0 => None,
            pages => Some(Chain { first: u32_at(rest, 0)?, pages: pages.try_into().ok()? }),
        };
        Some(Payload { local, chain })
    }

    /// The overflow pages of `cell`, if it has any.
    pub fn chain(&self, cell: usize) -> Option<Chain> {
        self.payload(cell)?.chain
    }

    /// The key of the row that an index's entry points at, if the row's table has keys of `shape`.
    pub fn pointer(&self, cell: usize, shape: KeyShape) -> Option<Key> {
        Key::at_end_of(self.payload(cell)?.local, shape)
    }

    /// How the key of `cell` ranks against `key`.
    fn compare(&self, cell: usize, key: &Key) -> Option<Ordering> {
        match (self.tree, key) {
            (Tree::Table, Key::Rowid(rowid)) => Some(self.rowid(cell)?.cmp(rowid)),
            (Tree::Index, Key::Columns(columns)) => columns.rank(self.payload(cell)?.local),
            _ => None,
        }
    }

    /// The first cell whose key is not below `key`, or else [`cells`](Self::cells).
    pub fn search(&self, key: &Key) -> Option<usize> {
        let (mut low, mut high) = (0, self.cells());
        while low < high {
            let middle = low.midpoint(high);
            match self.compare(middle, key)? {
                Ordering::Less => low = middle + 1,
                _ => high = middle,
            }
        }
        Some(low)
    }

    /// The cell whose key is `key`.
    pub fn find(&self, key: &Key) -> Option<usize> {
        // Most keys that are asked for lie outside the page, which its two ends show.
        let last = self.cells().checked_sub(1)?;
        if self.compare(0, key)?.is_gt() || self.compare(last, key)?.is_lt() {
            return None;
        }
        self.search(key).filter(|&cell| self.compare(cell, key) == Some(Ordering::Equal))
    }
}
