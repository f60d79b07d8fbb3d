//! A nearest-neighbour search over a graph on disk, with a stream that is fed as it goes.
//!
//! `cargo run --release --example beam_search` makes a graph and searches it. A node is a page that
//! lists its neighbours with their positions, so the search can rank them before it reads them.

use std::{
    collections::{HashMap, HashSet},
    io::{BufWriter, Write},
    path::Path,
};

use bufmgr::{File, FileOptions, Pool};
use read_stream::{Options, Order, Queue, ReadStream};

const PAGE: usize = 512;
/// How many candidates a search keeps.
const KEPT: usize = 32;
/// How many of them are being read at once.
const BEAM: usize = 8;

type Point = [u32; 2];
type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

struct Candidate {
    block: u64,
    point: Point,
    requested: bool,
}

struct Searcher {
    file: File,
    /// One stream serves every search, and so keeps what it has learnt of the disk.
    stream: ReadStream<Queue<()>>,
}

impl Searcher {
    fn open(path: &Path) -> Result<Self> {
        let pool = Pool::builder().page_size(PAGE).build()?;
        let file = pool.open(path, FileOptions::read_only())?;
        let options = Options::default().order(Order::Completion);
        Ok(Self { file, stream: ReadStream::with_options(&pool, Queue::new(), options) })
    }

    /// The points that were found nearest to `query`, nearest first.
    fn nearest(&mut self, query: Point) -> Result<Vec<Point>> {
        let (mut best, mut seen) = (Vec::new(), HashSet::new());
        self.stream.clear();
        self.stream.push(self.file.page(0), ());
        let mut reading = 1;
        loop {
            let Some((page, ())) = self.stream.next_page()? else { break };
            reading -= 1;
            best.extend(neighbours(&page).filter(|candidate| seen.insert(candidate.block)));
            drop(page);

            best.sort_unstable_by_key(|candidate| rank(candidate.point, query));
            best.truncate(KEPT);
            for candidate in best.iter_mut().filter(|it| !it.requested).take(BEAM - reading) {
                candidate.requested = true;
                self.stream.push(self.file.page(candidate.block), ());
                reading += 1;
            }
        }
        Ok(best.into_iter().map(|candidate| candidate.point).collect())
    }
}

/// Orders points by their distance from `query`, and then by position.
fn rank(point: Point, query: Point) -> (u64, Point) {
    let square = |axis: usize| u64::from(point[axis].abs_diff(query[axis])).pow(2);
    (square(0) + square(1), point)
}

/// A page is 32-bit words: a count, then each neighbour's block, x and y.
fn neighbours(page: &[u8]) -> impl Iterator<Item = Candidate> {
    let word = |index: usize| u32::from_le_bytes(page.as_chunks().0[index]);
    (0..word(0) as usize).map(move |nth| {
        let [block, x, y] = [1, 2, 3].map(|field| word(3 * nth + field));
        Candidate { block: block.into(), point: [x, y], requested: false }
    })
}

/// Writes a grid's points in random order, each linked to those 1, 2, 4, ... steps along an axis.
fn write_grid(path: &Path, side: u32) -> Result<Vec<Point>> {
    let mut points: Vec<Point> = (0..side * side).map(|nth| [nth / side, nth % side]).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut points);
    let blocks: HashMap<Point, u32> = points.iter().copied().zip(0..).collect();
    let mut out = BufWriter::new(std::fs::File::create(path)?);
    for &[x, y] in &points {
        let links: Vec<[u32; 3]> = (0..side.ilog2())
            .flat_map(|power| [1 << power, -1 << power])
            .flat_map(|step| [[x.wrapping_add_signed(step), y], [x, y.wrapping_add_signed(step)]])
            .filter_map(|[x, y]| Some([*blocks.get(&[x, y])?, x, y]))
            .collect();
        let words = [links.len() as u32].into_iter().chain(links.into_iter().flatten());
        let mut page: Vec<u8> = words.flat_map(u32::to_le_bytes).collect();
        page.resize(PAGE, 0);
        out.write_all(&page)?;
    }
    out.into_inner()?.sync_all()?;
    Ok(points)
}

fn main() -> Result<()> {
    let graph = tempfile::NamedTempFile::new()?;
    write_grid(graph.path(), 256)?;
    let mut searcher = Searcher::open(graph.path())?;
    for query in [[3, 250], [128, 77], [300, 10]] {
        println!("nearest to {query:?}: {:?}", &searcher.nearest(query)?[..5]);
    }
    println!("{}", searcher.stream.stats());
    Ok(())
}

#[test]
fn finds_what_brute_force_finds_in_a_few_reads() -> Result<()> {
    let graph = tempfile::NamedTempFile::new()?;
    let mut points = write_grid(graph.path(), 64)?;
    let mut searcher = Searcher::open(graph.path())?;
    for query in [[0, 0], [63, 5], [31, 40], [90, 20]] {
        points.sort_by_key(|&point| rank(point, query));
        assert_eq!(searcher.nearest(query)?, points[..KEPT]);
    }
    assert!(searcher.stream.stats().pages_read < points.len() as u64 / 4);
    Ok(())
}
