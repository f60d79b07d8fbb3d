//! An output never costs the user a file that was there before.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Command, Stdio};

use crate::command::{Ended, Folder};

fn append_to(folder: &Folder, name: &str) -> File {
    File::options().append(true).open(folder.path(name)).unwrap()
}

#[test]
fn an_output_that_the_shell_opened_is_added_to() {
    let (folder, _) = Folder::with_data(4);
    symlink("/dev/stderr", folder.path("link")).unwrap();
    for options in [
        "--stats /dev/stderr 2>>log",
        "--stats /dev/fd/2 2>>log",
        "--stats /proc/self/fd/1 >>log",
        "--stats /dev/fd/7 7>>log",
        "--stats link 2>>log",
        "--stats log 2>>log",
        "--stats log >>log",
    ] {
        folder.write("log", "yesterday\n");
        let ended = Ended::of(&mut folder.shell(&format!("\"$0\" replay data {options}")));
        assert_eq!(ended.code, Some(0), "{options}: {ended:?}");
        let log = String::from_utf8(folder.read("log")).unwrap();
        assert!(log.starts_with("yesterday\n") && log.contains("\"pages\":4"), "{options}: {log}");
    }
}

#[test]
fn stats_and_the_summary_share_standard_error_without_overwriting_each_other() {
    let (folder, _) = Folder::with_data(4);
    Ended::of(&mut folder.shell("\"$0\" replay data --device nvme --stats /dev/stderr 2>log"));
    let log = String::from_utf8(folder.read("log")).unwrap();
    assert!(log.starts_with("{\"engine\"") && log.contains("}\n4 pages in"), "{log}");
}

#[test]
fn standard_output_that_leads_to_an_input_is_refused() {
    let (folder, data) = Folder::with_data(4);
    for arguments in ["replay data --stats -", "replay data --trace /dev/fd/1"] {
        let ended = Ended::of(folder.command(arguments).stdout(append_to(&folder, "data")));
        assert!(ended.code == Some(2) && ended.stderr.contains("also an input"), "{ended:?}");
        assert!(folder.read("data") == data);
    }
}

#[test]
fn a_failed_run_leaves_old_files_whole_and_no_half_made_page() {
    let (folder, _) = Folder::with_data(4);
    folder.output("replay data --trace trace");
    folder.write("far", "1\n4\n");
    folder.write("old", "old");
    folder.write("older", "older");
    let names = folder.names();
    for arguments in [
        "sweep data --blocks far --html old",
        "sweep data --blocks far --html new",
        "replay data --blocks far --stats old --trace older",
        "replay data --stats old --trace /dev/full",
        "replay data --stats /dev/full --trace old",
        "replay data --stats new --trace absent/trace",
        "replay data --stats new --trace ./new",
        "report trace --perfetto old --html /dev/full",
        "report trace --perfetto /dev/full --html old",
        "report trace --perfetto new --html /dev/full",
    ] {
        assert_ne!(folder.run(arguments).code, Some(0), "{arguments}");
        assert!(folder.read("old") == b"old" && folder.read("older") == b"older", "{arguments}");
        assert_eq!(folder.names(), names, "{arguments}");
    }
}

#[test]
fn a_new_trace_of_a_failed_run_can_be_reported() {
    let (folder, _) = Folder::with_data(4);
    folder.write("far", "1\n4\n");
    assert_eq!(folder.run("replay data --blocks far --trace new").code, Some(1));
    assert_eq!(folder.json("report new --json")["reads"], 1);
}

#[test]
fn a_trace_is_kept_when_the_reader_of_the_other_results_leaves() {
    let (folder, _) = Folder::with_data(4);
    for options in ["--digest", "--stats -"] {
        folder.write("old", "old");
        let (_, closed) = std::io::pipe().unwrap();
        let mut command = folder.command(&format!("replay data --trace old {options}"));
        assert_eq!(Ended::of(command.stdout(closed)).code, Some(0));
        folder.output("report old");
    }
}

