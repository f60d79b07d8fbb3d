//! Foretelling which leaves a walk will come to.
//!
//! A leaf names only its siblings, so a walk along leaves cannot see more than one step ahead. The
//! level above can: it lists hundreds of them, in order. That list is a read stream's forecast.
//!
//! It is only a hint. The walk follows the sibling links, which also reach leaves that no parent
//! lists, and meets errors by itself. The list stays within the range, and never waits for a page.

use std::sync::Arc;
use std::task::{Poll, Waker, ready};

use bufmgr::{ReadOnly, ReadStats};
use heapam::raw::PageError;
use heapam::{Direction, ScanOptions, Urgency, Waiter};
use read_stream::{Forecast, Next, Options, Queue, ReadStream, Source};

use crate::range::{End, Span};
use crate::raw::Node;
use crate::tree::Tree;

/// Where a leaf is, in terms that find it on the level above.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Place {
    /// The page and slot that the descent last passed through. Page 0 if the root is a leaf.
    pub parent: u32,
    pub slot: u16,
    /// How many leaves to the right of that slot's child; negative to the left.
    pub hops: i64,
}

/// A slot on the level above the leaves, which may lie beyond the page that it is counted from.
#[derive(Clone, Copy, Default)]
struct Position {
    block: u32,
    slot: i64,
    /// After a step to a sibling, until that has been read: `slot` counts from its first slot if
    /// the step was forward, and from its end if backward.
    entered: Option<Direction>,
}

/// Lists leaves from their parents.
pub(crate) struct Downlinks {
    pub tree: Arc<Tree>,
    pub span: Span,
    /// The leaf that the walk is at, and its place.
    pub walk: (u32, Place),
    reads_ahead: bool,
    /// Holds a parent while it is read. Made when first needed: most scans never list a leaf.
    parents: Option<Box<ReadStream<Queue<()>>>>,
    direction: Direction,
    /// The leaf to list next, and the slot that should lead to it.
    next: Place,
    position: Position,
    /// The leaf that should come before it, until that has been checked.
    after: Option<u32>,
}

impl Downlinks {
    pub fn new(tree: Arc<Tree>, options: &ScanOptions) -> Downlinks {
        Downlinks {
            tree,
            span: Span::all(),
            walk: Default::default(),
            reads_ahead: options.reads_ahead(),
            parents: None,
            direction: Direction::Forward,
            next: Place::default(),
            position: Position::default(),
            after: None,
        }
    }

    pub fn stats(&self) -> ReadStats {
        self.parents.as_deref().map(ReadStream::stats).unwrap_or_default()
    }

    /// Moves `position` onto the page that it lies in, and gives its leaf if that may be in the range.
    fn locate(&mut self) -> Poll<Option<u32>> {
        let Tree { file, pivots, .. } = &*self.tree;
        let parents = self.parents.get_or_insert_with(|| {
            ReadStream::with_options(file.pool(), Queue::new(), Options::default()).into()
        });
        let position = &mut self.position;
        for _ in 0..file.page_count() {
            let held =
                parents.hold_with(file.page(position.block.into()), Waiter::Task(Waker::noop()));
            let page = ready!(held).ok().and(parents.page());
            let node =
                page.and_then(|page| Node::parse_with(page, position.block, 1, *pivots).ok());
            let Some(node) = node else { break };
            let (first, end) = (i64::from(node.slots().start), i64::from(node.slots().end));
            position.slot += match position.entered.take() {
                None => 0,
                Some(Direction::Forward) => first,
                Some(Direction::Backward) => end,
            };
            // Leaves that no parent lists put the count of hops out, so it is checked.
            if (first..end).contains(&position.slot)
                && let Some(leaf) = self.after.take()
            {
                let (step, leads_to_it) =
                    (self.direction.step() as i64, |&slot: &u16| node.child(slot) == Ok(leaf));
                let expected = u16::try_from(position.slot - step).ok();
                let found = expected.into_iter().chain(node.slots()).find(leads_to_it);
                position.slot = found.map_or(position.slot, |slot| i64::from(slot) + step);
            }
            if (first..end).contains(&position.slot) {
                let leaf = leaf_in_range(
                    &self.tree,
                    &self.span,
                    node,
                    position.slot as u16,
                    self.direction,
                );
                return Poll::Ready(leaf.ok().flatten());
            }
            let side = if position.slot < first { Direction::Backward } else { Direction::Forward };
            let Some(block) = node.sibling(side) else { break };
            let slot = position.slot - if position.slot < first { first } else { end };
            *position = Position { block, slot, entered: Some(side) };
        }
        Poll::Ready(None)
    }
}

/// The child in `slot` of `parent`, unless a walk along `span` in `direction` ends before it.
fn leaf_in_range(
    tree: &Tree,
    span: &Span,
    parent: Node<'_>,
    slot: u16,
    direction: Direction,
) -> Result<Option<u32>, PageError> {
    let edge = span.edge(End::behind(direction.reversed()), tree);
    let in_range = match direction {
        Direction::Forward => slot == parent.slots().start || edge.is_after(parent.tuple(slot)?)?,
        Direction::Backward => {
            slot + 1 == parent.slots().end || !edge.is_after(parent.tuple(slot + 1)?)?
        }
    };
    Ok(in_range.then_some(parent.child(slot)?))
}

impl Source for Downlinks {
    type Access = ReadOnly;
    /// A walk comes to a leaf only once in each direction.
    type Payload = Direction;
    type Error = bufmgr::Error;

    fn next(&mut self, _: Urgency) -> Result<Next<Direction>, bufmgr::Error> {
        let located = self.locate();
        if let Some(parents) = &mut self.parents {
            parents.stop_waiting();
            parents.release();
        }
        Ok(match located {
            Poll::Pending => Next::NotYet,
            Poll::Ready(None) => Next::Finished,
            Poll::Ready(Some(leaf)) => {
                self.next.hops += self.direction.step() as i64;
                self.position.slot += self.direction.step() as i64;
                Next::Page(self.tree.file.page(leaf.into()), self.direction)
            }
        })
    }
}

impl Forecast for Downlinks {
    fn resume_after(&mut self, &direction: &Direction) -> bool {
        let (leaf, place) = self.walk;
        if (place.parent, place.slot) != (self.next.parent, self.next.slot) {
            self.next = Place { hops: 0, ..place };
            self.position =
                Position { block: place.parent, slot: place.slot.into(), entered: None };
        }
        let hops = place.hops + direction.step() as i64;
        self.position.slot += hops - self.next.hops;
        (self.next.hops, self.direction, self.after) = (hops, direction, Some(leaf));
        self.reads_ahead && place.parent != 0
    }
}
