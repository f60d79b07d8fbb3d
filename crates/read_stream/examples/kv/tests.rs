//! The command line, and the tree beside a model on many threads.

use std::{collections::BTreeMap, path::Path};

use bufmgr::Pool;

use crate::engine::{Result, store::Store, tree::Session};

fn command(dir: &Path, arguments: &str) -> Result<String> {
    let mut out = Vec::new();
    let arguments = [dir.to_str().unwrap()].into_iter().chain(arguments.split(' '));
    crate::run(arguments.map(String::from), &mut out)?;
    Ok(String::from_utf8(out)?)
}

#[test]
fn pairs_last_from_one_run_to_the_next_and_a_bad_argument_changes_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let run = |arguments: &str| command(dir.path(), arguments);
    assert_eq!(run("1=10 2=20 1 2 3").unwrap(), "1 = 10\n2 = 20\n3 is not set\n");
    assert!(run("1=99 2=x").unwrap_err().to_string().starts_with("`2=x`"));
    let max = u64::MAX;
    assert_eq!(run(&format!("0=5 {max}=7 0..1 2..1")).unwrap(), "0 = 5\n1 = 10\n");
    assert_eq!(run(&format!("2..{max}")).unwrap(), format!("2 = 20\n{max} = 7\n"));
}

#[test]
fn a_folder_of_version_0_1_0_is_refused_by_name_and_left_alone() {
    let dir = tempfile::tempdir().unwrap();
    ["table", "log"].iter().for_each(|it| std::fs::write(dir.path().join(it), [0; 4096]).unwrap());
    let error = command(dir.path(), "1=10").unwrap_err().to_string();
    assert!(error.contains("/table is the hash table of version 0.1.0"), "{error}");
    assert_eq!(std::fs::read_dir(dir.path()).unwrap().count(), 2);
}

/// Each thread has the keys that leave its number when divided by the count of threads. It knows
/// what those hold, while the others split the same nodes.
#[test]
fn threads_that_split_each_other_s_nodes_in_a_small_pool_agree_with_a_model() {
    const THREADS: u64 = 6;
    const KEYS: u64 = 4000;
    let dir = tempfile::tempdir().unwrap();
    let pool = Pool::builder().page_size(512).memory(256 * 512).build().unwrap();
    let store = Store::open(&pool, dir.path()).unwrap();
    let work = |thread: u64| -> Result<BTreeMap<u64, u64>> {
        let (session, mut model) = (Session::new(&store), BTreeMap::new());
        let mut random = fastrand::Rng::with_seed(thread);
        for step in 0..3000 {
            let keys = [(); 8].map(|()| random.u64(..KEYS) * THREADS + thread);
            let key = keys[0];
            match random.u32(..1000) {
                0 => store.checkpoint()?,
                1..5 => store.commit()?,
                5..100 => {
                    let range = key..=key + random.u64(..2000);
                    let pairs = session.scan(range.clone(), usize::MAX)?;
                    assert!(pairs.is_sorted_by(|a, b| a.0 < b.0));
                    let own = pairs.into_iter().filter(|pair| pair.0 % THREADS == thread);
                    assert!(own.eq(model.range(range).map(|(&key, &value)| (key, value))));
                }
                100..200 => {
                    assert_eq!(session.get_many(&keys)?, keys.map(|it| model.get(&it).copied()))
                }
                200..300 => assert_eq!(session.get(key)?, model.get(&key).copied()),
                _ => session.put(key, step).map(|()| _ = model.insert(key, step))?,
            }
        }
        Ok(model)
    };
    let model: BTreeMap<u64, u64> = std::thread::scope(|threads| {
        let threads: Vec<_> = (0..THREADS).map(|it| threads.spawn(move || work(it))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap().unwrap()).collect()
    });
    assert!(pool.stats().evictions > 0);
    store.commit().unwrap();
    drop(store);

    let store = Store::open(&pool, dir.path()).unwrap();
    let (session, pairs) = (Session::new(&store), Vec::from_iter(model));
    assert_eq!(session.scan(0..=u64::MAX, usize::MAX).unwrap(), pairs);
    assert_eq!(session.scan(pairs[7].0..=u64::MAX, 100).unwrap(), pairs[7..107]);
}
