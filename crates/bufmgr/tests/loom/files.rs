//! Dropping pages and closing files under their users.

use bufmgr::{Error, File, FileOptions, Writable, WritePolicy};

use crate::world::*;

#[test]
fn a_discard_takes_no_page_from_under_a_pin() {
    model(2, |world| {
        let file = world.open(FileOptions::writable(WritePolicy::NoSteal { dirty_limit: 2 }));
        bump(&file, 1).unwrap();
        let discard = |file: &File<Writable>| (file.discard(..), read(file, 2).unwrap());
        let ((discarded, other), ()) = race(&file, discard, |file| bump(file, 1).unwrap());
        match (discarded, read(&file, 1).unwrap(), other) {
            (Ok(()), 1 | 11, 2) | (Err(Error::Pinned { .. }), 21, 2) => {}
            outcome => panic!("{outcome:?}"),
        }
    });
}

#[test]
fn a_read_in_flight_does_not_bring_back_a_truncated_page() {
    model(4, |world| {
        let file = world.steal();
        world.store.hold();
        let cut = |file: &File<Writable>| file.truncate(1).and(file.extend(1)).unwrap();
        race(&file, cut, |file| file.pool().client().prefetch(file.page(0), 2));
        assert_eq!(read(&file, 1).unwrap(), 0);
        world.store.release();
        assert_eq!([0, 1].map(|block| read(&file, block).unwrap()), [0, 0]);
    });
}

#[test]
fn a_write_in_flight_does_not_land_after_a_truncation() {
    model(1, |world| {
        let file = world.steal();
        bump(&file, 2).unwrap();
        race(&file, |file| file.truncate(1).unwrap(), |file| file.flush().unwrap());
        assert_eq!((world.disk().pages.len(), file.dirty_pages()), (1, 0));
    });
}

#[test]
fn a_close_either_refuses_a_change_or_makes_it_durable() {
    model(1, |world| {
        let file = world.steal();
        read(&file, 1).unwrap();
        let close = |file: &File<Writable>| file.close().map(|()| world.disk().durable[1]);
        match race(&file, close, |file| bump(file, 1)) {
            (Ok(11), Ok(())) | (Ok(1), Err(Error::Closed)) => {}
            (Err(Error::Pinned { .. }), Ok(())) => assert_eq!(close(&file).unwrap(), 11),
            outcome => panic!("{outcome:?}"),
        }
    });
}

#[test]
fn a_change_that_races_the_last_handle_s_drop_is_refused_or_made_durable() {
    model(1, |world| {
        let file = world.steal();
        let page = world.pool.pin(file.page(1)).unwrap();
        let writer = spawn(move || page.write().map(|mut bytes| bytes.fill(50)));
        drop(file);
        match (writer.join().unwrap(), world.disk().durable[1]) {
            (Ok(()), 50) | (Err(Error::Closed), 1) => {}
            outcome => panic!("{outcome:?}"),
        }
    });
}

#[test]
fn a_close_leaves_nothing_under_way() {
    model(1, |world| {
        let file = world.steal();
        let close = |file: &File<Writable>| file.close().map(|()| world.disk().durable.len());
        let (closed, cut) = race(&file, close, |file| file.truncate(1));
        assert_eq!(closed.unwrap(), world.disk().pages.len());
        assert_eq!(cut.is_ok(), world.disk().pages.len() == 1);
    });
}

#[test]
fn of_two_closes_one_succeeds() {
    model(1, |world| {
        let file = world.steal();
        bump(&file, 1).unwrap();
        match race(&file, File::close, File::close) {
            (Ok(()), Err(Error::Closed)) | (Err(Error::Closed), Ok(())) => {}
            outcome => panic!("{outcome:?}"),
        }
        assert_eq!(world.disk().durable[1], 11);
    });
}

#[test]
fn a_file_is_dropped_under_a_pin_that_is_being_verified() {
    model(1, |world| {
        let (file, other) =
            (world.open(FileOptions::read_only().verify(|_, _| Ok(()))), world.read_only());
        let page = file.page(1);
        let pin = move |other: &File| other.pool().pin(page).map(|page| stamp_of(&page));
        let replace = |other: &File| {
            drop(file);
            read(other, 2).unwrap()
        };
        assert!(matches!(race(&other, replace, pin), (2, Ok(1) | Err(Error::Closed))));
    });
}

#[test]
fn a_file_s_drop_ends_the_wait_for_its_read() {
    model(1, |world| {
        let (file, pool) = (world.read_only(), world.pool.clone());
        let page = file.page(1);
        world.store.hold();
        let pin = spawn(move || pool.pin(page).map(drop));
        drop(file);
        assert!(matches!(pin.join().unwrap(), Err(Error::Closed)));
        world.store.release();
    });
}

#[test]
fn a_discard_wakes_a_pin_that_waits_for_a_frame() {
    model(1, |world| {
        let file = world.open(FileOptions::writable(WritePolicy::NoSteal { dirty_limit: 1 }));
        bump(&file, 1).unwrap();
        let discard = |file: &File<Writable>| file.discard(1..2).unwrap();
        assert_eq!(race(&file, discard, |file| read(file, 2).unwrap()).1, 2);
    });
}
