//! The two ways to record: from the start, and on demand.

use std::io::{self, Read, Write};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use tracing::Subscriber;
use tracing_subscriber::Layer;
use tracing_subscriber::registry::LookupSpan;

use crate::buffer::{Buffer, WhenBehind};
use crate::layer::{Switch, TraceLayer};
use crate::recording::Recording;
use crate::report::Report;
use crate::trace::Error;

/// Starts a trace in `out`, which a thread of its own writes as the run goes.
///
/// The layer filters for itself alone, so it changes nothing for the layers beside it. It needs
/// the target `foreread` at level `DEBUG`: a filter over the whole subscriber must let that through.
pub fn record<S, W>(
    out: W,
    when_behind: WhenBehind,
) -> io::Result<(impl Layer<S> + use<S, W>, Recording)>
where
    S: Subscriber + for<'span> LookupSpan<'span>,
    W: Write + Send + 'static,
{
    let buffer = Arc::<Buffer>::default();
    let recording = Recording::start(&buffer, out, when_behind, || {}, Box::new(|| {}))?;
    Ok((TraceLayer::new(buffer, Switch::on()), recording))
}

/// A layer for a service's global subscriber, which records only when its [`Recorder`] is asked to.
/// In between, the libraries emit nothing for it.
///
/// ```
/// use std::time::Duration;
/// use tracing_subscriber::prelude::*;
///
/// let (layer, recorder) = qdepth::on_demand();
/// tracing_subscriber::registry().with(layer).init();
/// // ... later, on any thread, and as often as you like:
/// println!("{}", recorder.report(Duration::from_millis(10))?.verdict);
/// # Ok::<(), qdepth::Error>(())
/// ```
pub fn on_demand<S>() -> (impl Layer<S> + use<S>, Recorder)
where
    S: Subscriber + for<'span> LookupSpan<'span>,
{
    let (buffer, switch) = (Arc::<Buffer>::default(), Switch::default());
    (TraceLayer::new(buffer.clone(), switch.clone()), Recorder { buffer, switch })
}

/// Starts recordings of a running process, one at a time. Clones share it.
#[derive(Clone)]
pub struct Recorder {
    buffer: Arc<Buffer>,
    switch: Switch,
}

impl Recorder {
    /// Starts a trace in `out` of every pool in the process, with the clients that are open already.
    ///
    /// # Errors
    /// `ResourceBusy` while another recording has not been finished or dropped, or if `out` fails.
    pub fn start(
        &self,
        out: impl Write + Send + 'static,
        when_behind: WhenBehind,
    ) -> io::Result<Recording> {
        let switch = self.switch.clone();
        let begin = || self.buffer.adopt_open_clients(|| self.switch.set(true));
        Recording::start(&self.buffer, out, when_behind, begin, Box::new(move || switch.set(false)))
    }

    /// Records for `length` and reports on that, without a file. It blocks for as long.
    ///
    /// # Errors
    /// As for [`start`](Self::start).
    pub fn report(&self, length: Duration) -> Result<Report, Error> {
        let (mut trace, out) = io::pipe()?;
        let recording = self.start(out, WhenBehind::Drop)?;
        thread::scope(|scope| {
            let timer = thread::Builder::new().spawn_scoped(scope, move || {
                thread::sleep(length);
                recording.finish()
            })?;
            let report = Report::read(trace.by_ref());
            // If the analysis has given up, the writer must not wait for it.
            drop(trace);
            let finished = timer.join().expect("ending a recording does not panic");
            report.and_then(|report| Ok(finished.map(|()| report)?))
        })
    }
}

impl std::fmt::Debug for Recorder {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Recorder").field("is_recording", &self.switch.is_on()).finish()
    }
}
