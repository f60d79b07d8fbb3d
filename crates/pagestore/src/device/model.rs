//! How much a device should have in flight. It is pure: samples go in, and a budget comes out.
//!
//! What is in flight is counted in the time for which it will keep the device busy, divided by the
//! device's latency. By Little's law a *load* of 1, the bandwidth-delay product, just fills the
//! device; more only queues. With a latency of 1 ms and 16,000 requests a second, that is 16
//! requests. At 1,000 MB/s it is also four of 256 KiB, or eight small ones and two of those.
//!
//! 1. While nobody is waiting for an urgent request, the budget is a load of 2. Short of
//!    saturation the rates then double each round, and so does what fits in the budget.
//! 2. Fast devices gain from more depth than their latency suggests, so they also get a *batch*.
//! 3. While urgent requests come, the budget is steered by what they take, and other requests are
//!    kept short, since an urgent one cannot pass a request that the device has begun.
//! 4. A lower latency is believed at once, and a higher one only from a [probe](super::probe).

use std::time::Duration;

use super::{
    costs::{Costs, Estimate, ReadCosts},
    knee::Knee,
    lone_reads::LoneReads,
    probe::{Doubt, Findings, LATENCY_NOISE, Probe, Prober},
    round::{Round, Sample, median_latency_ns, typical_latency_ns},
};
use crate::Direction;

/// Rule 1.
const LOAD_ALONE: f64 = 2.0;
/// With two requests, one is served while the other travels.
const FEWEST_ALONE: usize = 2;
/// One round can be noise, so it takes off no more than this part of the budget.
const LARGEST_CUT: f64 = 0.25;
/// A full device that does less than this part of its best has become slower.
const SLOWED_BELOW: f64 = 0.5;

/// Rule 2: a batch has this many requests, so that one system call and one interrupt serve many. Past
/// it, the bare io_uring loop of the benchmarks gains nothing.
const BATCH_REQUESTS: f64 = 256.0;
/// What a device gets before it has ever been found full, while its costs are unknown.
const FIRST_REQUESTS: f64 = 64.0;
/// A device whose requests take this many latencies has been found full.
const FULL_AT_LATENCIES: f64 = 4.0;
/// The first urgent request waits behind the batch, so that must drain in this time.
const BATCH_NS: f64 = 2e6;
/// More would no longer be in the CPU's cache when it is used.
const BATCH_BYTES: f64 = (8 << 20) as f64;
/// A batch of long requests is so few that a device may finish them all at once. So only this part
/// of its bytes is in flight, and the thread that collects those begins the rest straight away.
/// Those keep the device busy while the consumer wakes up.
const BYTES_IN_FLIGHT: f64 = 0.75;
/// Completions belong to one group if they are closer than this part of a request's cost.
const GROUPED_WITHIN: f64 = 0.25;

/// Rule 3: how many times their latency alone urgent requests should take. Any queue at all keeps
/// an ideal device full, and this leaves a margin on both sides.
const URGENT_SLOWDOWN: f64 = 1.5;
/// Some devices do far less than their best with so short a queue. Then both sides lose alike.
const URGENT_SLOWDOWN_WHEN_IDLE: f64 = 2.0;
/// That is when they are busy for less than this part of the time.
const IDLE_BELOW: f64 = 0.6;
/// Rounds with no urgent request are common, and must not outweigh those with one.
const BLIND_GROWTH: f64 = 1.1;
/// The bounds of the steered budget. With less, urgent requests alone could starve all others.
const SHARED_LOAD: std::ops::RangeInclusive<f64> = 0.5..=2.5;
/// A request may then cost this part of the budget, so that the budget holds several.
const LONGEST_SHARED: f64 = 0.3;

/// If one such read at a time still slows urgent ones too much, it is shortened, to this part at
/// most. The length that seems free is too long where completions come in bursts.
const LEAST_LENGTH_PART: f64 = 0.25;
/// When the whole machine stands still, this many rounds see it. They must not raise the costs:
/// requests would be cut shorter, and short ones can never show the old rate of bytes again.
const ROUNDS_OF_A_STALL: u64 = 2;

/// Rule 4: a cut goes to this load. It leaves no queue if the latency is right.
const CUT_LOAD: f64 = 0.75;
/// A device that does less than this part of its best may be short of requests.
const SUSPECT_BELOW: f64 = 0.85;

/// A round has filled the device if its requests queued, and took this many times the latency,
/// and yet its rates were not this many times the best before.
const FULL_MARGIN: f64 = 1.3;

