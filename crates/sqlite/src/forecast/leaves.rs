//! The leaves that SQLite has read lately, and the walk that they show.

use std::{cell::OnceCell, collections::VecDeque};

use super::{
    interiors::Interiors,
    level::Table,
    tries::LATE_INTERVAL,
    walk::{Place, Walk},
};
use crate::{
    format::{Direction, KeyShape, Layout, Page, Tree},
    pages::Pages,
};

/// An index's leaf must outlast the rows that are fetched between two looks for a walk.
const KEPT: usize = 2 * LATE_INTERVAL;
/// Siblings or entries this far apart count as neighbours: SQLite may have had those between.
const NEAR: usize = 3;

struct Leaf {
    number: u32,
    bytes: Vec<u8>,
    /// The highest page that is known above it, which stands for its tree.
    root: OnceCell<u32>,
}

pub(super) struct Leaves {
    layout: Layout,
    /// The latest is first.
    kept: VecDeque<Leaf>,
    spare_buffers: Vec<Vec<u8>>,
}

impl Leaves {
    pub(super) fn new(layout: Layout) -> Self {
        Self { layout, kept: VecDeque::new(), spare_buffers: Vec::new() }
    }

    pub(super) fn clear(&mut self) {
        self.spare_buffers.extend(self.kept.drain(..).map(|leaf| leaf.bytes));
    }

    pub(super) fn note(&mut self, number: u32, bytes: &[u8]) {
        let buffer = match self.kept.len() {
            KEPT => self.kept.pop_back().map(|oldest| oldest.bytes),
            _ => self.spare_buffers.pop(),
        };
        let mut copy = buffer.unwrap_or_default();
        bytes.clone_into(&mut copy);
        self.kept.push_front(Leaf { number, bytes: copy, root: OnceCell::new() });
    }

    fn parsed(&self) -> impl Iterator<Item = (&Leaf, Page<'_>)> + Clone {
        self.kept.iter().filter_map(|leaf| Some((leaf, Page::parse(&leaf.bytes, self.layout)?)))
    }

    /// Their numbers and pages, from the latest back.
    pub(super) fn latest(&self) -> impl Iterator<Item = (u32, Page<'_>)> {
        self.parsed().map(|(leaf, page)| (leaf.number, page))
    }

    /// A scan or a series of fetches that has led to the latest leaf, as a walk on `pages`.
    pub(super) fn walk<'a>(
        &'a self,
        interiors: &'a Interiors,
        pages: impl FnOnce() -> Option<Pages>,
    ) -> Option<Walk> {
        let path_to = |leaf: &Leaf| interiors.path_to(leaf.number, self.layout);
        let root_of = |leaf: &Leaf| {
            *leaf.root.get_or_init(|| path_to(leaf).first().map_or(leaf.number, |it| it.number))
        };
        let place_of = |(leaf, page): (&Leaf, Page<'a>)| Place {
            number: leaf.number,
            leaf: page,
            path: path_to(leaf),
        };

        let now = self.parsed().next()?;
        let tree = now.1.tree();
        let (age_of_before, before) = (self.parsed().enumerate().skip(1))
            .find(|(_, (leaf, page))| page.tree() == tree && root_of(leaf) == root_of(now.0))?;
        let (now, before) = (place_of(now), place_of(before));
        let (root, parent) = (now.path.first()?.number, now.path.last()?);
        let sibling = before.path.last().filter(|it| it.number == parent.number);
        if let Some(direction) = sibling.and_then(|it| step(it.position, parent.position)) {
            return Walk::of_leaves(&pages()?, &now, direction);
        }

        // Each index's cursor is on its latest leaf, and must have been there before both fetches.
        let mut seen_roots = vec![root];
        let indexes = self.parsed().enumerate().filter(|(_, (_, page))| page.tree() == Tree::Index);
        for (age, index) in indexes {
            if seen_roots.contains(&root_of(index.0)) {
                continue;
            }
            seen_roots.push(root_of(index.0));
            for shape in KeyShape::candidates(tree).filter(|_| age > age_of_before) {
                if let Some((cell, direction)) = fetches(&index.1, shape, [before.leaf, now.leaf]) {
                    let table = Table { root, depth: now.path.len(), shape };
                    return Some(Walk::of_rows(
                        &pages()?,
                        &place_of(index),
                        cell,
                        direction,
                        table,
                    ));
                }
            }
        }
        None
    }
}

/// The direction from one position to another, if they are neighbours.
pub(super) fn step(from: usize, to: usize) -> Option<Direction> {
    (1..=NEAR).contains(&from.abs_diff(to)).then(|| Direction::of_step(from, to))
}

/// The nearest two entries of `index` whose rows are in `first` and `second`, if they are
/// neighbours: the cell of the second, and the direction from the first.
fn fetches(
    index: &Page<'_>,
    shape: KeyShape,
    [first, second]: [Page<'_>; 2],
) -> Option<(usize, Direction)> {
    let points_into = |cell, leaf: Page<'_>| {
        index.pointer(cell, shape).is_some_and(|key| leaf.find(&key).is_some())
    };
    let (from, to) = (0..index.cells())
        .filter(|&to| points_into(to, second))
        .flat_map(|to| (to.saturating_sub(NEAR)..=to + NEAR).map(move |from| (from, to)))
        .filter(|&(from, to)| from != to && points_into(from, first))
        .min_by_key(|(from, to)| from.abs_diff(*to))?;
    Some((to, Direction::of_step(from, to)))
}
