//! Orders of blocks that are hard on read-ahead, fitted to a file.

use std::ops::Range;
use std::str::FromStr;

use fastrand::Rng;

use crate::Workload;
use crate::shuffle::{Permutation, hash_below, jittered};

/// Pages at random places take at most one part in this many of their region of the file.
const SPARSENESS: u64 = 4;
/// A cluster starts every so many of its widths.
const CLUSTER_SPACING: u64 = 3;

/// A kind of block order. [`Pattern::NAMED`] has the usual parameters; a parameter of 0 counts as 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    /// Every block in order.
    Sequential(Direction),
    /// Short ascending runs at random places, none repeated and no two adjacent.
    Random {
        /// Blocks in a run.
        run: u64,
    },
    /// Long ascending runs, taken in turn.
    Interleaved {
        /// How many runs.
        runs: u64,
    },
    /// Every block several times, shuffled within a moving band.
    Jitter {
        /// The band's width, in blocks.
        band: u64,
        /// How often each block is asked for.
        repeats: u64,
        /// The way that the band moves.
        direction: Direction,
    },
    /// `i + ahead`, then `i` up to `i + ahead - 1`, for each `i`.
    Revisit {
        /// How far ahead each group starts.
        ahead: u64,
    },
    /// A miss at a random place, then hits on a few warm pages.
    MissHit {
        /// Hits after each miss.
        hits: u64,
        /// How many warm pages the hits are spread over.
        hot_pages: u64,
    },
    /// Most of a table's pages, each several times, all in random order.
    DenseRandom {
        /// The share of the table's pages.
        percent: u64,
        /// How often each of them is asked for.
        rows: u64,
    },
    /// Warm, sequential and random stretches in turn.
    Phases {
        /// Blocks in a stretch; fewer if the file has no room for three rounds.
        stretch: u64,
    },
    /// Every so many blocks.
    Stride {
        /// From one block to the next.
        step: u64,
        /// The way that it goes.
        direction: Direction,
    },
    /// Blocks picked at random, in ascending order, as a bitmap scan wants them.
    Sample {
        /// The share of the blocks that is picked.
        percent: u64,
    },
    /// Ascending clusters with two widths between them, with a random third of each one's blocks left out.
    Clusters {
        /// The width of a cluster, in blocks.
        width: u64,
    },
    /// Ascending runs at random places, which may overlap, as the values of a key-value store do.
    Ranges {
        /// The fewest blocks in a run.
        shortest: u64,
        /// The most.
        longest: u64,
    },
}

/// The way through a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Towards higher blocks.
    Forward,
    /// Towards lower blocks.
    Backward,
}

/// What a pattern is fitted to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fit {
    file_pages: u64,
    max_missing: u64,
    seed: u64,
}

impl Fit {
    /// As much of a file of `pages` pages as the pattern can use.
    pub fn file(pages: u64) -> Self {
        Self { file_pages: pages, max_missing: u64::MAX, seed: 0 }
    }

    /// At most this many distinct pages that are not warm. Dense patterns then keep to the start
    /// of the file; random places still spread over all of it. Five times as many pages in the
    /// file are enough for every pattern to come close.
    pub fn at_most(self, missing_pages: u64) -> Self {
        Self { max_missing: missing_pages, ..self }
    }

    /// Another draw of the pattern's random choices.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The length of a dense pattern's region.
    fn dense(self) -> u64 {
        self.file_pages.min(self.max_missing)
    }
}

/// A pattern's blocks, made as they are asked for.
pub type Blocks = Box<dyn Iterator<Item = u64> + Send>;

/// A pattern fitted to a file.
struct Layout {
    /// The first `warm` pages of the file are assumed to be cached.
    warm: u64,
    len: u64,
    blocks: Blocks,
}

impl Layout {
    fn from_fn(warm: u64, len: u64, block: impl FnMut(u64) -> u64 + Send + 'static) -> Self {
        Self { warm, len, blocks: Box::new((0..len).map(block)) }
    }
}