fn was_full(round: &Round, before: &Costs) -> bool {
    let busy_ns: f64 = round.samples.iter().map(|it| before.of(it.bytes)).sum();
    round.was_limited
        && busy_ns < FULL_MARGIN * round.elapsed_ns()
        && median_latency_ns(round.samples.iter()) > Some(FULL_MARGIN * before.latency_ns)
}

/// Whether urgent requests are coming.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    Alone,
    Shared,
}

/// Requests of one direction, summed so that they can be priced at the latest costs.
#[derive(Clone, Copy, Debug, Default)]
struct Totals {
    short_requests: usize,
    long_bytes: usize,
}

/// How [`Model::begin`] has counted a request.
#[derive(Clone, Copy, Debug)]
pub(super) struct Counted {
    direction: Direction,
    bytes: usize,
    is_long: bool,
}

#[derive(Debug)]
pub(super) struct Model {
    /// For reads and for writes.
    costs: [Option<Costs>; 2],
    in_flight: [Totals; 2],
    requests_in_flight: usize,
    bytes_in_flight: usize,
    round: Round,
    /// How busy the full device was, at these costs. It corrects them where reads and writes mix.
    capacity: f64,
    shared_load: f64,
    /// The part of their usual length that reads may have on a shared device.
    length_part: f64,
    /// Rounds in a row in which the shared device did far less than its costs promise.
    overrated_rounds: u64,
    lone_reads: LoneReads,
    has_been_full: bool,
    prober: Prober,
    knee: Knee,
}

impl Model {
    pub(super) fn new(guess: Option<Estimate>) -> Self {
        Self {
            costs: [guess.map(Costs::from), None],
            in_flight: Default::default(),
            requests_in_flight: 0,
            bytes_in_flight: 0,
            round: Round::default(),
            capacity: 1.0,
            shared_load: 1.0,
            length_part: 1.0,
            overrated_rounds: 0,
            lone_reads: LoneReads::default(),
            has_been_full: false,
            prober: Prober::default(),
            knee: Knee::new(guess.map(Costs::from)),
        }
    }

    /// Until one direction has been measured, the other stands in for it.
    fn costs(&self, direction: Direction) -> Option<&Costs> {
        self.costs[direction as usize].as_ref().or(self.costs[1 - direction as usize].as_ref())
    }

    pub(super) fn estimate(&self, direction: Direction) -> Option<Estimate> {
        self.costs[direction as usize].map(Estimate::from)
    }

    pub(super) fn read_costs(&self) -> Option<ReadCosts> {
        self.costs[Direction::Read as usize].as_ref().map(|reads| ReadCosts {
            request: Duration::from_nanos(reads.request_ns as u64),
            free_bytes: self.knee.free_bytes(reads),
            trial_bytes: self.knee.trial_bytes(reads),
        })
    }

    pub(super) fn latency_ns(&self, direction: Direction) -> Option<f64> {
        self.costs(direction).map(|costs| costs.latency_ns)
    }

    /// How long a request keeps the device busy. Before anything is known, all cost the same.
    pub(super) fn cost_ns(&self, direction: Direction, bytes: usize) -> f64 {
        self.costs(direction).map_or(1.0, |costs| costs.of(bytes))
    }

    /// What a request counts for among those of other flows. A read that was planned on the model's
    /// word that its bytes are cheap is not then charged more for them.
    pub(super) fn price_ns(&self, direction: Direction, bytes: usize) -> f64 {
        let cost_ns = self.cost_ns(direction, bytes);
        let Some(told) = self.read_costs().filter(|_| direction == Direction::Read) else {
            return cost_ns;
        };
        let free_bytes = told.free_bytes.max(told.trial_bytes.unwrap_or(0.0));
        cost_ns.min(self.cost_ns(direction, 0) * (bytes as f64 / free_bytes).max(1.0))
    }

    /// The load that may be in flight.
    fn budget(&self, mode: Mode) -> f64 {
        let usual = match mode {
            Mode::Alone => LOAD_ALONE * self.capacity,
            Mode::Shared => self.shared_load,
        };
        match self.prober.probe() {
            Some(Probe::Drain(_)) => 0.0,
            Some(Probe::Cut) => usual.min(CUT_LOAD * self.capacity.min(1.0)),
            None => usual,
        }
    }

    /// The fewest requests that may be in flight.
    fn fewest_requests(&self, mode: Mode) -> f64 {
        match (mode, self.prober.probe()) {
            (Mode::Shared, _) => 1.0,
            (Mode::Alone, Some(Probe::Drain(requests))) => requests as f64,
            (Mode::Alone, _) => FEWEST_ALONE as f64,
        }
    }

