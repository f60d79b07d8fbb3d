//! The server, the link to it, and a client for each side.

use std::sync::Arc;

use anyhow::Result;
use bufmgr::{File, FileOptions, Pool};
use foreread_objects::Location;
use object_rig::{Link, Minio, Proxy, Server, bucket_at};
use object_store::ObjectStore;
use read_stream::ReadStream;
use tokio::runtime::Runtime;

/// The pool's default page size.
pub const PAGE: u64 = 8192;

pub struct Bucket {
    pub server: Minio,
    pub proxy: Proxy,
    /// Foreread's client. Like the peers', it keeps its connections from run to run.
    pub location: Location,
    /// The peers' client, and the runtime that they run on.
    pub store: Arc<dyn ObjectStore>,
    pub runtime: Runtime,
}

impl Bucket {
    pub fn start() -> Result<Self> {
        let server = Minio::start()?;
        let proxy = Proxy::start(server.address(), Link::OBJECT_STORE)?;
        let location = bucket_at(proxy.address());
        let store = bucket_at(proxy.address()).store_and_path().0.clone();
        Ok(Self { server, proxy, location, store, runtime: Runtime::new()? })
    }

    pub fn put_random(&self, name: &str, pages: u64) {
        let mut bytes = vec![0; (pages * PAGE) as usize];
        fastrand::Rng::with_seed(pages).fill(&mut bytes);
        self.server.put(name, bytes);
    }

    /// An object, in a new pool with default settings, which knows nothing of the device.
    pub fn open(&self, name: &str) -> Result<File> {
        let object = self.location.join(name)?.open()?;
        Ok(Pool::builder().build()?.attach(object, FileOptions::read_only().any_length())?)
    }
}

/// Adds up the first byte of each of `blocks`, through a stream that is given no hint.
pub fn stream(file: &File, blocks: &[u64]) -> Result<u64> {
    let mut stream = ReadStream::new(file.pool(), blocks.iter().map(|&it| (file.page(it), ())));
    let mut sum = 0;
    while let Some((page, ())) = stream.next_page()? {
        sum += u64::from(page[0]);
    }
    Ok(sum)
}
