//! Telling what SQLite will read from what it has read.
//!
//! A VFS sees no query, only page reads. A [`Walk`] is a guess at the pages that one of SQLite's
//! cursors will read next, which it is said to *foretell*. Three things begin one:
//!
//! 1. SQLite waits for a leaf, just after it has read a sibling: it is scanning, that way.
//! 2. It waits for two leaves that hold the rows of neighbouring entries in the index leaf that it
//!    is on: it is fetching that index's rows, that way.
//! 3. It waits for an overflow page: it wants the rest of that chain, and those of the rows to come.
//!
//! A walk only chooses what is read early. It answers a read with the page that was asked for, or
//! not at all.

mod interiors;
mod leaves;
mod level;
mod tries;
mod walk;

use std::collections::VecDeque;

use self::{
    interiors::Interiors,
    leaves::{Leaves, step},
    level::{Patience, Purpose, Visit},
    tries::Tries,
    walk::Walk,
};
use crate::{
    format::{Layout, Page, Tree, u32_at},
    pages::Pages,
    reader::Speed,
};

/// A join has a cursor or two on each of its tables. The walk that was used least lately goes.
const MOST_WALKS: usize = 8;

/// The forecasts for one connection's database.
pub(crate) struct Forecaster {
    layout: Layout,
    interiors: Interiors,
    leaves: Leaves,
    /// The one that was followed last is first.
    walks: VecDeque<Walk>,
    tries: Tries,
}

impl Forecaster {
    pub(crate) fn new(layout: Layout) -> Self {
        let (interiors, walks) = Default::default();
        Self { layout, interiors, leaves: Leaves::new(layout), walks, tries: Tries::default() }
    }

    /// The transaction has ended, and the next may see other pages.
    pub(crate) fn end_walks(&mut self) {
        self.walks.clear();
        self.leaves.clear();
        self.tries = Tries::default();
    }

    /// Fills `buffer` from the start of `page` if a walk has foretold it, and says whether it did.
    pub(crate) fn read(&mut self, pages: &Pages, page: u32, buffer: &mut [u8]) -> bool {
        let mut find = |patience| {
            let mut walks = self.walks.iter_mut().enumerate();
            walks.find_map(|(index, walk)| Some((index, walk.distance_to(page, patience)?)))
        };
        let found = find(Patience::DoNotWait)
            .or_else(|| pages.is_missing(page).then(|| find(Patience::Wait))?);
        let Some((index, distance)) = found else { return false };
        if self.walks[index].read(distance, buffer).is_none() {
            self.walks.remove(index);
            return false;
        }
        self.tries.note_followed(self.walks[index].followed);
        if index > 0 {
            self.walks.make_contiguous()[..=index].rotate_right(1);
        }
        true
    }

    /// SQLite has read `bytes` of `page`. While reads are quick, a table's leaves are not worth a copy.
    pub(crate) fn note_read(&mut self, page: u32, bytes: &[u8], reads: Speed) {
        match Page::parse(bytes, self.layout) {
            Some(parsed) if !parsed.is_leaf() => return self.interiors.note(page, bytes),
            Some(leaf) if reads != Speed::Quick || leaf.tree() == Tree::Index => {
                self.leaves.note(page, bytes);
            }
            _ => {}
        }
        self.interiors.end_descent();
    }

    /// SQLite has had to wait for the read that was last noted. If that shows a walk, it begins on
    /// what `pages` gives.
    pub(crate) fn note_miss(
        &mut self,
        page: u32,
        bytes: &[u8],
        speed: Speed,
        pages: impl FnOnce() -> Option<Pages>,
    ) -> Option<()> {
        let walk = match Page::parse(bytes, self.layout) {
            Some(parsed)
                if parsed.is_leaf() && (speed == Speed::Distant || self.tries.allows()) =>
            {
                self.leaves.walk(&self.interiors, pages).inspect(|_| self.tries.note_begun())?
            }
            Some(_) => return None,
            None => self.walk_from_overflow(page, u32_at(bytes, 0)?, pages)?,
        };
        self.walks.retain(|walk| !walk.is_finished());
        self.walks.truncate(MOST_WALKS - 1);
        self.walks.push_front(walk);
        Some(())
    }

    /// Rule 3, for a `page` that says which is `next`.
    fn walk_from_overflow(
        &mut self,
        page: u32,
        next: u32,
        pages: impl FnOnce() -> Option<Pages>,
    ) -> Option<Walk> {
        let owner = self.leaves.latest().take(2).find_map(|(number, leaf)| {
            let mut chains = (0..leaf.cells()).filter_map(|cell| Some((cell, leaf.chain(cell)?)));
            let (cell, chain) = chains.find(|(_, chain)| chain.first == page)?;
            Some((number, leaf, cell, chain))
        });
        // In the middle of a chain its length is not known, and the stream's ramp bounds the waste.
        let more = owner.map_or(u32::MAX, |(.., chain)| chain.pages.saturating_sub(2));
        let direction = step(page as usize, next as usize).filter(|_| next != 0);
        let rest = direction
            .map(|direction| Visit { page: next, purpose: Purpose::Read { more, direction } });
        if let Some((number, leaf, cell, _)) = owner
            && let Some(index) = self.walks.iter().position(|walk| walk.lacks_overflow_of(number))
        {
            let pages = pages()?;
            return Some(self.walks.remove(index)?.with_overflow(&pages, &leaf, cell, rest));
        }
        let run = rest.filter(|_| more > 0)?;
        Some(Walk::of_run(&pages()?, run))
    }
}
