//! Names for tuples and transactions.

use std::fmt;

/// Where a tuple is: PostgreSQL's `ctid`. Ordered as the heap is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(C, align(8))]
pub struct Tid {
    /// The page, from 0.
    pub block: u32,
    /// The line pointer on that page, from 1.
    pub slot: u16,
}

impl Tid {
    /// The bytes that a tuple id takes on a page.
    pub const STORED_SIZE: usize = 6;

    /// The tuple id `(block,slot)`.
    #[inline]
    pub const fn new(block: u32, slot: u16) -> Tid {
        Tid { block, slot }
    }

    /// Reads the stored form: three little-endian words, the block's high half first.
    #[inline]
    pub const fn from_bytes([a, b, c, d, e, f]: [u8; Self::STORED_SIZE]) -> Tid {
        Tid::new(u32::from_le_bytes([a, b, c, d]).rotate_left(16), u16::from_le_bytes([e, f]))
    }

    /// The stored form.
    #[inline]
    pub const fn to_bytes(self) -> [u8; Self::STORED_SIZE] {
        let [a, b, c, d] = self.block.rotate_left(16).to_le_bytes();
        let [e, f] = self.slot.to_le_bytes();
        [a, b, c, d, e, f]
    }
}

impl fmt::Display for Tid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({},{})", self.block, self.slot)
    }
}

/// A transaction id. Ids wrap around, so compare them with [`precedes`](Self::precedes).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Xid(pub u32);

impl Xid {
    /// No transaction.
    pub const INVALID: Xid = Xid(0);
    /// Committed before every other transaction.
    pub const FROZEN: Xid = Xid(2);
    /// The lowest id that a transaction can be given.
    pub const FIRST_NORMAL: Xid = Xid(3);

    /// Whether this is an id that a transaction can be given.
    #[inline]
    pub const fn is_normal(self) -> bool {
        self.0 >= Self::FIRST_NORMAL.0
    }

    /// Whether this id was given out before `other`. Normal ids must be less than 2³¹ apart.
    #[inline]
    pub const fn precedes(self, other: Xid) -> bool {
        if self.is_normal() && other.is_normal() {
            self.0.wrapping_sub(other.0).cast_signed() < 0
        } else {
            self.0 < other.0
        }
    }
}

impl fmt::Display for Xid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Names a set of transactions that hold one row, of which at most one changes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MultiXactId(pub u32);
