//! Heap pages.

use super::PAGE_SIZE;
use super::slotted::{self, ALL_VISIBLE, Header, LinePointer, SlottedPage, State};
use super::tuple::{MIN_TUPLE_SIZE, Tuple};
use crate::{Damage, Tid};

/// The most line pointers that a heap page can have.
pub const MAX_SLOTS: usize =
    (PAGE_SIZE - slotted::HEADER_SIZE) / (MIN_TUPLE_SIZE + slotted::POINTER_SIZE);

/// What is in a slot of a heap page.
#[derive(Clone, Copy, Debug)]
pub enum Item<'a> {
    /// Nothing.
    Unused,
    /// A pruned tuple, at which an index may still point.
    Dead,
    /// The pruned start of a HOT chain, which goes on at this slot.
    Redirect(u16),
    /// One version of a row.
    Tuple(Tuple<'a>),
}

/// A heap page whose header has been checked. Items are checked as they are reached.
#[derive(Clone, Copy)]
pub struct HeapPage<'a>(pub(crate) SlottedPage<'a>);

impl<'a> HeapPage<'a> {
    /// Reads `bytes` as page `block` of a heap. An all-zero page is an empty one.
    #[inline(always)]
    pub fn parse(bytes: &'a [u8], block: u32) -> Result<Self, Damage> {
        let page = SlottedPage::parse(bytes, block, 0)?;
        if page.pointers().len() > MAX_SLOTS {
            return Err(Damage::page(block, "the page has too many line pointers"));
        }
        Ok(HeapPage(page))
    }

    /// The page's place in its heap.
    #[inline(always)]
    pub fn block(&self) -> u32 {
        self.0.block()
    }

    /// How many slots it has, which is also the number of the last.
    #[inline(always)]
    pub fn slot_count(&self) -> u16 {
        self.0.pointers().len() as u16
    }

    /// Whether every snapshot sees every tuple on the page.
    #[inline(always)]
    pub fn is_all_visible(&self) -> bool {
        Header::of(self.0.bytes()).flags.get() & ALL_VISIBLE != 0
    }

    /// What is in `slot`. Slots past the last are unused.
    #[inline(always)]
    pub fn item(&self, slot: u16) -> Result<Item<'a>, Damage> {
        match self.0.pointer(slot) {
            Some(pointer) => self.resolve(slot, pointer),
            None if slot == 0 => Err(Damage::page(self.block(), "a tuple id names slot 0")),
            None => Ok(Item::Unused),
        }
    }

    /// What `pointer`, the line pointer of `slot`, stands for.
    #[inline(always)]
    pub(crate) fn resolve(&self, slot: u16, pointer: LinePointer) -> Result<Item<'a>, Damage> {
        let tid = Tid::new(self.block(), slot);
        if self.is_tuple(pointer) {
            let bytes = &self.0.bytes()[pointer.offset()..pointer.offset() + pointer.size()];
            return Ok(Item::Tuple(Tuple::new(bytes, tid)));
        }
        if !self.is_placeholder(pointer) {
            return Err(Damage::at(tid, "the line pointer is invalid"));
        }
        Ok(match pointer.state() {
            State::Redirect => Item::Redirect(pointer.offset() as u16),
            State::Dead => Item::Dead,
            _ => Item::Unused,
        })
    }

    /// Whether `pointer` is a well-formed pointer to a tuple. Has no branch.
    #[inline(always)]
    pub(crate) fn is_tuple(&self, pointer: LinePointer) -> bool {
        self.0.item_space().fault(pointer, MIN_TUPLE_SIZE) >= 0
    }

    /// Whether `pointer` is a well-formed unused, dead or redirecting pointer. Has no branch.
    #[inline(always)]
    pub(crate) fn is_placeholder(&self, pointer: LinePointer) -> bool {
        let first_redirect = LinePointer::new(State::Redirect, 1, 0);
        (pointer == LinePointer::new(State::Unused, 0, 0))
            | (pointer == LinePointer::new(State::Dead, 0, 0))
            | (pointer.0.wrapping_sub(first_redirect.0) < u32::from(self.slot_count()))
    }

    /// Fails, naming the first bad slot, unless every line pointer is well formed.
    pub(crate) fn check_pointers(&self) -> Result<(), Damage> {
        (1..=self.slot_count()).try_for_each(|slot| self.item(slot).map(drop))
    }

    /// The tuple that the redirect in slot `from` leads to.
    #[inline(always)]
    pub(crate) fn redirected(&self, from: u16, to: u16) -> Result<Tuple<'a>, Damage> {
        match self.item(to)? {
            Item::Tuple(tuple) if tuple.header().is_heap_only() => Ok(tuple),
            _ => {
                Err(Damage::at(Tid::new(self.block(), from), "the redirect leads to no HOT tuple"))
            }
        }
    }
}
