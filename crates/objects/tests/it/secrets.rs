//! No key or signature reaches an error, a `Debug` form or a trace.

use std::{
    io,
    sync::{Arc, Mutex},
};

use foreread_objects::Location;
use object_rig::{ACCESS_KEY, Fault, Minio, Origin, SECRET_KEY, Server, settings};

use crate::rig::{Rig, attach, read_all};

const TOKEN: &str = "TokenOfTheSession";

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn assert_public(text: &str) {
    for secret in [ACCESS_KEY, SECRET_KEY, TOKEN] {
        assert!(!text.contains(secret), "{secret} is in: {text}");
    }
}

#[test]
fn failed_requests_give_nothing_away() {
    // Requests run on other threads, so only the process's subscriber sees them.
    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
    tracing::subscriber::set_global_default(
        subscriber.with_writer(move || writer.clone()).finish(),
    )
    .unwrap();

    let origin = Origin::start().unwrap();
    let rig = Rig::new(&origin, 10_000);
    let (address, name) = (rig.proxy.address(), &rig.name);
    let signed = format!("http://{address}/bucket/{name}?X-Amz-Signature={TOKEN}");
    // S3 repeats the request that it has refused.
    let echo = format!("<Error><Code>Denied</Code><Request>{ACCESS_KEY} {TOKEN}</Request></Error>");
    for url in [signed, format!("s3://bucket/{name}"), format!("az://bucket/{name}")] {
        let settings = settings(address).into_iter().chain([("AWS_SESSION_TOKEN", TOKEN.into())]);
        let location = Location::parse_with(&url, settings).unwrap();
        let mut once = [Fault::Disconnect, Fault::Refuse(503, echo.clone())].into_iter();
        rig.proxy.set_rule(move |_| once.next());
        let (object, file) = (location.open().unwrap(), attach(&location));
        assert_public(&format!("{location:?} {object:?} {:?} {file:?}", object.meta()));
        for status in [403, 400, 302] {
            let fault = Fault::Refuse(status, echo.clone());
            rig.proxy.set_rule(move |_| Some(fault.clone()));
            for error in [location.open().unwrap_err(), file.pool().pin(file.page(0)).unwrap_err()]
            {
                assert_public(&format!("{error} {error:?}"));
                assert!(error.to_string().contains(if status == 302 {
                    "redirect"
                } else {
                    "(Denied)"
                }));
            }
        }
        rig.proxy.set_rule(|_| None);
        assert!(read_all(&file) == rig.bytes);
    }
    let log = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    assert!(log.contains("backing off"), "the retries were not traced");
    assert_public(&log);
}

#[test]
fn refused_urls_and_settings_give_nothing_away() {
    let origin = Origin::start().unwrap();
    let (address, good) = (origin.address(), || settings(origin.address()));
    for url in [
        format!("s3://{ACCESS_KEY}:{SECRET_KEY}@bucket/name"),
        format!("s3://{ACCESS_KEY}:{TOKEN}/{SECRET_KEY}@bucket/name"),
        format!("s3://{ACCESS_KEY}:{TOKEN}?{SECRET_KEY}@bucket/name"),
        format!("s3://{ACCESS_KEY}:123/{SECRET_KEY}@bucket/name"),
        format!("s3://{ACCESS_KEY}:/{SECRET_KEY}@bucket/name"),
        format!("http://{TOKEN}@{address}/name"),
        format!("az://bucket/name?sig={TOKEN}"),
        format!("http://127.0.0.1:port/name?sig={TOKEN}"),
        format!("ftp://{address}/name?sig={TOKEN}"),
    ] {
        let error = Location::parse_with(&url, good()).unwrap_err();
        assert_public(&format!("{error} {error:?}"));
    }
    for (url, name, value) in [
        ("gs://bucket/name", "GOOGLE_SERVICE_ACCOUNT_KEY", format!("\"{TOKEN}\"")),
        ("gs://bucket/name", "GOOGLE_SERVICE_ACCOUNT_KEY", format!("\"\\u0041{TOKEN}\"\n")),
        (
            "gs://bucket/name",
            "GOOGLE_SERVICE_ACCOUNT",
            format!("{{\"private_key\": \"{TOKEN}\"}}\n"),
        ),
        ("gs://bucket/name", "GOOGLE_APPLICATION_CREDENTIALS", format!("{{\"key\": \"{TOKEN}\"}}")),
        (
            "az://bucket/name",
            "AZURE_STORAGE_ENDPOINT",
            format!("http://127.0.0.1:port/?sig={TOKEN}"),
        ),
    ] {
        let others = good().into_iter().filter(|(it, _)| *it != "GOOGLE_SERVICE_ACCOUNT_KEY");
        let error = Location::parse_with(url, others.chain([(name, value)])).unwrap_err();
        assert_public(&format!("{error} {error:?}"));
    }
}

#[test]
#[ignore = "needs FOREREAD_MINIO"]
fn a_real_server_refuses_a_wrong_key() {
    let server = Minio::start().unwrap();
    server.put("a b+c", vec![7; 10_000]);
    let wrong =
        settings(server.address()).into_iter().chain([("AWS_SECRET_ACCESS_KEY", TOKEN.into())]);
    let error = Location::parse_with("s3://bucket/a b+c", wrong).unwrap().open().unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::PermissionDenied);
    assert!(error.to_string().ends_with("403 Forbidden (SignatureDoesNotMatch)"), "{error}");
}

/// A key that is read from a file often keeps its line's end.
#[test]
fn a_key_that_cannot_be_sent_is_refused_by_its_variable() {
    let origin = Origin::start().unwrap();
    origin.put("name", vec![0; 9]);
    for name in ["AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN", "AWS_REGION"] {
        let settings = settings(origin.address()).into_iter().chain([(name, format!("{TOKEN}\n"))]);
        let opened = Location::parse_with("s3://bucket/name", settings).and_then(|it| it.open());
        let message = opened.unwrap_err().to_string();
        assert_public(&message);
        assert!(message.contains(name), "{message}");
    }
}
