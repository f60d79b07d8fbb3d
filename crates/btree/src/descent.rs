//! The way from the root to one end of a range, a page at a time, and what the range has of a leaf.

use std::ops::Range;

use heapam::raw::PageError;
use heapam::{Damage, Direction};

use crate::leaves::Place;
use crate::range::{Edge, End, Share, Span};
use crate::raw::{Node, Root};
use crate::tree::Tree;

/// A descent that has come to page `block`, and has yet to search it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Descent {
    pub block: u32,
    pub level: u32,
    pub place: Place,
    /// How far through the page the parent's keys say that the cut should be.
    pub share: Option<Share>,
}

/// What a step of a descent found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reached {
    /// The way to another page.
    Link,
    /// That this is the leaf.
    Leaf,
}

/// What a range has of one leaf.
#[derive(Clone, Debug, Default)]
pub(crate) struct Leaf {
    pub block: u32,
    pub place: Place,
    pub in_range: Range<u16>,
    /// By direction, whether the range goes on past this leaf, and its sibling there.
    pub goes_on: [bool; 2],
    pub siblings: [Option<u32>; 2],
    pub removed: bool,
}

pub(crate) const LOOP: &str = "the sibling links form a loop";

impl Descent {
    pub fn from(Root { block, level, .. }: Root) -> Descent {
        Descent { block, level, ..Descent::default() }
    }

    /// Searches `node`, which is page `block`, for `edge`.
    #[inline]
    pub fn step(
        &mut self,
        tree: &Tree,
        node: Node<'_>,
        edge: Edge<'_>,
    ) -> Result<Reached, PageError> {
        // A split that was cut short has left a right half that no parent knows of.
        if edge.is_beyond(node)? {
            self.place.hops += 1;
            if self.place.hops.unsigned_abs() > tree.file.page_count() {
                return Err(Damage::page(self.block, LOOP).into());
            }
            self.block = node.sibling(Direction::Forward).expect("only the last page has no bound");
            return Ok(Reached::Link);
        }
        if self.level == 0 {
            return Ok(Reached::Leaf);
        }
        let pivots = node.slots().start + 1..node.slots().end;
        let guess = match self.share {
            Some(share) => Some(share.of(pivots.clone())),
            None => (edge.share_between(node, pivots.start, pivots.end - 1)?)
                .map(|share| share.of(pivots.start + 1..pivots.end - 1)),
        };
        let slot = edge.position(node, pivots.clone(), guess)? - 1;
        let has_bounds = slot >= pivots.start && slot + 1 < pivots.end;
        *self = Descent {
            block: node.child(slot)?,
            level: self.level - 1,
            place: Place { parent: self.block, slot, hops: 0 },
            share: if has_bounds { edge.share_between(node, slot, slot + 1)? } else { None },
        };
        Ok(Reached::Link)
    }

    /// Finds what `span` has of `node`, the leaf that has been reached.
    #[inline]
    pub fn survey(&self, tree: &Tree, node: Node<'_>, span: &Span) -> Result<Leaf, PageError> {
        let (left, right) = (span.edge(End::Left, tree), span.edge(End::Right, tree));
        let slots = node.slots();
        // Most leaves of a long range lie wholly within it, which takes no search to see.
        let is_cut_left = !slots.is_empty() && left.is_after(node.tuple(slots.start)?)?;
        let guess = self.share.map(|share| share.of(slots.clone()));
        let start =
            if is_cut_left { left.position(node, slots.clone(), guess)? } else { slots.start };
        let goes_right = right.is_beyond(node)?;
        // Most other ranges are short.
        let end = if goes_right {
            slots.end
        } else {
            right.position(node, start..slots.end, Some(start + 1))?
        };
        Ok(Leaf {
            block: self.block,
            place: self.place,
            in_range: start..end,
            goes_on: [goes_right, !is_cut_left],
            siblings: [Direction::Forward, Direction::Backward].map(|side| node.sibling(side)),
            removed: node.is_removed(),
        })
    }
}
