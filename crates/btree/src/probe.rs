//! One look-up among many that descend together.

use std::sync::Arc;

use bufmgr::{Preview, ReadOnly};
use heapam::raw::PageError;
use heapam::relation::{HEADER_SIZE, LinePointer, POINTER_SIZE};
use heapam::{Direction, Error, PAGE_SIZE};
use read_stream::Step;

use crate::descent::{Descent, Leaf, Reached};
use crate::range::{End, GUESS_REACH, Span};
use crate::raw::Node;
use crate::tree::Tree;

/// A range that goes on past its first leaf has this many more read with it. A longer one is worth
/// reading ahead by itself, when its turn comes.
const SIBLINGS: i64 = 2;
/// Where a page's header says how far its line pointers reach.
const LOWER_AT: usize = 12;
/// The cache lines to each side of a guessed tuple that are prefetched with it. They hold the
/// tuples of [`GUESS_REACH`] slots, if keys are small.
const MARGIN_LINES: usize = 4;
const CACHE_LINE: usize = 64;
/// Without a guess, the first three steps of a binary search are prefetched: the eighths of a page.
const EIGHTHS: std::ops::Range<usize> = 1..8;

/// A range, and how far the search for its first leaf has come.
pub(crate) struct Probe<T> {
    pub payload: T,
    /// Why the range does not suit the index, if it does not.
    pub span: Result<Span, Box<Error>>,
    descent: Descent,
    pub leaf: Option<Leaf>,
}

impl<T> Probe<T> {
    #[inline]
    pub fn new(span: Result<Span, Error>, payload: T) -> Self {
        Probe { payload, span: span.map_err(Box::new), descent: Descent::default(), leaf: None }
    }
}

/// A tree, as [`read_stream::Descents`] needs it.
pub(crate) struct Prober<T>(pub Arc<Tree>, pub std::marker::PhantomData<fn(T)>);

/// Moves `descent` on from `node`, and says whether it wants another page.
#[inline]
fn search(
    tree: &Tree,
    span: &Span,
    descent: &mut Descent,
    found: &mut Option<Leaf>,
    node: Node<'_>,
) -> Result<bool, PageError> {
    let (first, goes_on) = match found {
        Some(first) => (&*first, span.edge(End::Right, tree).is_beyond(node)?),
        None if descent.step(tree, node, span.edge(End::Left, tree))? == Reached::Link => {
            return Ok(true);
        }
        None => {
            let first = found.insert(descent.survey(tree, node, span)?);
            (&*first, first.goes_on[Direction::Forward as usize])
        }
    };
    let wants_sibling = goes_on && descent.place.hops - first.place.hops < SIBLINGS;
    let Some(sibling) = node.sibling(Direction::Forward).filter(|_| wants_sibling) else {
        return Ok(false);
    };
    (descent.block, descent.share) = (sibling, None);
    descent.place.hops += 1;
    Ok(true)
}

/// A probe that fails only stops. The walk that takes it up in its turn meets the error again, and
/// can also try again, so no error is kept.
pub(crate) struct Stopped;

impl From<bufmgr::Error> for Stopped {
    fn from(_: bufmgr::Error) -> Stopped {
        Stopped
    }
}

impl<T> read_stream::Tree for Prober<T> {
    type Access = ReadOnly;
    type Lookup = Probe<T>;
    type Error = Stopped;

    /// The line pointers that the search will start at, then their tuples.
    const PREFETCH_STAGES: usize = 2;

    #[inline]
    fn start(&mut self, probe: &mut Probe<T>) -> Result<Step, Stopped> {
        probe.descent = Descent::from(self.0.root.filter(|_| probe.span.is_ok()).ok_or(Stopped)?);
        Ok(Step::Page(self.0.file.page(probe.descent.block.into())))
    }

    #[inline]
    fn step(&mut self, probe: &mut Probe<T>, page: &[u8]) -> Result<Step, Stopped> {
        let (tree, Probe { span, descent, leaf, .. }) = (&*self.0, probe);
        let span = span.as_ref().map_err(|_| Stopped)?;
        let node = Node::parse_with(page, descent.block, descent.level, tree.pivots);
        let goes_on = search(tree, span, descent, leaf, node.map_err(|_| Stopped)?);
        Ok(match goes_on.map_err(|_| Stopped)? {
            true => Step::Page(tree.file.page(descent.block.into())),
            false => Step::Done,
        })
    }

    #[inline]
    fn prefetch(&self, probe: &Probe<T>, frame: Preview<'_>, stage: usize) {
        let lower = usize::from(frame.peek_u32(LOWER_AT) as u16);
        let count = (lower.saturating_sub(HEADER_SIZE) / POINTER_SIZE) as u16;
        let tuple = |slot| {
            LinePointer::from_bytes(frame.peek_u32(LinePointer::position(slot)).to_ne_bytes())
                .offset()
        };
        let eighths = EIGHTHS.map(|eighth| (2 + usize::from(count) * eighth / 8) as u16);
        match (stage, probe.descent.share.map(|share| share.of(2..count.max(2) + 1))) {
            (0, guess) => {
                // The links, the high key and the first entry are read from every page.
                for offset in [PAGE_SIZE - 1, tuple(1), tuple(2)] {
                    frame.prefetch(offset);
                }
                match guess {
                    Some(slot) => [slot.saturating_sub(GUESS_REACH), slot, slot + GUESS_REACH]
                        .into_iter()
                        .for_each(|slot| frame.prefetch(LinePointer::position(slot))),
                    None => eighths.for_each(|slot| frame.prefetch(LinePointer::position(slot))),
                }
            }
            (_, Some(slot)) => {
                let start = tuple(slot).saturating_sub(MARGIN_LINES * CACHE_LINE);
                (0..=2 * MARGIN_LINES).for_each(|line| frame.prefetch(start + line * CACHE_LINE));
            }
            (_, None) => eighths.for_each(|slot| frame.prefetch(tuple(slot))),
        }
    }
}
