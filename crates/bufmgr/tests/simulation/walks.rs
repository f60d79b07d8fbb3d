//! Readers that learn of each page only from the one before: descents, and visits.

use crate::{
    readers::{Side, Ticket, any_options, now},
    world::World,
};
use bufmgr::{Access, Error, Result};
use fastrand::Rng;
use read_stream::{Descents, Forecast, Next, ReadStream, Source, Step, Tree, Urgency};
use std::{collections::VecDeque, task::Poll};

/// A look-up: its number, and the pages that it has yet to come to.
type Lookup<A> = (usize, VecDeque<Ticket<A>>);

/// A tree in which each look-up brings its own way along. It shows every page to a closure.
struct Ways<A, F>(F, std::marker::PhantomData<A>);

impl<A: Access, F: FnMut(Ticket<A>, &[u8])> Tree for Ways<A, F> {
    type Access = A;
    type Lookup = Lookup<A>;
    type Error = Error;

    fn start(&mut self, (_, way): &mut Lookup<A>) -> Result<Step<A>> {
        Ok(way.front().map_or(Step::Done, |next| Step::Page(next.id)))
    }

    fn step(&mut self, lookup: &mut Lookup<A>, page: &[u8]) -> Result<Step<A>> {
        self.0(lookup.1.pop_front().unwrap(), page);
        self.start(lookup)
    }
}

/// Foretells a walk, though not always rightly. A place is an index into it.
struct Guesses<A> {
    walk: Vec<Ticket<A>>,
    next: usize,
    rng: Rng,
}

impl<A: Access> Source for Guesses<A> {
    type Access = A;
    type Payload = usize;
    type Error = Error;

    fn next(&mut self, _: Urgency) -> Result<Next<usize, A>> {
        let Some(ticket) = self.walk.get(self.next) else { return Ok(Next::Finished) };
        self.next += 1;
        match self.rng.u8(..30) {
            0 => Ok(Next::NotYet),
            1 => Err(Error::Forked),
            2 => Ok(Next::Page(ticket.id.with_block(self.rng.u64(..90)), self.next - 1)),
            _ => Ok(Next::Page(ticket.id, self.next - 1)),
        }
    }
}

impl<A: Access> Forecast for Guesses<A> {
    fn resume_after(&mut self, place: &usize) -> bool {
        self.next = place + 1;
        self.rng.u8(..10) > 0
    }
}

impl<A: Access> Side<A> {
    /// Runs look-ups together, and may stop before the last.
    pub fn descend(&self, world: &mut World) {
        let mut rng = world.rng.fork();
        let lookups: Vec<Lookup<A>> = (0..rng.usize(..16))
            .map(|number| (number, (0..rng.usize(..4)).map(|_| self.pick(&mut rng)).collect()))
            .collect();
        let (count, page_size) = (lookups.len(), world.page_size() as u64);
        let check = |ticket: Ticket<A>, page: &[u8]| {
            self.judge_bytes(world, ticket, ticket.id.block() * page_size, page);
        };
        let (tree, options) = (Ways(check, std::marker::PhantomData), any_options(&mut rng));
        let mut descents = Descents::with_options(self.client.pool(), tree, lookups, options);
        if rng.bool() {
            descents.expect(count);
        }
        let next = |_| match rng.u8(..3) {
            0 => descents.next(),
            1 => now(descents.next_async()),
            _ => match descents.try_next() {
                Poll::Ready(finished) => finished,
                Poll::Pending => descents.next(),
            },
        };
        let finished: Vec<_> = (0..10).map_while(next).collect();
        drop(descents);
        assert_eq!(finished.len(), count.min(10));
        for (expected, ((number, rest), outcome)) in finished.into_iter().enumerate() {
            assert_eq!((number, rest.is_empty()), (expected, outcome.is_ok()));
            match outcome {
                Ok(()) => world.note("descent checked"),
                Err(error) => self.judge(world, rest[0], Err(&error)),
            }
        }
    }

    /// Visits the pages of a walk, and now and then jumps within it.
    pub fn visit(&self, world: &mut World) {
        let walk: Vec<_> = self.list(&mut world.rng).into_iter().flatten().take(30).collect();
        let guesses = Guesses { walk: walk.clone(), next: 0, rng: world.rng.fork() };
        let options = any_options(&mut world.rng);
        let mut stream = ReadStream::with_options(self.client.pool(), guesses, options);
        let mut place = 0;
        while let Some(&ticket) = walk.get(place) {
            let outcome = match world.rng.bool().then(|| stream.try_visit(ticket.id, place)) {
                None | Some(Ok(false)) => stream.visit(ticket.id, place),
                Some(tried) => tried.map(drop),
            };
            self.judge(world, ticket, outcome.as_ref().map(|()| stream.page().unwrap()));
            world.note("visit checked");
            place = if world.rng.u8(..10) == 0 { world.rng.usize(..40) } else { place + 1 };
        }
    }
}
