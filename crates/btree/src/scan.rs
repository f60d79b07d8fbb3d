//! Range scans: a descent to one end of the range, then a walk along the leaves.

use std::ops::Range;
use std::sync::Arc;

use bufmgr::ReadStats;
use heapam::raw::PageError;
use heapam::{
    BatchRequest, Damage, Direction, Error, HookError, ScanOptions, Supply, Tid, TidSource,
};

use crate::batch::{Contents, Leaf};
use crate::leaves::{Pages, Place};
use crate::range::{Edge, End, Span};
use crate::raw::Node;
use crate::tree::Tree;
use crate::{IndexTuple, KeyRange, LeafBatch};

/// Says whether an entry is wanted.
pub type EntryFilter = dyn Fn(IndexTuple<'_>) -> Result<bool, HookError> + Send + Sync;

/// A range of a B-tree's entries, as a [`TidSource`]. It holds no pin between calls.
pub struct RangeScan {
    pages: Pages,
    contents: Contents,
    filter: Option<Arc<EntryFilter>>,
}

impl RangeScan {
    pub(crate) fn new(tree: Arc<Tree>, options: &ScanOptions) -> RangeScan {
        RangeScan { pages: Pages::new(tree, options), contents: Contents::Tids, filter: None }
    }

    /// Makes batches carry their keys, for [`LeafBatch::entry`].
    #[must_use]
    pub fn with_keys(self) -> RangeScan {
        RangeScan { contents: Contents::TidsAndKeys, ..self }
    }

    /// Leaves out the entries that `filter` does not want, so that their rows are never fetched.
    #[must_use]
    pub fn with_filter(self, filter: Arc<EntryFilter>) -> RangeScan {
        RangeScan { filter: Some(filter), ..self }
    }

    /// Changes the range, from within a scan's `rescan`.
    pub fn set_range(&mut self, range: KeyRange) -> Result<(), Error> {
        self.pages.set_span(Span::new(range, &self.pages.tree().keys)?);
        Ok(())
    }

    /// Runs `work` on page `block`, which is held, and names the file in its error.
    #[inline(always)]
    fn on_node<T>(
        &self,
        block: u32,
        level: u32,
        work: impl FnOnce(Node<'_>) -> Result<T, PageError>,
    ) -> Result<T, Error> {
        let pivots = self.pages.tree().pivots;
        let node =
            Node::parse_with(self.pages.page(), block, level, pivots).map_err(PageError::from);
        node.and_then(work).map_err(|error| error.in_file(self.pages.tree().file.path(), block))
    }

    fn damaged(&self, block: u32, problem: &'static str) -> Error {
        Damage::page(block, problem).in_file(self.pages.tree().file.path())
    }

    #[inline]
    fn edge<'a>(&'a self, span: Option<&'a Span>, end: End) -> Edge<'a> {
        let tree = self.pages.tree();
        span.unwrap_or(self.pages.span()).edge(end, &tree.keys, &tree.schema)
    }

    /// Holds the leaf in which one end of `span`, or else of the scan's own, lies.
    fn descend(&mut self, span: Option<&Span>, end: End) -> Result<Option<(u32, Place)>, Error> {
        let Some(root) = self.pages.tree().root else { return Ok(None) };
        let (mut block, mut level, mut place) = (root.block, root.level, Place::default());
        for _ in 0..=self.pages.tree().file.page_count() {
            self.pages.hold(block)?;
            let edge = self.edge(span, end);
            let next = self.on_node(block, level, |node| {
                // A split that was cut short has left a right half that no parent knows of.
                if edge.is_beyond(node)? {
                    place.hops += 1;
                    return Ok(node.sibling(Direction::Forward).map(|right| (right, level)));
                }
                if level == 0 {
                    return Ok(None);
                }
                let slot = edge.position(node, node.slots().start + 1..node.slots().end)? - 1;
                place = Place { parent: block, slot, hops: 0 };
                Ok(Some((node.child(slot)?, level - 1)))
            })?;
            match next {
                Some(next) => (block, level) = next,
                None => return Ok(Some((block, place))),
            }
        }
        Err(self.damaged(block, "the sibling links form a loop"))
    }

    /// Finds what the range has of leaf `block`, which is held.
    fn survey(&self, block: u32, place: Place) -> Result<Leaf, Error> {
        let (left, right) = (self.edge(None, End::Left), self.edge(None, End::Right));
        self.on_node(block, 0, |node| {
            let slots = node.slots();
            // Most leaves of a long range lie wholly within it, which takes no search to see.
            let is_cut_left = !slots.is_empty() && left.is_after(node.tuple(slots.start)?)?;
            let start = if is_cut_left { left.position(node, slots.clone())? } else { slots.start };
            let goes_right = right.is_beyond(node)?;
            let end =
                if goes_right { slots.end } else { right.position_near(node, start..slots.end)? };
            let siblings = [Direction::Forward, Direction::Backward].map(|side| node.sibling(side));
            let goes_on = [goes_right, !is_cut_left];
            Ok(Leaf {
                block,
                place,
                in_range: start..end,
                goes_on,
                siblings,
                removed: node.is_removed(),
            })
        })
    }

    /// Holds and surveys the leaf next to `from`.
    fn step(
        &mut self,
        from: &Leaf,
        request: &BatchRequest<'_, LeafBatch>,
    ) -> Result<Result<Leaf, Supply>, Error> {
        let direction = request.direction;
        if !from.goes_on[direction as usize] {
            return Ok(Err(Supply::End));
        }
        let Some(block) = from.siblings[direction as usize] else {
            self.check_leftmost(from)?;
            return Ok(Err(Supply::End));
        };
        let place = Place { hops: from.place.hops + direction.step() as i64, ..from.place };
        if place.hops.unsigned_abs() > self.pages.tree().file.page_count() {
            return Err(self.damaged(block, "the sibling links form a loop"));
        }
        if !self.pages.hold_leaf(block, place, direction, request.urgency)? {
            return Ok(Err(Supply::NotYet));
        }
        let leaf = self.survey(block, place)?;
        if leaf.siblings[direction.reversed() as usize] != Some(from.block) {
            return Err(self.damaged(block, "the page and its sibling do not link to each other"));
        }
        Ok(Ok(leaf))
    }

    /// A lost right link shows in the high key that it leaves behind. A lost left link would end a
    /// backward scan early without a sign, so the root is asked whether `leaf` is the first.
    fn check_leftmost(&mut self, leaf: &Leaf) -> Result<(), Error> {
        let first = self.descend(Some(&Span::all()), End::Left)?;
        if leaf.removed || first.is_some_and(|(block, _)| block == leaf.block) {
            return Ok(());
        }
        Err(self.damaged(leaf.block, "the page has lost the link to its left sibling"))
    }

    fn read(
        &mut self,
        request: BatchRequest<'_, LeafBatch>,
        batch: &mut LeafBatch,
    ) -> Result<Supply, Error> {
        let rest = request.after.map(|after| match request.direction {
            Direction::Forward => (after, after.slots.end..after.leaf.in_range.end),
            Direction::Backward => (after, after.leaf.in_range.start..after.slots.start),
        });
        let (leaf, rest) = match rest {
            None => match self.descend(None, End::behind(request.direction))? {
                Some((block, place)) => (self.survey(block, place)?, None),
                None => return Ok(Supply::End),
            },
            Some((after, rest)) if rest.is_empty() => match self.step(&after.leaf, &request)? {
                Ok(leaf) => (leaf, None),
                Err(supply) => return Ok(supply),
            },
            Some((after, rest)) => {
                self.pages.hold(after.leaf.block)?;
                (after.leaf.clone(), Some(rest))
            }
        };
        let Range { start, end } = rest.unwrap_or(leaf.in_range.clone());
        let count = request.entries.clamp(1, u16::MAX.into()).min((end - start).into()) as u16;
        batch.slots = match request.direction {
            Direction::Forward => start..start + count,
            Direction::Backward => end - count..end,
        };
        batch.leaf = leaf;
        let filter = self.filter.as_deref();
        self.on_node(batch.leaf.block, 0, |node| batch.fill(node, self.contents, filter))?;
        if let Some(dead) = self.pages.tree().dead.on(batch.leaf.block) {
            batch.leave_out(&dead);
        }
        Ok(Supply::Batch)
    }
}

impl TidSource for RangeScan {
    type Batch = LeafBatch;

    fn read_batch(
        &mut self,
        request: BatchRequest<'_, LeafBatch>,
        batch: &mut LeafBatch,
    ) -> Result<Supply, Error> {
        let supply = self.read(request, batch);
        self.pages.release();
        supply
    }

    fn report_dead(&mut self, batch: &LeafBatch, dead: &[Tid]) {
        self.pages.tree().dead.add(batch.leaf.block, dead);
    }

    fn stats(&self) -> ReadStats {
        self.pages.stats()
    }
}
