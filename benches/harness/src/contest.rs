//! One piece of work, the contenders that do it, and what is expected of the first.

use std::fmt;

use anyhow::{Result, ensure};

use crate::{Sample, Table};

/// Runs contests and reports on them.
pub trait Judge {
    /// Times every contender.
    fn run(&mut self, contest: Contest<'_>) -> Result<()>;

    /// Reports figures that are not timings.
    fn show(&mut self, table: Table);
}

/// What the subject of a contest must achieve against one peer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    /// Nothing: the peer is there for scale.
    None,
    /// At least this many times the peer's speed. 85% of a ceiling is `Speedup(0.85)`.
    Speedup(f64),
    /// At most this many times the peer's time.
    Within(f64),
    /// At most this many nanoseconds more than the peer for each unit of work.
    WithinNs(f64),
    /// At most this many times the peer's speed: the peer is a harder case that must keep up.
    AtMost(f64),
}

impl Target {
    /// Whether times for one unit of work meet the target, if there is one.
    pub fn is_met(self, subject_ns: f64, peer_ns: f64) -> Option<bool> {
        match self {
            Target::None => None,
            Target::Speedup(times) => Some(subject_ns * times <= peer_ns),
            Target::Within(times) => Some(subject_ns <= peer_ns * times),
            Target::WithinNs(ns) => Some(subject_ns <= peer_ns + ns),
            Target::AtMost(times) => Some(peer_ns <= subject_ns * times),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Target::None => Ok(()),
            Target::Speedup(times) => write!(f, "{times}x"),
            Target::Within(times) => write!(f, "within {times}x"),
            Target::WithinNs(ns) => write!(f, "within {ns} ns"),
            Target::AtMost(times) => write!(f, "at most {times}x"),
        }
    }
}

pub(crate) struct Contender<'a> {
    pub name: String,
    pub setting: Option<String>,
    pub target: Target,
    run: Box<dyn FnMut() -> Result<Sample> + 'a>,
}

impl Contender<'_> {
    pub fn label(&self) -> String {
        match &self.setting {
            Some(setting) => format!("{} ({setting})", self.name),
            None => self.name.clone(),
        }
    }
}

/// The same work done several ways. A contender is a closure that does it once: it prepares what
/// is not to be timed, then returns a [`Sample`], usually from [`measure`](crate::measure()).
#[must_use = "a contest does nothing until a judge runs it"]
pub struct Contest<'a> {
    pub(crate) work: String,
    pub(crate) units: u64,
    pub(crate) unit: &'static str,
    pub(crate) rounds: usize,
    pub(crate) cpu_target: Target,
    /// The subject, then its peers.
    pub(crate) contenders: Vec<Contender<'a>>,
    answer: Option<u64>,
}

impl<'a> Contest<'a> {
    /// `work` consists of `units` of `unit`, such as 1,000 of "page"; times are shown for one.
    pub fn new(work: impl Into<String>, units: usize, unit: &'static str) -> Self {
        let (work, units) = (work.into(), units as u64);
        Contest {
            work,
            units,
            unit,
            rounds: 5,
            cpu_target: Target::None,
            contenders: Vec::new(),
            answer: None,
        }
    }

    /// How often each contender runs when they alternate. The default is 5.
    pub fn rounds(self, rounds: usize) -> Self {
        Contest { rounds, ..self }
    }

    /// The subject may also take at most this many times the CPU time of each peer.
    pub fn cpu_within(self, times: f64) -> Self {
        Contest { cpu_target: Target::Within(times), ..self }
    }

    /// The contender that the targets are about. It is added first.
    pub fn subject(self, name: &str, run: impl FnMut() -> Result<Sample> + 'a) -> Self {
        assert!(self.contenders.is_empty(), "a contest has one subject, added before its peers");
        self.peer(name, Target::None, run)
    }

    /// A contender that the subject is held against.
    pub fn peer(
        mut self,
        name: &str,
        target: Target,
        run: impl FnMut() -> Result<Sample> + 'a,
    ) -> Self {
        let (name, run) = (name.to_owned(), Box::new(run));
        self.contenders.push(Contender { name, setting: None, target, run });
        self
    }

    /// A peer that runs at each of `settings`, of which the fastest counts. With no settings, as
    /// for a server that is not installed, it does not take part.
    pub fn peer_at_best<S: fmt::Display + 'a>(
        mut self,
        name: &str,
        target: Target,
        settings: impl IntoIterator<Item = S>,
        run: impl Fn(&S) -> Result<Sample> + Clone + 'a,
    ) -> Self {
        for setting in settings {
            let (name, label, run) = (name.to_owned(), setting.to_string(), run.clone());
            let run = Box::new(move || run(&setting));
            self.contenders.push(Contender { name, setting: Some(label), target, run });
        }
        self
    }

    /// Runs one contender once, and holds its answer against those seen before.
    pub(crate) fn sample(&mut self, index: usize) -> Result<Sample> {
        let contender = &mut self.contenders[index];
        let place = format!("{}: {}", self.work, contender.label());
        let sample = (contender.run)().map_err(|error| error.context(place.clone()))?;
        if let Some(answer) = sample.answer {
            let expected = *self.answer.get_or_insert(answer);
            ensure!(answer == expected, "{place} answered {answer}, but an earlier run {expected}");
        }
        Ok(sample)
    }
}
