//! `foreread scan`, on a cluster that PostgreSQL wrote, against PostgreSQL's answers.

use std::fs;
use std::io::Read;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::command::{Ended, number};
use crate::fixture;

const CASES: &str = include_str!("../../../pgdata/tests/fixture/cases.txt");

/// `arguments` are split as a shell would split them.
fn scan(copy: &TempDir, arguments: &str) -> Command {
    scan_of(copy, "data", arguments)
}

fn scan_of(copy: &TempDir, directory: &str, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_foreread"));
    command.args(["scan", directory]).args(shlex::split(arguments).unwrap()).current_dir(copy);
    command
}

#[test]
fn every_case_is_right_or_refused() {
    let wrong = wrong_cases(&fixture::unpack(), "data", &[], 1);
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// Runs every `step`th case on the cluster at `directory`, with only `variables` set.
pub fn wrong_cases(
    copy: &TempDir,
    directory: &str,
    variables: &[(&str, String)],
    step: usize,
) -> Vec<String> {
    let lines: Vec<_> = CASES.lines().filter(|line| line.starts_with(['s', ' '])).collect();
    assert!(lines.len() > 200);
    let mut wrong = Vec::new();
    for (index, [command, outcome]) in lines.as_chunks().0.iter().enumerate().step_by(step) {
        // Only a local file can be on a simulated device.
        if directory.contains("://") && command.contains("--device") {
            continue;
        }
        let mut scan = scan_of(copy, directory, command.strip_prefix("scan ").unwrap());
        let output = scan.env_clear().envs(variables.iter().cloned()).output().unwrap();
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
        let right = match outcome.strip_prefix("    refused: ") {
            Some(cause) => {
                let one_message = stderr.contains(cause) && stderr.lines().count() == 1;
                output.status.code() == Some(1) && stdout.is_empty() && one_message
            }
            None => {
                let expected = fs::read(copy.path().join(format!("expected/{}", index + 1)));
                output.status.success() && output.stdout == expected.unwrap()
            }
        };
        if !right {
            wrong.push(format!("case {}: {command}\n{outcome}\n{stdout:.2000}{stderr}", index + 1));
        }
    }
    wrong
}

#[test]
fn stats_count_the_run_alone_and_a_repeat_is_cached() {
    let copy = fixture::unpack();
    for access in ["", "--index history_id", "--bitmap history_id", "--no-readahead"] {
        let arguments =
            format!("history --where 'id <= 100' --count --repeat 2 --stats - {access}");
        let printed = Ended::of(&mut scan(&copy, &arguments)).stdout;
        let lines: Vec<Value> = printed.lines().map(|line| line.parse().unwrap()).collect();
        let [count, cold, again, cached] = &lines[..] else { panic!("{printed}") };
        assert_eq!([count, again, &cold["rows"], &cached["rows"]], [100; 4]);
        assert!(number(&cold["reads"]) > 0.0 && number(&cold["pages_read"]) < 40.0, "{printed}");
        assert_eq!(cached["reads"], 0);
    }
}

#[test]
fn wrong_arguments_exit_with_2_and_no_file_of_the_cluster_is_written() {
    let copy = fixture::unpack();
    for (link, outside) in [("pg_tblspc/7", "space"), ("pg_wal", "log")] {
        let (link, outside) = (copy.path().join("data").join(link), copy.path().join(outside));
        fs::create_dir_all(outside.join("PG_18_202506291")).unwrap();
        fs::write(outside.join("PG_18_202506291/file"), "precious").unwrap();
        _ = fs::remove_dir_all(&link);
        std::os::unix::fs::symlink(outside, link).unwrap();
    }
    std::os::unix::fs::symlink("data/new", copy.path().join("dangling")).unwrap();
    for (arguments, cause) in [
        ("--stats data/pg_tblspc/7/PG_18_202506291/file", "in DATADIR"),
        ("--trace space/PG_18_202506291/file", "in DATADIR"),
        ("--stats log/PG_18_202506291/file", "in DATADIR"),
        ("--where 'id == 1'", "COLUMN OP VALUE"),
        ("--threads 0", "from 1 to 256"),
        ("--partial", "--index"),
        ("--where 'id ='", "value is missing"),
        ("--count --sum id", "cannot be used with"),
        ("--index history_id --bitmap history_id", "cannot be used with"),
        ("--stats data/PG_VERSION", "in DATADIR"),
        ("--stats data/new", "in DATADIR"),
        ("--trace dangling", "in DATADIR"),
        ("--trace data/global/../PG_VERSION", "in DATADIR"),
    ] {
        let ended = Ended::of(&mut scan(&copy, &format!("history {arguments}")));
        assert!(ended.code == Some(2) && ended.stderr.contains(cause), "{ended:?}");
    }
    assert_eq!(fs::read(copy.path().join("data/PG_VERSION")).unwrap(), b"18\n");
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let copy = fixture::unpack();
    for arguments in ["large", "sparse --threads 2"] {
        let mut command = scan(&copy, arguments);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}

#[test]
fn a_trace_of_a_scan_can_be_reported() {
    let copy = fixture::unpack();
    for arguments in ["history --index history_mixed --count --device cloud", "sparse --threads 2"]
    {
        let arguments = &format!("{arguments} --trace trace --stats stats");
        assert_eq!(Ended::of(&mut scan(&copy, arguments)).code, Some(0));
        let mut report = Command::new(env!("CARGO_BIN_EXE_foreread"));
        let report =
            Ended::of(report.args(["report", "trace", "--json"]).current_dir(&copy)).stdout;
        let stats = fs::read_to_string(copy.path().join("stats")).unwrap();
        let [report, stats] = [report, stats].map(|json| json.parse::<Value>().unwrap());
        assert_eq!(report["reads"], stats["reads"]);
    }
}

#[test]
fn few_descriptors_are_enough() {
    let copy = fixture::unpack();
    for arguments in
        ["large", "parent", "history --index history_mixed", "collated --where builtin=a"]
    {
        let mut shell = Command::new("sh");
        let script = format!("ulimit -n 32 && exec \"$0\" scan data {arguments}");
        let limited = Ended::of(
            shell.args(["-c", &script, env!("CARGO_BIN_EXE_foreread")]).current_dir(&copy),
        );
        assert_eq!(limited.code, Some(0), "{limited:?}");
        assert_eq!(limited.stdout, Ended::of(&mut scan(&copy, arguments)).stdout);
    }
}

/// Runs a scan of `history` with these bytes as its file of keys.
fn with_keys(copy: &TempDir, arguments: &str, keys: &[u8]) -> Ended {
    fs::write(copy.path().join("keys"), keys).unwrap();
    Ended::of(&mut scan(copy, &format!("history --keys keys {arguments}")))
}

#[test]
fn keys_give_their_rows_in_turn_however_the_file_was_saved() {
    let copy = fixture::unpack();
    let row = |id| Ended::of(&mut scan(&copy, &format!("history --where id={id}"))).stdout;
    let expected = [row(70), row(3), row(70)].concat();
    assert_eq!(expected.lines().count(), 3);
    let utf16 = "\u{feff}70\r\n3\r\n70\r\n".encode_utf16();
    for keys in [
        &b"70\n3\n-5\n99999999999999999999\n70\n"[..],
        b"70\r\n\r\n 3 \r\n  \r\n70",
        b"70\r3\r70\r",
        "\u{feff}\"70\"\n\u{feff}3\n70\n".as_bytes(),
        &Vec::from_iter(utf16.clone().flat_map(u16::to_le_bytes)),
        &Vec::from_iter(utf16.flat_map(u16::to_be_bytes)),
    ] {
        let ended = with_keys(&copy, "--index history_id", keys);
        assert!(ended.code == Some(0) && ended.stdout == expected, "{ended:?}");
    }
    assert_eq!(with_keys(&copy, "--bitmap history_id --count", b"70\n3\n70\n").stdout, "2\n");
    assert_eq!(with_keys(&copy, "--index-only history_id --count", b"").stdout, "0\n");

    fs::write(copy.path().join("keys"), "3\n").unwrap();
    let mut piped = scan(&copy, "history --index history_id --keys -");
    let piped = piped.stdin(fs::File::open(copy.path().join("keys")).unwrap()).output().unwrap();
    assert_eq!(piped.stdout, row(3).as_bytes());
}

#[test]
fn no_output_overwrites_the_file_of_keys() {
    let copy = fixture::unpack();
    for output in ["--stats", "--trace"] {
        let ended = with_keys(&copy, &format!("--index history_id {output} ./keys"), b"3\n");
        assert_eq!(ended.code, Some(2), "{ended:?}");
        assert_eq!(fs::read(copy.path().join("keys")).unwrap(), b"3\n");
    }
}

#[test]
fn a_bad_key_is_refused_by_its_line_before_any_row() {
    let copy = fixture::unpack();
    for (arguments, keys, cause) in [
        ("", &b"3\r\n\r\nid\r\n"[..], "keys: line 3: cannot look up \"id\" in column \"id\""),
        ("", b"3\n4,5\n", "line 2: cannot look up \"4,5\""),
        ("", b"\"3\n\"\n\"4\"x\n", "line 3: a key that starts with a quote"),
        ("", b"3\n\"4\n5\n", "line 2: a key that starts with a quote"),
        ("", b"3\n\xe9\n", "line 2: the key is not valid UTF-8"),
        ("", b"3\0\n\0", "line 1: a key cannot hold a zero byte"),
        ("", &vec![b'7'; 2 << 20], "line 1: the key is over 1 MiB"),
        ("--backward", b"3\n", "reverse the keys"),
    ] {
        let ended = with_keys(&copy, &format!("--index history_id {arguments}"), keys);
        assert!(
            ended.code == Some(1) && ended.stdout.is_empty() && ended.stderr.contains(cause),
            "{ended:?}"
        );
    }
    assert!(with_keys(&copy, "--index history_negated", b"3\n").stderr.contains("expression"));
    assert_eq!(with_keys(&copy, "", b"3\n").code, Some(2));
}
