//! Closing the gaps that pruning leaves between a page's tuples, without a sort.
//!
//! A running sum of their sizes gives the tuples their new places. Then:
//!
//! 1. If each lies below the one in the slot before it, as on a page that only took inserts, they
//!    slide up in place. Neighbours go together, as one run, unless the runs are short.
//! 2. Otherwise a move could overwrite a tuple that has yet to go, so they are copied from a
//!    scratch copy of the page.
//!
//! No CPU can predict which slots are empty, or how long a run is. So nothing branches on the
//! first, and small tuples get copies of one fixed size, which cost less than a mispredicted
//! `memmove`. Such a copy ends where its tuple does, and spills below it: into the place of the next
//! tuple to be moved, or into free space. Larger tuples that are out of order go in runs, as many
//! such copies as it takes.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod plan;

use std::ops::Range;

use self::plan::{Move, PLAN_SLOTS, Totals, plan};
use super::PAGE_SIZE;
use super::page::HeapPage;
use super::slotted::{HAS_UNUSED, HEADER_SIZE, Header, POINTER_SIZE};
use super::tuple::MIN_TUPLE_SIZE;
use crate::Damage;
use crate::simd::vectorised;

type Page = [u8; PAGE_SIZE];

/// With more gaps than this, runs of small tuples are too short to be worth finding.
const FEW_GAPS: u16 = 4;
const LARGEST_COPY: u16 = 128;

/// How the tuples lie, taken in the order of their slots.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Order {
    Descending,
    Any,
}

/// Moves the tuples of heap page `block` together at its end, in the order of their slots, and
/// drops unused line pointers from the end of the array. A damaged page is left as it was.
pub fn compact(bytes: &mut [u8; PAGE_SIZE], block: u32) -> Result<(), Damage> {
    vectorised(
        #[inline(always)]
        || compact_page(bytes, block),
    )
}

#[inline(always)]
fn compact_page(bytes: &mut Page, block: u32) -> Result<(), Damage> {
    let page = HeapPage::parse(bytes, block)?;
    if page.0.is_new() {
        return Ok(());
    }
    let (mut pointers, mut moves) =
        ([[0; POINTER_SIZE]; PLAN_SLOTS], [Move::default(); PLAN_SLOTS]);
    let Totals { count, upper, largest, unused_slots, is_sound } =
        plan(page, &mut pointers, &mut moves);
    if !is_sound {
        page.check_pointers()?;
    }
    let old_upper = Header::of(page.0.bytes()).upper.get();
    if upper < old_upper.into() {
        return Err(Damage::page(block, "the page's tuples overlap"));
    }
    let old = page.0.pointers();
    let trailing = old.iter().rev().take_while(|&&pointer| pointer == [0; POINTER_SIZE]).count();
    let pointers = pointers[..old.len() - trailing].as_flattened();
    moves[count].to_end = upper as u16;
    let moves = &mut moves[..=count];

    let (mut gaps, mut reversals) = (0u16, 0u16);
    for (above, below) in moves.iter().zip(moves[..count].iter().skip(1)) {
        gaps += u16::from(below.distance() > above.distance());
        reversals += u16::from(below.distance() < above.distance());
    }
    let order = if reversals == 0 { Order::Descending } else { Order::Any };
    match largest {
        _ if order == Order::Descending && gaps <= FEW_GAPS => move_runs(bytes, moves, order),
        // A spill must not reach the header. It may reach the line pointers, which are rewritten.
        _ if old_upper < HEADER_SIZE as u16 + LARGEST_COPY => move_runs(bytes, moves, order),
        ..=32 => move_tuples::<32>(bytes, moves, order),
        33..=64 => move_tuples::<64>(bytes, moves, order),
        65..=96 => move_tuples::<96>(bytes, moves, order),
        97..=128 => move_tuples::<128>(bytes, moves, order),
        _ if order == Order::Any => with_scratch(
            bytes,
            #[inline(always)]
            |bytes, scratch| copy_runs(bytes, scratch, moves),
        ),
        _ => move_runs(bytes, moves, order),
    }
    bytes[HEADER_SIZE..][..pointers.len()].copy_from_slice(pointers);
    let header = Header::of_mut(bytes);
    header.lower.set((HEADER_SIZE + pointers.len()) as u16);
    header.upper.set(upper as u16);
    header.set_flag(HAS_UNUSED, unused_slots > trailing);
    Ok(())
}

