//! The `tracing-subscriber` layer.

use std::any::TypeId;
use std::io::{self, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Once};
use std::thread;
use std::time::Duration;

use tracing::level_filters::LevelFilter;
use tracing::subscriber::Interest;
use tracing::{Event, Level, Metadata, Subscriber, span};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Filtered;
use tracing_subscriber::layer::{Context, Filter};
use tracing_subscriber::registry::LookupSpan;

use crate::fields::Fields;
use crate::recording::{Buffer, Recording, WhenBehind};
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
    Ok((TraceLayer::new(buffer, Switch(Arc::new(true.into()))), recording))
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

/// Lets the libraries' events through while it is on. Relaxed: the buffer has its own lock.
#[derive(Clone, Default)]
struct Switch(Arc<AtomicBool>);

impl Switch {
    fn is_on(&self) -> bool {
        self.0.load(Relaxed)
    }

    fn set(&self, is_on: bool) {
        self.0.store(is_on, Relaxed);
        tracing::callsite::rebuild_interest_cache();
    }

    fn wants(&self, site: &Metadata<'_>) -> bool {
        *site.level() == Level::DEBUG && site.target() == "foreread" && self.is_on()
    }
}

impl<S> Filter<S> for Switch {
    fn enabled(&self, site: &Metadata<'_>, _: &Context<'_, S>) -> bool {
        self.wants(site)
    }

    fn callsite_enabled(&self, site: &'static Metadata<'static>) -> Interest {
        if self.wants(site) { Interest::always() } else { Interest::never() }
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(if self.is_on() { LevelFilter::DEBUG } else { LevelFilter::OFF })
    }
}

/// Puts all that it is shown into the buffer.
struct Sink(Arc<Buffer>);

impl Sink {
    fn push(&self, name: &str, visit: impl FnOnce(&mut Fields)) {
        let mut fields = Fields::default();
        visit(&mut fields);
        fields.record(name).inspect(|record| self.0.push(record));
    }
}

impl<S: Subscriber> Layer<S> for Sink {
    fn on_new_span(&self, span: &span::Attributes<'_>, _: &span::Id, _: Context<'_, S>) {
        self.push(span.metadata().name(), |fields| span.record(fields));
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        self.push(event.metadata().name(), |fields| event.record(fields));
    }
}

/// A filtered sink. A per-layer filter works only if it was there when the subscriber was built,
/// and panics otherwise. So a layer that `reload` has put in later is shown everything instead,
/// and picks its events itself.
struct TraceLayer<S> {
    filtered: Filtered<Sink, Switch, S>,
    is_built_in: bool,
    adoption: Once,
}

impl<S> TraceLayer<S> {
    fn new(buffer: Arc<Buffer>, switch: Switch) -> Self {
        let filtered = Filtered::new(Sink(buffer), switch);
        Self { filtered, is_built_in: false, adoption: Once::new() }
    }

    /// A layer that comes late finds clients open.
    fn arrive_late(&self) {
        self.adoption.call_once(|| self.filtered.inner().0.adopt_open_clients(|| {}));
    }

    fn picks(&self, site: &Metadata<'_>) -> bool {
        self.arrive_late();
        self.filtered.filter().wants(site)
    }
}

impl<S: Subscriber + for<'span> LookupSpan<'span>> Layer<S> for TraceLayer<S> {
    fn on_layer(&mut self, subscriber: &mut S) {
        self.is_built_in = true;
        self.filtered.on_layer(subscriber);
    }

    fn register_callsite(&self, site: &'static Metadata<'static>) -> Interest {
        if self.is_built_in { self.filtered.register_callsite(site) } else { Interest::always() }
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        if self.is_built_in {
            return self.filtered.max_level_hint();
        }
        self.arrive_late();
        None
    }

    fn enabled(&self, site: &Metadata<'_>, cx: Context<'_, S>) -> bool {
        !self.is_built_in || self.filtered.enabled(site, cx)
    }

    fn event_enabled(&self, event: &Event<'_>, cx: Context<'_, S>) -> bool {
        !self.is_built_in || self.filtered.event_enabled(event, cx)
    }

    fn on_new_span(&self, span: &span::Attributes<'_>, id: &span::Id, cx: Context<'_, S>) {
        if self.is_built_in {
            self.filtered.on_new_span(span, id, cx);
        } else if self.picks(span.metadata()) {
            self.filtered.inner().on_new_span(span, id, cx);
        }
    }

    fn on_event(&self, event: &Event<'_>, cx: Context<'_, S>) {
        if self.is_built_in {
            self.filtered.on_event(event, cx);
        } else if self.picks(event.metadata()) {
            self.filtered.inner().on_event(event, cx);
        }
    }

    // This is how a subscriber learns that a layer filters for itself.
    #[allow(unsafe_code)]
    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        // SAFETY: the pointer is into a field of `self`, so it lasts as long as one to `self` would.
        unsafe { self.filtered.downcast_raw(id) }
    }
}
