//! Weights by power of two.

use serde::Serialize;

use crate::event::Grow;

/// One bar of a histogram.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Bin {
    /// The least value in it.
    pub from: u64,
    /// The greatest value in it.
    pub to: u64,
    /// The count, or the time, of those values.
    pub weight: u64,
}

/// Bins for 0, 1, 2, 3 to 4, 5 to 8, and so on.
#[derive(Clone)]
pub(crate) struct Histogram([u64; Self::BINS]);

impl Default for Histogram {
    fn default() -> Self {
        Self([0; Self::BINS])
    }
}

impl Histogram {
    pub(crate) const BINS: usize = 66;

    pub(crate) fn bin_of(value: u64) -> usize {
        value.checked_sub(1).map_or(0, |below| 65 - below.leading_zeros() as usize)
    }

    pub(crate) fn add(&mut self, value: u64, weight: u64) {
        self.0[Self::bin_of(value)].grow(weight);
    }

    /// From the first bin that has any weight to the last.
    pub(crate) fn bins(&self) -> Vec<Bin> {
        let top = |bin: usize| u64::try_from((1u128 << bin) / 2).unwrap_or(u64::MAX);
        let first = self.0.iter().position(|&weight| weight > 0).unwrap_or(Self::BINS);
        let last = self.0.iter().rposition(|&weight| weight > 0).unwrap_or(0);
        (first..=last)
            .map(|bin| Bin {
                from: bin.checked_sub(1).map_or(0, |below| top(below) + 1),
                to: top(bin),
                weight: self.0[bin],
            })
            .collect()
    }
}
