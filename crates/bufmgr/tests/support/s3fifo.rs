//! S3-FIFO, as a yardstick for eviction, and the loads that the two are compared on. It shares
//! nothing with the pool. The benchmarks use it too.

use std::collections::{HashMap, VecDeque};

use bufmgr::{
    FileOptions, Pool,
    pagestore::{self, PageStore, StoreInfo, Transfer},
};

/// The misses of S3-FIFO (Yang and others, SOSP 2023) with room for `capacity` blocks.
///
/// New blocks enter a small queue of a tenth of the room. One that leaves it with `hits_to_stay`
/// hits goes to the main queue, and any other is remembered as a ghost. A ghost that is asked for
/// goes straight to the main queue, where each hit, up to three, earns one more trip through it.
pub fn s3_fifo_misses(blocks: &[u64], capacity: usize, hits_to_stay: u8) -> u64 {
    let main_room = capacity - capacity / 10;
    let (mut small, mut main) = (VecDeque::new(), VecDeque::new());
    let mut hits = HashMap::<u64, u8>::new();
    // A ghost's entry in the queue counts only while the map has the same number for it.
    let (mut ghosts, mut ghost_queue, mut ghosts_made) = (HashMap::new(), VecDeque::new(), 0);
    let mut misses = 0;
    for &block in blocks {
        if let Some(hits) = hits.get_mut(&block) {
            *hits = 3.min(*hits + 1);
            continue;
        }
        misses += 1;
        let was_ghost = ghosts.remove(&block).is_some();
        while hits.len() == capacity {
            let is_from_main = main.len() > main_room || small.is_empty();
            let oldest = if is_from_main { &mut main } else { &mut small }.pop_front().unwrap();
            let its_hits = hits.remove(&oldest).unwrap();
            if its_hits >= if is_from_main { 1 } else { hits_to_stay } {
                hits.insert(oldest, if is_from_main { its_hits - 1 } else { 0 });
                main.push_back(oldest);
            } else if !is_from_main {
                ghosts_made += 1;
                ghosts.insert(oldest, ghosts_made);
                ghost_queue.push_back((oldest, ghosts_made));
                while ghosts.len() > main_room {
                    let (ghost, number) = ghost_queue.pop_front().unwrap();
                    if ghosts.get(&ghost) == Some(&number) {
                        ghosts.remove(&ghost);
                    }
                }
            }
        }
        hits.insert(block, 0);
        if was_ghost { &mut main } else { &mut small }.push_back(block);
    }
    misses
}

/// A huge store whose reads cost nothing, and leave whatever bytes were there.
pub struct Void;

impl PageStore for Void {
    fn info(&self) -> StoreInfo {
        StoreInfo::new("void")
    }

    fn length(&self) -> pagestore::Result<u64> {
        Ok(1 << 50)
    }

    fn submit(&self, transfers: Vec<Transfer>) {
        for transfer in transfers {
            let len = transfer.len();
            transfer.complete(Ok(len));
        }
    }
}

/// The misses of plain pins in a new pool of `frames`.
pub fn pool_misses(blocks: &[u64], frames: usize) -> u64 {
    let pool = Pool::builder().page_size(512).memory(frames * 512).build().unwrap();
    let (file, client) = (pool.attach(Void, FileOptions::read_only()).unwrap(), pool.client());
    blocks.iter().for_each(|&block| drop(client.pin(file.page(block)).unwrap()));
    pool.stats().pages_read
}

/// A kind of load. Sizes are shares of the pool.
#[derive(Clone, Copy, Debug)]
pub enum Load {
    /// Random blocks, of which the nth most popular is wanted in proportion to n to the `-skew`.
    Zipf { size: f64, skew: f64 },
    /// The same, with one block of an endless scan after each.
    ZipfBesideScan { size: f64, skew: f64 },
    /// Every `stride`th block, round and round.
    Loop { size: f64, stride: u64 },
    /// Eight such loops of different blocks, each for so many passes.
    ShiftingLoops { size: f64, stride: u64, passes: usize },
    /// Eight Zipf loads on different blocks, each as long as so many passes.
    ShiftingSets { size: f64, skew: f64, passes: usize },
    /// Random blocks of a window that moves on by one block after so many.
    Sliding { size: f64, draws_per_step: u64 },
}

impl Load {
    /// Its blocks, for a pool of `frames`.
    pub fn blocks(self, frames: usize, seed: u64) -> Vec<u64> {
        let mut random = fastrand::Rng::with_seed(seed);
        let count = |size: f64| (size * frames as f64) as u64;
        let mut zipf = |size, skew: f64, draws: usize| {
            let sums = (1..=count(size)).scan(0.0, |sum, rank| {
                *sum += (rank as f64).powf(-skew);
                Some(*sum)
            });
            let sums: Vec<f64> = sums.collect();
            let mut draw = || {
                let point = random.f64() * sums[sums.len() - 1];
                // Popular blocks are strewn over the file.
                sums.partition_point(|&sum| sum < point) as u64 * 7919 % (1 << 24)
            };
            (0..draws).map(|_| draw()).collect::<Vec<u64>>()
        };
        let passes_of = |size, stride, passes: usize| {
            (0..count(size)).cycle().take(passes * count(size) as usize).map(move |it| it * stride)
        };
        let apart = |phase: u64| move |block: u64| (phase << 30) + block;
        match self {
            Self::Zipf { size, skew } => zipf(size, skew, 60 * frames),
            Self::ZipfBesideScan { size, skew } => {
                let draws = zipf(size, skew, 40 * frames).into_iter();
                draws.zip(1 << 30..).flat_map(<[u64; 2]>::from).collect()
            }
            Self::Loop { size, stride } => passes_of(size, stride, 30).collect(),
            Self::ShiftingLoops { size, stride, passes } => {
                (0..8).flat_map(|it| passes_of(size, stride, passes).map(apart(it))).collect()
            }
            Self::ShiftingSets { size, skew, passes } => {
                let draws = passes * count(size) as usize;
                (0..8).flat_map(|it| zipf(size, skew, draws).into_iter().map(apart(it))).collect()
            }
            Self::Sliding { size, draws_per_step } => {
                let draw = |nth| nth / draws_per_step + random.u64(..count(size));
                (0..100 * frames as u64).map(draw).collect()
            }
        }
    }

    /// A load of the `kind`th kind, with parameters drawn from `random`.
    pub fn random(kind: usize, random: &mut fastrand::Rng) -> Self {
        let (stride, passes) = (random.u64(1..=16), random.usize(4..=20));
        let mut between = |least: f64, most: f64| least * (most / least).powf(random.f64());
        match kind % 6 {
            0 => Self::Zipf { size: between(1.5, 50.0), skew: between(0.5, 1.3) },
            1 => Self::ZipfBesideScan { size: between(1.5, 20.0), skew: between(0.6, 1.2) },
            2 => Self::Loop { size: between(1.01, 2.5), stride },
            3 => Self::ShiftingLoops { size: between(0.2, 1.5), stride, passes },
            4 => Self::ShiftingSets { size: between(0.2, 5.0), skew: between(0.1, 1.2), passes },
            _ => Self::Sliding { size: between(0.2, 1.5), draws_per_step: passes as u64 },
        }
    }
}
