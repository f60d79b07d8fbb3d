//! The walk under every scan: a descent to one end of a range, then steps along the leaves.
//!
//! It has no position: each call is told where the last one ended. A call that is pending may be
//! made again, and one that is only looking ahead is pending whenever it would have to wait.

use std::ops::Range;
use std::sync::Arc;
use std::task::{Poll, ready};

use bufmgr::ReadStats;
use heapam::raw::PageError;
use heapam::{Damage, Direction, Error, ScanOptions, Urgency, Waiter};
use read_stream::ReadStream;

use crate::descent::{Descent, LOOP, Leaf, Reached};
use crate::entries::{Entries, Selection};
use crate::leaves::{Downlinks, Place};
use crate::range::{End, Span};
use crate::raw::Node;
use crate::tree::Tree;

/// Consecutive slots of a leaf, all within the range.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stretch {
    pub leaf: Leaf,
    pub slots: Range<u16>,
}

/// What is wanted of a walk.
#[derive(Clone, Copy)]
pub(crate) struct Wanted<'a> {
    pub direction: Direction,
    /// The most slots.
    pub slots: usize,
    pub urgency: Urgency,
    pub waiter: Waiter<'a>,
}

/// Where a descent is going.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Goal {
    EndOfRange(End),
    FirstLeaf,
}

pub(crate) struct Walk {
    stream: ReadStream<Downlinks>,
    /// A descent that was pending. It is not begun again, since in a small pool its upper pages
    /// could push out the one that it waited for, time after time.
    unfinished: Option<(Goal, Descent)>,
    pub selection: Selection,
}

impl Walk {
    pub fn new(tree: &Arc<Tree>, options: &ScanOptions) -> Walk {
        let stream = options.stream(tree.file.pool(), Downlinks::new(tree.clone(), options));
        Walk { stream, unfinished: None, selection: Selection::default() }
    }

    #[inline(always)]
    pub fn tree(&self) -> &Arc<Tree> {
        &self.stream.source().tree
    }

    pub fn set_span(&mut self, span: Span) {
        self.stream.reset();
        self.stream.source_mut().span = span;
        self.unfinished = None;
    }

    pub fn stats(&self) -> ReadStats {
        self.stream.stats() + self.stream.source().stats()
    }

    #[inline]
    pub fn release(&mut self) {
        self.stream.release();
    }

    pub fn stop_waiting(&mut self) {
        self.stream.stop_waiting();
    }

    /// Adds the entries of the stretch next to `after`, or of the first, to `entries`. Gives that
    /// stretch, or none at the end of the range. Its leaf stays pinned until [`release`](Self::release).
    #[inline]
    pub fn read(
        &mut self,
        after: Option<&Stretch>,
        wanted: Wanted<'_>,
        entries: &mut Entries,
    ) -> Poll<Result<Option<Stretch>, Error>> {
        let Some(Stretch { leaf, slots: rest }) = ready!(self.hold_rest(after, wanted))? else {
            return Poll::Ready(Ok(None));
        };
        let count = wanted.slots.max(1).min(rest.len()) as u16;
        let slots = match wanted.direction {
            Direction::Forward => rest.start..rest.start + count,
            Direction::Backward => rest.end - count..rest.end,
        };
        let first = entries.tids.len();
        self.on_node(leaf.block, 0, |node| entries.append(node, slots.clone(), &self.selection))
            .inspect_err(|_| entries.truncate(first))?;
        if let Some(dead) = self.tree().dead.on(leaf.block) {
            entries.leave_out(first, &dead);
        }
        Poll::Ready(Ok(Some(Stretch { leaf, slots })))
    }

    /// Holds the leaf on which the range goes on from `after`, and gives all that is left of it.
    #[inline]
    fn hold_rest(
        &mut self,
        after: Option<&Stretch>,
        wanted: Wanted<'_>,
    ) -> Poll<Result<Option<Stretch>, Error>> {
        let leaf = match after {
            None => {
                let goal = Goal::EndOfRange(End::behind(wanted.direction));
                let descent = ready!(self.descend(goal, wanted))?;
                descent.map(|descent| self.survey(descent)).transpose()?
            }
            Some(Stretch { leaf, slots }) => {
                let slots = match wanted.direction {
                    Direction::Forward => slots.end..leaf.in_range.end,
                    Direction::Backward => leaf.in_range.start..slots.start,
                };
                if !slots.is_empty() {
                    ready!(self.hold(leaf.block, wanted))?;
                    return Poll::Ready(Ok(Some(Stretch { leaf: leaf.clone(), slots })));
                }
                ready!(self.step(leaf, wanted))?
            }
        };
        Poll::Ready(Ok(leaf.map(|leaf| Stretch { slots: leaf.in_range.clone(), leaf })))
    }

