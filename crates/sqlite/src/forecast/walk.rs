//! A forecast of one of SQLite's cursors, and how it keeps in step with what SQLite reads.

use std::collections::VecDeque;

use super::{
    interiors::Step,
    level::{Level, Patience, Purpose, Rule, Table, Visit},
};
use crate::{
    format::{Direction, KeyShape, Page},
    pages::Pages,
};

/// SQLite skips visits, whose pages are in its own cache or in the log, or whose rows it does not
/// want. A walk follows it past this many that take a read: about as many as cost one wait.
const MOST_READS_SKIPPED: usize = 16;
/// And past this many in all, which covers the rows of a few leaves.
const MOST_SKIPPED: usize = 1024;
/// To find SQLite's page, a walk foretells up to this many reads that its stream has not asked for.
const READS_FORETOLD_UNASKED: usize = 4;

/// A leaf that SQLite is on.
pub(super) struct Place<'a> {
    pub(super) number: u32,
    pub(super) leaf: Page<'a>,
    pub(super) path: Vec<Step<'a>>,
}

pub(super) struct Walk {
    /// Only this level is matched with SQLite's reads. The pages of the others are then in the pool.
    last: Level,
    /// The visit that SQLite made last, unless the walk has overflow pages in it already.
    on_leaf: Option<Visit>,
    has_overflow: bool,
    /// How many of SQLite's reads it has answered.
    pub(super) followed: usize,
}

/// The level of the leaves that come after the end of `path`, on top of those that lead to it.
fn leaves_after(
    pages: &Pages,
    path: &[Step<'_>],
    direction: Direction,
    shape: Option<KeyShape>,
) -> Option<Level> {
    let rule = Rule::Children(shape);
    path.iter().fold(None, |before, step| {
        let mut first = VecDeque::new();
        rule.apply(walk_of(step.number), &step.page, direction, Some(step.position), &mut first);
        Some(Level::new(pages, direction, first, before.map(|level| (level, rule))))
    })
}

fn walk_of(page: u32) -> Visit {
    Visit { page, purpose: Purpose::Walk { after: None } }
}

impl Walk {
    /// Along the leaves after `place`.
    pub(super) fn of_leaves(
        pages: &Pages,
        place: &Place<'_>,
        direction: Direction,
    ) -> Option<Self> {
        let last = leaves_after(pages, &place.path, direction, None)?;
        Some(Self { last, on_leaf: Some(walk_of(place.number)), has_overflow: false, followed: 0 })
    }

    /// Along the rows that an index's entries point at, after `cell`, in `table`.
    pub(super) fn of_rows(
        pages: &Pages,
        index: &Place<'_>,
        cell: usize,
        direction: Direction,
        table: Table,
    ) -> Self {
        let (rule, mut first) = (Rule::Rows(table), VecDeque::new());
        rule.apply(walk_of(index.number), &index.leaf, direction, Some(cell), &mut first);
        let leaves = leaves_after(pages, &index.path, direction, Some(table.shape));
        let roots = Level::new(pages, direction, first, leaves.map(|level| (level, rule)));
        let below = |level| Some((level, Rule::Children(None)));
        let last = (0..table.depth)
            .fold(roots, |level, _| Level::new(pages, direction, VecDeque::new(), below(level)));
        Self { last, on_leaf: None, has_overflow: false, followed: 0 }
    }

    /// Along one run of overflow pages.
    pub(super) fn of_run(pages: &Pages, run: Visit) -> Self {
        let last = Level::new(pages, Direction::Forward, [run].into(), None);
        Self { last, on_leaf: None, has_overflow: true, followed: 0 }
    }

    /// Whether SQLite's last visit was to `leaf`, and the walk does not foretell its overflow pages.
    pub(super) fn lacks_overflow_of(&self, leaf: u32) -> bool {
        self.on_leaf.as_ref().is_some_and(|visit| visit.page == leaf)
    }

    /// The same walk with its overflow pages, for SQLite has begun on those of `cell`, of which
    /// `rest` remain.
    pub(super) fn with_overflow(
        self,
        pages: &Pages,
        leaf: &Page<'_>,
        cell: usize,
        rest: Option<Visit>,
    ) -> Self {
        let (direction, mut first) = (self.last.direction(), VecDeque::from_iter(rest));
        if let Some(visit @ Visit { purpose: Purpose::Walk { .. }, .. }) = self.on_leaf {
            Rule::Overflow.apply(visit, leaf, direction, Some(cell), &mut first);
        }
        let last = Level::new(pages, direction, first, Some((self.last, Rule::Overflow)));
        Self { last, on_leaf: None, has_overflow: true, followed: 0 }
    }

    pub(super) fn is_finished(&self) -> bool {
        self.last.is_finished()
    }

    /// How many visits come before the next one to `page`, if that is near.
    pub(super) fn distance_to(&mut self, page: u32, patience: Patience) -> Option<usize> {
        let mut reads = 0;
        for distance in 0..MOST_SKIPPED {
            let visit = match self.last.upcoming(distance) {
                Some(visit) => visit,
                None if reads < READS_FORETOLD_UNASKED && self.last.foretell(patience) => {
                    self.last.upcoming(distance)?
                }
                None => return None,
            };
            if visit.page == page {
                return Some(distance);
            }
            reads += usize::from(visit.was_missing);
            if reads > MOST_READS_SKIPPED {
                return None;
            }
        }
        None
    }

    /// Skips `distance` visits, and fills `buffer` from the start of the next one's page. After a
    /// failed read it gives `None`, and must be dropped.
    pub(super) fn read(&mut self, distance: usize, buffer: &mut [u8]) -> Option<()> {
        (0..distance).try_for_each(|_| self.last.deliver(|_, _| ()))?;
        let visit = self.last.deliver(|visit, bytes| {
            buffer.copy_from_slice(&bytes[..buffer.len()]);
            visit
        })?;
        self.on_leaf = (!self.has_overflow).then_some(visit);
        self.followed += 1;
        Some(())
    }
}
