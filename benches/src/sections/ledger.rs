//! A client's bookkeeping by itself: the refcount search and the resource owner's forget.

use std::hint::black_box;

use anyhow::{Context, Result};
use bufmgr::internals::{Entry, Owner, RefCounts, Search, Sole};

use super::held::{Blocks, Release, STEPS, steps};
use crate::peers::ledgers::{EarlyExit, SearchAndSwap};
use crate::{Contest, Judge, Table, Target, cachegrind, measure};

type Steps = [(u16, u16)];
type Kernel = fn(u16, &Steps) -> u64;

/// Takes `held` pins in `state` and then runs the steps. Adds up what `release` returns.
fn drive<S, T>(
    mut state: S,
    held: u16,
    steps: &Steps,
    acquire: impl Fn(&mut S, u32) -> T,
    release: impl Fn(&mut S, T) -> u64,
) -> u64 {
    // As in a real client, the state lives in memory between calls.
    let state = black_box(&mut state);
    let mut pins: Vec<_> = (0..held).map(|frame| Some(acquire(state, frame.into()))).collect();
    let mut sum = 0;
    for &(place, frame) in steps {
        let pin = &mut pins[usize::from(place)];
        sum += pin.take().map_or(0, |pin| release(state, pin));
        *pin = Some(acquire(state, frame.into()));
    }
    sum
}

fn simd(held: u16, steps: &Steps) -> u64 {
    let counts = RefCounts::default();
    let counts = black_box(&counts);
    let acquire = |(): &mut (), frame| match counts.search(frame) {
        Search::Vacant(way) => (frame, Ok(way.occupy(frame))),
        Search::Held(_) | Search::Crowded => (frame, Err(counts.acquire(frame))),
    };
    drive((), held, steps, acquire, |(), (frame, sole)| {
        (sole.is_ok_and(Sole::try_release) || counts.release(frame)).into()
    })
}

fn early_exit(held: u16, steps: &Steps) -> u64 {
    let acquire = |counts: &mut EarlyExit, frame| (frame, counts.acquire(frame)).0;
    drive(EarlyExit::default(), held, steps, acquire, |counts, frame| counts.release(frame).into())
}

fn by_slot(held: u16, steps: &Steps) -> u64 {
    let owner = Owner::default();
    let owner = black_box(&owner);
    let forget = |(): &mut (), entry: Entry<'_, u32>| {
        let frame = *entry;
        entry.forget();
        frame.into()
    };
    drive((), held, steps, |(), frame| owner.remember(frame), forget)
}

fn search_and_swap(held: u16, steps: &Steps) -> u64 {
    let remember = |owner: &mut SearchAndSwap, frame| {
        owner.remember(frame);
        frame
    };
    drive(SearchAndSwap::default(), held, steps, remember, |owner, frame| {
        owner.forget(frame).into()
    })
}

struct Case {
    work: &'static str,
    held: u16,
    release: Release,
    /// Ours, then the conventional way.
    kernels: [(&'static str, Kernel); 2],
}

const COUNTS: [(&str, Kernel); 2] = [("SIMD search", simd), ("early-exit search", early_exit)];
const OWNERS: [(&str, Kernel); 2] =
    [("forget by slot", by_slot), ("search and swap", search_and_swap)];

const CASES: [Case; 6] = [
    Case { work: "Count, 1 held", held: 1, release: Release::Oldest, kernels: COUNTS },
    Case { work: "Count, 8 held, any order", held: 8, release: Release::Random, kernels: COUNTS },
    Case {
        work: "Count, 64 held, oldest first",
        held: 64,
        release: Release::Oldest,
        kernels: COUNTS,
    },
    Case { work: "Forget, 1 held", held: 1, release: Release::Oldest, kernels: OWNERS },
    Case { work: "Forget, 8 held, any order", held: 8, release: Release::Random, kernels: OWNERS },
    Case {
        work: "Forget, 32 held, oldest first",
        held: 32,
        release: Release::Oldest,
        kernels: OWNERS,
    },
];

/// In time.
pub fn run(judge: &mut dyn Judge) -> Result<()> {
    for Case { work, held, release, kernels } in CASES {
        let steps = steps(held, release, Blocks::Ascending);
        let mut contest = Contest::new(work, STEPS, "pin").rounds(11);
        for (name, kernel) in kernels {
            let steps = &steps;
            contest = contest.peer(name, Target::None, move || measure(|| Ok(kernel(held, steps))));
        }
        judge.run(contest)?;
    }
    Ok(())
}

/// In instructions and simulated branch misses, if valgrind is installed. For `compare` alone.
pub fn branches(judge: &mut dyn Judge) -> Result<()> {
    // A kernel number past the last runs everything but the kernel.
    if let Some([case, kernel]) = cachegrind::choice()? {
        let case = CASES.get(case).context("no such case")?;
        let steps = black_box(steps(case.held, case.release, Blocks::Ascending));
        black_box(case.kernels.get(kernel).map(|(_, run)| run(case.held, &steps)));
        return Ok(());
    }
    if !cachegrind::is_installed() {
        return Ok(());
    }
    let mut table = Table::new(&["Work", "Contender", "Instructions", "Simulated branch misses"]);
    for (index, case) in CASES.iter().enumerate().filter(|(_, case)| case.held > 1) {
        let (work, names) = (format!("{}, per pin", case.work), case.kernels.map(|(name, _)| name));
        cachegrind::add_rows(&mut table, ("branches", index), &work, &names, STEPS as u64)?;
    }
    judge.show(table);
    Ok(())
}
