//! Everything that changes a file, or saves its changes.

use crate::{
    model::Model,
    readers::{Side, Ticket, any_priority, now},
    support::{unwind, unwinds},
    world::World,
};
use bufmgr::{Error, File, Result, Writable, WritePolicy};
use std::ops::Range;

const EVERY_BLOCK: Range<u64> = 0..u64::MAX;

impl Side<Writable> {
    /// One step of a writer.
    pub fn write(&mut self, world: &mut World) {
        let ticket = self.pick(&mut world.rng);
        let (nth, block, choice) = (ticket.file, ticket.id.block(), world.rng.u8(..50));
        let blocks = block..block + world.rng.u64(1..12);
        let (subject, file) = self.files[nth].clone();
        world.say(format_args!("writer {choice}, {file:?}, {blocks:?}"));
        match choice {
            0..4 => match file.extend(blocks.end - block) {
                Ok(first) => {
                    let mut model = world.subjects[subject].model();
                    assert_eq!(first, model.len());
                    model.extended(blocks.end - block);
                }
                Err(error) => world.excuse(&error),
            },
            4 if block % 4 == 0 => self.truncate(world, nth, block),
            4 | 5 => self.truncate(world, nth, file.page_count().saturating_sub(block % 12)),
            6 | 7 => self.discard(world, nth, blocks),
            8..10 => self.save(world, nth, File::flush, |model| model.flushed(EVERY_BLOCK)),
            10..13 => {
                let flush = |file: &File<Writable>| file.flush_pages(blocks.clone());
                self.save(world, nth, flush, |model| model.flushed(blocks.clone()));
            }
            13..16 => self.save(world, nth, File::sync, Model::synced),
            16 => self.save(world, nth, File::checkpoint, Model::checkpointed),
            17 => {
                let file = file.with_priority(any_priority(&mut world.rng));
                let checkpoint = |_: &_| now(file.unblocked(File::checkpoint));
                self.save(world, nth, checkpoint, Model::checkpointed);
            }
            18 => self.checkpoint_the_pool(world),
            19 => self.panic_while_writing(world, ticket),
            20..23 => {
                drop(file);
                self.reopen(world, nth, choice - 20);
            }
            23 => self.change_header(world, nth),
            24..40 => self.change(world, ticket),
            _ => (block..blocks.end.min(file.page_count()))
                .for_each(|block| self.change(world, Ticket { id: file.page(block), ..ticket })),
        }
    }

    /// Closes every file, after which the disk must hold exactly what the model does.
    pub fn shut_down(mut self, world: &mut World) {
        self.let_go();
        for (subject, file) in &self.files {
            let subject = &world.subjects[*subject];
            let mut model = subject.model();
            (model.refusals, model.may_write) = (0, true);
            drop(model);
            file.flush().and_then(|()| file.close()).unwrap();
            subject.model().checkpointed();
        }
    }

    /// The header must come back as it was written. The model sees to it that no page is harmed.
    fn change_header(&self, world: &mut World, nth: usize) {
        let (subject, file) = &self.files[nth];
        let header = vec![world.rng.u8(..); world.subjects[*subject].header];
        match file.write_header(&header).and_then(|()| file.read_header()) {
            Ok(read) => {
                assert!(read == header);
                world.note("header checked");
            }
            Err(error) => world.excuse(&error),
        }
    }

    /// A page that is left half changed is never served or written, and a discard mends it.
    fn panic_while_writing(&self, world: &mut World, ticket: Ticket<Writable>) {
        let blocks = ticket.id.block()..ticket.id.block() + 1;
        let half_change = || {
            self.client.pin(ticket.id)?.write().map(|mut bytes| {
                bytes[..100].fill(0xEE);
                unwind()
            })
        };
        if !self.may_be_pinned(ticket.file, &blocks) && unwinds(half_change) {
            assert!(matches!(self.client.pin(ticket.id), Err(Error::Poisoned { .. })));
            self.discard(world, ticket.file, blocks);
        }
    }

    fn discard(&self, world: &mut World, nth: usize, blocks: Range<u64>) {
        let (subject, file) = &self.files[nth];
        let outcome = file.discard(blocks.clone());
        if self.went_ahead(world, nth, &blocks, outcome) {
            world.subjects[*subject].model().discarded(blocks);
        }
    }

