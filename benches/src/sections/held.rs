//! The cost of a pin while many others are held.

use std::collections::VecDeque;

use anyhow::Result;
use bufmgr::File;

use crate::data::forward;
use crate::input::Input;
use crate::{Contest, Judge, Sample, Target, measure, subject};

/// Every contender goes round the same pages, so that all have the same footprint.
const PAGES: u16 = 8192;

pub(super) const STEPS: usize = 500_000;

/// Which of the held pins a step releases.
#[derive(Clone, Copy, Debug)]
pub(super) enum Release {
    Oldest,
    Newest,
    Random,
}

/// The order in which pages are first pinned. Releasing at random shuffles it in any case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Blocks {
    Ascending,
    Shuffled,
}

/// Steps of (place to release and fill again, block to pin), after blocks `0..held` were pinned.
pub(super) fn steps(held: u16, release: Release, blocks: Blocks) -> Vec<(u16, u16)> {
    let mut rng = fastrand::Rng::with_seed(held.into());
    let mut pinned = Vec::from_iter(0..held);
    let mut unpinned = VecDeque::from_iter(held..PAGES);
    if blocks == Blocks::Shuffled {
        rng.shuffle(unpinned.make_contiguous());
    }
    let step = |index: usize| {
        let place = match release {
            Release::Oldest => (index % usize::from(held)) as u16,
            Release::Newest => held - 1,
            Release::Random => rng.u16(..held),
        };
        let block = unpinned.pop_front().expect("half the pages are unpinned");
        unpinned.push_back(std::mem::replace(&mut pinned[usize::from(place)], block));
        (place, block)
    };
    (0..STEPS).map(step).collect()
}

fn time(file: &File, held: u16, steps: &[(u16, u16)]) -> Result<Sample> {
    let client = file.pool().client();
    let pin = |block: u16| client.pin(file.page(block.into())).map(Some);
    let mut pins = (0..held).map(pin).collect::<Result<Vec<_>, _>>()?;
    measure(|| {
        for &(place, block) in steps {
            let place = &mut pins[usize::from(place)];
            *place = None;
            *place = pin(block)?;
        }
        Ok(steps.len() as u64)
    })
}

/// Releases one pin and takes another, with 1 to 4,096 held.
pub fn run(judge: &mut dyn Judge) -> Result<()> {
    let file = &subject::open(&Input::find()?.path, 128)?;
    subject::stream(file, &forward(PAGES.into()))?;
    let cases = [
        ("Release oldest and pin", Release::Oldest, Blocks::Ascending),
        ("Release newest and pin", Release::Newest, Blocks::Ascending),
        ("Release any and pin", Release::Random, Blocks::Ascending),
        ("Release any and pin, pages shuffled for all", Release::Random, Blocks::Shuffled),
    ];
    for (name, release, blocks) in cases {
        let contender = |held| {
            let steps = steps(held, release, blocks);
            move || time(file, held, &steps)
        };
        let mut contest =
            Contest::new(name, STEPS, "pin").rounds(11).subject("1 held", contender(1));
        for held in [8, 64, 512, 4096] {
            contest = contest.peer(&format!("{held} held"), Target::AtMost(1.5), contender(held));
        }
        judge.run(contest)?;
    }
    Ok(())
}
