//! Where each tuple of a page is to go.

use crate::format::page::{HeapPage, MAX_SLOTS};
use crate::format::slotted::{LinePointer, POINTER_SIZE};
use crate::format::{PAGE_SIZE, aligned};

/// The line pointers in one vector.
pub(super) const LANES: usize = 8;
/// A plan's arrays have room for a whole vector past their last item.
pub(super) const PLAN_SLOTS: usize = MAX_SLOTS + LANES;

/// Where a tuple ends now, and where it will. It will start where the next one will end.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub(super) struct Move {
    pub from_end: u16,
    pub to_end: u16,
}

impl Move {
    #[inline(always)]
    pub fn distance(self) -> i16 {
        self.to_end.wrapping_sub(self.from_end).cast_signed()
    }
}

pub(super) type NewPointers = [[u8; POINTER_SIZE]; PLAN_SLOTS];

/// One for each tuple, in the order of their slots.
pub(super) type Moves = [Move; PLAN_SLOTS];

#[derive(Debug, Default, PartialEq)]
pub(super) struct Totals {
    /// How many tuples there are.
    pub count: usize,
    /// Where they will start. Too low, or negative, if they overlap now.
    pub upper: i32,
    /// The largest padded size.
    pub largest: u32,
    pub unused_slots: usize,
    /// Whether every line pointer is well formed. If not, the rest of the plan means nothing.
    pub is_sound: bool,
}

#[inline(always)]
pub(super) fn plan(page: HeapPage<'_>, pointers: &mut NewPointers, moves: &mut Moves) -> Totals {
    #[cfg(target_arch = "x86_64")]
    if let Some(totals) = super::avx2::try_plan(page, pointers, moves) {
        return totals;
    }
    plan_portably(page, pointers, moves)
}

fn plan_portably(page: HeapPage<'_>, pointers: &mut NewPointers, moves: &mut Moves) -> Totals {
    let mut totals = Totals { upper: PAGE_SIZE as i32, is_sound: true, ..Totals::default() };
    for (&old, new) in page.0.pointers().iter().zip(pointers) {
        let pointer = LinePointer::from_bytes(old);
        let size = aligned(pointer.size());
        totals.is_sound &= page.is_tuple(pointer) | page.is_placeholder(pointer);
        totals.unused_slots += usize::from(pointer.0 == 0);
        totals.largest = totals.largest.max(size as u32);
        moves[totals.count] =
            Move { from_end: (pointer.offset() + size) as u16, to_end: totals.upper as u16 };
        totals.count += usize::from(size != 0);
        totals.upper -= size as i32;
        let moved = pointer.0 & !LinePointer::OFFSET_MASK | totals.upper.cast_unsigned();
        *new = if size == 0 { old } else { moved.to_le_bytes() };
    }
    totals
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::slotted::{State, free_space, init_page, push_item, set_pointer};

    #[test]
    fn the_vector_plan_is_the_portable_one() {
        for seed in 0..3000 {
            let (mut rng, mut bytes) = (fastrand::Rng::with_seed(seed), [0; PAGE_SIZE]);
            init_page(&mut bytes, 0);
            let (longest, mut slots) = (rng.usize(24..200), 0);
            while free_space(&bytes) >= longest + 12 {
                push_item(&mut bytes, &[1; 200][..rng.usize(24..=longest)]);
                slots += 1;
                if rng.u8(..4) == 0 {
                    let kinds = [(State::Unused, 0), (State::Dead, 0), (State::Redirect, slots)];
                    let (state, target) = kinds[rng.usize(..3)];
                    set_pointer(&mut bytes, slots, LinePointer::new(state, target.into(), 0));
                }
            }
            if rng.bool() {
                bytes[LinePointer::position(rng.u16(1..=slots)) + rng.usize(..4)] ^=
                    1 << rng.u8(..8);
            }
            let page = HeapPage::parse(&bytes, 0).unwrap();
            let [vector, portable] = [plan, plan_portably].map(|plan| {
                let (mut pointers, mut moves) =
                    ([[0; POINTER_SIZE]; PLAN_SLOTS], [Move::default(); PLAN_SLOTS]);
                let totals = plan(page, &mut pointers, &mut moves);
                let lists = (pointers[..slots.into()].to_vec(), moves[..totals.count].to_vec());
                // The lists of a page whose tuples overlap are never used.
                totals.is_sound.then_some(((totals.upper >= 0).then_some(lists), totals))
            });
            assert_eq!(vector, portable, "seed {seed}");
        }
    }
}
