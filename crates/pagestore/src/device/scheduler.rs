//! Whose request a device gets next. It is pure: the time is passed in, and a request is any `T`.
//!
//! Requests that do not fit in the [model's](super::model) budget wait here, in fair order. Each
//! is stamped with the device time that its flow will have had before it, and the lowest stamp goes
//! first. A flow that has been idle starts level with the others, so it earns nothing by waiting.
//! One that is ahead of them stays so, or it could go first for ever by asking for one read at a time.
//!
//! Two flows on one device, with reads that cost 1 and 4:
//!
//! ```text
//! stamps of the first    0  1  2  3  4  5  6  7
//! stamps of the second   0           4            each gets half of the device's time
//! ```

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{
    costs::{Estimate, ReadCosts},
    flow::{Flow, Priority},
    model::{Counted, Mode, Model},
    rate::{Pacer, RateLimit},
    round::Sample,
    traffic::Traffic,
    urgency::{Met, Urgency},
};
use crate::Direction;

/// Under a rate limit that urgent requests use up, the others still get one request in four.
const OVERDRAFTS_PER_TURN: u64 = 3;

/// What a flow should keep to on a device.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Allowance {
    /// How many requests it may have, waiting and in flight together.
    pub requests: usize,
    /// How many it has.
    pub outstanding: usize,
    /// How long a request should be at most.
    pub longest_bytes: usize,
    /// What reads cost, once one has finished or if the store has a guess.
    pub read_costs: Option<ReadCosts>,
}

/// A request, with what the scheduler needs to know of it.
pub(super) struct Request<T> {
    pub(super) flow: Flow,
    pub(super) direction: Direction,
    pub(super) bytes: usize,
    pub(super) payload: T,
}

/// A request in flight, to be handed back to [`Scheduler::finish`].
pub(super) struct Begun {
    flow: Flow,
    direction: Direction,
    bytes: usize,
    cost_ns: u64,
    counted: Option<Counted>,
    started_ns: u64,
    ahead: usize,
}

struct Waiting<T> {
    request: Request<T>,
    cost_ns: u64,
}

/// A flow that has requests waiting or in flight.
struct Active {
    flow: Flow,
    requests: usize,
    cost_ns: u64,
    /// The stamp of its next request.
    next_stamp: u64,
}

/// Urgent requests first, then those that set their own depth, then the rest by their stamps.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Urgent,
    Unpaced,
    Stamped(u64),
}

/// What [`Scheduler::next`] found.
pub(super) enum Next<T> {
    Begin(T, Begun),
    /// The rate limit holds the next request back until this time.
    NotBefore(u64),
    /// Nothing is waiting, or a request must finish first.
    Nothing,
}

pub(super) struct Scheduler<T> {
    /// In virtual time one thread may be a lone scan, or may play every part in an engine.
    is_virtual: bool,
    model: Model,
    pacer: Pacer,
    overdrafts: u64,
    /// By rank, and then by arrival. They are boxed because the map moves its values about.
    waiting: BTreeMap<(Rank, u64), Box<Waiting<T>>>,
    arrivals: u64,
    /// The stamp of the last request that was begun.
    stamp: u64,
    active: FxHashMap<u64, Active>,
    /// The next stamps of flows that have no request just now, and are ahead of those that wait.
    ahead_and_idle: FxHashMap<u64, u64>,
    /// Sums over `active`.
    weights: u64,
    cost_ns: u64,
    in_flight: usize,
    paced_in_flight: usize,
    /// The last request to begin found another in flight.
    has_overlapped: bool,
    urgency: Urgency,
    /// The lowest priority that has waited since the queue was last empty.
    lowest_waiting: Priority,
    finished: Traffic,
}

impl<T> Scheduler<T> {
    pub(super) fn new(guess: Option<Estimate>, is_virtual: bool) -> Self {
        Self {
            is_virtual,
            model: Model::new(guess),
            pacer: Pacer::default(),
            overdrafts: 0,
            waiting: BTreeMap::new(),
            arrivals: 0,
            stamp: 0,
            active: FxHashMap::default(),
            ahead_and_idle: FxHashMap::default(),
            weights: 0,
            cost_ns: 0,
            in_flight: 0,
            paced_in_flight: 0,
            has_overlapped: false,
            urgency: Urgency::default(),
            lowest_waiting: Priority::Urgent,
            finished: Traffic::default(),
        }
    }

    pub(super) fn model(&self) -> &Model {
        &self.model
    }

    pub(super) fn set_rate_limit(&mut self, limit: RateLimit, now_ns: u64) {
        self.pacer = Pacer::new(limit, now_ns);
    }

    pub(super) fn rate_limit(&self) -> RateLimit {
        self.pacer.limit
    }

    pub(super) fn traffic(&self) -> Traffic {
        Traffic { in_flight: self.in_flight, queued: self.waiting.len(), ..self.finished }
    }

