//! The links of a HOT chain: the versions of one row that share a page and their index entries.

use crate::raw::{HeapPage, Item, PageError};
use crate::{Damage, Snapshot, Tid, Tuple};

/// The oldest stored version of the row whose index entries point at `root`.
#[inline(always)]
pub(crate) fn first_version(page: HeapPage<'_>, root: u16) -> Result<Option<Tuple<'_>>, Damage> {
    Ok(match page.item(root)? {
        Item::Tuple(tuple) if !tuple.header().is_heap_only() => Some(tuple),
        Item::Redirect(slot) => Some(page.redirected(root, slot)?),
        _ if page.0.is_new() => {
            return Err(Damage::page(page.block(), "an index points into a page of zeros"));
        }
        _ => None,
    })
}

/// The version after the tuple `bytes` at `tid` in its HOT chain. If its update aborted, the slot
/// that it names may be empty by now, or hold another row.
#[inline(never)]
pub(crate) fn next_version<'a>(
    snapshot: &Snapshot,
    page: HeapPage<'a>,
    bytes: &[u8],
    tid: Tid,
) -> Result<Option<Tuple<'a>>, PageError> {
    let tuple = Tuple::new(bytes, tid);
    let header = tuple.header();
    if !header.is_hot_updated() {
        return Ok(None);
    }
    let next = Tid::from_bytes(header.next);
    if next.block != tid.block {
        return Err(tuple.damage("a HOT chain leaves its page").into());
    }
    let Item::Tuple(next) = page.item(next.slot)? else { return Ok(None) };
    let updater = snapshot.deleter_id(header).map_err(PageError::Hook)?;
    Ok((updater == Some(next.xmin()) && next.header().is_heap_only()).then_some(next))
}

pub(crate) fn endless_chain(page: HeapPage<'_>, root: u16) -> Damage {
    Damage::at(Tid::new(page.block(), root), "the HOT chain runs into itself or another")
}
