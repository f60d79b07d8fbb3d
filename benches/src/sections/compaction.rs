//! Page compaction, against sorting and against PostgreSQL's. Each run copies the page first.

use std::hint::black_box;

use anyhow::Result;
use heapam::PAGE_SIZE;

use crate::heaps::pages::{self, Arrangement, PAGES, Page};
use crate::postgres::{Cluster, Server, Settings};
use crate::subject::NAME;
use crate::{Contest, Judge, Sample, Target, measure};

const PASSES: u32 = 100;

#[derive(Clone, Copy)]
#[repr(align(4096))]
struct Aligned(Page);

fn time(pages: &[Page], compact: impl Fn(&mut Page) -> Result<()>) -> Result<Sample> {
    let pages: Vec<Aligned> = pages.iter().copied().map(Aligned).collect();
    let mut copy = Box::new(Aligned([0; PAGE_SIZE]));
    measure(|| {
        let mut sum = 0;
        for page in (0..PASSES).flat_map(|_| &pages) {
            copy.0 = page.0;
            compact(black_box(&mut copy.0))?;
            sum += u64::from(pages::upper(&copy.0));
        }
        Ok(sum)
    })
}

/// Six kinds of uniform page, and pages from two histories of updates.
pub fn run(judge: &mut dyn Judge) -> Result<()> {
    let cluster = Cluster::find()?;
    let server = cluster.map(|cluster| Server::start(&cluster, Settings::default())).transpose()?;
    let mut cases = Vec::new();
    for (arrangement, name) in
        [(Arrangement::InOrder, "in order"), (Arrangement::Shuffled, "shuffled")]
    {
        for size in [32, 88, 128] {
            cases.push((format!("{size}-byte rows {name}"), pages::uniform(size, arrangement)));
        }
    }
    cases.push(("updated rows of one size".to_owned(), pages::from_updates(84..=84)?));
    cases.push(("updated rows of many sizes".to_owned(), pages::from_updates(0..=200)?));
    for (name, pages) in &cases {
        let mut contest = Contest::new(format!("Compact {name}"), PAGES * PASSES as usize, "page")
            .rounds(9)
            .subject(NAME, || time(pages, |page| Ok(heapam::raw::compact(page, 0)?)))
            .peer("sort, then `memmove`", Target::Speedup(1.0), || {
                time(pages, |page| {
                    pages::sort_then_memmove(page);
                    Ok(())
                })
            });
        if let Some(server) = &server {
            let theirs = || server.time_compaction(pages.as_flattened(), PASSES);
            contest = contest.peer("PostgreSQL 18", Target::Speedup(1.0), theirs);
        }
        judge.run(contest)?;
    }
    Ok(())
}