    /// The part of a batch that is filled by so many requests, of so much device time and bytes.
    fn batch_fill(&self, requests: f64, busy_ns: f64, bytes: f64) -> f64 {
        if !self.has_been_full {
            return requests / FIRST_REQUESTS;
        }
        (requests / BATCH_REQUESTS)
            .max(busy_ns / (BATCH_NS * self.capacity))
            .max(bytes / BATCH_BYTES)
    }

    /// Whether one more request may be begun.
    pub(super) fn has_room(&self, mode: Mode) -> bool {
        let (mut busy_ns, mut load) = (0.0, 0.0);
        for (direction, totals) in
            [Direction::Read, Direction::Write].into_iter().zip(self.in_flight)
        {
            if let Some(costs) = self.costs(direction) {
                let ns = totals.short_requests as f64 * costs.request_ns
                    + totals.long_bytes as f64 * costs.byte_ns;
                (busy_ns, load) = (busy_ns + ns, load + ns / costs.latency_ns);
            }
        }
        let requests = self.requests_in_flight as f64;
        let bytes = self.bytes_in_flight as f64 / BYTES_IN_FLIGHT;
        let fits_batch = self.batch_fill(requests, busy_ns, bytes) < 1.0;
        let is_draining = matches!(self.prober.probe(), Some(Probe::Drain(_)));
        requests < self.fewest_requests(mode)
            || (mode == Mode::Alone && fits_batch && !is_draining)
            || (self.costs(Direction::Read).is_some() && load < self.budget(mode))
    }

    /// How many requests of `bytes` all flows together should have, in flight and waiting.
    pub(super) fn wanted_requests(&self, mode: Mode, direction: Direction, bytes: usize) -> f64 {
        let cost_ns = self.cost_ns(direction, bytes);
        let by_budget =
            self.latency_ns(direction).map_or(0.0, |it| self.budget(mode) * it / cost_ns);
        let by_budget = by_budget.max(self.fewest_requests(mode)).ceil();
        match mode {
            // A short queue runs dry before a consumer wakes up, so as much again waits.
            Mode::Shared => 2.0 * by_budget,
            Mode::Alone => {
                by_budget.max(self.batch_fill(1.0, cost_ns, bytes as f64).recip().ceil())
            }
        }
    }

    /// How long a request may be (rule 3).
    pub(super) fn longest_bytes(&self, mode: Mode, direction: Direction) -> usize {
        match (mode, self.costs(direction), self.latency_ns(Direction::Read)) {
            (Mode::Shared, Some(costs), Some(latency_ns)) => {
                let longest_ns = LONGEST_SHARED * self.shared_load * latency_ns;
                let (free_bytes, part) = match direction {
                    Direction::Read => (self.knee.harmless_bytes(costs), self.length_part),
                    Direction::Write => (costs.free_bytes(), 1.0),
                };
                (part * free_bytes.max(longest_ns / costs.byte_ns)) as usize
            }
            _ => usize::MAX,
        }
    }

    /// Counts a request against the budget, until [`end`](Self::end).
    pub(super) fn begin(&mut self, direction: Direction, bytes: usize) -> Counted {
        let is_long = self.costs(direction).is_none_or(|costs| bytes as f64 >= costs.free_bytes());
        let totals = &mut self.in_flight[direction as usize];
        if is_long {
            totals.long_bytes += bytes
        } else {
            totals.short_requests += 1
        }
        self.requests_in_flight += 1;
        self.bytes_in_flight += bytes;
        Counted { direction, bytes, is_long }
    }

    pub(super) fn end(&mut self, Counted { direction, bytes, is_long }: Counted) {
        let totals = &mut self.in_flight[direction as usize];
        if is_long {
            totals.long_bytes -= bytes
        } else {
            totals.short_requests -= 1
        }
        self.requests_in_flight -= 1;
        self.bytes_in_flight -= bytes;
    }

    /// A request is waiting for room in the budget.
    pub(super) fn note_limited(&mut self) {
        self.round.was_limited = true;
    }

