//! Covering the missing pages with the reads that cost the device least.
//!
//! Costs are counted in pages. A read costs its span, gaps included, but no less than the device's
//! *free length*; and each read has a little overhead on top. With a free length of 8 and an
//! overhead of 2:
//!
//! ```text
//! blocks 0 3 7 20 21      as five reads        5 x (8 + 2)       = 50
//!                         as one read          22 + 2            = 24
//!                         as 0..=7, 20..=21    (8 + 2) + (8 + 2) = 20
//! ```

use std::ops::Range;

/// Adjacent pages are read in pieces of at least this size. Longer ones save no more CPU time.
pub(crate) const USUAL_READ_BYTES: usize = 256 << 10;
/// Real devices pay for a request and for its bytes, and not just for the dearer of the two. So a
/// request is charged this part of its cost again. A device that does not loses as much at worst.
const OVERHEAD_PART: f64 = 0.25;
/// A request also takes the host about this long, which counts where requests are cheap. It is
/// charged up to the same part.
const HOST_NS_PER_REQUEST: f64 = 3000.0;

/// Sums of costs that differ by less are the same.
const ROUNDING: f64 = 1e-3;

/// What reads cost on one device, in pages.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Prices {
    free: f64,
    overhead: f64,
    longest: u64,
    longest_with_gaps: u64,
}

/// One read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Cover {
    /// Which of the blocks it has, by their indexes.
    pub(crate) pages: Range<usize>,
    /// Its length, gaps included.
    pub(crate) span: u64,
    /// More neighbours would not make it any longer.
    pub(crate) is_full: bool,
}

impl Prices {
    /// For a device on which a request takes `request_ns`, and so does a read of `free` pages.
    /// `usual` is [`USUAL_READ_BYTES`] in pages.
    pub(crate) fn new(free: f64, request_ns: f64, usual: usize) -> Self {
        let free = free.max(1.0);
        let part = OVERHEAD_PART + OVERHEAD_PART.min(HOST_NS_PER_REQUEST / request_ns.max(1.0));
        // Any read past the free length costs the same for each page, so twice that is long enough.
        let longest = ((2.0 * free) as u64).max(usual as u64).max(1);
        Self { free, overhead: part * free, longest, longest_with_gaps: longest }
    }

    /// The same, with no read longer than `pages`.
    pub(crate) fn at_most(self, pages: usize) -> Self {
        Self { longest: self.longest.min(pages.max(1) as u64), ..self }.with_gaps_at_most(pages)
    }

    /// The same, with no read that has gaps longer than `pages`.
    pub(crate) fn with_gaps_at_most(self, pages: usize) -> Self {
        Self { longest_with_gaps: self.longest_with_gaps.min(pages.max(1) as u64), ..self }
    }

    /// The longest read that costs no more than the shortest.
    pub(crate) fn free_pages(self) -> f64 {
        self.free
    }

    pub(crate) fn longest(self) -> u64 {
        self.longest
    }

    /// What a read of `span` pages costs the device, in reads of one page.
    pub(crate) fn in_single_reads(self, span: u64) -> f64 {
        (span as f64 / self.free).max(1.0)
    }

    /// No wider gap is worth reading across.
    pub(crate) fn widest_gap(self) -> u64 {
        // What lies on either side of it can always be read apart, for one more request.
        let pays = 2.0 * self.free + self.overhead - 2.0;
        (pays as u64).min(self.longest_with_gaps.saturating_sub(2))
    }

    /// The read for `blocks[anchor]`. The blocks ascend.
    pub(crate) fn cover(self, blocks: &[u64], anchor: usize) -> Cover {
        let span = |part: &Range<usize>| blocks[part.end - 1] - blocks[part.start] + 1;
        let has_gaps = |part: &Range<usize>| span(part) > part.len() as u64;
        let all = 0..blocks.len();
        let part = if has_gaps(&all) { self.cheapest_part(blocks, anchor) } else { all };
        let longest = if has_gaps(&part) { self.longest_with_gaps } else { self.longest };
        let whole = blocks[part.start]..=blocks[part.end - 1];
        let (first, last) = self.cut(*whole.start(), *whole.end(), blocks[anchor], longest);
        let pages =
            blocks.partition_point(|&it| it < first)..blocks.partition_point(|&it| it <= last);
        let is_full = span(&part) >= longest + (self.free as u64).min(longest);
        Cover { span: span(&pages), pages, is_full }
    }

    /// The part that holds the anchor, in the cheapest division of `blocks` into reads of any length.
    fn cheapest_part(self, blocks: &[u64], anchor: usize) -> Range<usize> {
        // More pages may lie beyond the end that is far from the anchor. The division works from
        // there, so that an odd remainder lands there too.
        let last = blocks.len() - 1;
        if anchor > last / 2 {
            self.divide(blocks.len(), anchor, |index| blocks[index] - blocks[0])
        } else {
            let part =
                self.divide(blocks.len(), last - anchor, |it| blocks[last] - blocks[last - it]);
            blocks.len() - part.end..blocks.len() - part.start
        }
    }

    /// As `cheapest_part`, for `count` pages at ascending places.
    fn divide(self, count: usize, anchor: usize, place: impl Fn(usize) -> u64) -> Range<usize> {
        let least = self.least_costs(count, &place);
        let mut end = count;
        loop {
            let cost =
                |start| ((place(end - 1) - place(start) + 1) as f64).max(self.free) + self.overhead;
            let page_cost = |start: &usize| cost(*start) / (end - start) as f64;
            // Where several divisions cost the same, the dearer reads are left for last.
            let start = (0..end)
                .filter(|&start| least[start] + cost(start) <= least[end] + ROUNDING)
                .min_by(|left, right| page_cost(left).total_cmp(&page_cost(right)))
                .expect("some read ends the cheapest division");
            if start <= anchor {
                return start..end;
            }
            end = start;
        }
    }

