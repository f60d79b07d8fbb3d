//! What each switch of a cached scan is worth, and bulk load.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use anyhow::{Context, Result};
use btree::KeyRange;
use heapam::Direction::Forward;
use heapam::Loops;
use heapam::{CpuPrefetch, Heap, ScanOptions, SortedBitmap, TidBitmap, TidSource, Tuple};

use crate::data::{forward, scratch};
use crate::heaps::{KeyOrder, ROWS_PER_PAGE, Shape, Store, number, snapshot, tid};
use crate::peers::{Tuning, ceiling};
use crate::subject::{self, NAME};
use crate::{Contest, Judge, Sample, Target, measure};

/// Every table is many times the size of a CPU's cache.
const ROWS: u32 = 4_000_000;
const POOL_MIB: usize = 720;

/// Rows that each index scan fetches.
const FETCHES: usize = 500_000;

const ACROSS_PAGES: CpuPrefetch = CpuPrefetch { next_tuple: false, across_pages: true };

/// The heavy consumer: SipHash of the whole row.
fn digest(tuple: Tuple<'_>) -> Result<u64> {
    Ok(BuildHasherDefault::<DefaultHasher>::default().hash_one(tuple.bytes()))
}

/// Holds the default against each other choice of CPU prefetch.
fn prefetches<'a>(
    contest: Contest<'a>,
    default: CpuPrefetch,
    against_none: Target,
    run: impl Fn(&ScanOptions) -> Result<Sample> + Copy + 'a,
) -> Contest<'a> {
    let choices = [
        ("no prefetch", CpuPrefetch::OFF),
        ("next tuple", CpuPrefetch { next_tuple: true, across_pages: false }),
        ("across pages", ACROSS_PAGES),
        ("both prefetches", CpuPrefetch::ALL),
    ];
    let with = move |choice| move || run(&ScanOptions::default().cpu_prefetch(choice));
    let (name, _) =
        choices.iter().find(|choice| choice.1 == default).expect("it is one of the four");
    let contest =
        contest.subject(&format!("{name} (default)"), move || run(&ScanOptions::default()));
    choices.into_iter().filter(|choice| choice.1 != default).fold(
        contest,
        |contest, (name, choice)| {
            contest.peer(
                name,
                if choice == CpuPrefetch::OFF { against_none } else { Target::None },
                with(choice),
            )
        },
    )
}

fn general_loop() -> ScanOptions {
    ScanOptions::default().loops(Loops::General)
}