    /// Learns from a request that has succeeded.
    pub(super) fn observe(&mut self, sample: Sample, mode: Mode) {
        let latency_ns = sample.latency_ns();
        let first = || Costs::new(latency_ns, latency_ns, latency_ns / sample.bytes.max(1) as f64);
        let costs = *self.costs[sample.direction as usize].get_or_insert_with(first);
        self.lone_reads.observe(sample);
        self.has_been_full |= self.round.mean_latency_ns() > FULL_AT_LATENCIES * costs.latency_ns;
        // Until the device has been filled, a request's cost is far above its true one.
        let request_ns = costs.request_ns.min(self.round.period_ns());
        let starts_group = self.round.gap_ns(&sample) > GROUPED_WITHIN * request_ns;
        // A round ends between groups, or its rates would be those of a part of one.
        if self.round.is_over() && (starts_group || self.round.is_full()) {
            self.judge_round(mode);
            self.round.restart();
        }
        if !self.round.is_full() {
            self.round.add(sample, costs.latency_ns);
        }
    }

    fn judge_round(&mut self, mode: Mode) {
        let before = self.costs[Direction::Read as usize];
        let busy = self.learn_costs(Direction::Read) + self.learn_costs(Direction::Write);
        let was_probing = self.prober.has_disturbed();
        if let (Some(before), Some(reads)) = (before, &mut self.costs[Direction::Read as usize])
            && self.round.samples.iter().all(|it| it.direction == Direction::Read)
        {
            self.knee.end_round(&self.round, reads, !was_probing && was_full(&self.round, &before));
        }
        let found = Findings {
            mode,
            doubt: self.doubt(busy, mode),
            latency_ns: self.costs.iter().flatten().map(|it| it.latency_ns).sum(),
            in_flight: self.requests_in_flight,
        };
        self.prober.end_round(&self.round, found);
        if !self.round.was_limited || was_probing {
            // The device was not tried: it may do more than this, but never less.
            self.capacity = self.capacity.max(busy);
        } else if mode == Mode::Alone {
            self.steer_alone(busy);
        } else {
            self.lone_reads.compare(&self.round.samples);
            self.steer_shared(busy);
        }
    }

    /// Updates the costs of one direction, and gives the part of the round that it kept the device busy.
    fn learn_costs(&mut self, direction: Direction) -> f64 {
        let (round, elapsed_ns) = (&self.round, self.round.elapsed_ns());
        let own = || round.samples.iter().filter(|it| it.direction == direction);
        let (Some(costs), Some(latency_ns), Some(overall_ns)) = (
            &mut self.costs[direction as usize],
            typical_latency_ns(own()),
            typical_latency_ns(round.samples.iter()),
        ) else {
            return 0.0;
        };
        // A few cached reads among slow writes do not show that the device has become faster.
        let usual_ns = costs.latency_ns.min(overall_ns);
        let served = || round.samples.iter().filter(|it| !it.was_cached(usual_ns));
        let own_served = || served().filter(|it| it.direction == direction);
        // Among a few samples one slow request is the typical one, and must not raise the latency.
        let Some(middle_ns) = median_latency_ns(own_served()) else { return 0.0 };
        costs.lower_latency(latency_ns);
        if round.samples.iter().all(|it| it.is_urgent && it.was_alone) {
            costs.set_latency(costs.latency_ns.midpoint(middle_ns));
        } else if let Some(unqueued_ns) = self.prober.without_queue_ns(round, middle_ns) {
            let longest = own().map(|it| it.bytes).max().unwrap_or(0);
            let least_ns = unqueued_ns - longest as f64 * costs.byte_ns;
            if least_ns > LATENCY_NOISE * costs.latency_ns {
                costs.set_latency(least_ns);
                self.capacity = 1.0;
            }
        }
        // A limit on requests is one for reads and writes together.
        costs.note_throughput(served().count(), own_served().map(|it| it.bytes).sum(), elapsed_ns);
        own_served().map(|it| costs.of(it.bytes)).sum::<f64>() / elapsed_ns
    }

    /// Rules 1 and 2.
    fn steer_alone(&mut self, busy: f64) {
        self.capacity = busy.max((1.0 - LARGEST_CUT) * self.capacity);
        if self.capacity < SLOWED_BELOW {
            let factor = SLOWED_BELOW / self.capacity;
            self.costs.iter_mut().flatten().for_each(|costs| costs.slow_down(factor));
            self.capacity = SLOWED_BELOW;
        }
        self.has_been_full = true;
    }

