//! One level of a forecast: a stream of pages, each of which tells what the next level will read.
//!
//! A level's source is the level before it. So an index range with fetches from its table is
//!
//! ```text
//!  index interiors ─► index leaves ─► table root ─► table interiors ─► table leaves ─► overflow
//!       Walk              Walk           Find            Find              Find          Read
//! ```
//!
//! and each of those streams finds its own depth from the pace at which the next one draws on it.
//! No level waits for the one before it unless SQLite is waiting too.

use std::collections::VecDeque;

use bufmgr::ReadOnly;
use read_stream::{Answer, Next, Options, ReadStream, Source, Urgency};

use crate::{
    format::{Chain, Direction, Key, KeyShape, Page},
    pages::Pages,
};

/// A page that SQLite is expected to read, and why.
#[derive(Clone)]
pub(super) struct Visit {
    pub(super) page: u32,
    pub(super) purpose: Purpose,
}

#[derive(Clone)]
pub(super) enum Purpose {
    /// To go through all that is under it. An index's interior pages hold entries too, and the one
    /// that comes just before this page points at the row `after`.
    Walk { after: Option<Key> },
    /// To look for a row.
    Find(Key),
    /// For its bytes, and then for `more` overflow pages, which are guessed to lie next to it.
    Read { more: u32, direction: Direction },
}

impl Visit {
    pub(super) fn of_chain(chain: Chain) -> Self {
        let purpose = Purpose::Read { more: chain.pages - 1, direction: Direction::Forward };
        Self { page: chain.first, purpose }
    }

    /// The rest of a run of overflow pages.
    fn rest(&self) -> Option<Self> {
        let Purpose::Read { more, direction } = self.purpose else { return None };
        let step = if direction == Direction::Forward { 1 } else { -1 };
        let purpose = Purpose::Read { more: more.checked_sub(1)?, direction };
        Some(Self { page: self.page.checked_add_signed(step)?, purpose })
    }
}

/// The table that an index's entries point into.
#[derive(Clone, Copy)]
pub(super) struct Table {
    pub(super) root: u32,
    /// How far its leaves are below that.
    pub(super) depth: usize,
    pub(super) shape: KeyShape,
}

/// How a level's visits follow from the pages of the level before.
#[derive(Clone, Copy)]
pub(super) enum Rule {
    /// An interior page leads to its children, or to the one that has the key. If the walk's
    /// entries point into a table, those between the children are passed on.
    Children(Option<KeyShape>),
    /// An index's leaf leads to a search of the table for each entry.
    Rows(Table),
    /// A leaf leads to itself, and then to the overflow pages of the cells that are visited.
    Overflow,
}

impl Rule {
    /// Adds what follows from `visit`, whose page is `page`. A walk may be `past` some of that.
    pub(super) fn apply(
        self,
        visit: Visit,
        page: &Page<'_>,
        direction: Direction,
        past: Option<usize>,
        visits: &mut VecDeque<Visit>,
    ) {
        let cells = direction.after(past, page.cells());
        match (self, visit.purpose) {
            (Self::Children(shape), Purpose::Walk { mut after }) => {
                for (nth, child) in direction.after(past, page.cells() + 1).enumerate() {
                    if nth > 0 || past.is_some() {
                        let between = child - usize::from(direction == Direction::Forward);
                        after = shape.and_then(|shape| page.pointer(between, shape));
                    }
                    let purpose = Purpose::Walk { after: after.take() };
                    visits.extend(page.child(child).map(|page| Visit { page, purpose }));
                }
            }
            (Self::Children(_), Purpose::Find(key)) => {
                let child = page.search(&key).and_then(|cell| page.child(cell));
                visits.extend(child.map(|page| Visit { page, purpose: Purpose::Find(key) }));
            }
            (Self::Rows(Table { root, shape, .. }), Purpose::Walk { after }) => {
                let keys = after.into_iter().chain(cells.filter_map(|it| page.pointer(it, shape)));
                visits.extend(keys.map(|key| Visit { page: root, purpose: Purpose::Find(key) }));
            }
            (Self::Overflow, purpose) => {
                if past.is_none() {
                    visits.push_back(Visit::of_chain(Chain { first: visit.page, pages: 1 }));
                }
                let chain_of = |cell| page.chain(cell).map(Visit::of_chain);
                match purpose {
                    Purpose::Find(key) => visits.extend(page.find(&key).and_then(chain_of)),
                    _ => visits.extend(cells.filter_map(chain_of)),
                }
            }
            (_, Purpose::Find(_) | Purpose::Read { .. }) => {}
        }
    }
}

/// A visit that a level has foretold.
#[derive(Clone, Copy)]
pub(super) struct Foretold {
    pub(super) page: u32,
    /// Whether it was going to take a read.
    pub(super) was_missing: bool,
}

/// Whether a level may wait for the one before it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Patience {
    Wait,
    DoNotWait,
}

/// The source of a level's stream. Its payload comes with the last block of each page.
struct Visits {
    pages: Pages,
    direction: Direction,
    before: Option<(Box<Level>, Rule)>,
    /// Not looked at yet.
    found: VecDeque<Visit>,
    /// Foretold, and not yet taken by the stream, but for `parts_taken` blocks of the first.
    untaken: VecDeque<Visit>,
    parts_taken: usize,
    /// Foretold, and not yet delivered.
    foretold: VecDeque<Foretold>,
}

