//! Models of the read-ahead policies of PostgreSQL 18 and 19. They are not PostgreSQL's code.
//!
//! Both look ahead up to a distance in pages, which starts at 1. They join a block to the pending
//! read only if it is the next one, up to 16. They keep at most `C` reads in flight and
//! `(C + 1) x 16` pages pinned. Their cache has no limit and their decisions take no time.
//!
//! | | 18 | 19 |
//! |---|---|---|
//! | Distance doubles | for each read consumed | only after a real wait |
//! | Distance falls by one | for each hit | for each hit, once a read is a pin capacity ago |
//! | A page in flight | is waited for there and then | is joined |
//! | A pending read grows | within the distance | also to a second distance, doubled by each read |

use std::collections::VecDeque;

use anyhow::Result;
use replay::Workload;
use rustc_hash::FxHashMap;

use super::disk::{Disk, Ticket};

const MAX_JOINED: usize = 16;

/// A policy and its setting.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    release: Release,
    concurrency: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Release {
    V18,
    V19,
}

impl Policy {
    /// PostgreSQL 18 at its default concurrency.
    pub const V18: Policy = Policy { release: Release::V18, concurrency: 16 };

    /// PostgreSQL 19 with at most this many reads in flight.
    pub const fn v19(concurrency: usize) -> Policy {
        Policy { release: Release::V19, concurrency }
    }

    /// Consumes the workload's blocks, as fast as `disk` delivers them.
    pub fn run(self, workload: &Workload, disk: &mut impl Disk) -> Result<()> {
        let mut stream = Stream {
            policy: self,
            disk,
            blocks: &workload.blocks,
            cache: workload.warm.iter().map(|&block| (block, None)).collect(),
            pinned: VecDeque::new(),
            pending: 0,
            reads: 0,
            distance: 1,
            joining_distance: 1,
            decay_holdoff: 0,
        };
        stream.look_ahead()?;
        while let Some(read) = stream.pinned.pop_front() {
            if let Some(ticket) = read {
                stream.consume_read(ticket)?;
            }
            stream.look_ahead()?;
        }
        assert!(stream.blocks.is_empty(), "the model stalled");
        Ok(())
    }

    fn max_pins(self) -> usize {
        (self.concurrency + 1) * MAX_JOINED
    }
}

impl std::fmt::Display for Policy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "C = {}", self.concurrency)
    }
}

struct Stream<'a, D> {
    policy: Policy,
    disk: &'a mut D,
    /// Not yet pinned. The first `pending` are adjacent, and make up the pending read.
    blocks: &'a [u64],
    pending: usize,
    /// Pages that are cached or on their way, with the read that brings them.
    cache: FxHashMap<u64, Option<Ticket>>,
    /// Pages ahead of the consumer. The first page of a read has its ticket.
    pinned: VecDeque<Option<Ticket>>,
    /// Tickets in `pinned`.
    reads: usize,
    distance: usize,
    joining_distance: usize,
    decay_holdoff: usize,
}

impl<D: Disk> Stream<'_, D> {
    fn look_ahead(&mut self) -> Result<()> {
        while self.reads < self.policy.concurrency {
            let next = self.blocks.get(self.pending);
            let may_grow = self.has_room();
            let is_complete = self.pending == MAX_JOINED
                || next.is_none()
                || may_grow && next != Some(&(self.blocks[0] + self.pending as u64))
                || !may_grow && self.pinned.is_empty();
            if self.pending > 0 && is_complete {
                self.start_pending()?;
            } else if may_grow && next.is_some() {
                self.pending += 1;
            } else {
                break;
            }
        }
        Ok(())
    }

    fn has_room(&self) -> bool {
        let ahead = self.pinned.len() + self.pending;
        let is_joining = self.pending > 0 && self.pending < self.joining_distance;
        ahead < self.distance || is_joining && ahead < self.policy.max_pins()
    }

    /// Pins the pending read's first page if it is cached, or else reads as far as it is not.
    fn start_pending(&mut self) -> Result<()> {
        let pending = &self.blocks[..self.pending];
        let missing = pending.iter().take_while(|block| !self.cache.contains_key(block)).count();
        let read = if missing > 0 {
            let ticket = self.disk.issue(pending[0], missing);
            self.cache.extend(pending[..missing].iter().map(|&block| (block, Some(ticket))));
            Some(ticket)
        } else {
            match (self.cache[&pending[0]], self.policy.release) {
                (Some(ticket), Release::V18) => self.disk.wait(ticket).map(|_| None)?,
                (Some(ticket), Release::V19) if !self.disk.is_done(ticket)? => Some(ticket),
                _ => None,
            }
        };
        match read {
            Some(_) => self.reads += 1,
            None if self.decay_holdoff > 0 => self.decay_holdoff -= 1,
            None => {
                self.distance = (self.distance - 1).max(1);
                self.joining_distance = (self.joining_distance - 1).max(1);
            }
        }
        let pages = missing.max(1);
        self.pinned.push_back(read);
        self.pinned.extend(std::iter::repeat_n(None, pages - 1));
        self.blocks = &self.blocks[pages..];
        self.pending -= pages;
        Ok(())
    }

    fn consume_read(&mut self, ticket: Ticket) -> Result<()> {
        let waited = self.disk.wait(ticket)?;
        self.reads -= 1;
        if waited || self.policy.release == Release::V18 {
            self.distance = (self.distance * 2).min(self.policy.max_pins());
        }
        if self.policy.release == Release::V19 {
            self.joining_distance = (self.joining_distance * 2).min(MAX_JOINED);
            self.decay_holdoff = self.policy.max_pins();
        }
        Ok(())
    }
}
