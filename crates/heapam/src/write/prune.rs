//! Pruning: removing the row versions that nobody can see, and freezing those that all can.
//!
//! An index points at the first slot of a HOT chain, so that slot outlives its tuple: as a redirect
//! while the row has a version left, and then as a dead slot, for good. A page with a dead slot is
//! never all-visible, or an index-only scan would return the entry that points at it.

use std::ops::AddAssign;

use bufmgr::Preview;

use super::change::vacancy;
use crate::format::slotted::LinePointer;
use crate::format::tuple::info;
use crate::scan::prefetch::{TUPLE_DISTANCE, prefetch_pointers, prefetch_tuple};
use crate::scan::sequential::PageWalk;
use crate::visibility::judge::{endless_chain, first_version, next_version};
use crate::visibility::snapshot::Outcome;
use crate::{
    Change, CpuPrefetch, Direction, Edit, Error, Fate, HeapPage, HookError, Item, MAX_SLOTS,
    PageError, ScanOptions, Snapshot, Table, Tuple, Xid,
};

/// What pruning has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PruneStats {
    /// Pages that it changed.
    pub pages_changed: u64,
    /// Row versions that it removed.
    pub tuples_removed: u64,
    /// Row versions that it froze.
    pub tuples_frozen: u64,
}

impl AddAssign for PruneStats {
    fn add_assign(&mut self, other: PruneStats) {
        self.pages_changed += other.pages_changed;
        self.tuples_removed += other.tuples_removed;
        self.tuples_frozen += other.tuples_frozen;
    }
}

/// What is known of one slot's tuple. Each transaction is asked about once for each tuple, so that
/// one that ends meanwhile cannot make the plan contradict itself.
#[derive(Clone, Copy, Default)]
struct Version {
    life: Life,
    in_chain: bool,
    freeze: bool,
    forget_xmax: bool,
    /// Every snapshot sees it, and it names no transaction once the two steps above are done.
    settled: bool,
    deleter: Option<Xid>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Life {
    /// No tuple, or one that the plan removes.
    #[default]
    None,
    /// Its inserter aborted.
    Stillborn,
    /// Its deleter committed before the horizon.
    Expired,
    Needed,
}

/// Plans the pruning of one page after another.
struct Pruner {
    now: Snapshot,
    prefetch: CpuPrefetch,
    /// By slot.
    versions: [Version; MAX_SLOTS + 1],
    chain: Vec<u16>,
    fates: Vec<(u16, Fate)>,
    stats: PruneStats,
    all_visible: bool,
    prunable_after: Xid,
}

impl Table {
    /// Prunes one page, up to the [horizon](crate::Transactions::horizon).
    pub fn prune_page(&self, block: u32) -> Result<PruneStats, Error> {
        self.prune_with(&mut Pruner::new(self, CpuPrefetch::FOR_PRUNING), block, None)
    }

    /// Prunes every page, reading ahead as a sequential scan does, beside scans and writers. It
    /// also finds the free space that later inserts use.
    pub fn prune(&self, options: &ScanOptions) -> Result<PruneStats, Error> {
        let mut pruner =
            Pruner::new(self, options.cpu_prefetch.unwrap_or(CpuPrefetch::FOR_PRUNING));
        let blocks = 0..self.heap.page_count();
        let mut pages = PageWalk::new(&self.heap.file, blocks, Direction::Forward, options);
        let mut stats = PruneStats::default();
        while let Some(block) = pages.advance()? {
            let next = pages.next_frame().filter(|_| pruner.prefetch.across_pages);
            stats += self.prune_with(&mut pruner, block, next)?;
        }
        Ok(stats)
    }

    fn prune_with(
        &self,
        pruner: &mut Pruner,
        block: u32,
        next: Option<Preview<'_>>,
    ) -> Result<PruneStats, Error> {
        let failed = |error: PageError| error.in_file(self.heap.path(), block);
        let pins = self.pin(block)?;
        // The exclusive latch dirties the page, so the plan is made under the shared one. It stands
        // unless the page has changed by the time that the other is taken.
        let bytes = pins.page().read();
        let page = HeapPage::parse(&bytes, block).map_err(|damage| self.heap.damaged(damage))?;
        pruner.plan(page, next).map_err(failed)?;
        let is_marked = || page.is_all_visible() && pins.is_all_visible();
        if page.0.is_new() || (pruner.fates.is_empty() && (!pruner.all_visible || is_marked())) {
            let room = vacancy(page).1;
            drop(bytes);
            self.space().note(block, room);
            return Ok(PruneStats::default());
        }
        let copy = *page.0.bytes();
        drop(bytes);
        let latched = self.latch(&[&pins])?;
        let page = latched.page(block)?;
        if *page.0.bytes() != copy {
            pruner.plan(page, None).map_err(failed)?;
        }
        let Pruner { ref fates, all_visible, prunable_after, .. } = *pruner;
        latched.commit(&[Edit {
            block,
            change: Change::Prune { fates, all_visible, prunable_after },
        }])?;
        let room = HeapPage::parse(&pins.page().read(), block).map_or(0, |page| vacancy(page).1);
        self.space().note(block, room);
        Ok(pruner.stats)
    }
}

impl Pruner {
    fn new(table: &Table, prefetch: CpuPrefetch) -> Pruner {
        Pruner {
            now: Snapshot::latest(table.transactions.clone()),
            prefetch,
            versions: [Version::default(); MAX_SLOTS + 1],
            chain: Vec::new(),
            fates: Vec::new(),
            stats: PruneStats::default(),
            all_visible: false,
            prunable_after: Xid::INVALID,
        }
    }