    pub(super) fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// An equal part of the budget, or whatever the other flows leave of it.
    pub(super) fn allowance(
        &self,
        flow: Flow,
        direction: Direction,
        bytes: usize,
        now_ns: u64,
    ) -> Allowance {
        let mode = if flow.is_paced { self.urgency.mode(now_ns) } else { Mode::Alone };
        let all = self.model.wanted_requests(mode, direction, bytes);
        let own = self.active.get(&flow.id);
        let weights = self.weights + if own.is_some() { 0 } else { flow.weight() };
        let others_ns = self.cost_ns - own.map_or(0, |it| it.cost_ns);
        let left = all - others_ns as f64 / self.model.cost_ns(direction, bytes);
        let part =
            if flow.is_paced { left.max(all * flow.weight() as f64 / weights as f64) } else { all };
        Allowance {
            // One more than fits, so that the model sees whether the budget is what holds it back.
            requests: (part.ceil() as usize).saturating_add(1),
            outstanding: own.map_or(0, |it| it.requests),
            longest_bytes: self.model.longest_bytes(mode, direction),
            read_costs: self.model.read_costs(),
        }
    }

    /// Takes a request in. It gives it straight back if it may begin, ahead of nobody.
    pub(super) fn admit(&mut self, request: Request<T>, now_ns: u64) -> Option<(T, Begun)> {
        let flow = request.flow;
        let cost_ns = self.model.cost_ns(request.direction, request.bytes) as u64 + 1;
        let mut rank = Rank::Urgent;
        if flow.is_urgent() {
            self.note_urgent(flow, now_ns);
        } else {
            self.urgency.note_read_ahead(flow.id);
        }
        if !flow.is_miss {
            let active = self.active.entry(flow.id).or_insert_with(|| {
                self.weights += flow.weight();
                let next_stamp = self.ahead_and_idle.remove(&flow.id).unwrap_or(0);
                Active { flow, requests: 0, cost_ns: 0, next_stamp }
            });
            let stamp = active.next_stamp.max(self.stamp);
            let price_ns = self.model.price_ns(request.direction, request.bytes) as u64 + 1;
            active.next_stamp = stamp.saturating_add(price_ns.saturating_mul(16) / flow.weight());
            (active.flow, active.requests, active.cost_ns) =
                (flow, active.requests + 1, active.cost_ns + cost_ns);
            self.cost_ns += cost_ns;
            if !flow.is_urgent() {
                rank = if flow.is_paced { Rank::Stamped(stamp) } else { Rank::Unpaced };
            }
        }
        let waiting = Waiting { request, cost_ns };
        let is_first = self.waiting.first_key_value().is_none_or(|(&(first, _), _)| rank < first);
        if is_first
            && self.has_room_for(rank, now_ns)
            && self.pacer.next_ns(rank == Rank::Urgent) <= now_ns
        {
            return Some(self.begin(rank, waiting, now_ns));
        }
        self.arrivals += 1;
        self.lowest_waiting = self.lowest_waiting.min(flow.priority);
        self.waiting.insert((rank, self.arrivals), Box::new(waiting));
        None
    }

    fn note_urgent(&mut self, flow: Flow, now_ns: u64) {
        let is_another_s = |other: &Active| {
            !other.flow.is_urgent() && (flow.thread.is_none() || other.flow.thread != flow.thread)
        };
        let is_shared = self.urgency.mode(now_ns) == Mode::Shared;
        let met = if self.active.values().any(is_another_s) || (self.active.is_empty() && is_shared)
        {
            Met::Others
        } else if self.is_virtual && self.active.values().any(|it| !it.flow.is_urgent()) {
            Met::PerhapsItsOwn
        } else {
            return;
        };
        let latency_ns = self.model.latency_ns(Direction::Read).unwrap_or(0.0);
        self.urgency.note(flow.id, met, latency_ns as u64, self.cost_ns, now_ns);
    }

    fn has_room_for(&mut self, rank: Rank, now_ns: u64) -> bool {
        // Those that wait for nobody may fill the budget for good, and must not starve the others.
        let has_room = !matches!(rank, Rank::Stamped(_))
            || self.paced_in_flight == 0
            || self.model.has_room(self.urgency.mode(now_ns));
        if !has_room {
            self.model.note_limited();
        }
        has_room
    }

    /// Takes out the first request that is waiting, if it may begin.
    pub(super) fn next(&mut self, now_ns: u64) -> Next<T> {
        let Some((&(rank, _), _)) = self.waiting.first_key_value() else {
            self.lowest_waiting = Priority::Urgent;
            return Next::Nothing;
        };
        let allowed_ns = self.pacer.next_ns(rank == Rank::Urgent);
        if allowed_ns > now_ns {
            return Next::NotBefore(allowed_ns);
        }
        if !self.has_room_for(rank, now_ns) {
            return Next::Nothing;
        }
        let (_, waiting) = self.waiting.pop_first().expect("just seen");
        let (payload, begun) = self.begin(rank, *waiting, now_ns);
        Next::Begin(payload, begun)
    }