    #[inline(always)]
    fn hold(&mut self, block: u32, wanted: Wanted<'_>) -> Poll<bufmgr::Result<()>> {
        let page = self.tree().file.page(block.into());
        match wanted.urgency {
            Urgency::Now => self.stream.hold_with(page, wanted.waiter),
            Urgency::Ahead if self.stream.try_hold(page) => Poll::Ready(Ok(())),
            Urgency::Ahead => Poll::Pending,
        }
    }

    /// Runs `work` on page `block`, which is held.
    #[inline(always)]
    fn on_node<T>(
        &self,
        block: u32,
        level: u32,
        work: impl FnOnce(Node<'_>) -> Result<T, PageError>,
    ) -> Result<T, Error> {
        self.tree().on_node(self.stream.page().expect("a page is held"), block, level, work)
    }

    fn damaged(&self, block: u32, problem: &'static str) -> Error {
        Damage::page(block, problem).in_file(self.tree().file.path())
    }

    /// Holds the leaf that `goal` lies in, unless the tree is empty.
    fn descend(&mut self, goal: Goal, wanted: Wanted<'_>) -> Poll<Result<Option<Descent>, Error>> {
        let Some(root) = self.tree().root else { return Poll::Ready(Ok(None)) };
        let unfinished = self.unfinished.take().filter(|(its_goal, _)| *its_goal == goal);
        let mut descent = unfinished.map_or(Descent::from(root), |(_, descent)| descent);
        loop {
            if self.hold(descent.block, wanted)?.is_pending() {
                self.unfinished = Some((goal, descent));
                return Poll::Pending;
            }
            let (tree, all) = (self.tree(), (goal == Goal::FirstLeaf).then(Span::all));
            let end = if let Goal::EndOfRange(end) = goal { end } else { End::Left };
            let edge = all.as_ref().unwrap_or(&self.stream.source().span).edge(end, tree);
            let Descent { block, level, .. } = descent;
            if self.on_node(block, level, |node| descent.step(tree, node, edge))? == Reached::Leaf {
                return Poll::Ready(Ok(Some(descent)));
            }
        }
    }

    fn survey(&self, descent: Descent) -> Result<Leaf, Error> {
        self.on_node(descent.block, 0, |node| {
            descent.survey(self.tree(), node, &self.stream.source().span)
        })
    }

    /// Holds and surveys the leaf next to `from`, if the range goes on there.
    fn step(&mut self, from: &Leaf, wanted: Wanted<'_>) -> Poll<Result<Option<Leaf>, Error>> {
        let direction = wanted.direction;
        if !from.goes_on[direction as usize] {
            self.stream.end_visits();
            return Poll::Ready(Ok(None));
        }
        let Some(block) = from.siblings[direction as usize] else {
            return self.check_leftmost(from, wanted).map_ok(|()| None);
        };
        let place = Place { hops: from.place.hops + direction.step() as i64, ..from.place };
        if place.hops.unsigned_abs() > self.tree().file.page_count() {
            return Poll::Ready(Err(self.damaged(block, LOOP)));
        }
        let page = self.tree().file.page(block.into());
        self.stream.source_mut().walk = (block, place);
        match wanted.urgency {
            Urgency::Now => ready!(self.stream.visit_with(page, |_| direction, wanted.waiter))?,
            Urgency::Ahead if self.stream.try_visit(page, direction)? => {}
            Urgency::Ahead => return Poll::Pending,
        }
        let leaf = self.survey(Descent { block, level: 0, place, share: None })?;
        if leaf.siblings[direction.reversed() as usize] != Some(from.block) {
            return Poll::Ready(Err(
                self.damaged(block, "the page and its sibling do not link to each other")
            ));
        }
        Poll::Ready(Ok(Some(leaf)))
    }

    /// A lost right link shows in the high key that it leaves behind. A lost left link would end a
    /// backward scan early without a sign, so the root is asked whether `leaf` is the first.
    fn check_leftmost(&mut self, leaf: &Leaf, wanted: Wanted<'_>) -> Poll<Result<(), Error>> {
        let first = ready!(self.descend(Goal::FirstLeaf, wanted))?;
        if leaf.removed || first.is_some_and(|first| first.block == leaf.block) {
            return Poll::Ready(Ok(()));
        }
        Poll::Ready(Err(self.damaged(leaf.block, "the page has lost the link to its left sibling")))
    }
}