    fn plan(&mut self, page: HeapPage<'_>, next: Option<Preview<'_>>) -> Result<(), PageError> {
        self.fates.clear();
        self.stats = PruneStats { pages_changed: 1, ..PruneStats::default() };
        (self.all_visible, self.prunable_after) = (true, Xid::INVALID);
        next.inspect(|&next| prefetch_pointers(next, page.slots()));
        let mut is_plain = true;
        for (slot, &pointer) in (1..).zip(page.0.pointers()) {
            let pointer = LinePointer::from_bytes(pointer);
            next.inspect(|next| next.prefetch(pointer.offset()));
            if self.prefetch.next_tuple {
                prefetch_tuple(page, slot + TUPLE_DISTANCE as u16);
            }
            let item = page.resolve(slot, pointer)?;
            self.all_visible &= !matches!(item, Item::Dead);
            self.versions[usize::from(slot)] = match item {
                Item::Tuple(tuple) if tuple.header().is_at_rest() => {
                    Version { life: Life::Needed, settled: true, ..Version::default() }
                }
                Item::Tuple(tuple) => {
                    is_plain = false;
                    self.assess(tuple).map_err(PageError::Hook)?
                }
                _ => {
                    is_plain &= !matches!(item, Item::Redirect(_));
                    Version::default()
                }
            };
        }
        if is_plain {
            return Ok(());
        }
        for root in 1..=page.slots() {
            if let Some(first) = first_version(page, root)? {
                self.plan_chain(page, root, first)?;
            }
        }
        for slot in 1..=page.slots() {
            let version = self.versions[usize::from(slot)];
            match version.life {
                Life::None => {}
                // An aborted update has cut it off from its chain.
                Life::Stillborn | Life::Expired => self.remove(slot, Fate::Unused),
                Life::Needed => self.keep(slot, version),
            }
        }
        Ok(())
    }

    fn assess(&self, tuple: Tuple<'_>) -> Result<Version, HookError> {
        let (header, now) = (tuple.header(), &self.now);
        let inserter = now.inserter(header)?;
        if inserter == Outcome::Aborted {
            return Ok(Version { life: Life::Stillborn, ..Version::default() });
        }
        let deleter = now.deleter(header)?.filter(|&(_, outcome)| outcome != Outcome::Aborted);
        if matches!(deleter, Some((xid, Outcome::Seen)) if now.is_settled(xid)) {
            return Ok(Version { life: Life::Expired, ..Version::default() });
        }
        let old = header.is_frozen() || (inserter == Outcome::Seen && now.is_settled(tuple.xmin()));
        let free = deleter.is_none() && !now.is_locked(header)?;
        Ok(Version {
            life: Life::Needed,
            in_chain: false,
            freeze: old && !header.is_frozen(),
            forget_xmax: free && (header.xmax != 0 || !header.has(info::XMAX_VOID)),
            settled: old && free,
            deleter: deleter.map(|(xid, _)| xid),
        })
    }

    /// Removes a chain's versions up to the last that has expired. Those before it were deleted
    /// earlier still, whatever the ids of their deleters.
    fn plan_chain(
        &mut self,
        page: HeapPage<'_>,
        root: u16,
        first: Tuple<'_>,
    ) -> Result<(), PageError> {
        self.chain.clear();
        let (mut tuple, mut expired) = (Some(first), 0);
        while let Some(member) = tuple {
            let slot = member.tid().slot;
            let version = &mut self.versions[usize::from(slot)];
            if std::mem::replace(&mut version.in_chain, true) {
                return Err(endless_chain(page, root).into());
            }
            if version.life == Life::Stillborn {
                break;
            }
            self.chain.push(slot);
            if version.life == Life::Expired {
                expired = self.chain.len();
            }
            tuple = match member.header().is_hot_updated() {
                true => next_version(&self.now, page, member.bytes(), member.tid())?,
                false => None,
            };
        }
        let survivor = self.chain.get(expired).copied();
        if expired > 0 || survivor.is_none() {
            self.all_visible &= survivor.is_some();
            self.remove(root, survivor.map_or(Fate::Dead, Fate::Redirect));
            for index in 0..expired {
                if self.chain[index] != root {
                    self.remove(self.chain[index], Fate::Unused);
                }
            }
        }
        Ok(())
    }

    fn remove(&mut self, slot: u16, fate: Fate) {
        let life = std::mem::take(&mut self.versions[usize::from(slot)].life);
        self.stats.tuples_removed += u64::from(life != Life::None);
        self.fates.push((slot, fate));
    }

    fn keep(&mut self, slot: u16, version: Version) {
        self.all_visible &= version.settled && version.in_chain;
        self.stats.tuples_frozen += u64::from(version.freeze);
        self.fates.extend(version.freeze.then_some((slot, Fate::Freeze)));
        self.fates.extend(version.forget_xmax.then_some((slot, Fate::ForgetXmax)));
        if let Some(xid) = version.deleter
            && (self.prunable_after == Xid::INVALID || xid.precedes(self.prunable_after))
        {
            self.prunable_after = xid;
        }
    }
}
