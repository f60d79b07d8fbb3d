//! The interior pages that SQLite has read, which say where in its tree a leaf lies.
//!
//! SQLite has a cache of its own, so it shows us a root once and may use it for hours. Pages with
//! interior children are few, and are kept apart from the many that stand right above leaves.

use std::{cell::OnceCell, collections::VecDeque};

use crate::format::{Layout, Page};

/// What is kept of each of the two sorts. It is the size of SQLite's own cache, by default.
const KEPT_BYTES: usize = 2 << 20;
/// SQLite takes a deeper tree for damage.
const DEEPEST: usize = 20;

struct Interior {
    number: u32,
    bytes: Vec<u8>,
    /// Listed when they are first searched, which a cached database never comes to.
    children: OnceCell<Vec<u32>>,
}

impl Interior {
    fn position_of(&self, child: u32, layout: Layout) -> Option<Step<'_>> {
        let page = || Page::parse(&self.bytes, layout);
        let children = self.children.get_or_init(|| {
            page().map_or_else(Vec::new, |it| (0..=it.cells()).map_while(|n| it.child(n)).collect())
        });
        // Most pages lack it, and `contains` compares many at a time.
        children.contains(&child).then_some(())?;
        let position = children.iter().position(|&it| it == child)?;
        Some(Step { number: self.number, page: page()?, position })
    }
}

/// An interior page on the way to a leaf, and which of its children leads on.
#[derive(Clone, Copy)]
pub(super) struct Step<'a> {
    pub(super) number: u32,
    pub(super) page: Page<'a>,
    pub(super) position: usize,
}

/// Each list has its latest first.
#[derive(Default)]
pub(super) struct Interiors {
    upper: VecDeque<Interior>,
    lower: VecDeque<Interior>,
    /// Whether the first of `lower` is the last page that SQLite has read.
    is_descending: bool,
}

impl Interiors {
    /// SQLite has read a page that is not an interior one.
    pub(super) fn end_descent(&mut self) {
        self.is_descending = false;
    }

    pub(super) fn note(&mut self, number: u32, bytes: &[u8]) {
        let most = KEPT_BYTES / bytes.len();
        if std::mem::replace(&mut self.is_descending, true) {
            self.upper.truncate(most - 1);
            self.lower.pop_front().into_iter().for_each(|parent| self.upper.push_front(parent));
        }
        let take = |list: &mut VecDeque<Interior>| {
            list.remove(list.iter().position(|it| it.number == number)?)
        };
        let was_upper = take(&mut self.upper);
        self.is_descending = was_upper.is_none();
        let list = if was_upper.is_some() { &mut self.upper } else { &mut self.lower };
        let old = was_upper.or_else(|| take(list));
        let old = old.or_else(|| (list.len() >= most).then(|| list.pop_back())?);
        let mut copy = old.map(|it| it.bytes).unwrap_or_default();
        bytes.clone_into(&mut copy);
        list.push_front(Interior { number, bytes: copy, children: OnceCell::new() });
    }

    /// The way down to `leaf`, from the highest page that is known above it.
    pub(super) fn path_to(&self, leaf: u32, layout: Layout) -> Vec<Step<'_>> {
        let parent_of = |child| {
            let lower = self.lower.iter().filter(|_| child == leaf);
            lower.chain(&self.upper).find_map(|it| it.position_of(child, layout))
        };
        let upwards = std::iter::successors(parent_of(leaf), |step| parent_of(step.number));
        let mut path: Vec<_> = upwards.take(DEEPEST).collect();
        path.reverse();
        path
    }
}
