//! `replay`, `sweep`, `list` and `scan` on URLs, against the same commands on local files.

use std::fs;
use std::path::Path;
use std::sync::mpsc;

use object_rig::{Fault, Link, Minio, Origin, Proxy, Server, settings};
use serde_json::Value;

use crate::command::{Ended, Folder, PAGE};
use crate::fixture;
use crate::scan::wrong_cases;

fn proxy_to(server: &dyn Server) -> Proxy {
    Proxy::start(server.address(), Link::default()).unwrap()
}

/// The command's only variables are those that lead to `proxy`.
fn run(folder: &Folder, proxy: &Proxy, arguments: &str) -> Ended {
    Ended::of(folder.command(arguments).env_clear().envs(settings(proxy.address())))
}

fn upload(server: &dyn Server, path: &Path, name: &str) {
    let Ok(entries) = path.read_dir() else { return server.put(name, fs::read(path).unwrap()) };
    for entry in entries.map(Result::unwrap) {
        upload(server, &entry.path(), &format!("{name}/{}", entry.file_name().display()));
    }
}

/// A server that has the fixture's cluster at `s3://bucket/data`, and a folder to run in.
fn with_cluster() -> (Origin, tempfile::TempDir, Folder) {
    let (origin, copy) = (Origin::start().unwrap(), fixture::unpack());
    upload(&origin, &copy.path().join("data"), "data");
    (origin, copy, Folder::new())
}

#[test]
fn replay_and_sweep_take_every_scheme_and_keep_its_signature_to_themselves() {
    let ((folder, data), origin) = (Folder::with_data(64), Origin::start().unwrap());
    origin.put("data", data);
    let proxy = proxy_to(&origin);
    let digest = folder.output("replay data --pattern jitter --digest");
    let signed = format!("http://{}/bucket/data?signature=Hush", proxy.address());
    for url in ["s3://bucket/data", "gs://bucket/data", "az://bucket/data", &signed] {
        let options = "--pattern jitter --digest --trace trace --stats stats";
        let replay = run(&folder, &proxy, &format!("replay {url} {options}"));
        assert_eq!(replay.stdout, digest, "{replay:?}");
        assert!(replay.stderr.contains("(object storage)") && replay.stderr.contains("requests"));
        let stats: Value = serde_json::from_slice(&folder.read("stats")).unwrap();
        assert_eq!(stats["engine"], "objects");

        let sweep = run(&folder, &proxy, &format!("sweep {url} --pattern random --html page"));
        assert!(sweep.stdout.contains("/bucket/data via object storage"), "{sweep:?}");
        let report = folder.output("report trace");
        let kept =
            ["trace", "page"].map(|it| String::from_utf8_lossy(&folder.read(it)).into_owned());
        assert!(!format!("{replay:?} {sweep:?} {report} {kept:?}").contains("Hush"));
    }
}

#[test]
fn what_cannot_be_done_with_a_url_is_refused() {
    let (folder, origin) = (Folder::new(), Origin::start().unwrap());
    let proxy = proxy_to(&origin);
    for (arguments, code, cause) in [
        ("replay s3://bucket/absent", 1, "cannot open s3://bucket/absent: the server answered 404"),
        ("replay s3://bucket/name --device cloud", 2, "--device is for local files"),
        ("sweep s3://bucket/name --direct", 2, "--direct is for local files"),
        ("replay s3://key:Hush@bucket/name", 2, "cannot open s3://bucket/name: a URL may not"),
        ("replay s3a://bucket/name?sig=Hush", 2, "s3a://bucket/name: it is not an s3://"),
        ("mix s3://bucket/name?sig=Hush", 2, "mix takes a local file"),
        ("scan s3://bucket/absent orders", 1, "it has no PG_VERSION file"),
    ] {
        let ended = run(&folder, &proxy, arguments);
        assert!(ended.code == Some(code) && ended.stderr.contains(cause), "{arguments}: {ended:?}");
        assert!(!ended.stderr.contains("Hush"));
    }
}

