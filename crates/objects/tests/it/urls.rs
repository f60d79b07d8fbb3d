//! Each kind of URL leads to its object.

use foreread_objects::Location;
use object_rig::{Origin, Server, settings};

use crate::rig::{attach, random_bytes, read_all};

#[test]
fn every_scheme_reads_names_that_need_escaping() {
    let (origin, bytes) = (Origin::start().unwrap(), random_bytes(20_001, 1));
    let parse = |url: &str| Location::parse_with(url, settings(origin.address())).unwrap();
    origin.put("in/a b?é%.db", bytes.clone());
    origin.put("in/empty", Vec::new());
    let web = format!("http://{}/bucket", origin.address());
    for bucket in ["s3://bucket", "S3://bucket", "gs://bucket", "az://bucket", &web] {
        let places = [
            parse(&format!("{bucket}/in/a%20b%3Fé%25.db")),
            parse(&format!("{bucket}/in/")).join("a b?é%.db").unwrap(),
            parse(bucket).join("in").unwrap().join("a b?é%.db").unwrap(),
        ];
        for location in places {
            assert!(read_all(&attach(&location)) == bytes, "{location:?}");
        }
        assert_eq!(attach(&parse(&format!("{bucket}/in/empty"))).byte_count(), 0);
    }
}

#[test]
fn bad_urls_are_refused_by_their_cause() {
    let origin = Origin::start().unwrap();
    let parse = |url| Location::parse_with(url, settings(origin.address()));
    for (url, cause) in [
        ("data/file", "it is not an s3://"),
        ("s3:///name", "it names no bucket"),
        ("s3://bucket/a//b", "empty path segment"),
        ("s3://bucket//name", "empty path segment"),
        ("s3://bucket/name?versionId=3", "give settings in AWS_* variables"),
        ("s3://127.0.0.1:9000/bucket/name", "give a server's address in AWS_* variables"),
        ("s3://bucket/old/../name", "has . or .. for a folder"),
        ("s3://bucket/%2E/name", "has . or .. for a folder"),
        ("s3://bucket/na\tme", "control character"),
        ("http://", "it is not a valid URL"),
    ] {
        let message = parse(url).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert!(parse("s3://bucket/folder").unwrap().join("../other").is_err());
    let bucket = parse("s3://bucket/").unwrap().open().unwrap_err().to_string();
    assert!(bucket.ends_with("it is a bucket, not an object"), "{bucket}");
    let are_urls = ["s3://b/n", "HTTPS://h", "s3:/b", "./s3://b", "file"].map(Location::is_url);
    assert_eq!(are_urls, [true, true, false, false, false]);
}

#[test]
fn a_last_slash_or_space_is_not_lost() {
    let origin = Origin::start().unwrap();
    for (name, length) in [("file", 1), ("file/", 2), ("file ", 3), ("file/part", 4)] {
        origin.put(name, vec![0; length]);
    }
    let parse = |url: &str| Location::parse_with(url, settings(origin.address())).unwrap();
    let web = format!("http://{}/bucket", origin.address());
    let places = [
        parse(&format!("{web}/file?id=7")),
        parse(&format!("{web}/file/?id=7")),
        parse("s3://bucket/file "),
        parse(&format!("{web}/file/?id=7")).join("part").unwrap(),
    ];
    assert_eq!(places.map(|it| it.open().unwrap().meta().size), [1, 2, 3, 4]);

    let folder = parse("s3://bucket/file/");
    assert!(folder.open().unwrap_err().to_string().ends_with("it is a folder, not an object"));
    assert_eq!(folder.join("part").unwrap().open().unwrap().meta().size, 4);
}

#[test]
fn an_object_whose_file_was_closed_cannot_be_attached_again() {
    let origin = Origin::start().unwrap();
    origin.put("file", vec![0; 8192]);
    let location = Location::parse_with("s3://bucket/file", settings(origin.address())).unwrap();
    let object = std::sync::Arc::new(location.open().unwrap());
    let pool = bufmgr::Pool::builder().memory(1 << 20).build().unwrap();
    let attach = || pool.attach(object.clone(), bufmgr::FileOptions::read_only());
    attach().unwrap().close().unwrap();
    assert!(attach().unwrap_err().to_string().contains("open the object again"));
}

#[test]
fn an_endpoint_without_a_scheme_is_refused_by_its_variable() {
    let origin = Origin::start().unwrap();
    let bare = [("AWS_ENDPOINT_URL", origin.address().to_string())];
    let parse =
        |url| Location::parse_with(url, settings(origin.address()).into_iter().chain(bare.clone()));
    let message = parse("s3://bucket/name").unwrap_err().to_string();
    assert!(message.contains("AWS_ENDPOINT_URL must be a URL"), "{message}");
    parse("az://bucket/name").unwrap();
}

/// The certificates are found through variables, so the test runs itself again with other values.
#[test]
#[cfg(target_os = "linux")]
fn a_machine_without_ca_certificates_is_told_so() {
    use std::{env, process::Command, thread};

    const NO_CERTIFICATES: &str = "/dev/null";
    if env::var_os("SSL_CERT_FILE").is_none_or(|it| it != NO_CERTIFICATES) {
        let mut again = Command::new(env::current_exe().unwrap());
        again.args(["--exact", thread::current().name().unwrap()]);
        again.env("SSL_CERT_FILE", NO_CERTIFICATES).env_remove("SSL_CERT_DIR");
        let output = again.output().unwrap();
        return assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
    }
    let origin = Origin::start().unwrap();
    origin.put("name", vec![0; 7]);
    for url in ["s3://bucket/name", &format!("http://{}/bucket/name", origin.address())] {
        let mut settings = settings(origin.address());
        let message = Location::parse_with(url, settings.clone()).unwrap_err().to_string();
        assert!(message.contains("No CA certificates"), "{message}");
        settings.push(("disable_system_certificates", "true".into()));
        assert_eq!(Location::parse_with(url, settings).unwrap().open().unwrap().meta().size, 7);
    }
}
