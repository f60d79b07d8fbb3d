//! `pg_xact` and `pg_multixact`: which transactions committed, and who is in a multixact.

use heapam::PAGE_SIZE;

use super::{Control, Malformed, bytes_at, u32_at};

/// A group of members is four status bytes and then four transaction ids.
const GROUP_MEMBERS: u32 = 4;
const GROUP_SIZE: usize = 20;
const GROUPS_PER_PAGE: u32 = (PAGE_SIZE / GROUP_SIZE) as u32;
/// Statuses up to this one are row locks; the two after it are updates.
const LAST_LOCK_STATUS: u8 = 3;
const LAST_STATUS: u8 = 5;

/// The logs that record the fate of transactions. Each is an array of pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TransactionLog {
    /// `pg_xact`: two bits for each transaction.
    Status,
    /// `pg_multixact/offsets`: where each multixact's members begin.
    Offsets,
    /// `pg_multixact/members`.
    Members,
}

/// A source of the pages of the [`TransactionLog`]s.
pub trait LogPages {
    /// Why a page could not be had.
    type Error;

    /// Calls `parse` on a page. What it finds wrong becomes an error that names the page.
    fn read<T>(
        &self,
        log: TransactionLog,
        page: u32,
        parse: impl FnOnce(&[u8]) -> Result<T, Malformed>,
    ) -> Result<T, Self::Error>;
}

/// Whether `transaction` committed.
///
/// In a stopped cluster nothing else matters. One that is marked as in progress was prepared or
/// died in a crash, and a subtransaction is marked as committed only along with its parent.
pub fn committed<P: LogPages>(pages: &P, transaction: u32) -> Result<bool, P::Error> {
    const PER_PAGE: u32 = PAGE_SIZE as u32 * 4;
    pages.read(TransactionLog::Status, transaction / PER_PAGE, |page| {
        let [byte] = bytes_at(page, (transaction % PER_PAGE / 4) as usize)?;
        Ok(byte >> (transaction % 4 * 2) & 3 == 1)
    })
}

/// The member of `multixact` that updated or deleted the row, if any did more than lock it.
pub fn updater<P: LogPages>(
    pages: &P,
    control: &Control,
    multixact: u32,
) -> Result<Option<u32>, P::Error> {
    let first_member = |multixact: u32| {
        const PER_PAGE: u32 = PAGE_SIZE as u32 / 4;
        pages.read(TransactionLog::Offsets, multixact / PER_PAGE, |page| {
            match u32_at(page, (multixact % PER_PAGE * 4) as usize)? {
                0 => Err(Malformed("a row names a multixact that was never recorded")),
                offset => Ok(offset),
            }
        })
    };
    // Ids wrap around, and skip zero.
    let next = multixact.wrapping_add(1).max(1);
    let start = first_member(multixact)?;
    let end = if next == control.next_multixact.max(1) {
        control.next_member
    } else {
        first_member(next)?
    };
    for member in (0..end.wrapping_sub(start)).map(|index| start.wrapping_add(index)) {
        let (group, place) = (member / GROUP_MEMBERS, (member % GROUP_MEMBERS) as usize);
        let updater = pages.read(TransactionLog::Members, group / GROUPS_PER_PAGE, |page| {
            let group = (group % GROUPS_PER_PAGE) as usize * GROUP_SIZE;
            let [status] = bytes_at(page, group + place)?;
            let transaction = u32_at(page, group + 4 + place * 4)?;
            // Member zero is never used.
            if status > LAST_STATUS || (transaction == 0 && member != 0) {
                return Err(Malformed("a multixact has an impossible member"));
            }
            Ok((status > LAST_LOCK_STATUS).then_some(transaction))
        })?;
        if updater.is_some() {
            return Ok(updater);
        }
    }
    Ok(None)
}
