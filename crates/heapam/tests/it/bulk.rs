//! A load is published whole or not at all.

use std::sync::Arc;

use bufmgr::pageio::{Device, Fault, Simulator};
use heapam::*;

use crate::rig::*;

fn names(rig: &Rig) -> Vec<String> {
    let entries = std::fs::read_dir(rig.directory.path()).unwrap();
    let mut names =
        Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

fn wide(id: i32) -> Row {
    Row { padding: 5000, ..Row::new(id) }
}

#[test]
fn a_failure_at_any_request_leaves_nothing() {
    for fails_after in 0.. {
        let (rig, disk) = (Rig::new(16), Arc::new(Simulator::new(Device::NVME)));
        disk.inject(Fault::no_space().after(fails_after).times(1));
        let mut loader =
            HeapLoader::create(rig.path(), &schema(), load_options().engine(disk)).unwrap();
        // A caller that ignores errors must not get a table with a hole in it.
        (0..300).for_each(|id| _ = wide(id).with_values(|row| loader.push(row)));
        assert!(!rig.path().exists());
        match loader.finish() {
            Err(Error::Io { cause, .. }) => {
                assert_eq!(cause.kind(), std::io::ErrorKind::StorageFull);
                assert_eq!(names(&rig), [""; 0]);
            }
            result => {
                result.unwrap();
                assert!(fails_after > 8);
                assert_eq!(names(&rig), ["heap", "heap_vm"]);
                let rows = scan_all(&rig.heap(), &Snapshot::frozen());
                return assert!(rows.into_iter().map(|(_, row)| row).eq((0..300).map(wide)));
            }
        }
    }
}

#[test]
fn what_is_published_survives_a_power_cut() {
    let (rig, disk) = (Rig::new(16), Arc::new(Simulator::new(Device::NVME).with_power_loss()));
    let mut loader =
        HeapLoader::create(rig.path(), &schema(), load_options().engine(disk.clone())).unwrap();
    let tids =
        Vec::from_iter((0..300).map(|id| wide(id).with_values(|row| loader.push(row)).unwrap()));
    loader.finish().unwrap();
    disk.cut_power();
    assert_eq!(
        fetch_all(&rig.heap(), &Snapshot::frozen(), &tids),
        Vec::from_iter((0..300).map(wide))
    );
}

#[test]
fn no_file_is_replaced() {
    for name in ["heap", "heap.1", "heap_vm"] {
        let rig = Rig::new(16);
        std::fs::write(rig.directory.path().join(name), "precious").unwrap();
        let refusal = HeapLoader::create(rig.path(), &schema(), load_options()).err().unwrap();
        assert!(refusal.to_string().ends_with(&format!("{name}: the file already exists")));
    }
    let rig = Rig::new(16);
    let mut loader = HeapLoader::create(rig.path(), &schema(), LoadOptions::default()).unwrap();
    wide(1).with_values(|row| loader.push(row)).unwrap();
    std::fs::write(rig.path(), "precious").unwrap();
    assert!(loader.finish().is_err());
    assert_eq!(names(&rig), ["heap"]);
    assert_eq!(std::fs::read(rig.path()).unwrap(), b"precious");
}

#[cfg(target_os = "linux")]
#[test]
fn a_heap_is_published_in_a_folder_that_may_not_be_listed() {
    use std::os::unix::fs::PermissionsExt;
    let rig = Rig::new(16);
    let (path, folder) = (rig.path(), rig.path().parent().unwrap().to_owned());
    let set_mode =
        |mode| std::fs::set_permissions(&folder, PermissionsExt::from_mode(mode)).unwrap();
    set_mode(0o333);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            if rustix::process::geteuid().is_root() {
                rustix::thread::set_thread_uid(rustix::process::Uid::from_raw(65534)).unwrap();
            }
            std::fs::read_dir(&folder).unwrap_err();
            let mut loader = HeapLoader::create(path, &schema(), LoadOptions::default()).unwrap();
            wide(1).with_values(|row| loader.push(row)).unwrap();
            loader.finish().unwrap();
        });
    });
    set_mode(0o700);
    assert_eq!(scan_all(&rig.heap(), &Snapshot::frozen()).len(), 1);
}

#[test]
fn a_dropped_loader_leaves_nothing_and_an_empty_one_an_empty_heap() {
    let rig = Rig::new(16);
    let mut loader = HeapLoader::create(rig.path(), &schema(), LoadOptions::default()).unwrap();
    (0..200).for_each(|id| _ = wide(id).with_values(|row| loader.push(row)).unwrap());
    drop(loader);
    assert_eq!(names(&rig), [""; 0]);
    assert!(HeapLoader::create(rig.path(), &schema(), load_options().fill_percent(9)).is_err());
    rig.load(0, 100);
    assert_eq!(scan_all(&rig.heap(), &Snapshot::frozen()), []);
}

#[test]
#[ignore = "needs 1 GiB of disk"]
fn a_load_goes_on_in_a_second_segment() {
    let (rig, rows) = (Rig::new(64), SEGMENT_PAGES as i32 + 3);
    let mut loader = HeapLoader::create(rig.path(), &schema(), LoadOptions::default()).unwrap();
    let tids =
        Vec::from_iter((0..rows).map(|id| wide(id).with_values(|row| loader.push(row)).unwrap()));
    loader.finish().unwrap();
    assert_eq!(names(&rig), ["heap", "heap.1", "heap_vm"]);
    let last = fetch_all(&rig.heap(), &Snapshot::frozen(), &tids[tids.len() - 6..]);
    assert_eq!(last, Vec::from_iter((rows - 6..rows).map(wide)));
}
