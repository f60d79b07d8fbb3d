//! An object of random bytes, behind a proxy.

use std::{io::Read, sync::Arc, thread, time::Duration};

use bufmgr::{File, FileOptions, Pool};
use foreread_objects::{
    Location,
    object_store::{
        BackoffConfig, RetryConfig,
        aws::{AmazonS3, AmazonS3Builder},
        signer::Signer,
    },
};
use object_rig::{BUCKET, Link, Proxy, Server, bucket_at, settings};
use read_stream::Reader;
use tokio::runtime::Builder;

pub const PAGE: usize = 4096;

pub fn random_bytes(len: usize, seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

pub fn pool() -> Pool {
    Pool::builder().page_size(PAGE).memory(16 << 20).build().unwrap()
}

pub fn attach(location: &Location) -> File {
    pool().attach(location.open().unwrap(), FileOptions::read_only().any_length()).unwrap()
}

pub fn read_all(file: &File) -> Vec<u8> {
    let mut bytes = Vec::new();
    Reader::new(file).read_to_end(&mut bytes).unwrap();
    bytes
}

pub struct Rig {
    pub proxy: Proxy,
    /// That of the test, so that tests can share a server.
    pub name: String,
    pub bytes: Vec<u8>,
}

impl Rig {
    pub fn new(server: &dyn Server, len: usize) -> Self {
        let (name, bytes) = (thread::current().name().unwrap().to_owned(), random_bytes(len, 1));
        server.put(&name, bytes.clone());
        Self { proxy: Proxy::start(server.address(), Link::default()).unwrap(), name, bytes }
    }

    /// The object, with default settings.
    pub fn location(&self) -> Location {
        bucket_at(self.proxy.address()).join(&self.name).unwrap()
    }

    /// The object, through a client that waits a millisecond before each of `retries`.
    pub fn impatient(&self, retries: usize) -> Location {
        let pause = Duration::from_millis(1);
        let backoff = BackoffConfig { init_backoff: pause, max_backoff: 2 * pause, base: 2.0 };
        let retry = RetryConfig { backoff, max_retries: retries, ..RetryConfig::default() };
        Location::new(Arc::new(self.client(retry)), &self.name).unwrap()
    }

    /// The object, by a signed URL. That signs no header, so the proxy may hide some.
    pub fn signed(&self) -> Location {
        let (client, path) = (self.client(RetryConfig::default()), self.name.as_str().into());
        let url = client.signed_url(http::Method::GET, &path, Duration::from_secs(3600));
        let url = Builder::new_current_thread().build().unwrap().block_on(url).unwrap();
        Location::parse_with(url.as_str(), settings(self.proxy.address())).unwrap()
    }

    fn client(&self, retry: RetryConfig) -> AmazonS3 {
        // Parsing a URL also chooses the cryptography that any client needs.
        self.location();
        let settings = settings(self.proxy.address()).into_iter();
        let builder = settings.filter(|(name, _)| name.starts_with("AWS_")).fold(
            AmazonS3Builder::new().with_bucket_name(BUCKET).with_allow_http(true),
            |builder, (name, value)| {
                builder.with_config(name.to_lowercase().parse().unwrap(), value)
            },
        );
        builder.with_retry(retry).build().unwrap()
    }
}
