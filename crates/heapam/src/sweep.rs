//! CPU prefetch of the next page, in step with the work on this one.
//!
//! 1. Neighbouring pages are alike, so this page says where the next one's tuples will be.
//! 2. One prefetch for each tuple spreads the memory traffic over the work, where a burst would
//!    stall.
//! 3. Tuples are read from the top of a page down, but the sweep goes up. Then the CPU's own
//!    prefetcher sees one stream through neighbouring frames, and keeps it going between pages.

use bufmgr::Preview;

use crate::PAGE_SIZE;
use crate::format::slotted::{Header, LinePointer};
use crate::raw::HeapPage;

pub(crate) const CACHE_LINE: usize = 64;

/// Where in a tuple to aim: at the end of its header, which is next to its first columns.
const AIM: usize = 23;

/// The places in the next page that are still to be prefetched. By default there are none.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sweep<'a> {
    next: Option<Preview<'a>>,
    pub pace: Pace,
}

/// How far a sweep has come, and how far each step takes it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pace {
    at: usize,
    step: usize,
}

impl<'a> Sweep<'a> {
    /// Prefetches the header and line pointers of `next`, and plans to cover its tuples in `steps`.
    #[inline]
    pub fn start(page: HeapPage<'_>, next: Option<Preview<'a>>, steps: usize) -> Self {
        let Some(frame) = next else { return Sweep::default() };
        let pointers_end = LinePointer::position(page.slot_count() + 1);
        (0..pointers_end).step_by(CACHE_LINE).for_each(|offset| frame.prefetch(offset));
        let upper = Header::of(page.0.bytes()).upper.get();
        let step = (PAGE_SIZE as u16 - upper) / steps.max(1) as u16;
        Sweep { next, pace: Pace { at: usize::from(upper) + AIM, step: step.into() } }
    }

    /// Takes up a sweep of `next` that had reached `pace`, `steps` further on.
    #[inline(always)]
    pub fn resume(next: Option<Preview<'a>>, pace: Pace, steps: usize) -> Self {
        Sweep { next, pace: Pace { at: pace.at + steps * pace.step, ..pace } }
    }

    #[inline(always)]
    pub fn step(&mut self) {
        if let Some(next) = self.next {
            next.prefetch(self.pace.at);
            self.pace.at += self.pace.step;
        }
    }

    /// Takes a step for each of `items` until `visit` refuses one, and says how many it took. The
    /// loop keeps the sweep in registers, and does not ask each time whether there is one.
    #[inline(always)]
    pub fn along<T>(
        &mut self,
        items: impl Iterator<Item = T>,
        mut visit: impl FnMut(T) -> bool,
    ) -> usize {
        let Some(next) = self.next else {
            return items.map(visit).take_while(|&more| more).count();
        };
        let (mut taken, Pace { mut at, step }) = (0, self.pace);
        for item in items {
            if !visit(item) {
                break;
            }
            next.prefetch(at);
            (at, taken) = (at + step, taken + 1);
        }
        self.pace.at = at;
        taken
    }
}
