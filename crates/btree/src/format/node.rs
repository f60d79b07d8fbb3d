//! Leaf and inner pages.
//!
//! Every page but the last of its level starts with its *high key*, a pivot above all of its
//! entries. The other items are entries on a leaf, and pivots that lead to children above. An inner
//! page's first pivot has no key, and stands for everything before the second.

use std::ops::Range;

use heapam::relation::{LinePointer, SlottedPage, State};
use heapam::{Damage, Direction, PAGE_SIZE, Tid};

use super::meta::Pivots;
use super::tuple::{IndexTuple, TUPLE_HEADER_SIZE, plain_entry};
use super::word_at;

pub(crate) const SPECIAL_SIZE: usize = 16;

pub(crate) const LEAF: u16 = 1 << 0;
pub(crate) const ROOT: u16 = 1 << 1;
const DELETED: u16 = 1 << 2;
pub(crate) const META: u16 = 1 << 3;
const HALF_DEAD: u16 = 1 << 4;

/// The end of every page. A sibling of 0 is none.
#[derive(Clone, Copy)]
pub(crate) struct Links {
    pub left: u32,
    pub right: u32,
    pub level: u32,
    pub flags: u16,
}

impl Links {
    #[inline]
    pub fn of(page: &[u8; PAGE_SIZE]) -> Links {
        let [left, right, level, flags] =
            std::array::from_fn(|index| word_at(page, PAGE_SIZE - SPECIAL_SIZE + 4 * index));
        Links { left, right, level, flags: flags as u16 }
    }

    pub fn store(self, page: &mut [u8; PAGE_SIZE]) {
        let words = [self.left, self.right, self.level, self.flags.into()].map(u32::to_le_bytes);
        page[PAGE_SIZE - SPECIAL_SIZE..].copy_from_slice(words.as_flattened());
    }
}

/// What a slot must hold.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Entry,
    Pivot,
}

/// A page of a B-tree whose header has been checked. Items are checked as they are reached.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    page: SlottedPage<'a>,
    links: Links,
    pivots: Pivots,
}

impl<'a> Node<'a> {
    /// Reads `bytes` as page `block`, which a link has said is at `level`.
    #[inline]
    pub fn parse(bytes: &'a [u8], block: u32, level: u32) -> Result<Node<'a>, Damage> {
        Node::parse_with(bytes, block, level, Pivots::Flagged)
    }

    /// As [`parse`](Self::parse), for a tree of any version.
    #[inline]
    pub fn parse_with(
        bytes: &'a [u8],
        block: u32,
        level: u32,
        pivots: Pivots,
    ) -> Result<Node<'a>, Damage> {
        let page = SlottedPage::parse(bytes, block, SPECIAL_SIZE)?;
        let links = Links::of(page.bytes());
        let node = Node { page, links, pivots };
        let needed = usize::from(links.right != 0) + usize::from(level > 0);
        let problem = if page.is_new() {
            "a link leads to a page of zeros"
        } else if links.flags & META != 0
            || links.level != level
            || (links.flags & LEAF != 0) != (level == 0)
        {
            "the page is not at the level that its link implies"
        } else if node.is_removed() {
            let emptied = links.flags & DELETED != 0 || page.pointers().len() <= 1;
            if links.right != 0 && emptied {
                return Ok(node);
            }
            "the page is marked as removed, but cannot be"
        } else if page.pointers().len() < needed {
            "the page lacks its high key or its first child"
        } else if level > 0 && node.tuple(node.slots().start)?.bytes().len() != TUPLE_HEADER_SIZE {
            // The first pivot has no keys, so this one is a high key.
            "the page has lost the link to its right sibling"
        } else {
            return Ok(node);
        };
        Err(Damage::page(block, problem))
    }

    /// The page's place in its index.
    #[inline]
    pub fn block(&self) -> u32 {
        self.page.block()
    }

    /// The next page of the same level in `direction`.
    #[inline]
    pub fn sibling(&self, direction: Direction) -> Option<u32> {
        let block = match direction {
            Direction::Forward => self.links.right,
            Direction::Backward => self.links.left,
        };
        (block != 0).then_some(block)
    }

