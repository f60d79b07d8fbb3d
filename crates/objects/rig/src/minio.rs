//! A real S3 server.

use std::{
    env, fs,
    io::{self, BufReader, Write},
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use foreread_objects::object_store::{ObjectStore, ObjectStoreExt, Result, path::Path};
use tempfile::TempDir;

use crate::{ACCESS_KEY, BUCKET, SECRET_KEY, Server, bucket_at, http::Head};

/// A start takes a second or two on an idle machine.
const PATIENCE: Duration = Duration::from_secs(120);

/// MinIO on loopback, with an empty [`BUCKET`]. Dropping it ends it and deletes its data.
pub struct Minio {
    process: Child,
    address: SocketAddr,
    folder: TempDir,
}

impl Minio {
    /// Starts the program that the variable `FOREREAD_MINIO` names, and waits until it serves.
    pub fn start() -> io::Result<Self> {
        let program = env::var_os("FOREREAD_MINIO")
            .ok_or_else(|| io::Error::other("FOREREAD_MINIO must name the program `minio`"))?;
        let folder = tempfile::tempdir()?;
        fs::create_dir_all(folder.path().join("data").join(BUCKET))?;
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let log = fs::File::create(folder.path().join("log"))?;
        let process = Command::new(program)
            .args(["server", "data", "--quiet", "--address", &address.to_string()])
            .current_dir(&folder)
            .env_clear()
            .env("HOME", folder.path())
            .envs([("MINIO_ROOT_USER", ACCESS_KEY), ("MINIO_ROOT_PASSWORD", SECRET_KEY)])
            .envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off")])
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()?;
        let (mut server, start) = (Self { process, address, folder }, Instant::now());
        while !server.is_ready().unwrap_or(false) {
            if server.process.try_wait()?.is_some() || start.elapsed() > PATIENCE {
                let log = fs::read_to_string(server.folder.path().join("log"))?;
                return Err(io::Error::other(format!("minio did not start: {log}")));
            }
            thread::sleep(Duration::from_millis(50));
        }
        Ok(server)
    }

    /// Makes one request with a client of its own.
    fn request<T>(&self, name: &str, make: impl AsyncFnOnce(&dyn ObjectStore, &Path) -> Result<T>) {
        let location = bucket_at(self.address).join(name).expect("a valid name");
        let (store, path) = location.store_and_path();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.expect("a runtime").block_on(make(store, path)).expect("minio takes the request");
    }

    fn is_ready(&self) -> io::Result<bool> {
        let mut server = TcpStream::connect(self.address)?;
        write!(server, "GET /minio/health/cluster HTTP/1.1\r\nHost: {}\r\n\r\n", self.address)?;
        Ok(Head::read(&mut BufReader::new(server))?.line.contains(" 200 "))
    }
}

impl Server for Minio {
    fn address(&self) -> SocketAddr {
        self.address
    }

    fn put(&self, name: &str, bytes: Vec<u8>) {
        self.request(name, async |store, path| store.put(path, bytes.into()).await);
    }

    fn delete(&self, name: &str) {
        self.request(name, async |store, path| store.delete(path).await);
    }
}

impl Drop for Minio {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
