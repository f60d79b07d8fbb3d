//! Which pages stay in a full pool, and which frames a read gets.

use std::sync::{Arc, Mutex};

use bufmgr::File;

use crate::rig::*;

fn scan_with_prefetch(file: &File, blocks: std::ops::Range<u64>) {
    let client = file.pool().client();
    for start in blocks.step_by(32) {
        client.prefetch(file.page(start), 32);
        touch(file, start..start + 32);
    }
}

#[test]
fn data_that_fits_is_all_hits_on_its_second_pass() {
    for frames in [1, 16, 1000] {
        let rig = Rig::new(frames);
        let file = rig.file("a", frames as u64);
        assert_eq!(touch(&file, 0..frames as u64), 0);
        assert_eq!(touch(&file, (0..frames as u64).rev()), frames as u64);
        assert_eq!(rig.pool.stats().evictions, 0);
    }
}

#[test]
fn a_hot_half_survives_a_scan_of_ten_times_the_pool() {
    let scans: [fn(&File); 3] = [
        |file| _ = touch(file, 0..10_240),
        |file| scan_with_prefetch(file, 0..10_240),
        // An index scan in heap order pins a page once for each row.
        |file| _ = touch(file, (0..10_240).flat_map(|block| [block; 5])),
    ];
    for scan in scans {
        let rig = Rig::new(1024);
        let (hot, cold) = (rig.file("hot", 512), rig.file("cold", 10_240));
        touch(&hot, (0..512).chain(0..512));
        scan(&cold);
        assert!(touch(&hot, 0..512) >= 512 * 95 / 100);
    }
}

#[test]
fn a_few_busy_pages_survive_a_scan() {
    let rig = Rig::new(1024);
    let (hot, cold) = (rig.file("hot", 3), rig.file("cold", 3000));
    touch(&hot, (0..3).cycle().take(1000));
    touch(&cold, 0..3000);
    assert_eq!(touch(&hot, 0..3), 3);
}

#[test]
fn reading_ahead_is_not_a_use() {
    let rig = Rig::new(256);
    let file = rig.file("a", 64);
    let client = rig.pool.client();
    client.prefetch(file.page(0), 64);
    client.prefetch(file.page(0), 64);
    touch(&file, 0..64);
    assert_eq!((rig.pool.usage().cached, rig.pool.usage().hot), (64, 0));
}

#[test]
fn a_new_working_set_displaces_an_old_one() {
    let rig = Rig::new(1024);
    let (old, new) = (rig.file("old", 1024), rig.file("new", 600));
    touch(&old, (0..1024).cycle().take(3 * 1024));
    touch(&new, (0..600).cycle().take(8 * 600));
    assert!(touch(&new, 0..600) >= 570);
}

#[test]
fn combined_reads_get_adjacent_frames_in_a_churned_pool_and_hot_pages_stay() {
    // How many separate pieces of memory each read goes to.
    let parts = Arc::new(Mutex::new(Vec::new()));
    let seen = parts.clone();
    let rig = Rig::watched(1024, move |read| {
        seen.lock().unwrap().extend(read.buffer().map(|buffer| buffer.parts().count()));
    });
    let (mixed, cold) = (rig.file("mixed", 1024), rig.file("cold", 8192));
    touch(&mixed, 0..1024);
    let hot = || (0..1000).step_by(2);
    touch(&mixed, hot());
    parts.lock().unwrap().clear();

    scan_with_prefetch(&cold, 0..8192);
    let parts = parts.lock().unwrap().clone();
    assert_eq!(parts.len(), 8192 / 32);
    assert!(parts.iter().sum::<usize>() <= parts.len() * 5 / 4, "{parts:?}");
    assert_eq!(touch(&mixed, hot()), 500);
}

#[test]
fn frames_of_a_closed_file_are_used_before_anything_is_evicted() {
    let rig = Rig::new(64);
    let (kept, closed, next) = (rig.file("kept", 32), rig.file("closed", 32), rig.file("next", 32));
    touch(&kept, 0..32);
    touch(&closed, 0..32);
    drop(closed);
    touch(&next, 0..32);
    assert_eq!(touch(&kept, 0..32), 32);
}