impl Visits {
    /// Foretells one more visit, and says whether it could.
    fn foretell(&mut self, patience: Patience) -> bool {
        if self.found.is_empty() && !self.draw(patience) {
            return false;
        }
        let Some(visit) = self.found.pop_front() else { return false };
        visit.rest().into_iter().for_each(|rest| self.found.push_front(rest));
        let is_repeat = self.foretold.back().is_some_and(|last| last.page == visit.page);
        if !self.pages.contains(visit.page) {
            // It is in the log alone, or the guess was wrong. Either way the rest is in doubt.
            (self.before, self.found) = (None, VecDeque::new());
            return false;
        }
        let was_missing = !is_repeat && self.pages.is_missing(visit.page);
        self.foretold.push_back(Foretold { page: visit.page, was_missing });
        self.untaken.push_back(visit);
        true
    }

    /// Takes a page from the level before. One that leads nowhere ends the forecast, so that a
    /// damaged tree cannot be searched for long.
    fn draw(&mut self, patience: Patience) -> bool {
        let Some((before, rule)) = &mut self.before else { return false };
        if !before.has_next(patience) {
            if before.is_finished() {
                self.before = None;
            }
            return false;
        }
        before.deliver(|visit, bytes| {
            if let Some(page) = Page::parse(bytes, self.pages.layout) {
                rule.apply(visit, &page, self.direction, None, &mut self.found);
            }
        });
        if self.found.is_empty() {
            self.before = None;
        }
        self.before.is_some()
    }
}

impl Source for Visits {
    type Access = ReadOnly;
    type Payload = Option<Visit>;
    type Error = bufmgr::Error;

    fn next(&mut self, _: Urgency) -> Answer<Self> {
        if self.untaken.is_empty() && !self.foretell(Patience::DoNotWait) {
            return Ok(if self.before.is_some() { Next::NotYet } else { Next::Finished });
        }
        let block = self.pages.block(self.untaken[0].page, self.parts_taken);
        self.parts_taken = (self.parts_taken + 1) % self.pages.parts();
        let is_last = self.parts_taken == 0;
        Ok(Next::Page(block, is_last.then(|| self.untaken.pop_front()).flatten()))
    }
}

pub(super) struct Level {
    stream: ReadStream<Visits>,
    /// A page of several blocks is put together here.
    whole: Vec<u8>,
}

impl Level {
    /// A level that visits `first`, and then what follows from the level `before` it.
    pub(super) fn new(
        pages: &Pages,
        direction: Direction,
        first: VecDeque<Visit>,
        before: Option<(Self, Rule)>,
    ) -> Self {
        let visits = Visits {
            pages: pages.clone(),
            direction,
            before: before.map(|(level, rule)| (Box::new(level), rule)),
            found: first,
            untaken: VecDeque::new(),
            parts_taken: 0,
            foretold: VecDeque::new(),
        };
        let stream = ReadStream::with_options(pages.file.pool(), visits, Options::default());
        Self { stream, whole: Vec::new() }
    }

    pub(super) fn direction(&self) -> Direction {
        self.stream.source().direction
    }

    /// The visit that is `distance` after the next.
    pub(super) fn upcoming(&self, distance: usize) -> Option<Foretold> {
        self.stream.source().foretold.get(distance).copied()
    }

    /// Foretells one more visit than the stream has asked for, and says whether it could.
    pub(super) fn foretell(&mut self, patience: Patience) -> bool {
        self.stream.source_mut().foretell(patience)
    }

    /// Whether there is a next visit, and if it may not wait, whether its page has begun to arrive.
    fn has_next(&mut self, patience: Patience) -> bool {
        (self.upcoming(0).is_some() || self.foretell(patience))
            && (patience == Patience::Wait || self.stream.is_ready())
    }

    pub(super) fn is_finished(&self) -> bool {
        let visits = self.stream.source();
        visits.foretold.is_empty() && visits.found.is_empty() && visits.before.is_none()
    }

    /// Waits for the next visit's page, which must have been foretold, and shows it to `look`.
    /// After a failed read it gives `None`, and must be dropped.
    pub(super) fn deliver<T>(&mut self, look: impl FnOnce(Visit, &[u8]) -> T) -> Option<T> {
        let visits = self.stream.source();
        let (page, is_in_parts) = (visits.foretold.front()?.page, visits.pages.parts() > 1);
        let range = visits.pages.bytes_in_block(page);
        self.whole.clear();
        let seen = loop {
            let (block, visit) = self.stream.next_page().ok()??;
            let mut bytes = &block[range.clone()];
            if is_in_parts {
                self.whole.extend_from_slice(bytes);
                bytes = &self.whole;
            }
            if let Some(visit) = visit {
                assert_eq!(visit.page, page, "the stream and its source are out of step");
                break look(visit, bytes);
            }
        };
        self.stream.source_mut().foretold.pop_front();
        Some(seen)
    }
}