    fn truncate(&self, world: &mut World, nth: usize, pages: u64) {
        let (subject, file) = &self.files[nth];
        let outcome = file.truncate(pages);
        if !matches!(outcome, Err(Error::Pinned { .. })) {
            world.subjects[*subject].model().truncated(pages);
            world.doomed |= outcome.is_err();
            world.note("truncation");
        }
        self.went_ahead(world, nth, &(pages..u64::MAX), outcome);
    }

    /// Checks the outcome of an operation that pins in `blocks` must stop.
    fn went_ahead(
        &self,
        world: &mut World,
        nth: usize,
        blocks: &Range<u64>,
        outcome: Result<()>,
    ) -> bool {
        match &outcome {
            Ok(()) => assert!(!self.is_pinned(nth, blocks), "a pinned page was dropped"),
            Err(error) => {
                world.note_error(error);
                match error {
                    Error::Pinned { .. } => assert!(self.may_be_pinned(nth, blocks), "{error}"),
                    _ => world.excuse(error),
                }
            }
        }
        outcome.is_ok()
    }

    /// Runs an operation that has leave to write, and tells the model if it succeeds.
    fn save(
        &self,
        world: &mut World,
        nth: usize,
        operation: impl FnOnce(&File<Writable>) -> Result<()>,
        succeeded: impl FnOnce(&mut Model),
    ) {
        let (subject, file) = &self.files[nth];
        let subject = &world.subjects[*subject];
        let leave = std::mem::replace(&mut subject.model().may_write, true);
        let outcome = operation(file);
        subject.model().may_write = leave;
        match outcome {
            Ok(()) => succeeded(&mut subject.model()),
            Err(error) => {
                world.note_error(&error);
                world.excuse(&error);
            }
        }
    }

    fn checkpoint_the_pool(&self, world: &mut World) {
        let pool = self.client.pool();
        let outcome = match world.rng.bool() {
            true => pool.checkpoint(),
            false => now(pool.checkpoint_async(any_priority(&mut world.rng))),
        };
        if let Err(error) = outcome {
            return world.excuse(&error);
        }
        for subject in &world.subjects {
            match subject.policy {
                Some(WritePolicy::Steal) => subject.model().checkpointed(),
                Some(WritePolicy::NoSteal { .. }) => subject.model().synced(),
                None => {}
            }
        }
    }

    /// Closes, removes or drops a file under its streams, and opens it again with a new id.
    fn reopen(&mut self, world: &mut World, nth: usize, how: u8) {
        // A sync that failed unseen would be forgotten with the file, and its data with it.
        if world.troubles.syncs {
            return;
        }
        let index = self.files[nth].0;
        match how {
            0 => {
                let outcome = self.files[nth].1.close();
                if let Err(Error::Dirty { block, .. }) = outcome {
                    let subject = &world.subjects[index];
                    let dirty = subject.model().pages[block as usize].maybe_dirty;
                    return assert!(dirty && subject.policy != Some(WritePolicy::Steal));
                }
                if !self.went_ahead(world, nth, &EVERY_BLOCK, outcome) {
                    return;
                }
                world.subjects[index].model().checkpointed();
                world.note("close");
            }
            1 => {
                let outcome = self.files[nth].1.remove();
                if !matches!(outcome, Err(Error::Pinned { .. })) {
                    world.subjects[index].model().removing();
                }
                if !self.went_ahead(world, nth, &EVERY_BLOCK, outcome) {
                    return;
                }
                assert!(world.subjects[index].is_removed());
                *world.subjects[index].model() = Model::of(None, world.page_size());
            }
            _ => {
                self.ranges.clear();
                world.note("drop of a file");
            }
        }
        self.remember_pins();
        drop(self.files.remove(nth));
        if world.is_over() {
            return;
        }
        if how == 2 && world.subjects[index].policy == Some(WritePolicy::Steal) {
            if world.troubles.writes {
                // It must fail if the drop has lost anything.
                self.checkpoint_the_pool(world);
            } else {
                world.subjects[index].model().checkpointed();
            }
        }
        if world.is_over() {
            return;
        }
        let subject = &world.subjects[index];
        let file = subject.open(self.client.pool(), subject.writable());
        subject.model().reopened(file.page_count());
        self.files.insert(nth, (index, file));
    }
}
