//! The changes that a heap page can undergo. One function makes them, the first time and on redo.

use zerocopy::IntoBytes;

use crate::format::aligned;
use crate::format::slotted::{
    self, ALL_VISIBLE, FULL, HAS_UNUSED, Header, LinePointer, POINTER_SIZE, State,
};
use crate::format::tuple::{MIN_TUPLE_SIZE, TupleHeader, info, shape};
use crate::raw::{HeapPage, Item, MAX_SLOTS, compact};
use crate::{Damage, PAGE_SIZE, Tid, Xid};

/// The size of a tuple's header, without its null bitmap.
pub const TUPLE_HEADER_SIZE: usize = size_of::<TupleHeader>();

/// A change to one page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edit<'a> {
    /// The page.
    pub block: u32,
    /// What happens to it.
    pub change: Change<'a>,
}

/// What happens to a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change<'a> {
    /// A tuple is added, and the page is no longer all-visible.
    Insert {
        /// Where: an unused slot, or the one after the last.
        slot: u16,
        /// The tuple, header included.
        tuple: &'a [u8],
    },
    /// A tuple is deleted or replaced, and the page is no longer all-visible.
    Retire {
        /// Which tuple.
        slot: u16,
        /// Its new header.
        header: [u8; TUPLE_HEADER_SIZE],
    },
    /// Tuples are removed or frozen, and the page is compacted.
    Prune {
        /// What becomes of which slot, in order.
        fates: &'a [(u16, Fate)],
        /// Whether this leaves only frozen tuples that nobody has deleted, and no dead slot.
        all_visible: bool,
        /// The oldest transaction whose end may leave more to prune, or [`Xid::INVALID`].
        prunable_after: Xid,
    },
}

/// What pruning does to a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// Its tuple, at which no index points, is removed, and the slot may be used again.
    Unused,
    /// Its row is removed. An index may point at the slot, so that stays taken.
    Dead,
    /// Its tuple is removed, and the row's HOT chain goes on at this slot.
    Redirect(u16),
    /// Its tuple's inserter is marked as visible to all.
    Freeze,
    /// Its tuple forgets an aborted deleter, or lockers that have ended.
    ForgetXmax,
}

impl Change<'_> {
    /// What the visibility map must say of the page afterwards, unless that stays as it is.
    pub(super) fn all_visible(&self) -> Option<bool> {
        match *self {
            Change::Insert { .. } | Change::Retire { .. } => Some(false),
            Change::Prune { all_visible, .. } => all_visible.then_some(true),
        }
    }
}

/// The slot that a new tuple would get on `page`, and the most bytes that it may have.
pub(super) fn vacancy(page: HeapPage<'_>) -> (u16, usize) {
    let bytes = page.0.bytes();
    if page.0.is_new() {
        return (1, crate::MAX_TUPLE_SIZE);
    }
    let free = slotted::free_space(bytes);
    if Header::of(bytes).flags.get() & HAS_UNUSED != 0
        && let Some(index) =
            page.0.pointers().iter().position(|&pointer| pointer == [0; POINTER_SIZE])
    {
        return (index as u16 + 1, free & !7);
    }
    let has_slot = usize::from(page.slot_count()) < MAX_SLOTS;
    (page.slot_count() + 1, if has_slot { free.saturating_sub(POINTER_SIZE) & !7 } else { 0 })
}

impl Edit<'_> {
    /// Makes the change. If it does not fit the page, only a pruning may have changed some of it.
    pub(super) fn apply(&self, bytes: &mut [u8; PAGE_SIZE]) -> Result<(), Damage> {
        let block = self.block;
        match self.change {
            Change::Insert { slot, tuple } => {
                let page = HeapPage::parse(bytes, block)?;
                let (vacant, room) = vacancy(page);
                if slot != vacant || tuple.len() < MIN_TUPLE_SIZE || aligned(tuple.len()) > room {
                    return Err(misfit(block, slot));
                }
                let no_unused_left = slot > page.slot_count();
                if page.0.is_new() {
                    slotted::init_page(bytes, 0);
                }
                slotted::put_item(bytes, slot, tuple);
                if no_unused_left {
                    Header::of_mut(bytes).set_flag(HAS_UNUSED, false);
                }
            }
            Change::Retire { slot, header: new } => {
                let header = header_mut(bytes, block, slot)?;
                header.as_mut_bytes().copy_from_slice(&new);
                let deleter = Xid(header.xmax.get());
                let oldest = &mut Header::of_mut(bytes).prune_xid;
                if *oldest == 0 || deleter.precedes(Xid(oldest.get())) {
                    oldest.set(deleter.0);
                }
            }
            Change::Prune { fates, prunable_after, .. } => {
                fates.iter().try_for_each(|&(slot, fate)| meet(bytes, block, slot, fate))?;
                if slotted::is_new(bytes) {
                    return Err(misfit(block, 1));
                }
                compact(bytes, block)?;
                let header = Header::of_mut(bytes);
                header.set_flag(FULL, false);
                header.prune_xid.set(prunable_after.0);
            }
        }
        if let Some(all_visible) = self.change.all_visible() {
            Header::of_mut(bytes).set_flag(ALL_VISIBLE, all_visible);
        }
        Ok(())
    }
}

fn meet(bytes: &mut [u8; PAGE_SIZE], block: u32, slot: u16, fate: Fate) -> Result<(), Damage> {
    let (state, target) = match fate {
        Fate::Unused => (State::Unused, 0),
        Fate::Dead => (State::Dead, 0),
        Fate::Redirect(target) => (State::Redirect, target),
        Fate::Freeze => {
            header_mut(bytes, block, slot)?.info |= info::XMIN_FROZEN;
            return Ok(());
        }
        Fate::ForgetXmax => {
            let header = header_mut(bytes, block, slot)?;
            header.xmax.set(Xid::INVALID.0);
            header.info = header.info & !info::XMAX_BITS | info::XMAX_VOID;
            header.shape &= !(shape::HOT_UPDATED | shape::KEYS_UPDATED);
            header.next = Tid::new(block, slot).to_bytes();
            return Ok(());
        }
    };
    let slots = HeapPage::parse(bytes, block)?.slot_count();
    if !(1..=slots).contains(&slot) || target > slots {
        return Err(misfit(block, slot));
    }
    slotted::set_pointer(bytes, slot, LinePointer::new(state, target.into(), 0));
    Ok(())
}

fn header_mut(
    bytes: &mut [u8; PAGE_SIZE],
    block: u32,
    slot: u16,
) -> Result<&mut TupleHeader, Damage> {
    let page = HeapPage::parse(bytes, block)?;
    match (page.item(slot)?, page.0.pointer(slot)) {
        (Item::Tuple(_), Some(pointer)) => Ok(TupleHeader::of_mut(&mut bytes[pointer.offset()..])),
        _ => Err(misfit(block, slot)),
    }
}

fn misfit(block: u32, slot: u16) -> Damage {
    Damage::at(Tid::new(block, slot), "a logged change does not fit the page")
}
