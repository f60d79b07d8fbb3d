//! The two loops that decide visibility: over a page's slots, and along a HOT chain.
//!
//! Whether the page is all-visible and whether the scan is serializable cannot change inside
//! either loop. So each is written once, with those as arguments, and compiled once for each
//! combination, with them as constants.

use std::sync::Arc;

use super::chain::{endless_chain, first_version, next_version};
use super::rows::{Found, PageRows, array_from};
use super::snapshot::Verdict;
use crate::format::slotted::{ItemSpace, LinePointer};
use crate::format::tuple::{LAYOUT_WORD, MIN_TUPLE_SIZE, TupleHeader, info, layout_word, word};
use crate::raw::{HeapPage, Item, PageError};
use crate::sweep::Sweep;
use crate::{PAGE_SIZE, ScanOptions, SerializableHook, Snapshot, Tuple};

/// Which build of the visibility loops runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Loops {
    /// A loop compiled for the page and scan at hand.
    #[default]
    Specialised,
    /// One loop for all cases, to measure the other against.
    #[cfg_attr(not(feature = "general-loops"), expect(dead_code))]
    General,
}

/// The end of a search along a HOT chain.
#[derive(Clone, Copy, Debug)]
pub enum Chain<'a> {
    /// The version that the snapshot sees.
    Visible(Tuple<'a>),
    /// The snapshot sees none, but another may.
    Invisible,
    /// No snapshot sees any, or ever will: the index entry is of no more use.
    Dead,
}

/// Applies a snapshot to pages. A run of tuples with equal transaction ids costs one verdict.
#[derive(Clone)]
pub struct Judge {
    snapshot: Snapshot,
    hook: Option<Arc<dyn SerializableHook>>,
    loops: Loops,
    /// The last tuple's ids and hints, and the verdict on them.
    last: (Stamp, Verdict),
}

/// All that a verdict depends on, unless the snapshot's own transaction is involved.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Stamp {
    ids: u64,
    hints: u64,
}

impl Stamp {
    const HINTS: u64 = layout_word(0, info::XMIN_FROZEN | info::XMAX_BITS | info::MOVED, 0);
    /// Equals no tuple's, as [`of`](Self::of) masks this bit out.
    const NONE: Stamp = Stamp { ids: 0, hints: 1 };

    #[inline(always)]
    fn of(tuple: &[u8]) -> Stamp {
        Stamp { ids: word(tuple, 0), hints: word(tuple, LAYOUT_WORD) & Stamp::HINTS }
    }

    #[inline(always)]
    fn at(found: Found, page: &[u8; PAGE_SIZE]) -> Stamp {
        Stamp { ids: found.word(page, 0), hints: found.word(page, LAYOUT_WORD) & Stamp::HINTS }
    }

    /// How many of `stamps` in a row equal this one.
    #[inline(never)]
    fn run(self, stamps: impl Iterator<Item = Stamp>, sweep: &mut Sweep<'_>) -> usize {
        sweep.along(stamps, |stamp| (stamp.ids ^ self.ids) | (stamp.hints ^ self.hints) == 0)
    }
}

/// What [`Judge::sees_root`] needs to know of a page whose header has been checked. The default
/// sends every slot the long way.
#[derive(Clone, Copy, Default)]
pub(crate) struct ShortCut {
    slots: u16,
    all_visible: bool,
    items: ItemSpace,
}

/// The facts that a loop is specialised on.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Case {
    all_visible: bool,
    serializable: bool,
}

impl Case {
    const ALL_VISIBLE: Case = Case { all_visible: true, serializable: false };
    const MIXED: Case = Case { all_visible: false, serializable: false };
    const ALL_VISIBLE_SERIALIZABLE: Case = Case { serializable: true, ..Case::ALL_VISIBLE };
    const MIXED_SERIALIZABLE: Case = Case { serializable: true, ..Case::MIXED };
}

impl Judge {
    /// A judge for `snapshot`. Of `options` it heeds the serializable hook.
    pub fn new(snapshot: &Snapshot, options: &ScanOptions) -> Self {
        Judge {
            snapshot: snapshot.clone(),
            hook: options.serializable.clone(),
            loops: options.loops,
            last: (Stamp::NONE, Verdict::Invisible),
        }
    }

    pub(crate) fn hook(&self) -> Option<&dyn SerializableHook> {
        self.hook.as_deref()
    }

