//! Cuts the power at every I/O of seeded workloads, and again during recovery.

use std::{path::Path, sync::Arc};

use bufmgr::{
    Pool,
    pageio::{Device, Simulator},
};

use crate::engine::{Result, node, store::Store, tree::Session};

/// Small, so that the tree soon has three levels, but of two sectors, so that a page can tear.
const PAGE_SIZE: usize = 1024;
/// Put in order, so many even keys leave the root of two levels nearly full.
const FIRST_KEYS: u64 = 1940;

/// For each key, the values that it may have: the last one committed, and any put since.
type Model = Vec<Vec<Option<u64>>>;

/// Runs `work` on a machine whose power fails after `requests`, and says whether it finished.
fn run_until_cut(
    seed: u64,
    requests: u64,
    dir: &Path,
    work: impl FnOnce(&Store) -> Result<()>,
) -> bool {
    let device = Arc::new(Simulator::new(Device::NVME).with_seed(seed).with_power_loss());
    device.cut_power_after(requests);
    let pool = Pool::builder().page_size(PAGE_SIZE).memory(12 * PAGE_SIZE).engine(device.clone());
    let result = Store::open(&pool.build().unwrap(), dir).and_then(|store| {
        work(&store)?;
        device.cut_power();
        Ok(())
    });
    assert!(result.is_ok() || device.power_is_cut(), "seed {seed}: {result:?}");
    result.is_ok()
}

/// Updates old keys, and adds new ones until leaves and the root have split.
fn workload(store: &Store, model: &mut Model, seed: u64) -> Result<()> {
    let (session, mut random) = (Session::new(store), fastrand::Rng::with_seed(seed));
    for value in 0..120 {
        let key = if random.u32(..3) == 0 {
            random.u64(..2 * FIRST_KEYS)
        } else {
            2 * FIRST_KEYS + value
        };
        model[key as usize].push(Some(value));
        session.put(key, value)?;
        match random.u32(..30) {
            0 => store.checkpoint()?,
            1 | 2 => store.commit()?,
            _ => continue,
        }
        model.iter_mut().for_each(|values| drop(values.drain(..values.len() - 1)));
    }
    Ok(())
}

#[test]
fn no_committed_write_is_lost_and_no_torn_page_is_served() {
    // In memory: the simulated device is the disk here.
    let new_dir = || tempfile::tempdir_in("/dev/shm").unwrap();
    let first = new_dir();
    assert!(run_until_cut(0, u64::MAX, first.path(), |store| {
        let session = Session::new(store);
        (0..FIRST_KEYS).try_for_each(|it| session.put(2 * it, it))?;
        store.checkpoint()
    }));
    let first_tree = std::fs::read(first.path().join("tree")).unwrap();
    assert_eq!(node::level(&first_tree), 1);

    let keys = Vec::from_iter(0..2 * FIRST_KEYS + 120);
    let first_value =
        |key: &u64| (key.is_multiple_of(2) && key / 2 < FIRST_KEYS).then_some(key / 2);
    let mut torn_pages = 0;
    for seed in 0..3 {
        for cut in 0.. {
            let dir = new_dir();
            let (dir, device_seed) = (dir.path(), seed << 32 | cut);
            std::fs::write(dir.join("tree"), &first_tree).unwrap();
            let mut model: Model = keys.iter().map(|key| vec![first_value(key)]).collect();
            let finished =
                run_until_cut(device_seed, cut, dir, |store| workload(store, &mut model, seed));
            let tree = std::fs::read(dir.join("tree")).unwrap();
            let old_pages = (0..).zip(tree[..first_tree.len()].chunks(PAGE_SIZE));
            torn_pages += old_pages.filter(|&(block, it)| node::verify(block, it).is_err()).count();

            run_until_cut(device_seed, cut % 23, dir, |_| Ok(()));
            let recovered = run_until_cut(device_seed, u64::MAX, dir, |store| {
                let session = Session::new(store);
                let values = session.get_many(&keys)?;
                let pairs = keys.iter().zip(&values).filter_map(|(&key, &it)| Some((key, it?)));
                assert!(
                    pairs.eq(session.scan(0..=u64::MAX, usize::MAX)?),
                    "seed {seed}, cut {cut}"
                );
                for (value, allowed) in values.iter().zip(&model) {
                    assert!(
                        allowed.contains(value),
                        "seed {seed}, cut {cut}: {value:?} for {allowed:?}"
                    );
                }
                Ok(())
            });
            assert!(recovered);
            if finished {
                let tree = std::fs::read(dir.join("tree")).unwrap();
                assert!(cut > 30 && node::level(&tree) == 2, "seed {seed}, cut {cut}");
                break;
            }
        }
    }
    assert!(torn_pages > 0, "the cuts never tore a page");
}