fn sequential_scan(
    heap: &Heap,
    options: &ScanOptions,
    consume: impl Fn(Tuple<'_>) -> Result<u64>,
) -> Result<Sample> {
    measure(|| {
        let (mut scan, mut sum) = (heap.scan(&snapshot(), Forward, options), 0u64);
        while let Some(rows) = scan.next_batch()? {
            for tuple in rows {
                sum = sum.wrapping_add(consume(tuple)?);
            }
        }
        Ok(sum)
    })
}

fn read_each_line(heap: &Heap) -> Result<Sample> {
    let (file, client) = (heap.file(), heap.file().pool().client());
    let sample = measure(|| {
        let mut sum = 0;
        for block in 0..file.page_count() {
            sum += client
                .pin(file.page(block))?
                .iter()
                .step_by(64)
                .map(|&byte| u64::from(byte))
                .sum::<u64>();
        }
        Ok(sum)
    });
    sample.map(Sample::unchecked)
}

/// Cached sequential scans.
pub fn sequential(judge: &mut dyn Judge) -> Result<()> {
    let (store, pool) = (Store::new(ROWS)?, subject::pool(POOL_MIB)?);
    let default = ACROSS_PAGES;
    for (shape, name) in [
        (Shape::Narrow, "One integer"),
        (Shape::Wide, "Sixteen integers"),
        (Shape::Unvacuumed, "One integer, no hints"),
    ] {
        let (heap, field) = (&store.heap(&pool, shape)?, &shape.schema().field(0));
        let light =
            |options: &ScanOptions| sequential_scan(heap, options, |tuple| number(field, tuple));
        light(&ScanOptions::default())?;
        let contest =
            |consumer| Contest::new(format!("{name}, {consumer} consumer"), ROWS as usize, "row");
        judge.run(
            prefetches(contest("light").rounds(9), default, Target::None, light)
                .peer("general loop", Target::None, || light(&general_loop()))
                .peer("reading each cache line", Target::None, || read_each_line(heap)),
        )?;
        if shape != Shape::Unvacuumed {
            let heavy = |options: &ScanOptions| sequential_scan(heap, options, digest);
            judge.run(prefetches(contest("heavy"), default, Target::None, heavy))?;
        }
    }
    Ok(())
}

fn index_scan(
    heap: &Heap,
    source: impl TidSource,
    options: &ScanOptions,
    consume: impl Fn(Tuple<'_>) -> Result<u64>,
) -> Result<Sample> {
    let mut scan = heap.index_scan(source, &snapshot(), options);
    measure(|| {
        let mut sum = 0u64;
        for _ in 0..FETCHES {
            let tuple = scan.next_row(Forward)?.context("the source has too few rows")?;
            sum = sum.wrapping_add(consume(tuple)?);
        }
        Ok(sum)
    })
}

fn fetches<S: TidSource>(
    judge: &mut dyn Judge,
    name: &str,
    target: Target,
    heap: &Heap,
    source: impl Fn(&ScanOptions) -> Result<S>,
) -> Result<()> {
    let (field, default) = (&Shape::Padded.schema().field(0), CpuPrefetch::ALL);
    let light = |options: &ScanOptions| {
        index_scan(heap, source(options)?, options, |tuple| number(field, tuple))
    };
    let heavy = |options: &ScanOptions| index_scan(heap, source(options)?, options, digest);
    light(&ScanOptions::default())?;
    let contest = |consumer| Contest::new(format!("{name}, {consumer} consumer"), FETCHES, "row");
    judge.run(prefetches(contest("light").rounds(9), default, target, light).peer(
        "general loop",
        Target::None,
        || light(&general_loop()),
    ))?;
    judge.run(prefetches(contest("heavy"), default, Target::None, heavy))
}

/// Cached index and bitmap scans.
pub fn indexed(judge: &mut dyn Judge) -> Result<()> {
    let (store, pool) = (Store::new(ROWS)?, subject::pool(POOL_MIB)?);
    let heap = &store.heap(&pool, Shape::Padded)?;
    read_each_line(heap)?;
    for (order, name, target) in [
        (KeyOrder::Random, "Index scan at random", Target::Speedup(1.4)),
        (KeyOrder::Heap, "Index scan in heap order", Target::None),
    ] {
        let index = store.index(&pool, order)?;
        fetches(judge, name, target, heap, |options| Ok(index.range(KeyRange::all(), options)?))?;
    }
    let mut rng = fastrand::Rng::with_seed(1);
    let bitmap =
        SortedBitmap::from(TidBitmap::from_iter((0..ROWS).filter(|_| rng.u8(..5) == 0).map(tid)));
    fetches(judge, "Bitmap scan of a fifth", Target::None, heap, |_| Ok(bitmap.clone()))
}

/// A pruning pass that examines every row of a cached table and finds nothing to do; and a load.
pub fn writes(judge: &mut dyn Judge) -> Result<()> {
    let (directory, rows) = (scratch()?, ROWS / 2);
    let path = directory.path().join("heap");
    Shape::Padded.load(&path, rows)?;
    let table = &Shape::Padded.table(&subject::pool(POOL_MIB)?, &path)?;
    let prune = |options: &ScanOptions| measure(|| Ok(table.prune(options)?.pages_changed));
    prune(&ScanOptions::default())?;
    let contest = Contest::new("Pruning pass", rows as usize, "row");
    judge.run(prefetches(contest, ACROSS_PAGES, Target::None, prune))?;

    let blocks = &forward(rows.div_ceil(ROWS_PER_PAGE).into());
    let load = || {
        let directory = scratch()?;
        measure(|| Shape::Padded.load(&directory.path().join("heap"), rows).map(|()| 0))
    };
    judge.run(
        Contest::new("Bulk load of a heap", blocks.len(), "page").subject(NAME, load).peer_at_best(
            "ceiling",
            Target::Speedup(0.8),
            Tuning::for_blocks(blocks),
            |&tuning| ceiling::write(&scratch()?.path().join("heap"), blocks, tuning),
        ),
    )
}
