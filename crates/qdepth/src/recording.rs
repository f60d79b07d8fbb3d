//! One recording, from its start to its end, with the thread that writes it.

use std::io::{self, Write};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use crate::buffer::{Buffer, WhenBehind};
use crate::trace;

/// Closes the buffer however the writer ends, so that nobody waits for it in vain.
struct CloseOnExit(Arc<Buffer>);

impl Drop for CloseOnExit {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// A trace that is being written. Dropping it ends the trace too, but hides a write error.
#[must_use = "the trace ends when this is dropped"]
pub struct Recording {
    buffer: Arc<Buffer>,
    writer: Option<JoinHandle<io::Result<()>>>,
    stop_listening: Box<dyn Fn() + Send + Sync>,
}

impl Recording {
    /// `listen` is called once the buffer takes records.
    pub(crate) fn start(
        buffer: &Arc<Buffer>,
        mut out: impl Write + Send + 'static,
        when_behind: WhenBehind,
        listen: impl FnOnce(),
        stop_listening: Box<dyn Fn() + Send + Sync>,
    ) -> io::Result<Self> {
        if !buffer.take() {
            return Err(io::Error::new(io::ErrorKind::ResourceBusy, "a recording is under way"));
        }
        let mut recording = Self { buffer: buffer.clone(), writer: None, stop_listening };
        trace::write_header(&mut out)?;
        buffer.open(when_behind);
        let guard = CloseOnExit(buffer.clone());
        let writer = thread::Builder::new().name("qdepth".into());
        recording.writer = Some(writer.spawn(move || guard.0.write_until_closed(&mut out))?);
        listen();
        Ok(recording)
    }

    /// Writes what is buffered and ends the trace; later events are ignored.
    pub fn finish(mut self) -> io::Result<()> {
        self.end()
    }

    fn end(&mut self) -> io::Result<()> {
        self.buffer.close();
        let Some(writer) = self.writer.take() else { return Ok(()) };
        writer.join().unwrap_or_else(|_| Err(io::Error::other("the trace's writer panicked")))
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        let _ = self.end();
        (self.stop_listening)();
        self.buffer.give_back();
    }
}
