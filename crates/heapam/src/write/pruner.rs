//! Deciding what pruning does to each slot of a page.
//!
//! An index points at the first slot of a HOT chain, so that slot outlives its tuple: as a redirect
//! while the row has a version left, and then as a dead slot, for good. A page with a dead slot is
//! never all-visible, or an index-only scan would return the entry that points at it.

use bufmgr::Preview;

use crate::format::slotted::LinePointer;
use crate::format::tuple::info;
use crate::raw::{HeapPage, Item, MAX_SLOTS, PageError};
use crate::scan::prefetch::{TUPLE_DISTANCE, prefetch_tuple};
use crate::sweep::Sweep;
use crate::visibility::chain::{endless_chain, first_version, next_version};
use crate::visibility::snapshot::Outcome;
use crate::{CpuPrefetch, Fate, HookError, PruneStats, Snapshot, Table, Tuple, Xid};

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
pub(super) struct Pruner {
    now: Snapshot,
    prefetch: CpuPrefetch,
    /// By slot.
    versions: [Version; MAX_SLOTS + 1],
    chain: Vec<u16>,
    pub fates: Vec<(u16, Fate)>,
    pub stats: PruneStats,
    pub all_visible: bool,
    pub prunable_after: Xid,
}

impl Pruner {
    pub fn new(table: &Table, prefetch: CpuPrefetch) -> Pruner {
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

    pub fn plan(&mut self, page: HeapPage<'_>, next: Option<Preview<'_>>) -> Result<(), PageError> {
        self.fates.clear();
        self.stats = PruneStats { pages_changed: 1, ..PruneStats::default() };
        (self.all_visible, self.prunable_after) = (true, Xid::INVALID);
        let mut sweep = Sweep::start(page, next, page.slot_count().into());
        let mut is_plain = true;
        for (slot, &pointer) in (1..).zip(page.0.pointers()) {
            let pointer = LinePointer::from_bytes(pointer);
            sweep.step();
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
        for root in 1..=page.slot_count() {
            if let Some(first) = first_version(page, root)? {
                self.plan_chain(page, root, first)?;
            }
        }
        for slot in 1..=page.slot_count() {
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