    /// Replaces `rows` with the tuples of `page` that the snapshot sees.
    pub fn collect(&mut self, page: HeapPage<'_>, rows: &mut PageRows) -> Result<(), PageError> {
        self.collect_with(page, rows, &mut Sweep::default())
    }

    /// Whether [`collect`](Self::collect) reads the tuples of `page`, or only its line pointers.
    #[inline]
    pub(crate) fn reads_tuples(&self, page: HeapPage<'_>) -> bool {
        (self.loops, self.case(page)) != (Loops::Specialised, Case::ALL_VISIBLE)
    }

    /// Takes a step of `sweep` for each tuple that it reads.
    #[inline(always)]
    pub(crate) fn collect_with(
        &mut self,
        page: HeapPage<'_>,
        rows: &mut PageRows,
        sweep: &mut Sweep<'_>,
    ) -> Result<(), PageError> {
        rows.clear();
        match (self.loops, self.case(page)) {
            (Loops::General, case) => self.slots(case, page, rows, sweep),
            (_, Case::ALL_VISIBLE) => Ok(rows.fill(page)?),
            (_, Case::MIXED) => self.runs(page, rows, sweep),
            (_, Case::ALL_VISIBLE_SERIALIZABLE) => {
                self.slots(Case::ALL_VISIBLE_SERIALIZABLE, page, rows, sweep)
            }
            (_, Case::MIXED_SERIALIZABLE) => {
                self.slots(Case::MIXED_SERIALIZABLE, page, rows, sweep)
            }
        }
    }

    #[inline(always)]
    fn case(&self, page: HeapPage<'_>) -> Case {
        Case { all_visible: page.is_all_visible(), serializable: self.hook.is_some() }
    }

    #[inline(always)]
    fn slots(
        &mut self,
        case: Case,
        page: HeapPage<'_>,
        rows: &mut PageRows,
        sweep: &mut Sweep<'_>,
    ) -> Result<(), PageError> {
        // A copy of the sweep stays in registers.
        let (mut count, mut own_sweep) = (0, *sweep);
        for (slot, &pointer) in (1..).zip(page.0.pointers()) {
            let pointer = LinePointer::from_bytes(pointer);
            if let Item::Tuple(tuple) = page.resolve(slot, pointer)? {
                own_sweep.step();
                rows.found[count] = Found::new(slot.into(), pointer);
                count += usize::from(self.examine(case, tuple)? == Verdict::Visible);
            }
        }
        (rows.count, *sweep) = (count, own_sweep);
        Ok(())
    }

    /// Starts from all of the page's tuples, and keeps or drops each run of equal stamps as one. So
    /// the loop over a run checks no line pointer, stores nothing and holds no call.
    #[inline(never)]
    fn runs(
        &mut self,
        page: HeapPage<'_>,
        rows: &mut PageRows,
        sweep: &mut Sweep<'_>,
    ) -> Result<(), PageError> {
        rows.fill(page)?;
        let bytes = page.0.bytes();
        let tuples = &mut rows.found[..std::mem::take(&mut rows.count)];
        let (mut start, mut kept) = (0, 0);
        while let Some(&first) = tuples.get(start) {
            sweep.step();
            let verdict = self.examine(Case::MIXED, first.tuple(bytes, page.block()))?;
            let (stamp, mut end) = (self.last.0, start + 1);
            // A verdict that was not remembered holds for its tuple alone.
            let is_remembered = Stamp::at(first, bytes) == stamp;
            if is_remembered && tuples.get(end).is_some_and(|&next| Stamp::at(next, bytes) == stamp)
            {
                let rest = &tuples[end..];
                end += if rows.is_array {
                    stamp.run(array_from(bytes, rest[0], rest.len()).map(Stamp::of), sweep)
                } else {
                    stamp.run(rest.iter().map(move |&found| Stamp::at(found, bytes)), sweep)
                };
            }
            tuples[kept] = first;
            if verdict == Verdict::Visible {
                if kept < start && end > start + 1 {
                    tuples.copy_within(start..end, kept);
                }
                kept += end - start;
            }
            start = end;
        }
        rows.is_array &= kept == start;
        rows.count = kept;
        Ok(())
    }

