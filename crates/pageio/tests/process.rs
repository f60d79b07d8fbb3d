//! What pageio does to the process around it: its locks, its children and its environment.
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

use pageio::*;
use rustix::fs::{FlockOperation, fcntl_lock};
use std::{
    fs,
    io::{ErrorKind, Read},
    os::{fd::AsRawFd, unix::net::UnixStream},
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

/// A file of one page. Tests take turns, since a fork copies other tests' descriptors.
struct Sample {
    path: PathBuf,
    _directory: tempfile::TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Sample {
    fn new() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        // The usual temporary folder may be on overlayfs, which has no anchors.
        let directory = tempfile::tempdir_in("/dev/shm").unwrap();
        let path = directory.path().canonicalize().unwrap().join("pages");
        fs::write(&path, [7; 4096]).unwrap();
        Self { path, _directory: directory, _turn: turn }
    }

    fn open(&self) -> File {
        open(&self.path, Mode::Write).unwrap()
    }

    /// The program's own descriptor, with an `fcntl` lock.
    fn lock_records(&self) -> fs::File {
        let own = fs::File::options().write(true).open(&self.path).unwrap();
        fcntl_lock(&own, FlockOperation::LockExclusive).unwrap();
        own
    }

    fn descriptors(&self) -> usize {
        let links = fs::read_dir("/proc/self/fd").unwrap().flatten();
        links.filter(|link| fs::read_link(link.path()).is_ok_and(|to| to == self.path)).count()
    }
}

fn open(path: &Path, mode: Mode) -> Result<File, Error> {
    File::open(path, OpenOptions { mode, ..OpenOptions::default() })
}

/// Whether `check` holds in a forked child, without a crash.
fn in_child(check: impl FnOnce() -> bool) -> bool {
    let mut status = 0;
    // SAFETY: the child runs only `check`, and no other test is running.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::_exit(i32::from(!check()));
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
    }
    status == 0
}

#[test]
fn record_locks_survive_drops_failed_opens_and_every_engine() {
    let sample = Sample::new();
    let own = sample.lock_records();
    let is_held =
        || in_child(|| fcntl_lock(&own, FlockOperation::NonBlockingLockExclusive).is_err());
    let mut engines: Vec<_> = EngineKind::built().map(|kind| kind.start().unwrap()).collect();
    engines.push(Arc::new(Simulator::new(Device::NVME).with_power_loss()));
    for engine in engines {
        engine.submit(&mut vec![Request::write(sample.open().into(), 0, Buffer::zeroed(4096), 0)]);
        drop(engine);
        assert!(is_held());
    }
    for _ in 0..50 {
        let misaligned = OpenOptions { mode: Mode::Write, caching: Caching::Direct, alignment: 1 };
        File::open(&sample.path, misaligned).unwrap_err();
        drop(sample.open());
    }
    assert!(is_held());
    assert_eq!(sample.descriptors(), 3, "the program's, a request's and the simulator's");

    drop(own);
    drop(File::open_directory("/".as_ref()).unwrap());
    assert_eq!(sample.descriptors(), 0);
}

#[test]
fn a_flock_lasts_as_long_as_its_anchor_whether_or_not_the_descriptor_lingers() {
    let sample = Sample::new();
    for lingers in [false, true] {
        let _own = lingers.then(|| sample.lock_records());
        let file = sample.open();
        file.as_std().try_lock().unwrap();
        let anchor = file.anchor().unwrap();
        drop(file);
        let second = sample.open();
        assert!(second.as_std().try_lock().is_err());
        drop(anchor);
        second.as_std().try_lock().unwrap();
        let third = sample.open();
        drop(second);
        third.as_std().try_lock().unwrap();
    }
}

#[test]
fn a_file_and_its_anchor_follow_renames_and_see_through_a_replacement() {
    let sample = Sample::new();
    let (file, moved) = (sample.open(), sample.path.with_extension("moved"));
    let anchor = file.anchor().unwrap();
    fs::rename(&sample.path, &moved).unwrap();
    assert_eq!(
        [file.current_path(), anchor.current_path()],
        [Some(moved.clone()), Some(moved.clone())]
    );
    assert!(!file.is_unlinked());

    fs::write(&sample.path, "another").unwrap();
    fs::rename(&sample.path, &moved).unwrap();
    assert_eq!([file.current_path(), anchor.current_path()], [None, None]);
    assert!(file.is_unlinked());
}

#[test]
fn a_child_sees_zeros_and_unmaps_nothing_of_its_own() {
    let (_sample, parent) = (Sample::new(), Process::current());
    let [absent, zeroed] =
        [AfterFork::Absent, AfterFork::Zeroed].map(|how| Mapping::new(1, how).unwrap());
    // SAFETY: the parent touches only its mapping. The child touches one that it inherits, and one
    // that it makes where nothing else is.
    unsafe {
        zeroed.start().write(1);
        assert!(in_child(|| {
            let (place, access) = (absent.start().as_ptr(), libc::PROT_READ | libc::PROT_WRITE);
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
            let was_free = libc::mmap(place.cast(), 1, access, flags, -1, 0) == place.cast();
            drop(absent);
            place.write_volatile(1);
            was_free
                && zeroed.start().read() == 0
                && parent.is_forked()
                && !Process::current().is_forked()
        }));
    }
    assert!(!parent.is_forked());
}

