//! A proxy that makes a server on loopback distant, or faulty.

use std::{
    io::{self, BufReader, Read, Write},
    net::{SocketAddr, TcpStream},
    sync::{Arc, Barrier, Mutex},
    thread,
    time::{Duration, Instant},
};

use crate::http::{Head, Listener};

/// A body is paced in pieces of this size.
const PIECE_BYTES: u64 = 256 << 10;

/// What lies between client and server.
#[derive(Clone, Copy, Debug, Default)]
pub struct Link {
    /// Each request waits this long before it is passed on.
    pub delay: Duration,
    /// The limit of each connection.
    pub bytes_per_second: Option<f64>,
}

impl Link {
    /// A cloud's object store, seen from its own region.
    pub const OBJECT_STORE: Self =
        Self { delay: Duration::from_millis(30), bytes_per_second: Some(80e6) };
}

/// What to do to one request.
#[derive(Clone, Debug)]
pub enum Fault {
    /// Close the connection without an answer.
    Disconnect,
    /// Answer with this status and this body, without asking the server.
    Refuse(u16, String),
    /// Meet the test at this barrier, and then do the other thing.
    After(Arc<Barrier>, Box<Fault>),
    /// Wait this much longer first.
    Delay(Duration),
    /// Close the connection half way through the body.
    CutBody,
    /// Send half of the body, and then nothing until the client gives up.
    StallBody,
    /// Send half of the body, rounded down, with a `Content-Length` to match.
    ShortBody,
    /// Hide a header of the request from the server.
    HideRequestHeader(&'static str),
    /// Replace a header of the answer, or remove it.
    AnswerHeader(&'static str, Option<&'static str>),
}

/// What has passed through a proxy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Requests received.
    pub requests: u64,
    /// Bytes of the bodies of answers.
    pub bytes: u64,
}

type Rule = Box<dyn FnMut(&Head) -> Option<Fault> + Send>;

#[derive(Default)]
struct State {
    counts: Counts,
    rule: Option<Rule>,
}

/// Passes each connection's requests to a server, over a [`Link`].
pub struct Proxy {
    listener: Listener,
    state: Arc<Mutex<State>>,
}

impl Proxy {
    /// Starts one in front of `server`.
    pub fn start(server: SocketAddr, link: Link) -> io::Result<Self> {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let listener = Listener::start(move |client| {
            let server = TcpStream::connect(server)?;
            server.set_nodelay(true)?;
            let mut relay = Relay { client, server: BufReader::new(server), link, state: &shared };
            loop {
                relay.pass_request()?;
            }
        })?;
        Ok(Self { listener, state })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    /// From now on `rule` sees each request, one at a time, and says what is to go wrong with it.
    pub fn set_rule(&self, rule: impl FnMut(&Head) -> Option<Fault> + Send + 'static) {
        self.state.lock().unwrap().rule = Some(Box::new(rule));
    }

    /// What has passed since the last call.
    pub fn take_counts(&self) -> Counts {
        std::mem::take(&mut self.state.lock().unwrap().counts)
    }
}

/// One connection.
struct Relay<'p> {
    client: BufReader<TcpStream>,
    server: BufReader<TcpStream>,
    link: Link,
    state: &'p Mutex<State>,
}

impl Relay<'_> {
    /// An error closes the connection.
    fn pass_request(&mut self) -> io::Result<()> {
        let mut request = Head::read(&mut self.client)?;
        let fault = {
            let mut state = self.state.lock().unwrap();
            state.counts.requests += 1;
            state.rule.as_mut().and_then(|rule| rule(&request))
        };
        let fault = match fault {
            Some(Fault::After(barrier, fault)) => {
                barrier.wait();
                Some(*fault)
            }
            fault => fault,
        };
        thread::sleep(self.link.delay);
        match &fault {
            Some(Fault::Disconnect) => return Err(io::ErrorKind::ConnectionAborted.into()),
            Some(Fault::Refuse(status, body)) => {
                Head::answer(*status, body.len() as u64).write(self.client.get_mut())?;
                return self.client.get_mut().write_all(body.as_bytes());
            }
            Some(Fault::Delay(delay)) => thread::sleep(*delay),
            Some(Fault::HideRequestHeader(name)) => request.remove(name),
            _ => {}
        }
        request.write(self.server.get_mut())?;
        io::copy(&mut (&mut self.client).take(request.body_bytes()), self.server.get_mut())?;

        let mut answer = Head::read(&mut self.server)?;
        let whole = if request.line.starts_with("HEAD") { 0 } else { answer.body_bytes() };
        let is_halved = matches!(fault, Some(Fault::CutBody | Fault::StallBody | Fault::ShortBody));
        let sent = if is_halved { whole / 2 } else { whole };
        match fault {
            Some(Fault::ShortBody) => answer.set("content-length", sent),
            Some(Fault::AnswerHeader(name, Some(value))) => answer.set(name, value),
            Some(Fault::AnswerHeader(name, None)) => answer.remove(name),
            _ => {}
        }
        answer.write(self.client.get_mut())?;
        self.pass_body(sent)?;
        io::copy(&mut (&mut self.server).take(whole - sent), &mut io::sink())?;
        match fault {
            Some(Fault::CutBody) => Err(io::ErrorKind::ConnectionAborted.into()),
            Some(Fault::StallBody) => io::copy(&mut self.client, &mut io::sink()).map(drop),
            _ => Ok(()),
        }
    }

    /// Sends each piece once the link would have carried its last byte.
    fn pass_body(&mut self, bytes: u64) -> io::Result<()> {
        let start = Instant::now();
        for offset in (0..bytes).step_by(PIECE_BYTES as usize) {
            let piece = PIECE_BYTES.min(bytes - offset);
            if let Some(rate) = self.link.bytes_per_second {
                let due = Duration::from_secs_f64((offset + piece) as f64 / rate);
                thread::sleep(due.saturating_sub(start.elapsed()));
            }
            self.state.lock().unwrap().counts.bytes += piece;
            if io::copy(&mut (&mut self.server).take(piece), self.client.get_mut())? < piece {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(())
    }
}