#[test]
fn every_case_of_scan_is_right_or_refused_by_url_too() {
    let (origin, copy, _) = with_cluster();
    let wrong = wrong_cases(&copy, "s3://bucket/data", &settings(origin.address()), 1);
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
#[ignore = "needs FOREREAD_MINIO"]
fn scans_are_right_on_a_real_server() {
    let (server, copy) = (Minio::start().unwrap(), fixture::unpack());
    upload(&server, &copy.path().join("data"), "data");
    let wrong = wrong_cases(&copy, "s3://bucket/data/", &settings(server.address()), 7);
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn list_gives_what_it_does_locally() {
    let (origin, copy, folder) = with_cluster();
    let local = folder.output(&format!("list {}/data --db postgres", copy.path().display()));
    let remote = run(&folder, &proxy_to(&origin), "list s3://bucket/data --db postgres");
    assert_eq!(remote.stdout, local, "{}", remote.stderr);
}

/// The first segment of the table `history`, as an object's name.
fn history(folder: &Folder, proxy: &Proxy) -> String {
    let (seen, paths) = mpsc::channel();
    proxy.set_rule(move |request| {
        let _ = seen.send(request.line.split(' ').nth(1)?.to_owned());
        None
    });
    run(folder, proxy, "scan s3://bucket/data history --count");
    let last =
        paths.try_iter().filter(|it| it.contains("/base/") && !it.contains(['.', '_'])).last();
    last.unwrap().strip_prefix("/bucket/").unwrap().into()
}

#[test]
fn a_scan_reads_only_what_its_query_needs() {
    let (origin, copy, folder) = with_cluster();
    let proxy = proxy_to(&origin);
    let table = history(&folder, &proxy);
    // Pages of zeroes hold no rows.
    let mut longer = fs::read(copy.path().join(&table)).unwrap();
    longer.resize(8192 * PAGE, 0);
    origin.put(&table, longer);
    proxy.take_counts();
    let query = "scan s3://bucket/data history --index history_id --where id<=100 --count";
    assert_eq!(run(&folder, &proxy, query).stdout, "100\n");
    let counts = proxy.take_counts();
    assert!(counts.requests < 200 && counts.bytes < 8 << 20, "{counts:?}");
}

#[test]
fn a_cluster_that_may_be_incomplete_is_refused() {
    let (origin, _copy, folder) = with_cluster();
    let proxy = proxy_to(&origin);
    let table = history(&folder, &proxy);
    let refusal = || {
        let ended = run(&folder, &proxy, "scan s3://bucket/data history --count");
        assert!(ended.code == Some(1) && ended.stdout.is_empty(), "{ended:?}");
        ended.stderr
    };
    for (stray, cause) in [
        ("data/backup_label".into(), "is a backup that has not been recovered".into()),
        ("data/postmaster.pid".into(), "a server may be running".into()),
        (format!("{table}.1"), format!("{table}: the segment is short or missing")),
        (format!("{table}.2"), format!("{table}.1: the segment is short or missing")),
    ] {
        origin.put(&stray, vec![0; PAGE]);
        let message = refusal();
        assert!(message.contains(&cause), "{message}");
        origin.delete(&stray);
    }
    // A file that may not be looked for might be there.
    proxy.set_rule(|it| it.line.contains("standby").then(|| Fault::Refuse(403, String::new())));
    assert!(refusal().contains("standby.signal: the server answered 403"));
}

#[test]
fn a_signed_url_in_the_wrong_place_is_not_printed() {
    let folder = Folder::new();
    for arguments in ["report URL", "report a b URL", "bench --blocks=URL", "bench --pages URL"] {
        let arguments = arguments.replace("URL", "http://127.0.0.1:1/object?sig=SECRET");
        let ended = Ended::of(&mut folder.command(&arguments));
        assert!(ended.code > Some(0) && !ended.stderr.contains("SECRET"), "{ended:?}");
        assert!(ended.stderr.contains("/object"), "{ended:?}");
    }
}
