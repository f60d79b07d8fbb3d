//! Growing and shrinking a pool that is in use.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::Waker,
    thread,
    time::Duration,
};

use bufmgr::{
    Error, Pool, Residency,
    WritePolicy::{self, Steal},
    pageio::{Device, Fault, Operation, Simulator},
};

use crate::rig::*;

const NO_STEAL: WritePolicy = WritePolicy::NoSteal { dirty_limit: 1000 };

#[test]
fn a_pool_with_default_settings_grows_and_keeps_its_pages() {
    let rig = Rig::new(100);
    let files = ["a", "b", "c"].map(|name| rig.file(name, 2000));
    touch(&files[0], 0..100);
    let pinned = rig.pool.pin(files[0].page(99)).unwrap();
    rig.pool.resize(6000 * PAGE).unwrap();
    assert_eq!((rig.pool.frames(), &**pinned), (6000, &page_of(99)[..]));
    assert_eq!(files.each_ref().map(|file| touch(file, 0..2000)), [100, 0, 0]);
    assert_eq!(files.each_ref().map(|file| touch(file, 0..2000)), [2000; 3]);
    assert_eq!(rig.pool.stats().evictions, 0);
}

#[test]
fn shrinking_keeps_hot_pages_writes_steal_pages_and_moves_no_steal_ones() {
    let rig = Rig::new(1000);
    let (cold, hot) = (rig.file("cold", 700), rig.file("hot", 50));
    let (steal, kept) = (rig.writable("steal", 200, Steal), rig.writable("kept", 30, NO_STEAL));
    touch(&cold, 0..700);
    (0..200).for_each(|block| stamp(&steal, block, block + 1));
    (0..30).for_each(|block| stamp(&kept, block, block + 1));
    touch(&hot, (0..50).chain(0..50).chain(0..50));
    rig.pool.client().prefetch(cold.page(0), 20);
    let hot_before = rig.pool.usage().hot;

    rig.pool.resize(100 * PAGE).unwrap();
    let usage = rig.pool.usage();
    assert_eq!(
        (rig.pool.frames(), usage.cached, usage.dirty, usage.hot),
        (100, 100, 30, hot_before)
    );
    assert!(hot_before >= 40 && touch(&hot, 0..40) == 40);
    assert_eq!((rig.on_disk("steal"), rig.on_disk("kept")), (pages(1..201), pages(0..30)));
    touch(&cold, 0..700);
    assert_eq!(rig.pool.usage().cached, 100);
    kept.flush().unwrap();
    assert_eq!(rig.on_disk("kept"), pages(1..31));
}

#[test]
fn no_steal_pages_move_even_where_every_other_frame_is_dirty() {
    let rig = Rig::new(1000);
    let (steal, kept) = (rig.writable("steal", 100, Steal), rig.writable("kept", 90, NO_STEAL));
    (0..100).for_each(|block| stamp(&steal, block, 1));
    (0..90).for_each(|block| stamp(&kept, block, 2));
    rig.pool.resize(100 * PAGE).unwrap();
    assert_eq!((rig.pool.usage().cached, kept.dirty_pages()), (100, 90));
}

#[test]
fn a_pinned_page_stays_put_and_later_misses_give_its_frame_back() {
    let rig = Rig::new(1000);
    let (file, other) = (rig.writable("a", 1000, Steal), rig.file("other", 1000));
    touch(&file, 0..999);
    let page = rig.pool.pin(file.page(999)).unwrap();
    let mut latched = page.write().unwrap();
    rig.pool.resize(50 * PAGE).unwrap();
    latched.copy_from_slice(&page_of(7));
    touch(&other, 0..500);
    assert_eq!(rig.pool.usage().cached, 51);
    drop(latched);
    drop(page);
    touch(&other, 500..1000);
    assert_eq!(
        (rig.pool.usage().cached, rig.pool.residency(file.page(999))),
        (50, Residency::Missing)
    );
    assert_eq!(rig.on_disk("a")[999 * PAGE..], page_of(7));
}

#[test]
fn a_miss_with_no_frame_sleeps_while_a_pin_holds_up_a_shrinking() {
    without_hanging(|| {
        let engine = Arc::new(Simulator::new(Device::NVME));
        let pool = Rig::builder(4).pin_timeout(Duration::from_secs(60)).engine(engine);
        let rig = Rig { pool: pool.build().unwrap(), ..Rig::new(1) };
        let file = rig.file("a", 8);
        let pin = |block| rig.pool.pin(file.page(block)).unwrap();
        touch(&file, 0..4);
        let _outside = pin(3);
        rig.pool.resize(2 * PAGE).unwrap();
        let inside = [pin(0), pin(1)];
        let mut miss = pin!(rig.pool.pin_async(file.page(7)));
        assert!(poll_once(miss.as_mut(), Waker::noop()).is_pending());
        drop(inside);
        assert_eq!(rig.pool.io().block_on(|it| poll_once(miss.as_mut(), it)).unwrap()[0], 7);
    });
}

#[test]
fn growing_again_takes_back_every_frame_once() {
    let rig = Rig::new(200);
    let file = rig.file("a", 600);
    touch(&file, 0..200);
    let pin = |block| rig.pool.pin(file.page(block)).unwrap();
    let straggler = pin(150);
    rig.pool.resize(20 * PAGE).unwrap();
    rig.pool.resize(300 * PAGE).unwrap();
    let pinned: Vec<_> = (300..599).map(pin).chain([straggler]).collect();
    assert!(pinned.iter().all(|page| ***page == page_of(page.id().block())));
    assert!(matches!(rig.pool.pin(file.page(0)), Err(Error::Exhausted { frames: 300, .. })));
}