    /// Whether a vacuum has deleted the page or begun to. Its keys belong to its right sibling.
    #[inline]
    pub fn is_removed(&self) -> bool {
        self.links.flags & (DELETED | HALF_DEAD) != 0
    }

    /// The slots of the entries, or of the pivots that lead to children.
    #[inline]
    pub fn slots(&self) -> Range<u16> {
        if self.is_removed() {
            return 1..1;
        }
        1 + u16::from(self.links.right != 0)..self.page.pointers().len() as u16 + 1
    }

    /// The pivot above every entry under this page, unless the page is removed or the last.
    #[inline]
    pub fn high_key(&self) -> Result<Option<IndexTuple<'a>>, Damage> {
        if self.links.right == 0 || self.is_removed() {
            return Ok(None);
        }
        Ok(Some(self.item(1, Kind::Pivot)?.0))
    }

    /// The entry or pivot in one of [`slots`](Self::slots).
    #[inline(always)]
    pub fn tuple(&self, slot: u16) -> Result<IndexTuple<'a>, Damage> {
        let kind = if self.links.level > 0 { Kind::Pivot } else { Kind::Entry };
        Ok(self.item(slot, kind)?.0)
    }

    /// The page that the pivot in an inner page's `slot` leads to.
    #[inline]
    pub fn child(&self, slot: u16) -> Result<u32, Damage> {
        Ok(self.item(slot, Kind::Pivot)?.0.child())
    }

    /// Appends the tuple ids of the entry in a leaf's `slot`, and gives the entry; unless it is
    /// marked as pointing only at dead rows.
    #[inline(always)]
    pub fn append_tids(
        &self,
        slot: u16,
        tids: &mut Vec<Tid>,
    ) -> Result<Option<IndexTuple<'a>>, Damage> {
        let (tuple, pointer) = self.item(slot, Kind::Entry)?;
        if pointer.state() != State::Normal {
            return Ok(None);
        }
        tuple.append_tids(tids).map(|()| Some(tuple))
    }

    /// Appends the tuple ids of a leaf's `slots`. Plain entries take a short cut.
    #[inline]
    pub(crate) fn append_all_tids(
        &self,
        slots: Range<u16>,
        tids: &mut Vec<Tid>,
    ) -> Result<(), Damage> {
        let pointers = &self.page.pointers()[usize::from(slots.start) - 1..][..slots.len()];
        let (words, items) = (self.page.bytes().as_chunks().0, self.page.item_space());
        let fault = |faults, &pointer| {
            faults | items.fault(LinePointer::from_bytes(pointer), TUPLE_HEADER_SIZE)
        };
        let are_live = pointers.iter().fold(0, fault) >= 0;
        let mut done = 0;
        while done < pointers.len() {
            if are_live {
                for &pointer in &pointers[done..] {
                    let pointer = LinePointer::from_bytes(pointer);
                    let header = words[pointer.offset() % PAGE_SIZE / TUPLE_HEADER_SIZE];
                    let Some(tid) = plain_entry(header, pointer.size()) else { break };
                    tids.push(tid);
                    done += 1;
                }
            }
            if done < pointers.len() {
                self.append_tids(slots.start + done as u16, tids)?;
                done += 1;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn item(&self, slot: u16, kind: Kind) -> Result<(IndexTuple<'a>, LinePointer), Damage> {
        let place = Tid::new(self.block(), slot);
        let stored = self.page.pointer(slot).and_then(|pointer| {
            let in_use = matches!(pointer.state(), State::Normal | State::Dead);
            Some((self.page.item(pointer, TUPLE_HEADER_SIZE).filter(|_| in_use)?, pointer))
        });
        let Some((bytes, pointer)) = stored else {
            return Err(Damage::at(place, "the line pointer is invalid"));
        };
        let tuple = IndexTuple::parse(bytes, place)?;
        if tuple.is_pivot() != (kind == Kind::Pivot)
            && (kind == Kind::Entry || self.pivots == Pivots::Flagged)
        {
            return Err(Damage::at(place, "an entry and a pivot are mixed up"));
        }
        Ok((tuple, pointer))
    }
}
