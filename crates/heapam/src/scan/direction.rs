//! Which way a scan moves.

/// Which way a scan moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// In the order of the heap, or of the index.
    Forward,
    /// In the opposite order.
    Backward,
}

impl Direction {
    /// The other direction.
    #[must_use]
    #[inline]
    pub const fn reversed(self) -> Direction {
        match self {
            Direction::Forward => Direction::Backward,
            Direction::Backward => Direction::Forward,
        }
    }

    /// 1 forward, and −1 backward.
    #[inline(always)]
    pub const fn step(self) -> isize {
        1 - 2 * self as isize
    }
}
