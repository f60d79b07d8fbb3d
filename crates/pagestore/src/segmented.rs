//! Several stores, read as one.

use std::num::NonZero;

use crate::{Error, LayoutProblem, PageStore, Result, Segments, StoreInfo, Transfer};

/// Stores of one length laid end to end, as a file's segments are, for reading. It takes its name
/// and its device from the first.
pub struct Segmented<S> {
    segments: Vec<S>,
    layout: Segments,
    length: u64,
}

impl<S: PageStore> Segmented<S> {
    /// Each store before the last that holds data must have exactly `segment_bytes`.
    ///
    /// # Errors
    /// [`Error::Layout`] if one has another length, or the failure to find its length.
    pub fn new(
        first: S,
        later: impl IntoIterator<Item = S>,
        segment_bytes: NonZero<u64>,
    ) -> Result<Self> {
        let segments: Vec<S> = [first].into_iter().chain(later).collect();
        let wrong = |at: usize, problem| Error::Layout { path: segments[at].info().name, problem };
        let (mut length, mut first_short) = (0_u64, None);
        for (at, segment) in segments.iter().enumerate() {
            let bytes = segment.length()?;
            match first_short {
                Some(short) if bytes > 0 => return Err(wrong(short, LayoutProblem::ShortSegment)),
                _ if bytes > segment_bytes.get() => {
                    return Err(wrong(at, LayoutProblem::LongSegment));
                }
                None if bytes < segment_bytes.get() => first_short = Some(at),
                _ => {}
            }
            length =
                length.checked_add(bytes).ok_or_else(|| wrong(at, LayoutProblem::OutOfRange))?;
        }
        Ok(Self { segments, layout: Segments { header_bytes: 0, bytes: segment_bytes }, length })
    }

    /// Hands `read` to its segment, by `call`.
    fn forward(&self, read: Transfer, call: impl FnOnce(&S, Transfer)) {
        let number = self.layout.segment_at(read.offset());
        let offset = read.offset() - self.layout.bytes_of(number).start;
        match usize::try_from(number).ok().and_then(|it| self.segments.get(it)) {
            Some(segment) => call(segment, read.with_offset(offset)),
            None => read.complete(Ok(0)),
        }
    }
}

impl<S: PageStore> PageStore for Segmented<S> {
    fn info(&self) -> StoreInfo {
        let StoreInfo { name, direct, device, first_guess, max_depth, .. } =
            self.segments[0].info();
        let segments = Some(self.layout);
        StoreInfo { segments, direct, device, first_guess, max_depth, ..StoreInfo::new(name) }
    }

    fn length(&self) -> Result<u64> {
        Ok(self.length)
    }

    fn submit(&self, transfers: Vec<Transfer>) {
        for read in transfers {
            self.forward(read, |segment, read| segment.submit(vec![read]));
        }
    }

    fn run(&self, transfer: Transfer) {
        self.forward(transfer, S::run);
    }

    fn close(&self) {
        self.segments.iter().for_each(S::close);
    }
}