#[test]
fn preparing_a_tail_keeps_what_it_holds() {
    let (_sample, len) = (Sample::new(), (3 << 20) + 100);
    let mapping = Mapping::new(len, AfterFork::Absent).unwrap();
    // SAFETY: the mapping is this long, and nothing else uses it.
    let bytes = unsafe { std::slice::from_raw_parts_mut(mapping.start().as_ptr(), len) };
    bytes.fill(9);
    mapping.prepare(len);
    assert!(std::hint::black_box(bytes).iter().all(|&byte| byte == 9));
}

#[test]
fn a_leased_file_is_waited_for() {
    let sample = Sample::new();
    let holder = fs::File::open(&sample.path).unwrap();
    // SAFETY: the descriptor is open, and these commands take an integer.
    let control = |command, value: i32| unsafe { libc::fcntl(holder.as_raw_fd(), command, value) };
    // The holder is told by a signal that is ignored by default, in place of SIGIO.
    const F_SETSIG: i32 = 10;
    assert_eq!([control(F_SETSIG, libc::SIGURG), control(libc::F_SETLEASE, libc::F_RDLCK)], [0, 0]);
    thread::scope(|scope| {
        scope.spawn(|| {
            while control(libc::F_GETLEASE, 0) == libc::F_RDLCK {
                thread::yield_now();
            }
            thread::sleep(Duration::from_millis(20));
            control(libc::F_SETLEASE, libc::F_UNLCK);
        });
        assert_eq!(sample.open().size().unwrap(), 4096);
    });
}

#[test]
fn a_thread_that_only_starts_an_engine_and_rings_is_never_interrupted() {
    let _sample = Sample::new();
    let (mut socket, _silent) = UnixStream::pair().unwrap();
    socket.set_read_timeout(Some(Duration::from_millis(150))).unwrap();
    for kind in EngineKind::built() {
        let engine = kind.start().unwrap();
        engine.doorbell().inspect(|bell| bell.ring());
        drop(engine);
        assert_eq!(socket.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock, "{kind}");
    }
}

/// Has the kernel kill this process if it makes an io_uring.
fn forbid_io_uring() -> bool {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    let step = |code: u32, k, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ, libc::SYS_io_uring_setup as u32, 1),
        step(BPF_RET, libc::SECCOMP_RET_KILL_PROCESS, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: 4, filter: steps.as_mut_ptr() };
    // SAFETY: the program outlives the call, which copies it.
    unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
            && libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program) == 0
    }
}

#[test]
fn the_environment_chooses_the_default_engine() {
    let _sample = Sample::new();
    let says = |value: &str, expected: &str| {
        in_child(|| {
            // SAFETY: the child has one thread.
            unsafe { std::env::set_var("FOREREAD_IO", value) };
            let is_confined = !value.starts_with(['t', 's']) || forbid_io_uring();
            let said = EngineKind::Auto
                .start()
                .map_or_else(|error| error.to_string(), |it| it.info().to_string());
            is_confined && said == expected
        })
    };
    assert!(says("threads", "threads (chosen by FOREREAD_IO)"));
    assert!(says("sync", "sync (chosen by FOREREAD_IO)"));
    assert!(says("", "uring") && says("auto", "uring"));
    assert!(says(
        "aio",
        r#"FOREREAD_IO: "aio" is not one of auto, uring, threads, tokio-uring, sync"#
    ));
}

/// Detaches its loop device when dropped.
struct LoopDevice(PathBuf);

impl Drop for LoopDevice {
    fn drop(&mut self) {
        let _ = Command::new("losetup").arg("--detach").arg(&self.0).status();
    }
}

#[test]
#[ignore = "needs root and loop devices"]
fn a_claimed_block_device_is_refused_and_all_its_nodes_are_one_file() {
    let sample = Sample::new();
    let made =
        Command::new("losetup").args(["--find", "--show"]).arg(&sample.path).output().unwrap();
    assert!(made.status.success(), "{made:?}");
    let device = LoopDevice(String::from_utf8(made.stdout).unwrap().trim().into());
    let first = open(&device.0, Mode::Write).unwrap();
    assert!(first.is_block_device() && !sample.open().is_block_device());
    let refusal = open(&device.0, Mode::Create).unwrap_err();
    assert!(refusal.kind() == ErrorKind::ResourceBusy && refusal.to_string().contains("mounted"));
    open(&device.0, Mode::Read).unwrap();

    let (node, number) = (sample.path.with_extension("node"), first.identity().device());
    let (kind, mode) = (rustix::fs::FileType::BlockDevice, rustix::fs::Mode::RUSR);
    rustix::fs::mknodat(rustix::fs::CWD, &node, kind, mode, number).unwrap();
    assert_eq!(FileIdentity::from(&fs::metadata(node).unwrap()), first.identity());
}
