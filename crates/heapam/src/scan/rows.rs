//! What a sequential scan gives of one page: its rows, one by one or a column at a time.

use crate::format::tuple::{LAYOUT_BITS, LAYOUT_WORD, word};
use crate::simd::{rarely, vectorised};
use crate::sweep::Sweep;
use crate::visibility::rows::{Found, array_from};
use crate::{Field, Fixed, PAGE_SIZE, Tuple};

/// How many tuples ahead [`CpuPrefetch::next_tuple`](crate::CpuPrefetch::next_tuple) reaches.
const TUPLE_DISTANCE: usize = 4;

/// Visible rows of one page, in the order of their scan. Reading them prefetches the next page.
#[derive(Clone)]
pub struct Rows<'a> {
    pub(super) found: &'a [Found],
    pub(super) page: &'a [u8; PAGE_SIZE],
    pub(super) block: u32,
    /// As [`PageRows::is_array`](crate::raw::PageRows::is_array).
    pub(super) is_array: bool,
    pub(super) sweep: Sweep<'a>,
    pub(super) next_tuple: bool,
}

impl Rows<'_> {
    /// The values of a column that is `N` bytes wide, one for each row that is left, in `buffer`.
    /// This is the fastest way to read one, and uses up no row.
    ///
    /// `None` if a value is null, missing or damaged: [`Field::fixed`] says which.
    ///
    /// # Panics
    /// If the column is of another width.
    #[inline(never)]
    pub fn column<'b, const N: usize>(
        &mut self,
        field: &Field,
        buffer: &'b mut Vec<[u8; N]>,
    ) -> Option<&'b [[u8; N]]> {
        if buffer.len() < self.len() {
            buffer.resize(self.len(), [0; N]);
        }
        let values = &mut buffer[..self.len()];
        if !self.read_alike(field, values) {
            for (value, tuple) in values.iter_mut().zip(self.clone()) {
                let Ok(Fixed::Bytes(bytes)) = field.fixed(tuple) else { return None };
                *value = bytes;
            }
        }
        self.sweep = Sweep::default();
        Some(values)
    }

    /// Reads the column if every row is laid out as the first is.
    #[inline(always)]
    fn read_alike<const N: usize>(&mut self, field: &Field, values: &mut [[u8; N]]) -> bool {
        let Rows { found, page, block, .. } = *self;
        let (Some(&first), Some(&last)) = (found.first(), found.last()) else { return true };
        let Some(offset) = field.shared_offset::<N>(first.tuple(page, block)) else { return false };
        let layout = first.word(page, LAYOUT_WORD);
        if self.is_array && offset + N <= first.size() as usize {
            let is_backward = first.offset() < last.offset();
            let tuples = array_from(page, if is_backward { last } else { first }, found.len());
            let cells = tuples.map(move |tuple| {
                (
                    word(tuple, LAYOUT_WORD),
                    tuple[offset..offset + N].try_into().expect("it is that long"),
                )
            });
            let is_alike = copy_cells(cells, layout, values, &mut self.sweep);
            if is_backward {
                values.reverse();
            }
            return is_alike;
        }
        let smallest = vectorised(
            #[inline(always)]
            || found.iter().fold(u32::MAX, |smallest, row| smallest.min(row.size())),
        );
        // Seen as an array of such values, the page needs no bounds check.
        let (all, is_aligned) = (page.as_chunks::<N>().0, 8 % N == 0 && offset.is_multiple_of(N));
        let cells = found.iter().map(move |row| {
            (row.word(page, LAYOUT_WORD), all[(row.offset() / N + offset / N) % all.len()])
        });
        is_aligned
            && offset + N <= smallest as usize
            && copy_cells(cells, layout, values, &mut self.sweep)
    }
}

/// Copies each tuple's value, and says whether all had `layout`. It assumes that they do, so as to
/// need no branch for each, and checks at the end.
#[inline(never)]
fn copy_cells<const N: usize>(
    cells: impl Iterator<Item = (u64, [u8; N])>,
    layout: u64,
    values: &mut [[u8; N]],
    sweep: &mut Sweep<'_>,
) -> bool {
    let mut differences = 0;
    sweep.along(cells.zip(values), |((its_layout, bytes), value)| {
        differences |= its_layout ^ layout;
        *value = bytes;
        true
    });
    differences & LAYOUT_BITS == 0
}

impl<'a> Iterator for Rows<'a> {
    type Item = Tuple<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Tuple<'a>> {
        let found = *self.found.split_off_first()?;
        self.sweep.step();
        if self.next_tuple {
            rarely();
            if let Some(later) = self.found.get(TUPLE_DISTANCE - 1) {
                bufmgr::prefetch(&self.page[later.offset()]);
            }
        }
        Some(found.tuple(self.page, self.block))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.found.len(), Some(self.found.len()))
    }
}

impl ExactSizeIterator for Rows<'_> {}
