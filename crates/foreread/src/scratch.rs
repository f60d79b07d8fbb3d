//! Files and folders that go away unless the work that they are for succeeds.
//!
//! An error drops them. A signal runs no destructors, so they are also kept in a list, which a
//! thread goes through before it lets the signal end the process.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, io, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXCPU, SIGXFSZ};
use signal_hook::iterator::Signals;

/// The signals with which a terminal, a service manager or a resource limit ends a process.
const ENDING_SIGNALS: [i32; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXCPU, SIGXFSZ];

static LIST: Mutex<List> = Mutex::new(List { paths: Vec::new(), is_watched: false });

struct List {
    paths: Vec<PathBuf>,
    /// Whether the thread that waits for signals has started.
    is_watched: bool,
}

fn list() -> MutexGuard<'static, List> {
    LIST.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A file or folder that is removed when this is dropped, or when a signal ends the process.
pub struct Scratch(PathBuf);

impl Scratch {
    /// Takes charge of the path that `make` creates. No signal is acted on between the two.
    pub fn new<T>(make: impl FnOnce() -> io::Result<(T, PathBuf)>) -> io::Result<(T, Self)> {
        let mut list = list();
        if !list.is_watched {
            watch_signals()?;
            list.is_watched = true;
        }
        let (made, path) = make()?;
        list.paths.push(path.clone());
        Ok((made, Self(path)))
    }

    /// A new folder in `parent`, whose name starts with `prefix`.
    pub fn folder(parent: &Path, prefix: &str) -> io::Result<Self> {
        let make = || Ok(((), tempfile::TempDir::with_prefix_in(prefix, parent)?.keep()));
        Ok(Self::new(make)?.1)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Leaves whatever is at the path alone from now on.
    pub fn keep(self) {
        list().paths.retain(|path| *path != self.0);
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let mut list = list();
        if let Some(index) = list.paths.iter().position(|path| *path == self.0) {
            remove(&list.paths.swap_remove(index));
        }
    }
}

/// Runs `work` to its end before any signal is acted on. It must not make, keep or drop a
/// [`Scratch`].
pub fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    let _list = list();
    work()
}

fn remove(path: &Path) {
    if fs::remove_file(path).is_err() {
        // After a signal, the main thread may still be adding files to the folder.
        let has_grown = |error: io::Error| error.kind() == io::ErrorKind::DirectoryNotEmpty;
        let _ = (0..100).all(|_| fs::remove_dir_all(path).is_err_and(has_grown));
    }
}

fn watch_signals() -> io::Result<()> {
    let ignored = ignored_signals();
    let wanted = ENDING_SIGNALS.into_iter().filter(|signal| ignored & (1 << (signal - 1)) == 0);
    let mut signals = Signals::new(wanted)?;
    let watch = move || {
        let Some(signal) = signals.forever().next() else { return };
        // The list stays locked until the process has ended, so nothing more is made or published.
        let list = list();
        list.paths.iter().for_each(|path| remove(path));
        // A shell stops a loop only if the command dies of the signal itself.
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    };
    thread::Builder::new().name("signals".into()).spawn(watch).map(drop)
}

/// The signals that our parent has turned off, as `nohup` does. Bit 0 stands for signal 1.
fn ignored_signals() -> u128 {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0)
}