    /// The least cost of the first so many pages. It takes one pass, since the last read of a
    /// cheapest division is either the longest free one, or the best of all dearer ones.
    fn least_costs(self, count: usize, place: impl Fn(usize) -> u64) -> Vec<f64> {
        let mut least = Vec::with_capacity(count + 1);
        least.push(0.0);
        // The second is the least cost up to the start of a dearer read, less that start's place.
        let (mut free_start, mut before_dear) = (0, f64::INFINITY);
        for index in 0..count {
            let end = place(index) as f64 + 1.0;
            while end - place(free_start) as f64 > self.free {
                before_dear = before_dear.min(least[free_start] - place(free_start) as f64);
                free_start += 1;
            }
            least.push((least[free_start] + self.free).min(before_dear + end) + self.overhead);
        }
        least
    }

    /// The first and last block of a piece of `first..=last` that holds `block`, and is at most
    /// `longest`. It leaves no splinter: it is flush with the nearer end, or else aligned.
    fn cut(self, first: u64, last: u64, block: u64, longest: u64) -> (u64, u64) {
        let span = last - first + 1;
        if span <= longest {
            return (first, last);
        }
        let length = span.saturating_sub(self.free as u64).max(span.div_ceil(2)).min(longest);
        let (before, after) = (block - first, last - block);
        let start = match before.min(after) {
            near if near >= length => block - block % length,
            _ if before <= after => first,
            _ => last - (length - 1),
        };
        (start, start + (length - 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SLOW: f64 = f64::INFINITY;

    /// Covers all of `blocks`, taking as each anchor the one that `pick` chooses of those left.
    fn reads(
        prices: Prices,
        blocks: &[u64],
        mut pick: impl FnMut(usize) -> usize,
    ) -> Vec<Vec<u64>> {
        let (mut left, mut reads) = (blocks.to_vec(), Vec::new());
        while !left.is_empty() {
            let anchor = pick(left.len());
            let cover = prices.cover(&left, anchor);
            assert!(cover.pages.contains(&anchor) && cover.span <= prices.longest);
            reads.push(left.drain(cover.pages).collect());
        }
        reads
    }

    fn cost(prices: Prices, read: &[u64]) -> f64 {
        ((read[read.len() - 1] - read[0] + 1) as f64).max(prices.free) + prices.overhead
    }

    #[test]
    fn the_worked_example_takes_two_reads() {
        let found = reads(Prices::new(8.0, SLOW, 32), &[0, 3, 7, 20, 21], |_| 0);
        assert_eq!(found, [vec![0, 3, 7], vec![20, 21]]);
    }

    #[test]
    fn no_way_to_divide_the_pages_is_cheaper() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let prices = Prices::new(1.0 + 12.0 * rng.f64(), SLOW, 1000);
            let blocks = Vec::from_iter((0..60).filter(|_| rng.u8(..6) == 0).take(10));
            let Some(joints) = blocks.len().checked_sub(1) else { continue };
            let divided = |splits: u32| {
                let mut nth = 0..;
                let reads = blocks.chunk_by(|_, _| splits >> nth.next().unwrap() & 1 == 0);
                reads.map(|read| cost(prices, read)).sum::<f64>()
            };
            let least = (0..1 << joints).map(divided).min_by(f64::total_cmp).unwrap();
            for found in [reads(prices, &blocks, |_| 0), reads(prices, &blocks, |len| len - 1)] {
                let total: f64 = found.iter().map(|read| cost(prices, read)).sum();
                assert!(total < least + 1e-6, "seed {seed}: {found:?} costs {total}, not {least}");
                let mut gaps =
                    found.iter().flat_map(|it| it.windows(2)).map(|it| it[1] - it[0] - 1);
                assert!(gaps.all(|gap| gap <= prices.widest_gap()), "seed {seed}: {found:?}");
            }
        }
    }

    #[test]
    fn an_odd_page_at_the_far_end_does_not_change_the_first_read() {
        for pages in 8..20 {
            let blocks = Vec::from_iter((0..pages).map(|it| 5 * it));
            let spans =
                [0, blocks.len() - 1].map(|it| Prices::new(5.0, SLOW, 32).cover(&blocks, it).span);
            assert_eq!(spans, [6, 6], "{pages} pages");
        }
    }

    #[test]
    fn a_long_run_is_cut_without_splinters_wherever_it_is_entered() {
        let (prices, blocks) = (Prices::new(10.0, SLOW, 32), Vec::from_iter(3..300));
        for pick in [|_| 0, |len| len - 1] as [fn(usize) -> usize; 2] {
            let found = reads(prices, &blocks, pick);
            assert!(found.len() == 10 && found.iter().all(|it| it.len() >= 10), "{found:?}");
        }
        assert_eq!(prices.cover(&blocks, 100), Cover { pages: 93..125, span: 32, is_full: true });
    }

    #[test]
    fn gaps_are_spanned_only_as_far_as_there_is_memory_for() {
        let prices = Prices::new(10.0, SLOW, 32).with_gaps_at_most(5);
        assert_eq!(prices.cover(&Vec::from_iter((0..40).step_by(2)), 0).span, 5);
        assert_eq!(prices.cover(&Vec::from_iter(0..50), 0).span, 32);
    }
}
