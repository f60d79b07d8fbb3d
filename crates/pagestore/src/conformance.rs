//! Tests that a [`PageStore`] does what a pool relies on.
//!
//! Call [`check`] from a test of yours. It cannot tell whether a sync makes anything durable.

use std::{ops::Range, sync::mpsc, thread, time::Duration};

use pageio::Buffer;

use crate::{Direction, PageStore, Transfer};

/// Every offset and length that the suite uses is a multiple of this.
pub const PAGE_SIZE: usize = 4096;
const PAGE: u64 = PAGE_SIZE as u64;
/// Enough for a batch that is deeper than a small queue, and little enough to upload quickly.
const PAGES: u64 = 96;
/// A store that takes longer over one transfer is taken to have lost it.
const PATIENCE: Duration = Duration::from_secs(30);

/// The rule that a store broke.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the store breaks the rule that {rule}: {found}")]
pub struct Failure {
    /// What should hold.
    pub rule: &'static str,
    /// What happened.
    pub found: String,
}

/// Tests stores that `make` builds, each of which must start out holding the bytes that it is
/// given. Writes, syncs and resizes are tested if the store says that it takes them.
///
/// # Errors
/// The first rule that a store breaks.
pub fn check<S: PageStore>(mut make: impl FnMut(&[u8]) -> S) -> Result<(), Failure> {
    let mut random = fastrand::Rng::with_seed(1);
    for (rule, length, test) in RULES {
        let mut model = vec![0; *length as usize];
        random.fill(&mut model);
        let store = make(&model);
        let outcome = test(&mut Subject { store: &store, model });
        store.close();
        outcome.map_err(|found| Failure { rule, found })?;
    }
    Ok(())
}

type Outcome = Result<(), String>;
/// What should hold, the length of the store to try it on, and the test.
type Rule = (&'static str, u64, fn(&mut Subject<'_>) -> Outcome);

const RULES: &[Rule] = &[
    ("an empty store has no bytes", 0, |it| it.holds_the_model()),
    ("a read gives the bytes at its offset", PAGES * PAGE, |it| it.holds_the_model()),
    ("a read stops where the store ends", 2 * PAGE + 100, |it| {
        it.read([0..4, 2..3, 3..4, 50..52], Call::Submit)
    }),
    ("a batch may be in any order and name a page twice", PAGES * PAGE, |it| {
        it.read((0..2 * PAGES).map(|nth| one(nth * 37 % PAGES)), Call::Submit)
    }),
    ("`run` does what `submit` does", PAGES * PAGE, |it| it.read([0..1, 5..9], Call::Run)),
    ("threads may read at once", PAGES * PAGE, |it| {
        let it = &*it;
        thread::scope(|scope| {
            let readers = [Call::Submit, Call::Run, Call::Submit, Call::Run]
                .map(|call| scope.spawn(move || it.read((0..PAGES).rev().map(one), call)));
            readers.into_iter().try_for_each(|it| it.join().unwrap_or(Err("a panic".into())))
        })
    }),
    ("a write changes its own bytes and no others", PAGES * PAGE, |it| {
        if it.store.info().writable {
            it.write([0..1, 40..47, 3..5, one(PAGES - 1)], Call::Submit)?;
            it.write([4..6, 0..1], Call::Run)?;
            it.holds_the_model()?;
            it.store.sync().map_err(|error| format!("the sync failed: {error}"))?;
        }
        it.holds_the_model()
    }),
    ("a resize keeps what fits, and adds zeroes", 10 * PAGE, |it| {
        if it.store.info().max_length.is_some_and(|most| most >= PAGES * PAGE) {
            for pages in [PAGES, 3, 20, 0, 9] {
                it.resize(pages)?;
                it.holds_the_model()?;
                it.write(pages.checked_sub(1).map(one), Call::Submit)?;
            }
        }
        it.holds_the_model()
    }),
];

fn one(page: u64) -> Range<u64> {
    page..page + 1
}

/// Which of a store's methods is handed the transfers.
#[derive(Clone, Copy)]
enum Call {
    Submit,
    Run,
}

