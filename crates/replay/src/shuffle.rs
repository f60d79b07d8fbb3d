//! Random orders that take no memory in proportion to their length.

use fastrand::Rng;

/// A seeded permutation of `0..len`.
///
/// A number is taken as a cell of a nearly square grid, and its row and column are in turn
/// shifted by a hash of the other (a Feistel network). Each step can be undone, so no two numbers
/// meet. The few cells past `len` are stepped over by applying the network again.
#[derive(Clone, Copy)]
pub(crate) struct Permutation {
    len: u64,
    rows: u64,
    columns: u64,
    keys: [[u64; 2]; 2],
}

impl Permutation {
    pub(crate) fn new(len: u64, rng: &mut Rng) -> Self {
        let rows = len.isqrt().max(1);
        let keys = [[rng.u64(..), rng.u64(..)], [rng.u64(..), rng.u64(..)]];
        Self { len, rows, columns: len.div_ceil(rows), keys }
    }

    /// The number at `index`, which is below the length.
    pub(crate) fn get(&self, index: u64) -> u64 {
        debug_assert!(index < self.len);
        let shift = |value: u64, by: u64, size: u64| {
            let sum = value + hash_below(by, size);
            sum.min(sum.wrapping_sub(size))
        };
        let (mut row, mut column) = (index / self.columns, index % self.columns);
        loop {
            for [row_key, column_key] in self.keys {
                row = shift(row, column ^ row_key, self.rows);
                column = shift(column, row ^ column_key, self.columns);
            }
            let cell = row * self.columns + column;
            if cell < self.len {
                return cell;
            }
        }
    }
}

/// A number below `bound` that depends only on `value` and looks random.
pub(crate) fn hash_below(value: u64, bound: u64) -> u64 {
    Rng::with_seed(value).u64(..).carrying_mul(bound, 0).1
}

/// Each of `0..len`, `repeats` times, every copy delayed by a random distance below `band`.
pub(crate) fn jittered(
    len: u64,
    band: u64,
    repeats: u64,
    mut rng: Rng,
) -> impl Iterator<Item = u64> {
    let band = band.clamp(1, len.max(1));
    // The copies that are due at each of the next `band` positions.
    let mut due = vec![Vec::new(); band as usize];
    let mut ready = Vec::new();
    let mut positions = 0..len + band;
    std::iter::from_fn(move || {
        while ready.is_empty() {
            let position = positions.next()?;
            if position < len {
                for _ in 0..repeats {
                    due[((position + rng.u64(..band)) % band) as usize].push(position);
                }
            }
            std::mem::swap(&mut ready, &mut due[(position % band) as usize]);
            rng.shuffle(&mut ready);
        }
        ready.pop()
    })
}
