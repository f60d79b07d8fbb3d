//! Running a test in a process of its own, and the ways in which that process limits itself.
#![allow(unsafe_code)]

use crate::support::Watchdog;
use rustix::process::{Pid, Resource, Rlimit, WaitOptions, getrlimit, setrlimit, waitpid};
use std::{
    ffi::CStr,
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    process::Command,
};
use tempfile::TempDir;

const MARK: &str = "FOREREAD_TEST_CHILD";

/// Runs the calling test again in a child process, where this runs `test`.
pub fn in_child(test: impl FnOnce()) {
    in_child_with(&[], test);
}

/// As [`in_child`], with more environment variables.
pub fn in_child_with(variables: &[(&str, &str)], test: impl FnOnce()) {
    let name = std::thread::current().name().expect("tests run on named threads").to_owned();
    if std::env::var_os(MARK).is_some() {
        let _watchdog = Watchdog::new(name);
        return test();
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args([&name, "--exact", "--nocapture", "--include-ignored"]);
    let output = child.env(MARK, "1").envs(variables.iter().copied()).output().unwrap();
    let [said, complained] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    println!("{said}{complained}");
    assert!(output.status.success() && said.contains("1 passed"), "the child: {}", output.status);
}

/// A copy of this process. Start one only [`in_child`], where no other test's thread holds a lock.
#[must_use]
pub struct Forked(Pid);

impl Forked {
    /// Runs `work` in the copy, which then ends without dropping anything else.
    pub fn start(work: impl FnOnce()) -> Self {
        // SAFETY: the copy has only this thread, and never returns from here.
        let pid = unsafe { libc::fork() };
        assert!(pid >= 0, "cannot fork: {}", io::Error::last_os_error());
        if let Some(pid) = Pid::from_raw(pid) {
            return Self(pid);
        }
        // SAFETY: the call takes no pointer. It ends a copy that hangs.
        unsafe { libc::alarm(60) };
        let failed = catch_unwind(AssertUnwindSafe(work)).is_err();
        // SAFETY: the call takes no pointer.
        unsafe { libc::_exit(failed.into()) }
    }

    /// Waits for the copy, which must neither have panicked nor crashed.
    #[track_caller]
    pub fn join(self) {
        let (_, status) = waitpid(Some(self.0), WaitOptions::empty()).unwrap().unwrap();
        assert_eq!(status.exit_status(), Some(0), "the forked child: {status:?}");
    }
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

/// A file system that only this thread, and those that it starts, can see.
pub struct Mount(pub TempDir);

impl Mount {
    pub fn new(source: &str, kind: &str, options: &CStr) -> io::Result<Self> {
        use rustix::mount::{MountFlags, MountPropagationFlags as Spread, mount, mount_change};

        // SAFETY: the thread keeps sharing its descriptors and memory.
        unsafe { rustix::thread::unshare_unsafe(rustix::thread::UnshareFlags::NEWNS) }?;
        mount_change("/", Spread::PRIVATE | Spread::REC)?;
        let root = tempfile::tempdir()?;
        mount(source, root.path(), kind, MountFlags::empty(), options)?;
        Ok(Self(root))
    }
}

impl Drop for Mount {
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
    filter(number, libc::SECCOMP_RET_ERRNO | errno as u32);
}

/// As [`refuse`], but the call kills the process, as under systemd's `SystemCallFilter`.
pub fn kill_on(number: libc::c_long) {
    filter(number, libc::SECCOMP_RET_KILL_PROCESS);
}

fn filter(number: libc::c_long, action: u32) {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};

    let step = |code: u32, k, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        step(BPF_LD | BPF_W | BPF_ABS, std::mem::offset_of!(libc::seccomp_data, nr) as u32, 0),
        step(BPF_JMP | BPF_JEQ, number as u32, 1),
        step(BPF_RET, action, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true).unwrap();
    let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_TSYNC);
    // SAFETY: `program` and its filter outlive the call, which copies them.
    assert_eq!(unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) }, 0);
}
