//! Look-ups that descend together, in a structure that is not ours.

use std::{cell::Cell, time::Duration};

use bufmgr::{Access, File, FileOptions, WritePolicy, pageio::Device, pagestore::MemoryStore};
use read_stream::{Descents, Step, Tree};

use crate::rig::{PAGE, Rig, scattered, stamp_of};

/// A look-up visits the pages of its path, and notes the stamp of each.
struct Paths<A: Access>(File<A>);

#[derive(Clone, Debug, Default)]
struct Path {
    blocks: Vec<u64>,
    stamps: Vec<u64>,
}

impl<A: Access> Tree for Paths<A> {
    type Access = A;
    type Lookup = Path;
    type Error = bufmgr::Error;

    fn start(&mut self, path: &mut Path) -> bufmgr::Result<Step<A>> {
        let next = path.blocks.get(path.stamps.len());
        Ok(next.map_or(Step::Done, |&block| Step::Page(self.0.page(block))))
    }

    fn step(&mut self, path: &mut Path, page: &[u8]) -> bufmgr::Result<Step<A>> {
        path.stamps.push(stamp_of(page));
        self.start(path)
    }
}

fn path(blocks: impl IntoIterator<Item = u64>) -> Path {
    Path { blocks: blocks.into_iter().collect(), stamps: Vec::new() }
}

#[test]
fn paths_of_any_length_end_in_order_and_fail_alone() {
    for (seed, frames) in (0..).zip([1, 3, 16, 200, 4000]) {
        println!("seed {seed}");
        let (rig, mut rng) = (Rig::new(Device::NVME, frames), fastrand::Rng::with_seed(seed));
        let file = rig.stamped(0, 1000);
        let paths =
            Vec::from_iter((0..2000).map(|_| path((0..rng.u8(..6)).map(|_| rng.u64(..1010)))));
        let mut descents = Descents::new(&rig.pool, Paths(file), paths.clone());
        for Path { blocks, .. } in paths {
            let (ended, outcome) = match descents.try_next() {
                std::task::Poll::Ready(ended) => ended.unwrap(),
                std::task::Poll::Pending => descents.next().unwrap(),
            };
            let there = Vec::from_iter(blocks.iter().copied().take_while(|&block| block < 1000));
            assert_eq!(
                (outcome.is_ok(), &ended.blocks, &ended.stamps),
                (there == blocks, &blocks, &there)
            );
        }
        assert!(descents.next().is_none());
        rig.device.advance(Duration::from_secs(1));
        assert_eq!(rig.pool.usage().pinned, 0);
    }
}

#[test]
fn an_endless_sequence_is_taken_in_proportion_and_keeps_the_device_busy() {
    let rig = Rig::new(Device::CLOUD, 32_768);
    let (taken, mut blocks) = (Cell::new(0), scattered());
    let endless = std::iter::repeat_with(|| path(blocks.by_ref().take(2)))
        .inspect(|_| taken.set(taken.get() + 1));
    let mut descents = Descents::new(&rig.pool, Paths(rig.sparse()), endless);
    for delivered in 0..20_000 {
        descents.next().unwrap().1.unwrap();
        assert!(taken.get() - delivered <= (1 + 4 * delivered).min(4096));
    }
    let latencies = rig.pool.now_ns() / Device::CLOUD.latency.as_nanos() as u64;
    assert!(latencies < 40_000 / 10, "{latencies}");
}

#[test]
fn a_task_waits_for_a_writer_on_its_own_thread() {
    let pool = Rig::real(64).pool;
    let store = MemoryStore::new("pages", [0; 4 * PAGE]);
    let file = pool.attach(store, FileOptions::writable(WritePolicy::Steal)).unwrap();
    let page = pool.pin(file.page(2)).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.spawn(async move {
        let mut guard = page.write().unwrap();
        for _ in 0..100 {
            tokio::task::yield_now().await;
        }
        guard[PAGE - 8] = 7;
    });
    let look_up = runtime.spawn(async move {
        let mut descents = Descents::new(&pool, Paths(file), [path([2, 1]), path([0, 2])]);
        [
            descents.next_async().await.unwrap().0.stamps,
            descents.next_async().await.unwrap().0.stamps,
        ]
    });
    assert_eq!(runtime.block_on(look_up).unwrap(), [[7, 0], [0, 7]]);
}
