//! A B+tree that any number of threads read and change at once.
//!
//! 1. Latches are taken from the root down, and a child's before its parent's is released.
//! 2. A split has the exclusive latches of a node and its parent. If the parent is full, that is
//!    split first, by itself.
//! 3. Nodes never merge, so a key only ever moves to the right. Whoever reaches a leaf without its
//!    parent's latch checks that the key still belongs there.

use std::ops::{Deref, RangeInclusive};

use bufmgr::{Client, Page, ReadLatched, Scope, Upgrade, Writable, WriteLatched};
use read_stream::ReadStream;

use super::{Result, node, store::Store};

/// A `put` that finds more than this of the log in memory commits it.
const LONGEST_TAIL_BYTES: usize = 1 << 20;

type Shared<'a> = ReadLatched<Page<'a, Writable>>;
type Exclusive<'a> = WriteLatched<Page<'a, Writable>>;

/// Goes down to the node of `key` at `level`, or stays at the root if that is no higher. `read`
/// latches a block.
#[inline(always)]
pub fn descend<G: Deref<Target = [u8]>>(
    key: u64,
    level: u64,
    read: impl Fn(u64) -> bufmgr::Result<G>,
) -> bufmgr::Result<G> {
    let mut node = read(node::ROOT)?;
    while node::level(&node) > level {
        // The old guard is dropped only once the new one has been made: rule 1.
        node = read(node::child(&node, key))?;
    }
    Ok(node)
}

/// One thread's way into a store.
pub struct Session<'s> {
    store: &'s Store,
    client: Client,
}

impl<'s> Session<'s> {
    pub fn new(store: &'s Store) -> Self {
        Self { store, client: store.tree.pool().client() }
    }

    #[inline(always)]
    fn read(&self, key: u64, level: u64) -> bufmgr::Result<Shared<'_>> {
        descend(key, level, |block| self.client.pin(self.store.tree.page(block))?.into_read())
    }

    pub fn get(&self, key: u64) -> Result<Option<u64>> {
        Ok(node::get(&self.read(key, 0)?, key))
    }

    /// Looks up many keys at once: their leaves are read together.
    pub fn get_many(&self, keys: &[u64]) -> Result<Vec<Option<u64>>> {
        let mut leaves = Vec::with_capacity(keys.len());
        for &key in keys {
            let parent = self.read(key, 1)?;
            let block =
                if node::level(&parent) == 0 { node::ROOT } else { node::child(&parent, key) };
            leaves.push((self.store.tree.page(block), key));
        }
        let mut leaves = ReadStream::batch(self.client.pool(), leaves);
        let mut values = Vec::with_capacity(keys.len());
        while let Some((leaf, key)) = leaves.next_page()? {
            let leaf = leaf.into_read()?;
            if node::level(&leaf) == 0 && key <= node::last_key(&leaf) {
                values.push(node::get(&leaf, key));
            } else {
                drop(leaf);
                values.push(self.get(key)?);
            }
        }
        Ok(values)
    }

    /// The first `limit` pairs in `keys`. A stream reads ahead the leaves of one parent at a time.
    pub fn scan(&self, keys: RangeInclusive<u64>, limit: usize) -> Result<Vec<(u64, u64)>> {
        let ((mut from, last), mut found) = (keys.into_inner(), Vec::new());
        let fewest_in_a_leaf = node::capacity(self.client.pool().page_size()) / 2;
        while from <= last && found.len() < limit {
            let parent = self.read(from, 1)?;
            let children: Vec<_> = match node::level(&parent) {
                0 => vec![(0, node::ROOT)],
                _ => node::pairs_from(&parent, from)
                    .take_while(|&(first_key, _)| first_key <= last)
                    .take((limit - found.len()) / fewest_in_a_leaf + 1)
                    .collect(),
            };
            drop(parent);
            let pages = children.into_iter().map(|(key, block)| (self.store.tree.page(block), key));
            let mut leaves = ReadStream::batch(self.client.pool(), pages);
            while let Some((leaf, first_key)) = leaves.next_page()? {
                let leaf = leaf.into_read()?;
                if node::level(&leaf) > 0 || !(first_key..=node::last_key(&leaf)).contains(&from) {
                    // There has been a split, so ask the parent again.
                    break;
                }
                let pairs = node::pairs_from(&leaf, from).skip_while(|pair| pair.0 < from);
                found.extend(pairs.take_while(|pair| pair.0 <= last).take(limit - found.len()));
                let Some(next) = node::last_key(&leaf).checked_add(1) else { return Ok(found) };
                from = next;
            }
        }
        Ok(found)
    }

    /// Stores a pair. It may be lost in a crash until the store's next commit.
    pub fn put(&self, key: u64, value: u64) -> Result<()> {
        let unwritten = self.client.scope(|scope| -> Result<usize> {
            let _change = self.store.changes.read().unwrap();
            loop {
                let mut leaf = self.write(scope, key, 0)?;
                if !node::is_full(&leaf) || node::get(&leaf, key).is_some() {
                    node::put(&mut leaf, key, value);
                    return Ok(self.store.log.append_put(leaf.id().block(), &leaf, key, value));
                }
                drop(leaf);
                self.make_room(scope, key, 0)?;
            }
        })?;
        if unwritten > LONGEST_TAIL_BYTES { self.store.commit() } else { Ok(()) }
    }

    /// As [`read`](Self::read), with the exclusive latch of the last node.
    fn write<'a>(&self, scope: &'a Scope<'_>, key: u64, level: u64) -> Result<Exclusive<'a>> {
        let pin = |block| scope.pin(self.store.tree.page(block));
        loop {
            let above = descend(key, level + 1, |block| pin(block)?.into_read())?;
            if node::level(&above) > level {
                return Ok(pin(node::child(&above, key))?.into_write()?);
            }
            if let Upgrade::Granted(root) = above.upgrade()? {
                return Ok(root);
            }
        }
    }

    /// Takes one step towards room in the node of `key` at `level`. All that can fail comes before
    /// the first change.
    fn make_room(&self, scope: &Scope<'_>, key: u64, level: u64) -> Result<()> {
        let Store { tree, log, .. } = self.store;
        let new_node = || scope.overwrite(tree.page(tree.extend(1)?), |_| {})?.into_write();
        let mut parent = self.write(scope, key, level + 1)?;
        match (node::level(&parent) > level, node::is_full(&parent)) {
            (true, true) => {
                drop(parent);
                return self.make_room(scope, key, level + 1);
            }
            (true, false) => {
                let mut left = scope.pin(tree.page(node::child(&parent, key)))?.into_write()?;
                // Another thread may have split it meanwhile.
                if node::is_full(&left) {
                    let mut right = new_node()?;
                    node::put(&mut parent, node::split(&mut left, &mut right), right.id().block());
                    log.append_images(&[&parent, &left, &right].map(image));
                }
            }
            // The node is the root, so it needs a parent first.
            (false, true) => {
                let mut child = new_node()?;
                let block = child.id().block();
                node::push_down(&mut parent, &mut child, block);
                log.append_images(&[&parent, &child].map(image));
            }
            (false, false) => {}
        }
        Ok(())
    }
}

fn image<'a>(node: &'a Exclusive<'_>) -> (u64, &'a [u8]) {
    (node.id().block(), node)
}
