//! Block devices. Each is a loop device over a file of the test's own.

use crate::{child::*, files::*, support::*};
use bufmgr::FileOptions;
use rustix::fs::{CWD, FileType, Mode, mknodat};
use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::Command,
};
use tempfile::TempDir;

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

struct LoopDevice {
    /// The system's name for it.
    name: String,
    /// A node of the test's own, so that a faulty `remove` cannot delete the system's.
    path: PathBuf,
    _nodes: Mount,
}

impl LoopDevice {
    fn over(image: &Path) -> Self {
        let nodes = Mount::new("tmpfs", "tmpfs", c"").unwrap();
        let name = run(Command::new("losetup").args(["--find", "--show"]).arg(image));
        let device =
            Self { name: name.trim().into(), path: nodes.0.path().join("node"), _nodes: nodes };
        let number = fs::metadata(&device.name).unwrap().rdev();
        mknodat(CWD, &device.path, FileType::BlockDevice, Mode::RUSR | Mode::WUSR, number).unwrap();
        device
    }
}

impl Drop for LoopDevice {
    fn drop(&mut self) {
        let _ = Command::new("losetup").args(["--detach", &self.name]).status();
    }
}

#[test]
#[ignore = "needs root and loop devices"]
fn a_mounted_device_opens_only_for_reading() {
    in_child(|| {
        let directory = TempDir::new().unwrap();
        let image = directory.path().join("image");
        fs::File::create(&image).unwrap().set_len(8 << 20).unwrap();
        run(Command::new("mkfs.ext4").arg("-q").arg(&image));
        let (device, pool) = (LoopDevice::over(&image), pool_of(16).build().unwrap());

        let mounted = Mount::new(&device.name, "ext4", c"").unwrap();
        for options in [steal(), steal().create()] {
            let error = pool.open(&device.path, options).unwrap_err().to_string();
            assert!(error.contains("mounted"), "{error}");
        }
        let file = pool.open(&device.path, FileOptions::read_only()).unwrap();
        // The magic number of ext4's superblock.
        assert_eq!(pool.pin(file.page(0)).unwrap()[1080..1082], [0x53, 0xEF]);
        drop((file, mounted));
        pool.open(&device.path, steal()).unwrap();
    });
}

#[test]
#[ignore = "needs root and loop devices"]
fn a_device_is_not_resized_or_removed_and_stays_usable() {
    in_child(|| {
        on_every_engine(16, |pool| {
            let table = Table::new(8);
            let device = LoopDevice::over(&table.path);
            let file = pool.open(&device.path, steal()).unwrap();
            put(&file, 7, 7);
            for refused in [file.extend(1).map(drop), file.truncate(4), file.remove()] {
                let error = refused.unwrap_err().to_string();
                assert!(error.contains("block device"), "{error}");
            }
            assert_eq!((file.page_count(), file.dirty_pages()), (8, 1));
            put(&file, 0, 0);
            pool.checkpoint().and_then(|()| file.close()).unwrap();
            assert_eq!(on_disk(&device.path), [&[0], &as_made(&table)[1..7], &[7]].concat());
        });
    });
}

#[test]
#[ignore = "needs root and loop devices"]
fn a_device_is_still_served_and_kept_from_other_writers_when_descriptors_are_few() {
    in_child(|| {
        with_few_descriptors(|pool, crowd_out| {
            let table = Table::new(8);
            let device = LoopDevice::over(&table.path);
            let file = pool.open(&device.path, steal()).unwrap();
            crowd_out();
            pool_of(16).build().unwrap().open(&device.name, steal()).unwrap_err();
            table.scan(&file, 0..8);
        });
    });
}