/// Moves each run of neighbours as one. The last of `moves` only says where the one before starts.
#[inline(never)]
fn move_runs(bytes: &mut Page, moves: &[Move], order: Order) {
    let mut done = 0;
    let runs =
        moves[..moves.len() - 1].chunk_by(|a, b| a.distance() == b.distance()).filter_map(|run| {
            done += run.len();
            let (from_end, to) = (usize::from(run[0].from_end), usize::from(moves[done].to_end));
            let size = usize::from(run[0].to_end) - to;
            (run[0].distance() != 0).then_some((from_end - size..from_end, to))
        });
    match order {
        Order::Descending => runs.for_each(|(from, to)| bytes.copy_within(from, to)),
        Order::Any => with_scratch(bytes, |bytes, scratch| {
            runs.for_each(|(from, to)| bytes[to..][..from.len()].copy_from_slice(&scratch[from]));
        }),
    }
}

/// Moves each tuple, none larger than `N` bytes, with a copy of that many.
#[inline(always)]
fn move_tuples<const N: usize>(bytes: &mut Page, moves: &[Move], order: Order) {
    let ending_at = ending_at::<N>;
    let tuples = &moves[..moves.len() - 1];
    if order == Order::Any {
        return with_scratch(
            bytes,
            #[inline(always)]
            |bytes, scratch| {
                for tuple in tuples {
                    bytes[ending_at(tuple.to_end)]
                        .copy_from_slice(&scratch[ending_at(tuple.from_end)]);
                }
            },
        );
    }
    // Until the gap is wide enough, a spill would reach tuples that have yet to move.
    let near =
        tuples.iter().take_while(|tuple| tuple.distance() < (N - MIN_TUPLE_SIZE) as i16).count();
    if tuples[..near].last().is_some_and(|tuple| tuple.distance() > 0) {
        move_runs(bytes, &moves[..=near], order);
    }
    for tuple in &tuples[near..] {
        let copy: [u8; N] = bytes[ending_at(tuple.from_end)].try_into().expect("it is that long");
        bytes[ending_at(tuple.to_end)].copy_from_slice(&copy);
    }
}

/// Gives `work` the page and a copy of it. Out of line, so that other paths need less stack.
#[inline(never)]
fn with_scratch(bytes: &mut Page, work: impl FnOnce(&mut Page, &Page)) {
    #[repr(align(64))]
    struct Aligned(Page);
    let scratch = Aligned(*bytes);
    vectorised(
        #[inline(always)]
        || work(bytes, &scratch.0),
    )
}

/// Copies each run of neighbours from `scratch`, in pieces of one size.
#[inline(always)]
fn copy_runs(bytes: &mut Page, scratch: &Page, moves: &mut [Move]) {
    // Each tuple is stored as the start of a run, and is kept only if it is one.
    let (mut runs, mut distance) = (0, i16::MIN);
    let last = moves.len() - 1;
    for index in 0..last {
        let tuple = moves[index];
        moves[runs] = tuple;
        runs += usize::from(tuple.distance() != distance);
        distance = tuple.distance();
    }
    moves[runs] = moves[last];
    let ending_at = ending_at::<{ LARGEST_COPY as usize }>;
    for pair in moves[..=runs].windows(2) {
        let Move { mut from_end, mut to_end } = pair[0];
        while to_end > pair[1].to_end {
            bytes[ending_at(to_end)].copy_from_slice(&scratch[ending_at(from_end)]);
            (from_end, to_end) = (from_end - LARGEST_COPY, to_end - LARGEST_COPY);
        }
    }
}

/// The `N` bytes before `end`. The `min` changes nothing, but saves a bounds check.
#[inline(always)]
fn ending_at<const N: usize>(end: u16) -> Range<usize> {
    let start = usize::from(end).wrapping_sub(N).min(PAGE_SIZE - N);
    start..start + N
}
