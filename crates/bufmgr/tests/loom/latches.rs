//! The order of latches: coupling, upgrades, and a writer that readers wait behind.

use bufmgr::{File, Upgrade, Writable};

use crate::world::*;

type Steal = File<Writable>;

/// Reads page 2 without letting go of page 1 first.
fn read_coupled(file: &Steal) -> (u8, u8) {
    let client = file.pool().client();
    let mut page = client.pin(file.page(1)).unwrap().into_read().unwrap();
    let parent = stamp_of(&page);
    page = client.pin(file.page(2)).unwrap().into_read().unwrap();
    (parent, stamp_of(&page))
}

fn bump_coupled(file: &Steal) {
    let client = file.pool().client();
    let mut page = client.pin(file.page(1)).unwrap().into_write().unwrap();
    page.iter_mut().for_each(|byte| *byte += 10);
    page = client.pin(file.page(2)).unwrap().into_write().unwrap();
    page.iter_mut().for_each(|byte| *byte += 10);
}

#[test]
fn nobody_overtakes_a_thread_that_couples_across_a_miss() {
    long_model(2, |world| {
        let file = world.steal();
        read(&file, 1).unwrap();
        assert!(matches!(race(&file, read_coupled, bump_coupled).0, (1, 2) | (11, 12)));
    });
}

#[test]
fn a_miss_under_a_latch_gets_a_dirty_frame_cleaned_while_a_writer_waits() {
    long_model(2, |world| {
        let file = world.steal();
        bump(&file, 3).and(bump(&file, 1)).unwrap();
        let (seen, ()) = race(&file, read_coupled, |file| bump(file, 1).unwrap());
        assert!(matches!(seen, (11 | 21, 2)));
        assert_eq!((read(&file, 1).unwrap(), read(&file, 3).unwrap()), (21, 13));
    });
}

#[test]
fn a_miss_under_a_latch_gets_a_frame_while_a_flush_waits_for_that_latch() {
    long_model(2, |world| {
        let file = world.steal();
        bump(&file, 3).and(bump(&file, 1)).unwrap();
        race(&file, bump_coupled, |file| file.flush().unwrap());
        assert!(world.disk().pages[1] >= 11 && world.disk().pages[3] == 13);
    });
}

#[test]
fn a_thread_takes_its_shared_latch_again_whenever_the_writer_comes() {
    model(1, |world| {
        let file = world.steal();
        read(&file, 1).unwrap();
        let twice = |file: &Steal| {
            let first = file.pool().pin(file.page(1)).unwrap().into_read().unwrap();
            assert_eq!(read(file, 1).unwrap(), stamp_of(&first));
        };
        race(&file, twice, |file| bump(file, 1).unwrap());
    });
}

#[test]
fn of_two_upgrades_at_least_one_is_granted_and_no_change_is_lost() {
    model(1, |world| {
        let file = world.steal();
        bump(&file, 1).unwrap();
        let upgrade = |file: &Steal| {
            let page = file.pool().pin(file.page(1)).unwrap().into_read().unwrap();
            let next = stamp_of(&page) + 10;
            let Upgrade::Granted(mut page) = page.upgrade().unwrap() else { return 0 };
            page.fill(next);
            assert_eq!(stamp_of(&page.downgrade()), next);
            10
        };
        let (first, second) = race(&file, upgrade, upgrade);
        assert!(first + second > 0 && read(&file, 1).unwrap() == 11 + first + second);
    });
}

#[test]
fn a_latch_that_changes_nothing_loses_no_earlier_change_to_a_failed_write() {
    model(1, |world| {
        let file = world.steal();
        bump(&file, 1).unwrap();
        world.disk().fail_next = Some(bufmgr::pagestore::Direction::Write);
        let latch = |file: &Steal| drop(file.pool().pin(file.page(1)).unwrap().write().unwrap());
        assert!(race(&file, |file| file.flush(), latch).0.is_err());
        file.flush().unwrap();
        assert_eq!((world.disk().pages[1], file.dirty_pages()), (11, 0));
    });
}

#[test]
fn a_downgrade_lets_in_a_waiting_reader() {
    model(1, |world| {
        let file = world.steal();
        let mut latch = world.pool.pin(file.page(1)).unwrap().into_write().unwrap();
        latch.fill(50);
        let (_still_shared, seen) = race(&file, |_| latch.downgrade(), |file| read(file, 1));
        assert_eq!(seen.unwrap(), 50);
    });
}

#[test]
fn an_upgrade_is_woken_by_the_last_other_reader() {
    model(1, |world| {
        let file = world.steal();
        let [own, other] =
            [(); 2].map(|()| world.pool.pin(file.page(1)).unwrap().into_read().unwrap());
        let upgrade = |_: &Steal| matches!(own.upgrade(), Ok(Upgrade::Granted(_)));
        assert_eq!(race(&file, upgrade, move |_| stamp_of(&other)), (true, 1));
    });
}