#[test]
fn what_cannot_be_done_is_refused_by_name_and_changes_nothing() {
    let rig = Rig::new(100);
    let (steal, kept) = (rig.writable("steal", 60, Steal), rig.writable("kept", 20, NO_STEAL));
    (0..20).for_each(|block| stamp(&kept, block, 2));
    let pinned: Vec<_> = (0..10).map(|block| rig.pool.pin(steal.page(block)).unwrap()).collect();
    assert!(matches!(rig.pool.resize(30 * PAGE), Err(Error::Shrink { frames: 30, held: 30 })));
    drop(pinned);
    assert!(matches!(rig.pool.resize(PAGE - 1), Err(Error::PoolSize { .. })));
    assert!(matches!(rig.pool.resize(usize::MAX), Err(Error::PoolSize { .. })));
    assert!(matches!(rig.pool.resize(2 << 30), Err(Error::MaxMemory { .. })));

    (0..60).for_each(|block| stamp(&steal, block, block + 1));
    rig.device.advance(std::time::Duration::from_secs(1));
    let dirty = rig.pool.usage().dirty;
    rig.device.inject(Fault::no_space().on(Operation::Write));
    assert!(matches!(rig.pool.resize(40 * PAGE), Err(Error::Write { .. })));
    assert_eq!((rig.pool.frames(), steal.dirty_pages() + kept.dirty_pages()), (100, dirty));
    rig.device.clear_faults();
    rig.pool.resize(40 * PAGE).unwrap();
    steal.close().unwrap();
    assert_eq!(rig.on_disk("steal"), pages(1..61));

    let bounded = Pool::builder().memory(1 << 20).max_memory(2 << 20).build().unwrap();
    assert!(matches!(bounded.resize(3 << 20), Err(Error::MaxMemory { most: 0x20_0000, .. })));
    bounded.resize(2 << 20).unwrap();
}

#[test]
fn a_write_hook_is_refused_a_resize() {
    let rig = Rig::new(8);
    let pool = rig.pool.clone();
    let options = writable(Steal).before_write(move |_, _| Ok(pool.resize(4 * PAGE)?));
    let file = rig.pool.open(rig.write("a", &pages(0..1)), options).unwrap();
    stamp(&file, 0, 1);
    assert!(
        file.flush().unwrap_err().to_string().ends_with("a write hook may not resize the pool")
    );
}

#[test]
fn growing_wakes_a_pin_that_waits_for_a_frame() {
    without_hanging(|| {
        let rig = Rig::real(1);
        let file = rig.file("a", 2);
        let _held = rig.pool.pin(file.page(0)).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let (pool, page) = (rig.pool.clone(), file.page(1));
        let waiter = runtime.spawn(async move { pool.pin_async(page).await.map(drop) });
        runtime.block_on(tokio::task::yield_now());
        runtime.block_on(rig.pool.resize_async(2 * PAGE)).unwrap();
        runtime.block_on(waiter).unwrap().unwrap();
    });
}

#[test]
fn counters_add_up_while_the_pool_keeps_changing_size() {
    let rig = Rig::real(512);
    let (steal, fixed) = (rig.writable("steal", 400, Steal), rig.file("fixed", 2000));
    let kept = rig.writable("kept", 16, NO_STEAL);
    let is_done = AtomicBool::new(false);
    let count = |file: &bufmgr::File<_>, seed| {
        let (mut random, mut changes) = (fastrand::Rng::with_seed(seed), 0);
        while !is_done.load(Relaxed) {
            let page = rig.pool.pin(file.page(random.u64(..file.page_count()))).unwrap();
            let mut bytes = page.write().unwrap();
            let count = u64::from_le_bytes(*bytes.first_chunk().unwrap());
            assert_eq!(*bytes, page_of(count));
            bytes.copy_from_slice(&page_of(count + 1));
            changes += 1;
        }
        changes
    };
    let changes: u64 = thread::scope(|scope| {
        let writers = [(&steal, 1), (&steal, 2), (&kept, 3)];
        let writers = writers.map(|(file, seed)| scope.spawn(move || count(file, seed)));
        scope.spawn(|| {
            for start in (0..2000).step_by(20).cycle().take_while(|_| !is_done.load(Relaxed)) {
                rig.pool.client().prefetch(fixed.page(start), 20);
                touch(&fixed, start..start + 20);
            }
        });
        let mut random = fastrand::Rng::with_seed(4);
        let resized = (0..100).try_for_each(|_| {
            touch(&fixed, (0..100).chain(0..100));
            rig.pool.resize((32 << random.u32(..6)) * PAGE).and(kept.flush())
        });
        is_done.store(true, Relaxed);
        resized.unwrap();
        writers.map(|writer| writer.join().unwrap()).iter().sum()
    });
    kept.flush().and(steal.close()).unwrap();
    let on_disk = [rig.on_disk("steal"), rig.on_disk("kept")].concat();
    let total: u64 =
        on_disk.chunks(PAGE).map(|it| u64::from_le_bytes(*it.first_chunk().unwrap())).sum();
    assert_eq!(total, changes + (0..400).sum::<u64>() + (0..16).sum::<u64>());
}
