//! As much of HTTP/1.1 as our own clients and servers use: every body has a `Content-Length`.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
};

/// The first line and the headers of a request or an answer.
#[derive(Clone, Debug)]
pub struct Head {
    /// Such as `GET /bucket/name HTTP/1.1`.
    pub line: String,
    headers: Vec<(String, String)>,
}

impl Head {
    pub(crate) fn answer(status: u16, body_bytes: u64) -> Self {
        let mut head = Self { line: format!("HTTP/1.1 {status} Status"), headers: Vec::new() };
        head.set("content-length", body_bytes);
        head
    }

    pub(crate) fn read(from: &mut impl BufRead) -> io::Result<Self> {
        let mut lines = from.lines();
        let mut next = || lines.next().unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()));
        let mut head = Self { line: next()?, headers: Vec::new() };
        while let Some((name, value)) = next()?.split_once(':') {
            head.headers.push((name.to_ascii_lowercase(), value.trim().into()));
        }
        Ok(head)
    }

    pub(crate) fn write(&self, to: &mut impl Write) -> io::Result<()> {
        let headers = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n"));
        to.write_all(format!("{}\r\n{}\r\n", self.line, headers.collect::<String>()).as_bytes())
    }

    /// The header whose name, in lower case, is `name`.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| &**value)
    }

    pub(crate) fn set(&mut self, name: &str, value: impl ToString) {
        self.remove(name);
        self.headers.push((name.into(), value.to_string()));
    }

    pub(crate) fn remove(&mut self, name: &str) {
        self.headers.retain(|(known, _)| known != name);
    }

    pub(crate) fn body_bytes(&self) -> u64 {
        self.get("content-length").and_then(|it| it.parse().ok()).unwrap_or(0)
    }
}

/// A port on loopback, with a thread for each connection. It takes no more once it is dropped.
pub(crate) struct Listener {
    pub(crate) address: SocketAddr,
    is_stopped: Arc<AtomicBool>,
}

impl Listener {
    pub(crate) fn start(
        serve: impl Fn(BufReader<TcpStream>) -> io::Result<()> + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        // The usual queue of 128 would drop some of a burst of connections, for a second each.
        rustix::net::listen(&listener, 4096)?;
        let (address, serve) = (listener.local_addr()?, Arc::new(serve));
        let is_stopped = Arc::new(AtomicBool::new(false));
        let stop = is_stopped.clone();
        thread::spawn(move || {
            for client in listener.incoming().take_while(|_| !stop.load(SeqCst)).flatten() {
                let serve = serve.clone();
                thread::spawn(move || client.set_nodelay(true).and(serve(BufReader::new(client))));
            }
        });
        Ok(Self { address, is_stopped })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.is_stopped.store(true, SeqCst);
        let _ = TcpStream::connect(self.address);
    }
}
