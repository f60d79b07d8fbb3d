//! Three of sixteen columns of a Parquet file.
#![allow(
    deprecated,
    reason = "`ParquetObjectReader` is the peer, and has no successor in its crate"
)]

use std::sync::Arc;

use anyhow::Result;
use arrow_array::{ArrayRef, Int64Array, RecordBatch, cast::AsArray, types::Int64Type};
use bench_harness::{Contest, Target};
use futures_util::{Stream, TryStreamExt};
use object_rig::Server;
use parquet::{
    arrow::{
        ArrowWriter, ParquetRecordBatchStreamBuilder, ProjectionMask,
        async_reader::ParquetObjectReader,
    },
    basic::Compression,
    file::properties::WriterProperties,
};

use crate::{
    bucket::Bucket,
    results::{Meter, Results},
};

const OBJECT: &str = "table.parquet";
const GROUPS: usize = 64;
const COLUMNS: usize = 16;
const WANTED: [usize; 3] = [2, 7, 13];
const PEER: &str = "`ParquetObjectReader`";

fn name(column: usize) -> String {
    format!("column_{column}")
}

/// Random 64-bit integers, so that a column chunk has 8 bytes for each row.
fn table(rows_in_group: usize) -> Result<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut group = || {
        RecordBatch::try_from_iter((0..COLUMNS).map(|column| {
            let values = Int64Array::from_iter_values((0..rows_in_group).map(|_| random.i64(..)));
            (name(column), Arc::new(values) as ArrayRef)
        }))
    };
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(rows_in_group))
        .set_dictionary_enabled(false)
        .set_compression(Compression::SNAPPY);
    let mut writer = ArrowWriter::try_new(Vec::new(), group()?.schema(), Some(properties.build()))?;
    for _ in 0..GROUPS {
        writer.write(&group()?)?;
    }
    Ok(writer.into_inner()?)
}

async fn sum(batches: impl Stream<Item = parquet::errors::Result<RecordBatch>>) -> Result<u64> {
    let add = async |total: u64, batch: RecordBatch| {
        let values = batch.columns().iter().flat_map(|it| it.as_primitive::<Int64Type>().values());
        Ok(values.fold(total, |total, &value| total.wrapping_add_signed(value)))
    };
    Ok(batches.try_fold(0, add).await?)
}

fn ours(bucket: &Bucket) -> Result<u64> {
    let (file, names) = (bucket.open(OBJECT)?, WANTED.map(name));
    let names = names.each_ref().map(String::as_str);
    bucket
        .runtime
        .block_on(async { sum(parquet_example::read_columns(&file, &names).await?).await })
}

fn theirs(bucket: &Bucket) -> Result<u64> {
    bucket.runtime.block_on(async {
        let reader = ParquetObjectReader::new(bucket.store.clone(), OBJECT.into());
        let builder = ParquetRecordBatchStreamBuilder::new(reader).await?;
        let projection = ProjectionMask::roots(builder.parquet_schema(), WANTED);
        sum(builder.with_projection(projection).build()?).await
    })
}

/// Each side's time includes opening the object and reading its footer.
pub fn run(bucket: &Bucket) -> Result<String> {
    let mut results = Results::new();
    for rows_in_group in [4096, 65_536] {
        bucket.server.put(OBJECT, table(rows_in_group)?);
        let work = format!("Column chunks of {} KiB", (rows_in_group * 8) >> 10);
        let meter = Meter::new(&bucket.proxy);
        let contest = Contest::new(&work, 1, "query")
            .subject("Foreread", || meter.measure("Foreread", || ours(bucket)))
            .peer(PEER, Target::Speedup(2.0), || meter.measure(PEER, || theirs(bucket)));
        results.run(&work, contest, &meter)?;
    }
    Ok(format!("{}\n", results.0))
}
