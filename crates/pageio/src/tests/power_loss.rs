//! What the simulated device leaves behind when its power is cut.

use super::*;
use crate::{Device, Fault, Operation, Simulator};
use std::collections::BTreeSet;

const SECTOR: usize = 512;

/// Runs `work` on a synced file of `sectors` sectors of 1s, cuts the power, and returns every
/// state seen over many seeds, as one byte for each sector.
fn outcomes(sectors: usize, work: impl Fn(&Simulator, &Arc<File>)) -> BTreeSet<Vec<u8>> {
    let sample = Sample::new(0);
    let outcome = |seed| {
        let file = sample.open(Mode::Write, Caching::Buffered);
        file.as_std().set_len((sectors * SECTOR) as u64).unwrap();
        write(&file, 0, &vec![1; sectors * SECTOR]).run();
        let disk = Simulator::new(Device::NVME).with_seed(seed).with_power_loss();
        work(&disk, &file);
        disk.cut_power();
        drop(disk);
        let whole =
            |sector: &[u8]| sector.iter().all(|byte| *byte == sector[0]).then_some(sector[0]);
        sample.on_disk().chunks(SECTOR).map(whole).collect::<Option<_>>().expect("a torn sector")
    };
    (0..300).map(outcome).collect()
}

fn states<const N: usize>(states: [&[u8]; N]) -> BTreeSet<Vec<u8>> {
    states.map(Vec::from).into()
}

fn put(disk: &Simulator, file: &Arc<File>, sector: usize, sectors: usize, byte: u8) {
    run(disk, write(file, sector * SECTOR, &vec![byte; sectors * SECTOR])).result.unwrap();
}

fn sync(disk: &Simulator, file: &Arc<File>) -> Result<usize, Error> {
    run(disk, Request::sync(file.clone(), 0)).result
}

#[test]
fn an_unsynced_write_is_kept_dropped_or_torn() {
    let any = states([&[1, 1], &[1, 2], &[2, 1], &[2, 2]]);
    assert_eq!(outcomes(2, |disk, file| put(disk, file, 0, 2, 2)), any);
    let in_flight = outcomes(2, |disk, file| disk.submit(&mut vec![write(file, 0, &[2; 1024])]));
    assert_eq!(in_flight, any);
}

#[test]
fn a_later_write_can_survive_an_earlier_one_but_not_undo_a_sync() {
    let seen = outcomes(1, |disk, file| {
        put(disk, file, 0, 1, 2);
        sync(disk, file).unwrap();
        put(disk, file, 0, 1, 3);
        put(disk, file, 1, 1, 4);
    });
    assert_eq!(seen, states([&[2], &[3], &[2, 4], &[3, 4]]));
}

#[test]
fn a_sync_does_not_cover_a_write_in_flight_with_it() {
    let seen = outcomes(1, |disk, file| {
        disk.submit(&mut vec![write(file, 0, &[2; SECTOR]), Request::sync(file.clone(), 0)]);
        assert!(finish(disk, 2).iter().all(|done| done.result.is_ok()));
    });
    assert_eq!(seen, states([&[1], &[2]]));
}

#[test]
fn changes_of_length_can_be_lost() {
    let resize = |disk: &Simulator, file: &Arc<File>| {
        for sectors in [1, 3] {
            run(disk, Request::set_len(file.clone(), sectors * SECTOR as u64, 0)).result.unwrap();
        }
    };
    assert_eq!(outcomes(2, resize), states([&[1, 1], &[1], &[1, 1, 0], &[1, 0, 0]]));
    let synced = outcomes(2, |disk, file| {
        resize(disk, file);
        sync(disk, file).unwrap();
    });
    assert_eq!(synced, states([&[1, 0, 0]]));
}

#[test]
fn a_sync_retried_on_a_new_descriptor_succeeds_with_the_data_gone() {
    let seen = outcomes(2, |disk, file| {
        put(disk, file, 0, 1, 2);
        disk.inject(Fault::io_error().on(Operation::Sync).times(1));
        sync(disk, file).unwrap_err();
        let options = OpenOptions { mode: Mode::Write, caching: Caching::Buffered, alignment: 1 };
        let reopened = Arc::new(File::open(file.path(), options).unwrap());
        put(disk, &reopened, 1, 1, 3);
        sync(disk, &reopened).unwrap();
    });
    assert_eq!(seen, states([&[1, 3]]));
}

#[test]
fn the_cut_comes_at_the_chosen_request_and_lasts() {
    let seen = outcomes(1, |disk, file| {
        disk.cut_power_after(2);
        put(disk, file, 0, 1, 2);
        sync(disk, file).unwrap();
        assert!(!disk.power_is_cut());
        for byte in [3, 4] {
            assert_eq!(run(disk, write(file, 0, &[byte; SECTOR])).errno(), Some(libc::EIO));
        }
        assert!(disk.power_is_cut() && sync(disk, file).is_err());
    });
    assert_eq!(seen, states([&[2], &[3]]));
}

#[test]
fn a_new_file_lasts_only_if_its_directory_was_synced_after_it_was_made() {
    for directory_synced_after in [false, true] {
        let lasts = |seed| {
            let sample = Sample::new(0);
            std::fs::remove_file(&sample.path).unwrap();
            let disk = Simulator::new(Device::NVME).with_seed(seed).with_power_loss();
            let directory = Arc::new(File::open_directory(sample.directory.path()).unwrap());
            sync(&disk, &directory).unwrap();
            let file = sample.open(Mode::Create, Caching::Buffered);
            if directory_synced_after {
                sync(&disk, &directory).unwrap();
            }
            put(&disk, &file, 0, 1, 2);
            sync(&disk, &file).unwrap();
            disk.cut_power();
            sample.path.exists()
        };
        assert_eq!((0..20).all(lasts), directory_synced_after);
    }
}

#[test]
fn a_closed_and_renamed_file_still_loses_its_writes() {
    let lost = |seed| {
        let sample = Sample::new(PAGE);
        let disk = Simulator::new(Device::NVME).with_seed(seed).with_power_loss();
        let file = sample.open(Mode::Write, Caching::Auto);
        put(&disk, &file, 0, 8, 2);
        assert!(Arc::into_inner(file).is_some(), "the simulator holds the file open");
        let renamed = sample.path.with_extension("new");
        std::fs::rename(&sample.path, &renamed).unwrap();
        disk.cut_power();
        std::fs::read(renamed).unwrap() == sample.bytes
    };
    assert!((0..20).any(lost));
}
