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
        ("s3://bucket/name?versionId=3", "give settings in AWS_* variables"),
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