/// A store, and what it should hold.
struct Subject<'a> {
    store: &'a dyn PageStore,
    model: Vec<u8>,
}

impl Subject<'_> {
    fn holds_the_model(&self) -> Outcome {
        let length = self.store.length().map_err(|error| error.to_string())?;
        if length != self.model.len() as u64 {
            return Err(format!("its length is {length}, not {}", self.model.len()));
        }
        let runs = (0..=length / PAGE).step_by(7).map(|first| first..first + 7);
        self.read(runs, Call::Submit)
    }

    fn expected(&self, bytes: &Range<u64>) -> &[u8] {
        let [start, end] = [bytes.start, bytes.end].map(|at| self.model.len().min(at as usize));
        &self.model[start..end]
    }

    fn read(&self, runs: impl IntoIterator<Item = Range<u64>>, call: Call) -> Outcome {
        self.transfer(Direction::Read, runs, call)
    }

    fn write(&mut self, runs: impl IntoIterator<Item = Range<u64>>, call: Call) -> Outcome {
        let runs: Vec<_> = runs.into_iter().collect();
        for run in &runs {
            let bytes = &mut self.model[(run.start * PAGE) as usize..(run.end * PAGE) as usize];
            bytes.iter_mut().for_each(|byte| *byte = byte.wrapping_add(101));
        }
        self.transfer(Direction::Write, runs, call)
    }

    fn resize(&mut self, pages: u64) -> Outcome {
        self.model.resize((pages * PAGE) as usize, 0);
        self.store.resize(pages * PAGE).map_err(|error| format!("the resize failed: {error}"))
    }

    /// Moves runs of pages between the store and the model, and compares the two.
    fn transfer(
        &self,
        direction: Direction,
        runs: impl IntoIterator<Item = Range<u64>>,
        call: Call,
    ) -> Outcome {
        let (sender, finished) = mpsc::channel();
        let mut transfers = Vec::new();
        for bytes in self.within_segments(runs) {
            let (sender, place) = (sender.clone(), bytes.clone());
            let pages = ((bytes.end - bytes.start) / PAGE) as usize;
            let buffer = Buffer::zeroed_parts(pages, PAGE_SIZE);
            let done = move |result, buffer| drop(sender.send((place, result, buffer)));
            let mut transfer = Transfer::new(direction, bytes.start, buffer, done);
            match direction {
                // A pool's frame holds whatever page it held last.
                Direction::Read => transfer.parts_mut().for_each(|part| part.fill(0xA5)),
                Direction::Write => drop(transfer.copy_from(self.expected(&bytes))),
            }
            transfers.push(transfer);
        }
        let count = transfers.len();
        match call {
            Call::Submit => self.store.submit(transfers),
            Call::Run => transfers.into_iter().for_each(|transfer| self.store.run(transfer)),
        }
        for _ in 0..count {
            let (bytes, result, buffer) =
                finished.recv_timeout(PATIENCE).map_err(|_| "a transfer never completed")?;
            let wrong = |how: String| format!("the {direction:?} of bytes {bytes:?} {how}");
            let moved = result.map_err(|error| wrong(format!("failed: {error}")))?;
            let expected = self.expected(&bytes);
            if moved != expected.len() {
                return Err(wrong(format!("moved {moved} of them, not {}", expected.len())));
            }
            if !buffer.iter().flat_map(Buffer::parts).flatten().take(moved).eq(expected) {
                return Err(wrong("left other bytes in its memory".into()));
            }
        }
        Ok(())
    }

    /// The bytes of runs of pages, cut where the store's segments end.
    fn within_segments(&self, runs: impl IntoIterator<Item = Range<u64>>) -> Vec<Range<u64>> {
        let (info, mut pieces) = (self.store.info(), Vec::new());
        for run in runs {
            let mut start = run.start * PAGE;
            while start < run.end * PAGE {
                let end = info.extent_around(start).end.min(run.end * PAGE);
                pieces.push(start..end);
                start = end;
            }
        }
        pieces
    }
}