#[test]
fn a_closed_standard_output_spares_the_other_outputs_and_any_other_closed_pipe_is_an_error() {
    let (folder, _) = Folder::with_data(4);
    folder.output("replay data --trace trace");
    let closed = || std::io::pipe().unwrap().1;
    let code = |arguments| Ended::of(folder.command(arguments).stdout(closed())).code;
    assert_eq!(code("report trace --html - --blocks list"), Some(0));
    assert!(!folder.read("list").is_empty());
    assert_eq!(code("report trace --perfetto - --html page"), Some(1));
    assert_eq!(code("demo --rows 100 --dir demo"), Some(0));
    assert!(fs::read_dir(folder.path("demo")).unwrap().count() > 1);

    let mut command = folder.command("replay data --stats /dev/stderr");
    assert_eq!(command.stderr(closed()).status().unwrap().code(), Some(1));
}

#[test]
fn a_replaced_file_keeps_its_permissions_and_the_links_to_it() {
    let (folder, _) = Folder::with_data(4);
    fs::create_dir(folder.path("results")).unwrap();
    folder.write("results/old", "a long line\n".repeat(100));
    fs::set_permissions(folder.path("results/old"), Permissions::from_mode(0o640)).unwrap();
    for name in ["old", "new"] {
        symlink(format!("results/{name}"), folder.path(name)).unwrap();
        folder.output(&format!("replay data --stats {name}"));
        assert!(folder.path(name).is_symlink());
        serde_json::from_slice::<serde_json::Value>(&folder.read(name)).unwrap();
    }
    assert_eq!(fs::metadata(folder.path("old")).unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
#[ignore = "needs root, to mount"]
fn a_file_that_cannot_be_renamed_over_is_still_replaced() {
    let (folder, _) = Folder::with_data(4);
    fs::create_dir(folder.path("box")).unwrap();
    folder.write("box/mounted", "");
    // A container is given a file in this way, often in a folder that it cannot write.
    for prepare in ["true", "mount --bind -o ro box box"] {
        folder.write("old", "a long line\n".repeat(100));
        let script = format!(
            "{prepare} && mount --bind old box/mounted && \"$0\" replay data --stats box/mounted"
        );
        let mut command = Command::new("unshare");
        command.args(["--mount", "sh", "-c", &script, env!("CARGO_BIN_EXE_foreread")]);
        let ended = Ended::of(command.current_dir(folder.path("")));
        assert_eq!(ended.code, Some(0), "{ended:?}");
        serde_json::from_slice::<serde_json::Value>(&folder.read("old")).unwrap();
        assert_eq!(fs::read_dir(folder.path("box")).unwrap().count(), 1);
    }
}

/// A block device whose bytes are in a file of the test's own.
struct LoopDevice(String);

impl Drop for LoopDevice {
    fn drop(&mut self) {
        let _ = Command::new("losetup").args(["--detach", &self.0]).stderr(Stdio::null()).status();
    }
}

#[test]
#[ignore = "needs root and loop devices"]
fn a_block_device_is_never_an_output() {
    let (folder, data) = Folder::with_data(16);
    folder.write("image", &data);
    folder.output("replay data --trace trace");
    let attached = Ended::of(&mut folder.shell("losetup --find --show image"));
    assert_eq!(attached.code, Some(0), "{attached:?}");
    let device = LoopDevice(attached.stdout.trim().to_owned());
    symlink(&device.0, folder.path("device")).unwrap();
    for arguments in [
        "replay device --trace device",
        "replay data --stats device",
        "replay data --stats - 1<>device",
        "sweep data --html device",
        "report trace --perfetto device",
    ] {
        let ended = Ended::of(&mut folder.shell(&format!("\"$0\" {arguments}")));
        assert!(ended.code == Some(2) && ended.stderr.contains("block device"), "{ended:?}");
        assert!(folder.read("device") == data, "{arguments}");
    }
}
