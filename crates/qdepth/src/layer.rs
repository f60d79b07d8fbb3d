//! The `tracing-subscriber` layer.

use std::any::TypeId;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Once};

use tracing::level_filters::LevelFilter;
use tracing::subscriber::Interest;
use tracing::{Event, Level, Metadata, Subscriber, span};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Filtered;
use tracing_subscriber::layer::{Context, Filter};
use tracing_subscriber::registry::LookupSpan;

use crate::buffer::Buffer;
use crate::fields::Fields;

/// Lets the libraries' events through while it is on. Relaxed: the buffer has its own lock.
#[derive(Clone, Default)]
pub(crate) struct Switch(Arc<AtomicBool>);

impl Switch {
    pub(crate) fn on() -> Self {
        Self(Arc::new(true.into()))
    }

    pub(crate) fn is_on(&self) -> bool {
        self.0.load(Relaxed)
    }

    pub(crate) fn set(&self, is_on: bool) {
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
        fields.last_counts().inspect(|record| self.0.push(record));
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
pub(crate) struct TraceLayer<S> {
    filtered: Filtered<Sink, Switch, S>,
    is_built_in: bool,
    adoption: Once,
}

impl<S> TraceLayer<S> {
    pub(crate) fn new(buffer: Arc<Buffer>, switch: Switch) -> Self {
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