    /// Prepares for many searches of a page that does not change.
    #[inline(always)]
    pub(crate) fn short_cut(&self, page: HeapPage<'_>) -> ShortCut {
        let is_allowed = self.loops == Loops::Specialised && self.hook.is_none();
        ShortCut {
            slots: if is_allowed { page.slot_count() } else { 0 },
            all_visible: page.is_all_visible(),
            items: page.0.item_space(),
        }
    }

    /// The commonest end of a [`search`](Self::search): `slot` holds a chain's first tuple, and the
    /// page or the last verdict says that it is visible. Otherwise the search must decide.
    #[inline(always)]
    pub(crate) fn sees_root(
        &self,
        page: &[u8; PAGE_SIZE],
        short_cut: ShortCut,
        slot: u16,
    ) -> Option<LinePointer> {
        if slot.wrapping_sub(1) >= short_cut.slots {
            return None;
        }
        let pointer =
            LinePointer::from_bytes(*page.get(LinePointer::position(slot)..)?.first_chunk()?);
        if short_cut.items.fault(pointer, MIN_TUPLE_SIZE) < 0 {
            return None;
        }
        let header = page.get(pointer.offset()..)?.get(..MIN_TUPLE_SIZE)?;
        let is_visible =
            short_cut.all_visible || (Stamp::of(header), Verdict::Visible) == self.last;
        (is_visible && !TupleHeader::of(header).is_heap_only()).then_some(pointer)
    }

    /// Finds the version that the snapshot sees of the row whose index entries point at `slot`.
    #[inline(always)]
    pub fn search<'a>(&mut self, page: HeapPage<'a>, slot: u16) -> Result<Chain<'a>, PageError> {
        match (self.loops, self.case(page)) {
            (Loops::Specialised, Case::ALL_VISIBLE) => self.chain(Case::ALL_VISIBLE, page, slot),
            (Loops::Specialised, Case::MIXED) => self.chain(Case::MIXED, page, slot),
            _ => self.search_out_of_line(page, slot),
        }
    }

    #[inline(never)]
    fn search_out_of_line<'a>(
        &mut self,
        page: HeapPage<'a>,
        slot: u16,
    ) -> Result<Chain<'a>, PageError> {
        match (self.loops, self.case(page)) {
            (Loops::Specialised, Case::ALL_VISIBLE_SERIALIZABLE) => {
                self.chain(Case::ALL_VISIBLE_SERIALIZABLE, page, slot)
            }
            (Loops::Specialised, Case::MIXED_SERIALIZABLE) => {
                self.chain(Case::MIXED_SERIALIZABLE, page, slot)
            }
            (_, case) => self.chain(case, page, slot),
        }
    }

    #[inline(always)]
    fn chain<'a>(
        &mut self,
        case: Case,
        page: HeapPage<'a>,
        root: u16,
    ) -> Result<Chain<'a>, PageError> {
        let Some(mut tuple) = first_version(page, root)? else { return Ok(Chain::Dead) };
        let mut end = Chain::Dead;
        for _ in 0..page.slot_count() {
            match self.examine(case, tuple)? {
                Verdict::Visible => return Ok(Chain::Visible(tuple)),
                Verdict::Invisible => end = Chain::Invisible,
                Verdict::Dead => {}
            }
            match next_version(&self.snapshot, page, tuple.bytes(), tuple.tid())? {
                Some(next) => tuple = next,
                None => return Ok(end),
            }
        }
        Err(endless_chain(page, root).into())
    }

    #[inline(always)]
    fn examine(&mut self, case: Case, tuple: Tuple<'_>) -> Result<Verdict, PageError> {
        let verdict = if case.all_visible {
            Verdict::Visible
        } else if Stamp::of(tuple.bytes()) == self.last.0 {
            self.last.1
        } else {
            self.decide(tuple.bytes())?
        };
        if case.serializable
            && let Some(hook) = &self.hook
        {
            hook.examined(tuple, verdict == Verdict::Visible).map_err(PageError::Hook)?;
        }
        Ok(verdict)
    }

    #[inline(never)]
    fn decide(&mut self, tuple: &[u8]) -> Result<Verdict, PageError> {
        let (verdict, reusable) =
            self.snapshot.verdict(TupleHeader::of(tuple)).map_err(PageError::Hook)?;
        if reusable {
            self.last = (Stamp::of(tuple), verdict);
        }
        Ok(verdict)
    }
}
