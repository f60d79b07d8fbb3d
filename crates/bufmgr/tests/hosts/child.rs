//! Running a test in a process of its own, and the ways in which that process limits itself.
#![allow(unsafe_code)]

use crate::support::Watchdog;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::{io, process::Command};
use tempfile::TempDir;

const MARK: &str = "FOREREAD_TEST_CHILD";

/// Runs the calling test again in a child process, where this runs `test`.
pub fn in_child(test: impl FnOnce()) {
    let name = std::thread::current().name().expect("tests run on named threads").to_owned();
    if std::env::var_os(MARK).is_some() {
        let _watchdog = Watchdog::new(name);
        return test();
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    let output = child.args([&name, "--exact", "--nocapture"]).env(MARK, "1").output().unwrap();
    let [said, complained] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    println!("{said}{complained}");
    assert!(output.status.success() && said.contains("1 passed"), "the child: {}", output.status);
}

/// Sets the soft limit, which can be raised again.
pub fn limit(resource: Resource, value: u64) {
    let maximum = getrlimit(resource).maximum;
    let current = Some(maximum.map_or(value, |maximum| maximum.min(value)));
    setrlimit(resource, Rlimit { current, maximum }).unwrap();
}

/// Gives up root, which limits do not bind, and says whether it did. Some limits count all of a
/// user's processes, so the new id is one that no other process has.
pub fn become_ordinary() -> bool {
    let was_root = rustix::process::geteuid().is_root();
    if was_root {
        // SAFETY: the call takes no pointer.
        assert_eq!(unsafe { libc::setuid(40_000 + std::process::id() % 20_000) }, 0);
    }
    was_root
}

/// A tmpfs of 1 MiB that only this thread, and those that it starts, can see.
pub struct SmallDisk(pub TempDir);

impl SmallDisk {
    pub fn mount() -> io::Result<Self> {
        use rustix::mount::{MountFlags, MountPropagationFlags as Spread, mount, mount_change};

        // SAFETY: the thread keeps sharing its descriptors and memory.
        unsafe { rustix::thread::unshare_unsafe(rustix::thread::UnshareFlags::NEWNS) }?;
        mount_change("/", Spread::PRIVATE | Spread::REC)?;
        let root = tempfile::tempdir()?;
        mount("tmpfs", root.path(), "tmpfs", MountFlags::empty(), c"size=1m")?;
        Ok(Self(root))
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = rustix::mount::unmount(self.0.path(), rustix::mount::UnmountFlags::DETACH);
    }
}

pub fn ignore_signal(signal: i32) {
    // SAFETY: no handler is installed.
    assert_ne!(unsafe { libc::signal(signal, libc::SIG_IGN) }, libc::SIG_ERR);
}

/// Has seccomp fail the system call `number` with `errno`, in every thread of the process.
pub fn refuse(number: libc::c_long, errno: i32) {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};

    let step = |code: u32, k, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        step(BPF_LD | BPF_W | BPF_ABS, std::mem::offset_of!(libc::seccomp_data, nr) as u32, 0),
        step(BPF_JMP | BPF_JEQ, number as u32, 1),
        step(BPF_RET, libc::SECCOMP_RET_ERRNO | errno as u32, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true).unwrap();
    let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_TSYNC);
    // SAFETY: `program` and its filter outlive the call, which copies them.
    assert_eq!(unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) }, 0);
}