    /// Puts first a waiting request that somebody of a higher priority has come to need.
    pub(super) fn hurry(&mut self, priority: Priority, is_wanted: impl Fn(&T) -> bool) {
        if self.lowest_waiting >= priority {
            return;
        }
        let is_found =
            |it: &Waiting<T>| it.request.flow.priority < priority && is_wanted(&it.request.payload);
        let found = self.waiting.extract_if(.., |_, it| is_found(it)).next();
        if let Some(((_, arrival), waiting)) = found {
            let rank =
                if priority == Priority::Urgent { Rank::Urgent } else { Rank::Stamped(self.stamp) };
            self.waiting.insert((rank, arrival), waiting);
        }
    }

    fn begin(&mut self, rank: Rank, waiting: Waiting<T>, now_ns: u64) -> (T, Begun) {
        let Waiting { request: Request { flow, direction, bytes, payload }, cost_ns } = waiting;
        if let Rank::Stamped(stamp) = rank {
            self.stamp = self.stamp.max(stamp);
        }
        if flow.is_urgent() && self.pacer.next_ns(false) > now_ns {
            self.note_overdraft();
        }
        self.pacer.charge(bytes, now_ns);
        let counted = (!flow.is_miss).then(|| self.model.begin(direction, bytes));
        self.has_overlapped = self.in_flight > 0;
        self.in_flight += 1;
        self.paced_in_flight += usize::from(flow.is_paced);
        (
            payload,
            Begun {
                flow,
                direction,
                bytes,
                cost_ns,
                counted,
                started_ns: now_ns,
                ahead: self.in_flight - 1,
            },
        )
    }

    /// An urgent request is running ahead of the rate limit. Those that never stop would keep a
    /// checkpoint waiting for ever, so now and then another request joins them.
    fn note_overdraft(&mut self) {
        self.overdrafts += 1;
        if self.overdrafts.is_multiple_of(OVERDRAFTS_PER_TURN)
            && let Some(((_, arrival), waiting)) =
                self.waiting.extract_if((Rank::Unpaced, 0).., |_, _| true).next()
        {
            self.waiting.insert((Rank::Urgent, arrival), waiting);
        }
    }

    /// Takes out the waiting requests that are no longer wanted.
    pub(super) fn withdraw(&mut self, is_unwanted: impl Fn(&T) -> bool) -> Vec<T> {
        let unwanted: Vec<_> =
            self.waiting.extract_if(.., |_, it| is_unwanted(&it.request.payload)).collect();
        let forget = |(_, waiting): (_, Box<Waiting<T>>)| {
            self.forget(waiting.request.flow, waiting.cost_ns);
            waiting.request.payload
        };
        unwanted.into_iter().map(forget).collect()
    }

    /// Takes a request off its flow's account.
    fn forget(&mut self, flow: Flow, cost_ns: u64) {
        if flow.is_miss {
            return;
        }
        self.cost_ns -= cost_ns;
        let active = self.active.get_mut(&flow.id).expect("it has had a request");
        (active.requests, active.cost_ns) = (active.requests - 1, active.cost_ns - cost_ns);
        if active.requests == 0 {
            self.weights -= flow.weight();
            let next_stamp = active.next_stamp;
            self.active.remove(&flow.id);
            self.note_idle(flow, next_stamp);
        }
    }

    fn note_idle(&mut self, flow: Flow, next_stamp: u64) {
        let idle = &mut self.ahead_and_idle;
        if self.waiting.is_empty() {
            return idle.clear();
        }
        // Flows that have ended never come back for theirs.
        if idle.len() == idle.capacity() {
            idle.retain(|_, stamp| *stamp > self.stamp);
            idle.reserve(idle.len());
        }
        idle.insert(flow.id, next_stamp);
    }

    /// A failure says nothing of the device's speed, so it is not learnt from.
    pub(super) fn finish(&mut self, begun: Begun, has_succeeded: bool, now_ns: u64) {
        let Begun { flow, direction, bytes, cost_ns, counted, started_ns, ahead } = begun;
        self.in_flight -= 1;
        self.finished.note_finished(direction, bytes, now_ns.saturating_sub(started_ns));
        self.paced_in_flight -= usize::from(flow.is_paced);
        if let Some(counted) = counted {
            self.model.end(counted);
        }
        self.forget(flow, cost_ns);
        if has_succeeded {
            let sample = Sample {
                direction,
                bytes,
                started_ns,
                finished_ns: now_ns,
                ahead,
                was_alone: ahead == 0 && !self.has_overlapped,
                is_urgent: flow.is_urgent(),
            };
            self.model.observe(sample, self.urgency.mode(now_ns));
        }
    }
}
