//! Away from the usual case: other engines, page sizes, pools, thread counts and amounts of data.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bufmgr::{FileOptions, Pool, PoolBuilder};
use bytesize::ByteSize;
use pageio::{Caching, EngineKind};
use read_stream::ReadStream;
use replay::uncache;

use super::cached::in_parallel;
use super::cold::{POOL_MIB, RANDOM_PAGES, against_ceiling, fresh};
use crate::command::{self, Foreread, time_cached_run, time_process};
use crate::data::{
    GIB_PAGES, PAGE, draws, forward, probe, random_file, scattered, scratch, wake_free_memory,
};
use crate::input::Input;
use crate::peers::kernel_cache::{self, Hint};
use crate::peers::{Tuning, ceiling};
use crate::subject::{self, NAME};
use crate::{Contest, Judge, Sample, Target, measure};

const ENGINES: [EngineKind; 4] =
    [EngineKind::Uring, EngineKind::Threads, EngineKind::TokioUring, EngineKind::Sync];

fn builder() -> PoolBuilder {
    Pool::builder().page_size(PAGE).memory(POOL_MIB << 20)
}

fn stream(pool: PoolBuilder, path: &Path, caching: Caching, blocks: &[u64]) -> Result<Sample> {
    let file = pool.build()?.open(path, FileOptions::read_only().caching(caching))?;
    let (pool, page_size) = (file.pool(), file.pool().page_size());
    let kernel_pages = if file.is_direct() { 0 } else { blocks.len() };
    let pages = pool.frames().min(blocks.len()) + kernel_pages;
    wake_free_memory(((pages * page_size) >> 20) + POOL_MIB)?;
    measure(|| subject::stream(&file, blocks))
}

