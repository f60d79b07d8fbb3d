//! A command that a signal ends leaves nothing behind.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::command::Folder;

const SIGNALS: [Signal; 3] = [Signal::INT, Signal::TERM, Signal::HUP];

/// A running command, which does not outlive a failed test.
struct Running(Child);

impl Running {
    /// Starts `command`, and returns once it has made a file under `folder`, at any depth.
    fn until_it_writes(command: &mut Command, folder: &Folder) -> Self {
        let before = count_files(&folder.path(""));
        let mut running =
            Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        for _ in 0..30_000 {
            if count_files(&folder.path("")) > before {
                return running;
            }
            assert_eq!(running.0.try_wait().unwrap(), None, "it ended early");
            std::thread::sleep(Duration::from_millis(2));
        }
        panic!("it made no file");
    }

    fn send(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    fn end_with(mut self, signal: Signal) {
        self.send(signal);
        assert_eq!(self.0.wait().unwrap().signal(), Some(signal.as_raw()));
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn count_files(folder: &Path) -> usize {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.map(|path| if path.is_dir() { count_files(&path) } else { 1 }).sum()
}

/// The command with `arguments`, and with signals as `env` sets them for `handling`. The tests may
/// themselves have been started with some signals ignored.
fn command(folder: &Folder, handling: &str, arguments: &str) -> Command {
    folder.shell(&format!("TMPDIR=$PWD exec env --default-signal {handling} \"$0\" {arguments}"))
}

#[test]
fn an_interrupted_demo_leaves_nothing() {
    let folder = Folder::new();
    for signal in SIGNALS {
        let mut demo = command(&folder, "", "demo --rows 20000000");
        Running::until_it_writes(&mut demo, &folder).end_with(signal);
        assert_eq!(folder.names(), [""; 0]);
    }
}

#[test]
fn an_interrupted_demo_leaves_the_last_one_as_it_was() {
    let folder = Folder::new();
    folder.output("demo --dir . --rows 100");
    let (names, heap) = (folder.names(), folder.read("heap"));
    let mut demo = command(&folder, "", "demo --dir . --rows 20000000");
    Running::until_it_writes(&mut demo, &folder).end_with(Signal::INT);
    assert_eq!(folder.names(), names);
    assert!(folder.read("heap") == heap);
}

#[test]
fn an_interrupted_run_leaves_the_old_output_and_no_draft() {
    let (folder, _) = Folder::with_data(4);
    folder.write("old", "old");
    let runs = ["replay --trace old", "sweep --html old", "sweep --html new"];
    for (signal, arguments) in SIGNALS.into_iter().zip(runs) {
        let mut run = command(&folder, "", &format!("{arguments} data --work 60s"));
        Running::until_it_writes(&mut run, &folder).end_with(signal);
        assert_eq!(folder.names(), ["data", "old"]);
        assert_eq!(folder.read("old"), b"old");
    }
}

#[test]
fn a_signal_that_nohup_has_turned_off_stays_off() {
    let (folder, _) = Folder::with_data(4);
    folder.write("old", "old");
    let mut run = command(&folder, "--ignore-signal=HUP", "replay data --work 100ms --stats old");
    let mut running = Running::until_it_writes(&mut run, &folder);
    running.send(Signal::HUP);
    assert!(running.0.wait().unwrap().success());
    assert!(folder.read("old").starts_with(b"{"));
}

#[test]
fn an_interrupted_mix_leaves_no_scratch_file() {
    let folder = Folder::with_sparse_data(1000);
    let mut mix = command(&folder, "", "mix data --pool 1MiB --checkpoint --time 1min");
    Running::until_it_writes(&mut mix, &folder).end_with(Signal::INT);
    assert_eq!(folder.names(), ["data"]);
}