    /// Rule 3.
    fn steer_shared(&mut self, busy: f64) {
        let aim = if busy < IDLE_BELOW { URGENT_SLOWDOWN_WHEN_IDLE } else { URGENT_SLOWDOWN };
        // With no urgent request to go by, the budget creeps up to what suits an ideal device.
        let blind = (URGENT_SLOWDOWN / self.shared_load).clamp(1.0, BLIND_GROWTH);
        let slowdown = self.urgent_slowdown();
        let wanted = slowdown.map_or(blind, |it| aim / it);
        // Half a step, since the effect of one shows a round late.
        let step_towards = |wanted: f64| wanted.sqrt().max(1.0 - LARGEST_CUT);
        let step = step_towards(wanted);
        // If the least budget still queues on a device that seems idle, its costs are too low.
        let is_at_least = self.shared_load <= *SHARED_LOAD.start();
        let is_overrated = wanted < SLOWED_BELOW && is_at_least && busy < SLOWED_BELOW;
        self.overrated_rounds = if is_overrated { self.overrated_rounds + 1 } else { 0 };
        if self.overrated_rounds > ROUNDS_OF_A_STALL {
            self.costs.iter_mut().flatten().for_each(|costs| costs.slow_down(1.0 / step));
        }
        let length_step = slowdown.map_or(1.0, |it| step_towards(URGENT_SLOWDOWN_WHEN_IDLE / it));
        if is_at_least || length_step > 1.0 {
            self.length_part = (self.length_part * length_step).clamp(LEAST_LENGTH_PART, 1.0);
        }
        self.shared_load =
            (self.shared_load * step).clamp(*SHARED_LOAD.start(), *SHARED_LOAD.end());
    }

    /// How many times their latency alone this round's urgent requests took, on average.
    fn urgent_slowdown(&self) -> Option<f64> {
        let read_ns = self.latency_ns(Direction::Read)?;
        let lone_ns = self.lone_reads.latency_ns(read_ns);
        let alone_ns = [lone_ns.unwrap_or(read_ns), self.latency_ns(Direction::Write)?];
        let urgent = self.round.samples.iter().filter(|it| it.is_urgent);
        let (count, sum) = urgent
            .map(|it| (it, alone_ns[it.direction as usize]))
            .filter(|&(it, alone_ns)| !it.was_cached(alone_ns))
            .fold((0.0, 0.0), |(count, sum), (it, alone_ns)| {
                (count + 1.0, sum + it.latency_ns() / alone_ns)
            });
        (count > 0.0).then(|| sum / count)
    }

    /// Whether the device may have become slower (rule 4).
    fn doubt(&self, busy: f64, mode: Mode) -> Doubt {
        let busy = busy.max(self.capacity);
        let cannot_be_cut = self.round.most_ahead() < FEWEST_ALONE;
        match mode {
            Mode::Alone if busy <= SLOWED_BELOW => Doubt::Strong,
            Mode::Alone if busy < SUSPECT_BELOW || cannot_be_cut => Doubt::Slight,
            Mode::Shared if self.shared_load <= *SHARED_LOAD.start() => Doubt::Slight,
            _ => Doubt::None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LATENCY_NS: u64 = 25_000;

    /// A device whose free length is 100,000 bytes, and its clock.
    struct Shared(Model, u64);

    impl Shared {
        fn new() -> Self {
            let latency = Duration::from_nanos(LATENCY_NS);
            let guess = Estimate { latency, requests_per_second: 5e4, bytes_per_second: 5e9 };
            Self(Model::new(Some(guess)), 0)
        }

        /// Serves urgent reads that each take so many latencies, behind a scan that has more waiting.
        /// Gives the longest read that the scan may then make.
        fn serve(&mut self, reads: usize, latencies: f64) -> usize {
            for _ in 0..reads {
                let started_ns = self.1;
                self.1 += (latencies * LATENCY_NS as f64) as u64;
                let sample = Sample {
                    direction: Direction::Read,
                    bytes: 8192,
                    started_ns,
                    finished_ns: self.1,
                    is_urgent: true,
                    ahead: 16,
                    was_alone: false,
                };
                self.0.note_limited();
                self.0.observe(sample, Mode::Shared);
            }
            self.0.longest_bytes(Mode::Shared, Direction::Read)
        }
    }

    #[test]
    fn stalls_of_the_machine_leave_a_shared_device_s_rates_and_reads_as_they_were() {
        let mut device = Shared::new();
        device.serve(100, 2.5);
        let longest = device.serve(400, 1.8);
        for _ in 0..20 {
            device.serve(1, 1000.0);
            assert_eq!(device.serve(400, 1.8), longest);
        }
        let rate = device.0.estimate(Direction::Read).unwrap().bytes_per_second;
        assert_eq!(rate.round(), 5e9);
    }

    #[test]
    fn reads_are_shortened_only_while_the_least_budget_is_too_much_for_urgent_ones() {
        let mut device = Shared::new();
        let usual = device.serve(400, 2.0);
        assert_eq!(device.serve(400, 3.0), usual / 4);
        assert!(device.serve(400, 1.8) >= usual);
    }
}
