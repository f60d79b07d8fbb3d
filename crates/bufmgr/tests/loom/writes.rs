//! Latches and write-back.

use bufmgr::{File, Writable, pagestore::Direction};

use crate::world::*;

type Steal = File<Writable>;

#[test]
fn writers_exclude_each_other_and_readers() {
    model(1, |world| {
        let file = world.steal();
        read(&file, 1).unwrap();
        let work = |file: &Steal| bump(file, 1).and(read(file, 1)).unwrap();
        let (first, second) = race(&file, work, work);
        assert!(first.min(second) >= 11 && first.max(second) == 21);
    });
}

#[test]
fn a_released_latch_reaches_everybody_in_its_queue() {
    long_model(1, |world| {
        let file = world.steal();
        let page = world.pool.pin(file.page(1)).unwrap();
        let latch = page.write().unwrap();
        let (writer, reader) = (file.clone(), file.clone());
        let writer = spawn(move || bump(&writer, 1).unwrap());
        let reader = spawn(move || read(&reader, 1).unwrap());
        drop(latch);
        writer.join().unwrap();
        assert!(matches!(reader.join().unwrap(), 1 | 11));
    });
}

#[test]
fn a_flush_waits_for_a_write_that_another_thread_completes() {
    model(1, |world| {
        let (file, store) = (world.steal(), world.store.clone());
        bump(&file, 1).unwrap();
        store.hold();
        let flush = |file: &Steal| file.flush().map(|()| world.disk().pages[1]);
        assert_eq!(race(&file, flush, move |_| store.release()).0.unwrap(), 11);
    });
}

#[test]
fn a_flush_writes_a_whole_image_and_loses_no_later_change() {
    model(1, |world| {
        let file = world.steal();
        bump(&file, 1).unwrap();
        race(&file, |file| file.flush().unwrap(), |file| bump(file, 1).unwrap());
        assert!(world.disk().pages[1] >= 11);
        file.flush().unwrap();
        assert_eq!((world.disk().pages[1], file.dirty_pages()), (21, 0));
    });
}

#[test]
fn writes_of_one_page_never_overtake_each_other() {
    model(1, |world| {
        let file = world.steal();
        bump(&file, 1).unwrap();
        let again = |file: &Steal| bump(file, 1).and(file.flush()).unwrap();
        race(&file, |file| file.flush().unwrap(), again);
        assert_eq!(world.disk().pages[1], 21);
    });
}

#[test]
fn eviction_loses_no_change() {
    long_model(1, |world| {
        let file = world.steal();
        bump(&file, 1).unwrap();
        let (evictor, ()) = race(&file, |file| read(file, 2), |file| bump(file, 1).unwrap());
        assert_eq!((evictor.unwrap(), read(&file, 1).unwrap()), (2, 21));
    });
}

#[test]
fn a_checkpoint_covers_a_write_that_eviction_began() {
    model(1, |world| {
        let file = world.steal();
        file.sync().unwrap();
        bump(&file, 1).unwrap();
        let checkpoint = |file: &Steal| file.checkpoint().map(|()| world.disk().durable[1]);
        assert_eq!(race(&file, checkpoint, |file| read(file, 2).unwrap()).0.unwrap(), 11);
    });
}

#[test]
fn a_checkpoint_does_not_lean_on_another_thread_s_unfinished_sync() {
    model(1, |world| {
        let file = world.steal();
        file.sync().unwrap();
        bump(&file, 1).and(file.flush()).unwrap();
        let change = |file: &Steal| bump(file, 1).and(file.checkpoint());
        let durable = |file: &Steal| change(file).map(|()| world.disk().durable[1]);
        assert_eq!(race(&file, durable, |file| file.sync().unwrap()).0.unwrap(), 21);
    });
}

#[test]
fn a_failed_write_leaves_its_page_dirty() {
    model(1, |world| {
        let file = world.steal();
        bump(&file, 1).unwrap();
        world.disk().fail_next = Some(Direction::Write);
        let flush = |file: &Steal| file.flush().is_ok();
        let (first, second) = race(&file, flush, flush);
        assert_ne!(first, second);
        assert_eq!(world.disk().pages[1], 11);
    });
}

#[test]
fn an_overwrite_never_shows_the_frame_s_old_bytes() {
    long_model(1, |world| {
        let file = world.steal();
        read(&file, 2).unwrap();
        let overwrite = |file: &Steal| {
            drop(file.pool().client().overwrite(file.page(1), |page| page.fill(50)).unwrap());
        };
        let ((), seen) = race(&file, overwrite, |file| read(file, 1).unwrap());
        assert!(matches!(seen, 1 | 50));
        assert_eq!(read(&file, 1).unwrap(), 50);
    });
}

#[test]
fn a_flush_outlasts_a_forgotten_latch() {
    model(1, |world| {
        let file = world.steal();
        let page = world.pool.pin(file.page(1)).unwrap();
        let mut bytes = page.write().unwrap();
        bytes.fill(50);
        std::mem::forget(bytes);
        race(&file, |_| drop(page), |file| file.flush().unwrap());
        assert_eq!(world.disk().pages[1], 50);
    });
}

#[test]
fn a_writer_waits_for_the_copy_and_never_for_the_store() {
    model(1, |world| {
        let (file, store) = (world.steal(), world.store.clone());
        bump(&file, 1).unwrap();
        store.hold();
        let write = move |file: &Steal| bump(file, 1).map(|()| store.release()).unwrap();
        race(&file, |file| file.flush().unwrap(), write);
    });
}

#[test]
fn the_end_of_a_write_reaches_every_flush() {
    long_model(2, |world| {
        let file = world.steal();
        bump(&file, 1).and(bump(&file, 3)).unwrap();
        world.store.hold();
        let flushes = [(1, 1), (2, 3)].map(|(writes, block)| {
            let file = file.clone();
            let flush = spawn(move || file.flush_pages([block]).unwrap());
            while world.store.transfers_held() < writes {
                loom::thread::yield_now();
            }
            flush
        });
        for flush in flushes.into_iter().rev() {
            world.store.release_newest();
            flush.join().unwrap();
        }
        world.store.release();
    });
}
