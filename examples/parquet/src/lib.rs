//! The `parquet` crate's reader on a buffer pool, for local files and objects alike.
//!
//! That reader asks for the column chunks of one row group, decodes them, and only then asks for
//! the next, so it waits a round trip for each group. But the footer says where all the chunks are.
//! Here they go into a [`RangeStream`] at the start, which has each ready when it is asked for.

use std::{collections::VecDeque, ops::Range, sync::Arc};

use bufmgr::{Bytes, File, ReadOnly};
use futures_util::future::BoxFuture;
use parquet::{
    arrow::{
        ParquetRecordBatchStreamBuilder, ProjectionMask,
        arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions},
        async_reader::{AsyncFileReader, ParquetRecordBatchStream},
    },
    errors::{ParquetError, Result},
    file::metadata::{ParquetMetaData, ParquetMetaDataReader},
};
use read_stream::{Pushed, RangeStream};

/// Most footers fit in this, and so take one round trip.
const FOOTER_BYTES: usize = 256 << 10;

/// The rows of `file`, with the top-level columns that are named, or with all if none is.
///
/// # Errors
/// If the footer cannot be read, or a column is not there.
pub async fn read_columns(
    file: &File,
    names: &[&str],
) -> Result<ParquetRecordBatchStream<PoolReader>> {
    let mut reader = PoolReader::new(file);
    let footer = ArrowReaderMetadata::load_async(&mut reader, ArrowReaderOptions::new()).await?;
    let columns: Vec<_> =
        names.iter().map(|name| footer.schema().index_of(name)).collect::<Result<_, _>>()?;
    let projection = match names {
        [] => ProjectionMask::all(),
        _ => ProjectionMask::roots(footer.parquet_schema(), columns),
    };
    for group in footer.metadata().row_groups() {
        let chunks = group.columns().iter().enumerate();
        for (_, chunk) in chunks.filter(|&(leaf, _)| projection.leaf_included(leaf)) {
            let (start, length) = chunk.byte_range();
            reader.expect(start..start + length);
        }
    }
    ParquetRecordBatchStreamBuilder::new_with_metadata(reader, footer)
        .with_projection(projection)
        .build()
}

/// Gives `parquet` the bytes of a file in a pool.
pub struct PoolReader {
    file: File,
    /// The ranges that `parquet` is expected to ask for, in order, and their stream.
    expected: VecDeque<Range<u64>>,
    stream: RangeStream<Pushed<()>, ReadOnly, ()>,
}

impl PoolReader {
    /// `file` must have been opened with `any_length`.
    pub fn new(file: &File) -> Self {
        let mut stream = RangeStream::queue(file.pool());
        stream.expect_all();
        Self { file: file.clone(), expected: VecDeque::new(), stream }
    }

    /// Says that `range` will be asked for, after those that are expected already.
    pub fn expect(&mut self, range: Range<u64>) {
        self.stream.push(self.file.range(range.clone()), ());
        self.expected.push_back(range);
    }

    async fn read(&mut self, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        // Whatever was not foreseen goes before what was. What has been read stays in the pool.
        if !self.expected.iter().take(ranges.len()).eq(&ranges) {
            let later = std::mem::take(&mut self.expected);
            self.stream.clear();
            ranges.iter().cloned().chain(later).for_each(|range| self.expect(range));
        }
        let mut delivered = Vec::with_capacity(ranges.len());
        for _ in &ranges {
            let next = self.stream.next_range_async().await;
            self.expected.pop_front();
            let next = next.map_err(|error| ParquetError::External(error.into()))?;
            delivered.push(next.expect("it was pushed").0);
        }
        Ok(delivered)
    }
}

impl AsyncFileReader for PoolReader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes>> {
        Box::pin(async move { Ok(self.read(vec![range]).await?.remove(0)) })
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, Result<Vec<Bytes>>> {
        Box::pin(self.read(ranges))
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>>> {
        let (footer, length) = (ParquetMetaDataReader::new(), self.file.byte_count());
        let footer = footer.with_prefetch_hint(Some(FOOTER_BYTES));
        Box::pin(async move { Ok(Arc::new(footer.load_and_finish(self, length).await?)) })
    }
}
