//! A web server of objects in memory.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Write},
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use crate::{
    BUCKET, Server,
    http::{Head, Listener},
};

/// Each object's ETag and bytes, by its path.
type Objects = Mutex<HashMap<String, Arc<(String, Vec<u8>)>>>;

/// Answers GET with ranges and `If-Match`, which is all that reading asks of any of the clouds.
/// It checks no signature.
pub struct Origin {
    listener: Listener,
    objects: Arc<Objects>,
}

impl Origin {
    /// Starts one that has no objects.
    pub fn start() -> io::Result<Self> {
        let objects = Arc::<Objects>::default();
        let served = objects.clone();
        let listener = Listener::start(move |mut client| {
            loop {
                answer(&served, &Head::read(&mut client)?, client.get_mut())?;
            }
        })?;
        Ok(Self { listener, objects })
    }
}

impl Server for Origin {
    fn address(&self) -> SocketAddr {
        self.listener.address
    }

    fn put(&self, name: &str, bytes: Vec<u8>) {
        let mut hasher = DefaultHasher::new();
        bytes.hash(&mut hasher);
        let object = Arc::new((format!("\"{:x}\"", hasher.finish()), bytes));
        self.objects.lock().unwrap().insert(format!("/{BUCKET}/{name}"), object);
    }

    fn delete(&self, name: &str) {
        self.objects.lock().unwrap().remove(&format!("/{BUCKET}/{name}"));
    }
}

fn answer(objects: &Objects, request: &Head, client: &mut impl Write) -> io::Result<()> {
    let path = request.line.split([' ', '?']).nth(1).unwrap_or_default();
    let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    let Some(object) = objects.lock().unwrap().get(&*path).cloned() else {
        return Head::answer(404, 0).write(client);
    };
    let (tag, bytes) = &*object;
    if request.get("if-match").is_some_and(|wanted| wanted != tag) {
        return Head::answer(412, 0).write(client);
    }
    let range = request.get("range").and_then(|range| {
        let (first, last) = range.strip_prefix("bytes=")?.split_once('-')?;
        Some(first.parse().ok()?..bytes.len().min(last.parse::<usize>().ok()? + 1))
    });
    let (mut head, body) = match range {
        None => (Head::answer(200, bytes.len() as u64), &bytes[..]),
        Some(range) if range.is_empty() => return Head::answer(416, 0).write(client),
        Some(range) => {
            let (mut head, last) = (Head::answer(206, range.len() as u64), range.end - 1);
            head.set("content-range", format!("bytes {}-{last}/{}", range.start, bytes.len()));
            (head, &bytes[range])
        }
    };
    head.set("etag", tag);
    head.set("last-modified", "Thu, 01 Jan 2026 00:00:00 GMT");
    head.write(client)?;
    client.write_all(body)
}
