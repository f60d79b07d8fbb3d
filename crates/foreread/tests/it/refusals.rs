//! Exit codes, and messages that name the cause.

use crate::command::{Ended, Folder, PAGE};

fn assert_refused(folder: &Folder, code: i32, cases: &[(&str, &str)]) {
    for (arguments, cause) in cases {
        let ended = folder.run(arguments);
        assert_eq!((ended.code, &*ended.stdout), (Some(code), ""), "{arguments}: {ended:?}");
        assert!(ended.stderr.contains(cause), "{arguments}: {ended:?}");
        assert_eq!(ended.stderr.matches("error: ").count(), 1, "{arguments}: {ended:?}");
    }
}

#[test]
fn wrong_arguments_exit_with_2() {
    let cases = [
        ("replay", "<FILE>"),
        ("replay data --pattern zigzag", "wide-jitter"),
        ("replay data --pattern random --blocks list", "--blocks"),
        ("replay data --direct --buffered", "--buffered"),
        ("replay data --io aio", "tokio-uring"),
        ("replay data --page-size 3000B", "--page-size"),
        ("replay data --page-size 128KiB", "--page-size"),
        ("replay data --page-size 8kB", "write KiB"),
        ("report - -", "both be standard input"),
        ("replay data --pool lots", "64MiB"),
        ("replay data --pool 0", "--pool"),
        ("replay data --pool 999999TiB", "--pool"),
        ("replay data --depth 0", "--depth"),
        ("replay data --depth 1000000000", "--depth"),
        ("replay data --repeat 0", "--repeat"),
        ("replay data --work 20", "20us"),
        ("replay data --device 2ms,0,500", "IOPS"),
        ("replay data --blocks - --warm -", "standard input"),
        ("sweep data --depth 4", "--depth"),
        ("replay data --stats - --trace /dev/stdout", "standard output"),
        ("report a b c", "'c'"),
        ("demo --rows 0", "--rows"),
    ];
    assert_refused(&Folder::with_data(4).0, 2, &cases);
}

#[test]
fn other_failures_exit_with_1() {
    let (folder, data) = Folder::with_data(4);
    folder.write("ragged", &data[..2 * PAGE + 100]);
    folder.write("far", "1\n4\n");
    folder.write("farthest", "18446744073709551615\n");
    folder.write("bad", "1\n\nthree\n");
    let cases = [
        ("replay absent", "absent"),
        ("replay .", "directory"),
        ("replay ragged", "block 2 of ragged is a partial page"),
        ("replay data --blocks far", "block 4 is past the end of data"),
        ("replay data --blocks far --no-readahead", "block 4 is past the end of data"),
        ("replay data --blocks farthest", "block 18446744073709551615 is past the end"),
        ("replay data --warm far", "block 4 is past the end of data"),
        ("replay data --blocks bad", "bad: line 3"),
        ("replay data --blocks data", "data: line "),
        ("replay data --blocks absent", "cannot open absent"),
        ("replay data --stats absent/stats", "cannot write absent/stats"),
        ("replay data --stats /dev/full", "cannot write /dev/full"),
        ("replay data --trace /dev/full", "cannot write /dev/full"),
        ("sweep data --blocks -", "no page had to be read"),
        ("report absent", "cannot open absent"),
        ("report data", "data: not a Foreread trace"),
    ];
    assert_refused(&folder, 1, &cases);
}

#[test]
fn no_output_overwrites_an_input() {
    let (folder, data) = Folder::with_data(4);
    std::fs::hard_link(folder.path("data"), folder.path("alias")).unwrap();
    folder.output("replay data --trace trace");
    let trace = folder.read("trace");
    let cases = [
        ("replay data --stats alias", "alias"),
        ("replay data --stats trace --trace ./data", "./data"),
        ("replay data --stats trace --trace trace", "trace"),
        ("sweep data --html data", "data"),
        ("report trace --html trace", "trace"),
        ("report trace --perfetto ./trace", "./trace"),
    ];
    assert_refused(&folder, 2, &cases);
    assert!(folder.read("data") == data && folder.read("trace") == trace);
}

#[test]
fn a_list_that_memory_cannot_hold_is_an_error() {
    let (folder, _) = Folder::with_data(4);
    for option in ["--blocks", "--warm"] {
        let script =
            format!("ulimit -d 50000; yes 1 | \"$0\" replay data --pool 1MiB --io sync {option} -");
        let ended = Ended::of(&mut folder.shell(&script));
        assert!(ended.code == Some(1) && ended.stderr.contains("memory"), "{ended:?}");
    }
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let (folder, _) = Folder::with_data(4);
    folder.output("replay data --trace trace");
    for arguments in [
        "replay data --stats -",
        "report trace",
        "report trace --perfetto -",
        "sweep data --device nvme",
    ] {
        let (_, closed) = std::io::pipe().unwrap();
        let ended = Ended::of(folder.command(arguments).stdout(closed));
        assert_eq!((ended.code, &*ended.stderr), (Some(0), ""), "{arguments}");
    }
}