impl Pattern {
    /// The patterns that have a name.
    pub const NAMED: [(&'static str, Pattern); 18] = [
        ("forward", Self::Sequential(Direction::Forward)),
        ("backward", Self::Sequential(Direction::Backward)),
        ("random", Self::Random { run: 1 }),
        ("pairs", Self::Random { run: 2 }),
        ("interleaved", Self::Interleaved { runs: 8 }),
        ("jitter", Self::Jitter { band: 21, repeats: 3, direction: Direction::Forward }),
        ("jitter-back", Self::Jitter { band: 21, repeats: 3, direction: Direction::Backward }),
        ("wide-jitter", Self::Jitter { band: 680, repeats: 3, direction: Direction::Forward }),
        ("revisit", Self::Revisit { ahead: 2 }),
        ("miss-hit", Self::MissHit { hits: 1, hot_pages: 8 }),
        ("rare-miss", Self::MissHit { hits: 63, hot_pages: 64 }),
        ("dense-random", Self::DenseRandom { percent: 60, rows: 4 }),
        ("phases", Self::Phases { stretch: 2048 }),
        ("stride", Self::Stride { step: 2, direction: Direction::Forward }),
        ("stride-back", Self::Stride { step: 5, direction: Direction::Backward }),
        ("sample", Self::Sample { percent: 20 }),
        ("clusters", Self::Clusters { width: 48 }),
        ("ranges", Self::Ranges { shortest: 8, longest: 23 }),
    ];

    /// Whether it jumps about a whole region, so that its neighbours meet only if all of it is sorted.
    pub fn is_scattered(self) -> bool {
        use Pattern::{DenseRandom, MissHit, Phases, Random, Ranges};
        matches!(
            self,
            Random { .. } | MissHit { .. } | DenseRandom { .. } | Phases { .. } | Ranges { .. }
        )
    }

    /// The blocks and the warm set, as lists.
    pub fn workload(self, fit: Fit) -> Workload {
        Workload { blocks: self.blocks(fit).collect(), warm: self.warm(fit).collect() }
    }

    /// The blocks, in memory that does not grow with the file. Only an empty file has none.
    pub fn blocks(self, fit: Fit) -> Blocks {
        self.layout(fit).blocks
    }

    /// How many blocks [`Pattern::blocks`] yields.
    pub fn count(self, fit: Fit) -> u64 {
        self.layout(fit).len
    }

    /// The blocks that the pattern assumes to be cached.
    pub fn warm(self, fit: Fit) -> Range<u64> {
        0..self.layout(fit).warm
    }

    fn layout(self, fit: Fit) -> Layout {
        let pages = fit.dense();
        if pages <= 1 {
            return Layout::from_fn(0, pages, |_| 0);
        }
        let mut rng = Rng::with_seed(fit.seed);
        let along = move |direction, block| match direction {
            Direction::Forward => block,
            Direction::Backward => pages - 1 - block,
        };
        match self {
            Self::Sequential(direction) => {
                Layout::from_fn(0, pages, move |index| along(direction, index))
            }
            Self::Random { run } => {
                let run = run.clamp(1, pages);
                let places = Places::new(0..fit.file_pages, run, pages / run, &mut rng);
                Layout::from_fn(0, places.count * run, move |index| {
                    places.get(index / run) + index % run
                })
            }
            Self::Interleaved { runs } => {
                let runs = runs.clamp(1, pages);
                let (shortest, longer_runs) = (pages / runs, pages % runs);
                Layout::from_fn(0, pages, move |index| {
                    let run = index % runs;
                    run * shortest + run.min(longer_runs) + index / runs
                })
            }
            Self::Jitter { band, repeats, direction } => {
                let repeats = repeats.max(1);
                let blocks =
                    jittered(pages, band, repeats, rng).map(move |block| along(direction, block));
                Layout { warm: 0, len: pages * repeats, blocks: Box::new(blocks) }
            }
            Self::Revisit { ahead } => {
                let ahead = ahead.clamp(1, pages - 1);
                let group = ahead + 1;
                Layout::from_fn(0, (pages - ahead) * group, move |index| {
                    index / group + (index % group).checked_sub(1).unwrap_or(ahead)
                })
            }
            Self::MissHit { hits, hot_pages } => {
                let hot_pages = hot_pages.clamp(1, fit.file_pages / 2);
                let misses = Places::new(hot_pages..fit.file_pages, 1, pages, &mut rng);
                let group = hits.max(1) + 1;
                Layout::from_fn(hot_pages, misses.count * group, move |index| match index % group {
                    0 => misses.get(index / group),
                    _ => rng.u64(..hot_pages),
                })
            }
            Self::DenseRandom { percent, rows } => {
                let (percent, rows) = (percent.clamp(1, 100), rows.max(1));
                let table_pages = fit.file_pages.min(pages * 100 / percent);
                let len = (table_pages * percent).div_ceil(100) * rows;
                let table = Permutation::new(table_pages, &mut rng);
                let order = Permutation::new(len, &mut rng);
                Layout::from_fn(0, len, move |index| table.get(order.get(index) / rows))
            }
            Self::Phases { stretch } => phases(fit, stretch, rng),
            Self::Stride { step, direction } => {
                let step = step.max(1);
                let len = fit.file_pages.div_ceil(step).min(pages);
                Layout::from_fn(0, len, move |index| match direction {
                    Direction::Forward => index * step,
                    Direction::Backward => (len - 1 - index) * step,
                })
            }
            Self::Sample { percent } => {
                let percent = percent.clamp(1, 100);
                let len = (fit.file_pages / 100 * percent).clamp(1, pages);
                picked(len, (len * 100 / percent).min(fit.file_pages), rng, |block| block)
            }
            Self::Clusters { width } => {
                let width = width.max(1);
                let clustered = (fit.file_pages / CLUSTER_SPACING).max(1);
                let len = (clustered * 2 / 3).clamp(1, pages);
                let spread = move |nth| nth / width * width * CLUSTER_SPACING + nth % width;
                picked(len, (len * 3 / 2).min(clustered), rng, spread)
            }
            Self::Ranges { shortest, longest } => {
                let (shortest, file_pages) = (shortest.clamp(1, pages), fit.file_pages);
                let lengths = shortest..=longest.clamp(shortest, pages);
                let runs = std::iter::repeat_with(move || {
                    let length = rng.u64(lengths.clone());
                    let start = rng.u64(..=file_pages - length);
                    start..start + length
                });
                let len = pages.min(file_pages.div_ceil(SPARSENESS));
                Layout {
                    warm: 0,
                    len,
                    blocks: Box::new((0..len).zip(runs.flatten()).map(|it| it.1)),
                }
            }
        }
    }
}

/// `len` of the numbers below `among`, picked at random, ascending, and each turned into a block.
fn picked(
    len: u64,
    among: u64,
    mut rng: Rng,
    block: impl Fn(u64) -> u64 + Send + 'static,
) -> Layout {
    let mut left = len;
    let is_picked = move |&nth: &u64| {
        let is_picked = rng.u64(..among - nth) < left;
        left -= u64::from(is_picked);
        is_picked
    };
    Layout { warm: 0, len, blocks: Box::new((0..among).filter(is_picked).map(block)) }
}

/// The file holds the warm stretch, then every sequential one, then the random places.
fn phases(fit: Fit, stretch: u64, mut rng: Rng) -> Layout {
    let round_pages = 1 + SPARSENESS;
    let fitting = (fit.file_pages / (1 + 3 * round_pages)).min(fit.max_missing / (2 * 3));
    let stretch = stretch.min(fitting).max(1);
    let rounds = ((fit.file_pages - stretch) / (stretch * round_pages))
        .min(fit.max_missing / (2 * stretch))
        .max(1);
    let random_start = (stretch + rounds * stretch).min(fit.file_pages - 1);
    let places = Places::new(random_start..fit.file_pages, 1, rounds * stretch, &mut rng);
    Layout::from_fn(stretch, 3 * rounds * stretch, move |index| {
        let (phase, step) = (index / stretch, index % stretch);
        let nth = phase / 3 * stretch + step;
        match phase % 3 {
            0 => step,
            1 => stretch + nth,
            _ => places.get(nth),
        }
    })
}

/// Places for short runs: one in each of `count` equal cells of a region, in random order.
struct Places {
    start: u64,
    count: u64,
    cell_pages: u64,
    /// Where in its cell a run may start, so that a page lies between it and the next cell.
    offsets: u64,
    order: Permutation,
    key: u64,
}

impl Places {
    fn new(region: Range<u64>, run: u64, max_count: u64, rng: &mut Rng) -> Self {
        let pages = region.end - region.start;
        let count = (pages / (run * SPARSENESS)).min(max_count).max(1);
        let cell_pages = pages / count;
        Self {
            start: region.start,
            count,
            cell_pages,
            offsets: (cell_pages - run).max(1),
            order: Permutation::new(count, rng),
            key: rng.u64(..),
        }
    }

    fn get(&self, index: u64) -> u64 {
        let cell = self.order.get(index);
        self.start + cell * self.cell_pages + hash_below(cell ^ self.key, self.offsets)
    }
}

/// A name that is not in [`Pattern::NAMED`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("no pattern is named {0:?}; there are {names}", names = Pattern::NAMED.map(|(name, _)| name).join(", "))]
pub struct UnknownPattern(String);

impl FromStr for Pattern {
    type Err = UnknownPattern;

    fn from_str(text: &str) -> Result<Self, UnknownPattern> {
        let named = Self::NAMED.iter().find(|(name, _)| *name == text);
        named.map(|&(_, pattern)| pattern).ok_or_else(|| UnknownPattern(text.to_owned()))
    }
}
