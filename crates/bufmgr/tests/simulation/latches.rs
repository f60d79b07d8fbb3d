//! Changing a page, by every way to its exclusive latch.

use crate::{
    readers::{Side, Ticket, now, poll_once},
    support::stamp,
    world::World,
};
use bufmgr::{Error, OwnedPage, Result, Upgrade, Writable, WriteLatched, WritePolicy};

type Guard = WriteLatched<OwnedPage<Writable>>;

/// Nobody else has the latch, so no way to it waits or is refused.
fn latch(page: OwnedPage<Writable>, way: u8) -> Result<Guard> {
    let upgraded = match way {
        0 => return page.into_write(),
        1 => return Ok(page.try_into_write()?.expect("the latch is free")),
        2 => return now(page.into_write_async()),
        3 => page.into_read()?.upgrade(),
        4 => page.try_into_read()?.expect("the latch is free").try_upgrade(),
        _ => now(now(page.into_read_async())?.upgrade_async()),
    };
    let Upgrade::Granted(guard) = upgraded? else { panic!("a lone reader may not upgrade") };
    Ok(guard)
}

impl Side<Writable> {
    pub fn change(&self, world: &mut World, ticket: Ticket<Writable>) {
        if self.is_latched(ticket.id) {
            return self.be_kept_out(world, ticket);
        }
        let (new, block, way) = (world.new_stamp(), ticket.id.block(), world.rng.u8(..8));
        let (index, file) = &self.files[ticket.file];
        let fill = |world: &World, bytes: &mut [u8]| {
            stamp(bytes, new);
            world.subjects[*index].model().change(block, new);
        };
        let outcome = match way {
            0 | 1 => self.client.overwrite(ticket.id, |it| fill(world, it)).map(drop),
            2 => self.client.scope(|it| it.overwrite(ticket.id, |it| fill(world, it)).map(drop)),
            3 | 4 => self.client.pin(ticket.id).and_then(|page| {
                self.judge(world, ticket, Ok(&page));
                page.write().map(|mut bytes| fill(world, &mut bytes))
            }),
            _ => {
                let guard = file.pool().pin(ticket.id).and_then(|it| latch(it, world.rng.u8(..6)));
                guard.map(|guard| self.use_guard(world, ticket, guard, fill))
            }
        };
        let subject = &world.subjects[*index];
        if let Some(WritePolicy::NoSteal { dirty_limit }) = subject.policy {
            assert!(file.dirty_pages() <= dirty_limit);
        }
        match outcome {
            Ok(()) => {}
            Err(error @ Error::DirtyLimit { limit, .. }) => {
                assert!(subject.model().pages.iter().filter(|it| it.maybe_dirty).count() >= limit);
                world.note_error(&error);
            }
            Err(error) => self.judge(world, ticket, Err(&error)),
        }
    }

    /// Holds the latch across a miss or a resize, and may leave the page as it is.
    fn use_guard(
        &self,
        world: &mut World,
        ticket: Ticket<Writable>,
        mut guard: Guard,
        fill: impl FnOnce(&World, &mut [u8]),
    ) {
        let (pool, other) = (self.client.pool(), self.pick(&mut world.rng));
        match world.rng.u8(..20) {
            0 => world.resize(pool),
            1..10 if other.id != ticket.id => {
                self.judge(world, other, pool.pin(other.id).as_deref())
            }
            _ => {}
        }
        let offset = ticket.id.block() * world.page_size() as u64;
        self.judge_bytes(world, ticket, offset, &guard);
        if world.rng.u8(..4) > 0 {
            fill(world, &mut guard);
        }
        if world.rng.bool() {
            self.judge_bytes(world, ticket, offset, &guard.downgrade());
            world.note("downgrade");
        }
    }

    /// A guard from an earlier step shares the latch. Writers that give up leave it open to readers.
    fn be_kept_out(&self, world: &mut World, ticket: Ticket<Writable>) {
        let page = self.client.pin(ticket.id).unwrap();
        match world.rng.u8(..4) {
            0 => assert!(page.try_write().unwrap().is_none()),
            1 => assert!(poll_once(page.write_async()).is_pending()),
            2 => assert!(matches!(page.read().try_upgrade(), Ok(Upgrade::Refused(_)))),
            _ => assert!(poll_once(page.read().upgrade_async()).is_pending()),
        }
        assert!(page.try_read().unwrap().is_some());
        world.note("writer kept out");
    }
}