/// Half of the input in order, and pages scattered over all of it.
fn orders() -> [(&'static str, Vec<u64>); 2] {
    [("sequential", forward(GIB_PAGES / 2)), ("random", scattered(RANDOM_PAGES / 2, GIB_PAGES))]
}

/// Each engine, direct and buffered, on a cold file.
pub fn engines(judge: &mut dyn Judge) -> Result<()> {
    let path = &Input::find()?.path;
    for (order, blocks) in &orders() {
        let mut contest = Contest::new(format!("Cold {order}"), blocks.len(), "page").rounds(3);
        for (mode, caching) in [("direct", Caching::Direct), ("buffered", Caching::Buffered)] {
            for engine in ENGINES.into_iter().filter(|engine| engine.start().is_ok()) {
                contest = contest.peer(&format!("{engine}, {mode}"), Target::None, move || {
                    uncache(path)?;
                    stream(builder().io(engine), path, caching, blocks)
                });
            }
        }
        judge.run(against_ceiling(contest, Target::Speedup(0.95), path, blocks))?;
    }
    Ok(uncache(path)?)
}

/// Buffered I/O on a file that the kernel has cached.
pub fn kernel_cached(judge: &mut dyn Judge) -> Result<()> {
    let path = &Input::find()?.path;
    let file = &fs::File::open(path)?;
    let (sequential, random) = (forward(GIB_PAGES), draws(GIB_PAGES as usize, GIB_PAGES, 1));
    kernel_cache::pread(file, &sequential, 1 << 20, Hint::Sequential)?;
    for (order, blocks) in [("Sequential", &sequential), ("Random", &random)] {
        let pread = |bytes| move || kernel_cache::pread(file, blocks, bytes, Hint::None);
        let contest = Contest::new(format!("{order}, in the kernel's cache"), blocks.len(), "page")
            .subject(NAME, || stream(builder(), path, Caching::Buffered, blocks))
            .peer("`pread` of each page", Target::Speedup(1.0), pread(PAGE))
            .peer("`pread` of each page into 128 MiB", Target::None, || {
                kernel_cache::pread_into_frames(file, blocks, POOL_MIB)
            })
            .peer("`pread` of up to 128 KiB", Target::None, pread(128 << 10))
            .peer("mmap", Target::None, || kernel_cache::mmap(file, blocks, Hint::None));
        judge.run(contest)?;
    }
    Ok(uncache(path)?)
}

/// Pages of 512 bytes to 64 KiB.
pub fn page_sizes(judge: &mut dyn Judge) -> Result<()> {
    let path = &Input::find()?.path;
    let sizes = [PAGE, 512, 4096, 16 << 10, 64 << 10];
    let name = |size: usize| format!("pages of {}", ByteSize(size as u64));
    let cold = |size: usize, blocks: Vec<u64>| {
        move || Ok(stream(builder().page_size(size), path, Caching::Auto, &blocks)?.unchecked())
    };
    let (mut sequential, mut random, mut cached) = (
        Contest::new("Cold sequential, 512 MiB", 512, "MiB").rounds(3),
        Contest::new("Cold random", 4000, "page"),
        Contest::new("Cached random over 64 MiB", 1_000_000, "page"),
    );
    for size in sizes {
        let pages = (1 << 30) / size as u64;
        sequential = sequential.peer(&name(size), Target::None, cold(size, forward(pages / 2)));
        random = random.peer(&name(size), Target::None, cold(size, scattered(4000, pages)));
        let file = builder().page_size(size).build()?.open(path, FileOptions::read_only())?;
        subject::stream(&file, &forward(pages / 16))?;
        let blocks = draws(1_000_000, pages / 16, 1);
        cached = cached.peer(&name(size), Target::None, move || {
            Ok(measure(|| subject::stream(&file, &blocks))?.unchecked())
        });
    }
    let half = forward(GIB_PAGES / 2);
    judge.run(against_ceiling(sequential, Target::None, path, &half))?;
    judge.run(random)?;
    judge.run(cached)
}

/// Fresh pools of 1 MiB to 8 GiB, and one pool shared by 2 and 64 threads.
pub fn pools(judge: &mut dyn Judge) -> Result<()> {
    let path = &Input::find()?.path;
    for (order, blocks) in &orders() {
        let mut contest = Contest::new(format!("Cold {order}"), blocks.len(), "page").rounds(3);
        for mib in [POOL_MIB, 1, 16, 1024, 8192] {
            let name = format!("pool of {}", ByteSize::mib(mib as u64));
            contest = contest.peer(&name, Target::None, move || {
                stream(builder().memory(mib << 20), path, Caching::Auto, blocks)
            });
        }
        for threads in [2, 64] {
            let name = format!("pool of {}, {threads} threads", ByteSize::mib(POOL_MIB as u64));
            contest = contest.peer(&name, Target::None, move || {
                let file = subject::open(path, POOL_MIB)?;
                wake_free_memory(2 * POOL_MIB)?;
                measure(|| in_parallel(threads, blocks, |share| subject::stream(&file, share)))
            });
        }
        judge.run(against_ceiling(contest, Target::None, path, blocks))?;
    }
    Ok(())
}

/// The same pages in 10,000 files and in one.
pub fn files(judge: &mut dyn Judge) -> Result<()> {
    const FILES: u64 = 10_000;
    const FILE_PAGES: u64 = 4;
    const PAGES: u64 = FILES * FILE_PAGES;
    let whole = &random_file(512)?;
    let directory = scratch()?;
    let paths: Vec<_> = (0..FILES).map(|index| directory.path().join(index.to_string())).collect();
    let mut source = fs::File::open(whole)?;
    for path in &paths {
        let mut share = std::io::Read::take(&mut source, FILE_PAGES * PAGE as u64);
        std::io::copy(&mut share, &mut fs::File::create(path)?)?;
    }
    rustix::fs::syncfs(&source)?;
    uncache(whole)?;

    let open = |paths: &[PathBuf]| {
        let pool = subject::pool(384)?;
        wake_free_memory(512)?;
        let files = paths.iter().map(|path| pool.open(path, FileOptions::read_only()));
        anyhow::Ok(files.collect::<Result<Vec<_>, _>>()?)
    };
    let scan = |files: &[bufmgr::File], blocks: &[u64]| {
        let shift = if files.len() == 1 { u32::BITS } else { FILE_PAGES.ilog2() };
        let page =
            |&block: &u64| (files[(block >> shift) as usize].page(block & ((1 << shift) - 1)), ());
        measure(|| {
            let mut stream = ReadStream::new(files[0].pool(), blocks.iter().map(page));
            let mut sum = 0;
            while let Some((page, ())) = stream.next_page()? {
                sum += probe(&page);
            }
            Ok(sum)
        })
    };
    let one = std::slice::from_ref(whole);
    for (order, blocks) in [("sequential", forward(PAGES)), ("random", scattered(FILES, PAGES))] {
        let contest = Contest::new(format!("Cold {order}"), blocks.len(), "page")
            .subject("one file", || scan(&open(one)?, &blocks))
            .peer("10,000 files", Target::None, || scan(&open(&paths)?, &blocks));
        judge.run(contest)?;
    }
    let (one, many, blocks) = (open(one)?, open(&paths)?, draws(1_000_000, PAGES, 1));
    scan(&one, &blocks)?;
    scan(&many, &blocks)?;
    let contest = Contest::new("Cached random", blocks.len(), "page")
        .subject("one file", || scan(&one, &blocks))
        .peer("10,000 files", Target::None, || scan(&many, &blocks));
    judge.run(contest)
}

/// Ten times the usual data.
pub fn large(judge: &mut dyn Judge) -> Result<()> {
    let path = &random_file(10 << 10)?;
    let cases = [
        ("Cold sequential, 10 GiB", forward(10 * GIB_PAGES), Tuning::new(16, 1024)),
        (
            "Cold random over 10 GiB",
            scattered(10 * RANDOM_PAGES, 10 * GIB_PAGES),
            Tuning::new(256, 8),
        ),
    ];
    for (name, blocks, tuning) in &cases {
        let tunings = ceiling::is_available().then_some(tuning);
        let contest = Contest::new(*name, blocks.len(), "page")
            .rounds(3)
            .subject(NAME, || fresh(path, blocks))
            .peer_at_best("ceiling", Target::Speedup(0.95), tunings, |&&tuning| {
                ceiling::read(path, blocks, tuning)
            });
        judge.run(contest)?;
    }
    Ok(())
}

/// `foreread replay` against the library.
pub fn replay(judge: &mut dyn Judge) -> Result<()> {
    let (foreread, input) = (Foreread::find()?, Input::find()?);
    let path = &input.path;
    let list = tempfile::NamedTempFile::new()?;
    let line = |pool: &str| {
        let mut line = foreread.line("replay", path, &["--pool", pool, "--blocks"]);
        line.arg(list.path());
        line
    };
    let write_list = |blocks: &[u64]| {
        fs::write(list.path(), blocks.iter().map(|block| format!("{block}\n")).collect::<String>())
    };
    let cold = [("sequential", forward(GIB_PAGES)), ("random", scattered(RANDOM_PAGES, GIB_PAGES))];
    for (order, blocks) in &cold {
        write_list(blocks)?;
        let contest = Contest::new(format!("Cold {order}, start to exit"), blocks.len(), "page")
            .subject(command::NAME, || Ok(time_process(&mut line("128MiB"))?.unchecked()))
            .peer("library", Target::None, || fresh(path, blocks));
        judge.run(contest)?;
    }
    let (file, server) = (subject::open(path, POOL_MIB)?, input.server(Input::SETTINGS)?);
    for (name, pages) in [("700 hot pages", 700), ("Cached random", 10_000)] {
        let blocks = draws(1_000_000, pages, 1);
        subject::stream(&file, &blocks)?;
        server.iter().try_for_each(|it| it.time_stream(Input::TABLE, &blocks).map(drop))?;
        write_list(&blocks)?;
        let contest = Contest::new(name, blocks.len(), "page")
            .subject(command::NAME, || Ok(time_cached_run(&mut line("128MiB"))?.unchecked()))
            .peer("library", Target::None, || measure(|| subject::stream(&file, &blocks)))
            .peer_at_best("PostgreSQL 18", Target::Speedup(5.0), &server, |server| {
                server.time_stream(Input::TABLE, &blocks)
            });
        judge.run(contest)?;
    }
    Ok(())
}
