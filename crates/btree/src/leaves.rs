//! Reading leaves ahead.
//!
//! A leaf names only its siblings, so a walk along leaves cannot see more than one step ahead. The
//! level above can: it lists hundreds of them, in order. That list feeds a read stream.
//!
//! 1. The list is only a hint. The walk follows the sibling links, which also reach leaves that no
//!    parent lists, and meets errors by itself.
//! 2. The stream starts at the first missing leaf that the walk steps to, so a range within one
//!    leaf, or a cached one, never uses it.
//! 3. It stays within the range, and within a multiple of the leaves already walked.
//! 4. Its first read is one that is needed, which shows it what a read in vain would cost.

use std::sync::Arc;

use bufmgr::Residency;
use bufmgr::{Client, Pinned, ReadOnly, ReadStats};
use heapam::raw::PageError;
use heapam::{Direction, Error, ScanOptions, Urgency};
use read_stream::{Next, ReadStream, Source};

use crate::range::{End, Span};
use crate::raw::Node;
use crate::tree::Tree;

/// How many leaves may be listed ahead for each that has been walked.
const GROWTH: i64 = 4;

/// Where a leaf is, in terms that find it on the level above.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Place {
    /// The page and slot that the descent last passed through. Page 0 if the root is a leaf.
    pub parent: u32,
    pub slot: u16,
    /// How many leaves to the right of that slot's child; negative to the left.
    pub hops: i64,
}

/// Lists leaves from their parents.
pub(crate) struct Downlinks {
    pub tree: Arc<Tree>,
    pub span: Span,
    /// Made when first needed: most scans never list a leaf.
    client: Option<Client>,
    direction: Direction,
    /// The leaf to list next, the one that the walk is at, and the one that it started at.
    next: Place,
    walk: i64,
    origin: i64,
    /// The page and slot that have been reached, and the leaf that the slot leads to.
    reached: Place,
}

impl Downlinks {
    /// Moves `reached` to the next leaf to list, and gives its block if it may be in the range.
    fn locate(&mut self) -> Result<Option<u32>, Error> {
        let Tree { file, keys, schema, pivots, .. } = &*self.tree;
        let client = self.client.get_or_insert_with(|| file.pool().client());
        // The slot counted from the first of its page, or from the last after a step to the left.
        let mut wanted = i64::from(self.reached.slot) + self.next.hops - self.reached.hops;
        let mut entered_from = None;
        for _ in 0..file.page_count() {
            let block = self.reached.parent;
            let page = client.pin(file.page(block.into()))?;
            let node = Node::parse_with(&page, block, 1, *pivots)
                .map_err(|damage| damage.in_file(file.path()))?;
            let (first, end) = (i64::from(node.slots().start), i64::from(node.slots().end));
            wanted += match entered_from {
                None => 0,
                Some(Direction::Forward) => first,
                Some(Direction::Backward) => end,
            };
            if (first..end).contains(&wanted) {
                let slot = wanted as u16;
                self.reached = Place { parent: block, slot, hops: self.next.hops };
                let edge = self.span.edge(End::behind(self.direction.reversed()), keys, schema);
                let child = || -> Result<Option<u32>, PageError> {
                    let in_range = match self.direction {
                        Direction::Forward => {
                            wanted == first || edge.is_after(node.tuple(slot)?)?
                        }
                        Direction::Backward => {
                            wanted == end - 1 || !edge.is_after(node.tuple(slot + 1)?)?
                        }
                    };
                    Ok(in_range.then_some(node.child(slot)?))
                };
                return child().map_err(|error| error.in_file(file.path(), block));
            }
            let side = if wanted < first { Direction::Backward } else { Direction::Forward };
            let Some(sibling) = node.sibling(side) else { break };
            wanted -= if wanted < first { first } else { end };
            (self.reached.parent, entered_from) = (sibling, Some(side));
        }
        Ok(None)
    }
}

impl Source for Downlinks {
    type Access = ReadOnly;
    type Payload = u32;
    type Error = bufmgr::Error;

    fn next(&mut self, _: Urgency) -> Result<Next<u32>, bufmgr::Error> {
        if (self.next.hops - self.walk).abs() > GROWTH * (self.walk - self.origin).abs() {
            return Ok(Next::NotYet);
        }
        let Ok(Some(leaf)) = self.locate() else { return Ok(Next::Finished) };
        self.next.hops += self.direction.step() as i64;
        Ok(Next::Page(self.tree.file.page(leaf.into()), leaf))
    }
}

/// Holds one page of a tree at a time.
pub(crate) struct Pages {
    stream: ReadStream<Downlinks>,
    reads_ahead: bool,
    /// The leaf that the stream will deliver next, and the direction in which it goes on.
    expected: Option<(Place, Direction)>,
}

impl Pages {
    pub fn new(tree: Arc<Tree>, options: &ScanOptions) -> Pages {
        let pool = tree.file.pool();
        let downlinks = Downlinks {
            tree: tree.clone(),
            span: Span::all(),
            client: None,
            direction: Direction::Forward,
            next: Place::default(),
            walk: 0,
            origin: 0,
            reached: Place::default(),
        };
        Pages {
            stream: options.stream(pool, downlinks),
            reads_ahead: options.reads_ahead(),
            expected: None,
        }
    }

    #[inline(always)]
    pub fn tree(&self) -> &Tree {
        &self.stream.source().tree
    }

    #[inline(always)]
    pub fn span(&self) -> &Span {
        &self.stream.source().span
    }

    pub fn set_span(&mut self, span: Span) {
        self.stop();
        self.stream.source_mut().span = span;
    }

    pub fn stats(&self) -> ReadStats {
        self.stream.stats()
            + self.stream.source().client.as_ref().map(Client::stats).unwrap_or_default()
    }

    /// The page that is held.
    #[inline(always)]
    pub fn page(&self) -> &Pinned {
        self.stream.page().expect("a page is held")
    }

    #[inline]
    pub fn hold(&mut self, block: u32) -> Result<(), Error> {
        Ok(self.stream.hold(self.tree().file.page(block.into()))?)
    }

    #[inline]
    pub fn release(&mut self) {
        self.stream.release();
    }

    fn is_cached(&self, block: u32) -> bool {
        let file = &self.tree().file;
        file.pool().residency(file.page(block.into())) == Residency::Cached
    }

    /// Holds leaf `block`, which a step in `direction` has led to. When only looking ahead, it
    /// starts the read and returns false rather than wait.
    pub fn hold_leaf(
        &mut self,
        block: u32,
        place: Place,
        direction: Direction,
        urgency: Urgency,
    ) -> Result<bool, Error> {
        if self.expected != Some((place, direction)) {
            if self.is_cached(block) || !self.reads_ahead || place.parent == 0 {
                return self.hold(block).map(|()| true);
            }
            self.stop();
            let downlinks = self.stream.source_mut();
            (downlinks.direction, downlinks.next, downlinks.origin) =
                (direction, place, place.hops);
            downlinks.reached = Place { hops: 0, ..place };
            self.expected = Some((place, direction));
        }
        self.stream.source_mut().walk = place.hops;
        if urgency == Urgency::Ahead && (self.stream.stats().reads == 0 || !self.stream.is_ready())
        {
            return Ok(false);
        }
        let delivered = self.stream.advance();
        self.expected =
            Some((Place { hops: place.hops + direction.step() as i64, ..place }, direction));
        match delivered {
            Ok(Some(leaf)) if leaf == block => Ok(true),
            _ => self.hold(block).map(|()| true),
        }
    }

    fn stop(&mut self) {
        if self.expected.take().is_some() {
            self.stream.reset();
        }
    }
}
