//! How long a read can be before its length costs the device anything: the *free length*.
//!
//! It is the cost of a request divided by the cost of a byte, and decides which gaps are worth
//! reading across. But a device that is full shows only the limit that it has hit. With nothing but
//! 8 KiB reads, one that does 16,000 a second looks as if it moved 131 MB/s, and a planner that
//! believed this would never try the longer read that proves it wrong. So:
//!
//! 1. The quotient is believed once reads well below it have filled the device. They hit the limit
//!    on requests, so that cost is right, and the quotient can only be too low.
//! 2. Until then a guess stands in: the store's, or one from the latency.
//! 3. Now and then a full device gets a *trial*, in which reads are planned as if bytes were
//!    cheaper. It goes on for as long as the quotient grows.
//! 4. If a trial leaves the quotient in doubt, bytes were the limit all along, and the guess from
//!    the latency may be far too high. No gap is then spanned until the first rule holds.

use super::{costs::Costs, round::Round};

/// Rule 2: each of the requests that a device works on at once is taken to move this many bytes in
/// a nanosecond, which is 8 MB/s. That makes nothing free below a millisecond of latency.
const GUESSED_BYTES_PER_NS: f64 = 0.008;
/// Rule 3: a trial plans for a bandwidth of at least 2,000 MB/s.
const HOPED_BYTES_PER_NS: f64 = 2.0;
/// Lengths that differ by less than this factor tell nothing apart.
const MARGIN: f64 = 1.3;
/// A trial ends after this many rounds without growth in which the device was full. A round's
/// samples mostly began in the round before, so one would be too few.
const FULL_ROUNDS: u32 = 2;
/// Other rounds prove nothing, but their long reads may be waste, so they too come to an end.
const MOST_ROUNDS: u32 = 16;
/// The pause after a trial is this many times the device time of its reads, which bounds the loss.
const PAUSE_FACTOR: f64 = 32.0;

#[derive(Debug)]
pub(super) struct Knee {
    /// The store's guess at the free length.
    guess: Option<f64>,
    /// The shortest read so far, which is most likely one page.
    shortest_bytes: f64,
    trial: Option<Trial>,
    /// When the next trial may start. `None` until one has ended.
    next_trial_ns: Option<u64>,
}

#[derive(Debug)]
struct Trial {
    /// The quotient when it last grew, and the rounds with long reads since then.
    best: f64,
    rounds: u32,
    full_rounds: u32,
    spent_ns: f64,
}

impl Trial {
    fn from(best: f64) -> Self {
        Self { best, rounds: 0, full_rounds: 0, spent_ns: 0.0 }
    }
}

/// The quotient, if it can be believed (rule 1).
fn proven_bytes(reads: &Costs) -> Option<f64> {
    Some(reads.free_bytes()).filter(|&it| it > MARGIN * reads.shortest_full_bytes)
}

impl Knee {
    pub(super) fn new(guess: Option<Costs>) -> Self {
        let guess = guess.map(|it| it.free_bytes());
        Self { guess, shortest_bytes: f64::INFINITY, trial: None, next_trial_ns: None }
    }

    /// The free length in bytes, erring low.
    pub(super) fn free_bytes(&self, reads: &Costs) -> f64 {
        proven_bytes(reads).or(self.guess).unwrap_or(reads.latency_ns * GUESSED_BYTES_PER_NS)
    }

    /// How long a read may always be, even beside urgent ones. A trial doubles it, or no read would
    /// ever be long enough to show that it is free.
    pub(super) fn harmless_bytes(&self, reads: &Costs) -> f64 {
        let free_bytes = self.free_bytes(reads).max(self.shortest_bytes).min(reads.free_bytes());
        if self.trial.is_some() { 2.0 * free_bytes } else { free_bytes }
    }

    /// The free length to plan with instead, if any (rules 3 and 4).
    pub(super) fn trial_bytes(&self, reads: &Costs) -> Option<f64> {
        if self.trial.is_some() {
            return Some((2.0 * self.free_bytes(reads)).max(reads.request_ns * HOPED_BYTES_PER_NS));
        }
        let is_in_doubt = self.next_trial_ns.is_some() && proven_bytes(reads).is_none();
        (is_in_doubt && self.guess.is_none()).then_some(0.0)
    }

    /// Learns from a round of reads alone, after `reads` has.
    pub(super) fn end_round(&mut self, round: &Round, reads: &mut Costs, was_full: bool) {
        let lengths = || round.samples.iter().map(|it| it.bytes);
        self.shortest_bytes = lengths().fold(self.shortest_bytes, |least, it| least.min(it as f64));
        if was_full {
            let mean = lengths().sum::<usize>() as f64 / lengths().len() as f64;
            reads.shortest_full_bytes = reads.shortest_full_bytes.min(mean);
        }
        let (quotient, usual) = (reads.free_bytes(), self.free_bytes(reads));
        let Some(trial) = &mut self.trial else {
            if was_full && self.next_trial_ns.is_none_or(|it| it <= round.end_ns()) {
                self.trial = Some(Trial::from(quotient));
            }
            return;
        };
        // A trial that changes no read costs nothing, and waits for a list that it does change.
        let is_long = |bytes: usize| bytes as f64 > MARGIN * usual.max(self.shortest_bytes);
        let spent_ns: f64 = lengths().filter(|&it| is_long(it)).map(|it| reads.of(it)).sum();
        if quotient > MARGIN * trial.best {
            *trial = Trial::from(quotient);
        } else if spent_ns > 0.0 {
            trial.rounds += 1;
            trial.full_rounds += u32::from(was_full);
            trial.spent_ns += spent_ns;
        }
        let is_over = |it: &mut Trial| it.full_rounds == FULL_ROUNDS || it.rounds == MOST_ROUNDS;
        if let Some(trial) = self.trial.take_if(is_over) {
            let pause_ns = (PAUSE_FACTOR * trial.spent_ns) as u64;
            self.next_trial_ns = Some(round.end_ns().saturating_add(pause_ns));
        }
    }
}
