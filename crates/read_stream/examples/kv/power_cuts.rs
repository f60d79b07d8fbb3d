//! Cuts the power at every I/O of seeded workloads, and again during recovery.

use std::{path::Path, sync::Arc};

use bufmgr::{
    Pool,
    pageio::{Device, Simulator},
};

use crate::{
    page,
    store::{Result, Store},
};

const KEYS: u64 = 1500;
const BUCKETS: u64 = 24;

/// For each key, the values that it may have: the last one committed, and any put since.
type Model = Vec<Vec<Option<u64>>>;

/// Runs `work` on a machine whose power fails after `requests`, and says whether it finished.
fn run_until_cut(
    seed: u64,
    requests: u64,
    dir: &Path,
    work: impl FnOnce(&mut Store) -> Result<()>,
) -> bool {
    let device = Arc::new(Simulator::new(Device::NVME).with_seed(seed).with_power_loss());
    device.cut_power_after(requests);
    let pool = Pool::builder().page_size(page::SIZE).memory(12 * page::SIZE).engine(device.clone());
    let result = Store::open(&pool.build().unwrap(), dir, BUCKETS).and_then(|mut store| {
        work(&mut store)?;
        device.cut_power();
        Ok(())
    });
    assert!(result.is_ok() || device.power_is_cut(), "seed {seed}: {result:?}");
    result.is_ok()
}

fn workload(store: &mut Store, model: &mut Model, seed: u64) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(seed);
    for value in 0..60 {
        let key = random.u64(..KEYS) / random.u64(1..200);
        model[key as usize].push(Some(value));
        store.put(key, value)?;
        match random.u32(..20) {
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
    let keys = Vec::from_iter(0..KEYS);
    let mut torn_pages = 0;
    for seed in 0..3 {
        for cut in 0.. {
            // In memory: the simulated device is the disk here.
            let dir = tempfile::tempdir_in("/dev/shm").unwrap();
            let (dir, device_seed) = (dir.path(), seed << 32 | cut);
            let mut model = vec![vec![None]; KEYS as usize];
            let finished =
                run_until_cut(device_seed, cut, dir, |store| workload(store, &mut model, seed));
            let table = std::fs::read(dir.join("table")).unwrap_or_default();
            torn_pages +=
                table.chunks(page::SIZE).filter(|bytes| page::verify(0, bytes).is_err()).count();

            run_until_cut(device_seed, cut % 23, dir, |_| Ok(()));
            let recovered = run_until_cut(device_seed, u64::MAX, dir, |store| {
                for (value, allowed) in store.get_many(&keys)?.iter().zip(&model) {
                    assert!(
                        allowed.contains(value),
                        "seed {seed}, cut {cut}: {value:?} for {allowed:?}"
                    );
                }
                Ok(())
            });
            assert!(recovered);
            if finished {
                assert!(cut > 50);
                break;
            }
        }
    }
    assert!(torn_pages > 0, "the cuts never tore a page");
}
